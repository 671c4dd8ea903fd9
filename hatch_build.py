"""Compile the kernel into a wheel or an editable install.

A wheel is for this machine, or for the platform tag in CALIBQR_PLATFORM.
"""

import os
import runpy
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KERNEL = "calibqr/models/kernel"


class KernelHook(BuildHookInterface):
    """The libraries do not use Python's C API, so one wheel serves every version of Python."""

    def initialize(self, version: str, build_data: dict) -> None:
        """Build the libraries, and tag the wheel with their platform."""
        kernel = runpy.run_path(str(Path(self.root, KERNEL, "build.py")))
        self._folder = tempfile.TemporaryDirectory()
        platform = os.environ.get("CALIBQR_PLATFORM") or kernel["own_platform"]()
        if platform is None:
            self.app.display_warning("There is no kernel for this platform, so torch will train.")
        elif version == "editable":
            kernel["build_in_place"](platform)
        else:
            for library in kernel["build"](platform, Path(self._folder.name)):
                build_data["force_include"][str(library)] = f"{KERNEL}/{library.name}"
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict, artifact_path: str) -> None:
        """Remove the libraries that went into the wheel."""
        self._folder.cleanup()
