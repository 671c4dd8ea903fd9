"""Compile the kernel into a wheel or an editable install, or go on without it."""

import runpy
import subprocess
import sysconfig
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelHook(BuildHookInterface):
    """The libraries do not use Python's C API, so one wheel serves every version of Python."""

    def initialize(self, version: str, build_data: dict) -> None:
        """Build the libraries beside their source, and name them for the wheel."""
        script = Path(self.root, "calibqr/models/ensemble/kernel/build.py")
        try:
            libraries = runpy.run_path(str(script))["build"]()
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"The kernel was not built, so torch will train: {error}")
            return
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["artifacts"] += [f"/{path.relative_to(self.root)}" for path in libraries]
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
