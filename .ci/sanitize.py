"""Run each variant of the kernel under GCC's address and undefined-behaviour sanitizers.

A compiler warning fails this too. Zig, which builds the wheels, has no address sanitizer.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from calibqr.models.kernel import library
from calibqr.models.kernel.build import FLAGS, SOURCE, VARIANTS

SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O0", "-g", "-Werror"]


def compile_and_start_again() -> None:
    """Compile the variants, and run this file on them with the sanitizer's runtime loaded first."""
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for lanes in (n for n in VARIANTS if n <= library.library().most_lanes()):
            paths.append(Path(folder, f"kernel-{lanes}.so"))
            flags = [*FLAGS, *VARIANTS[lanes], *SANITIZERS, "-shared", "-pthread"]
            subprocess.run(["gcc", *flags, SOURCE, "-o", paths[-1]], check=True)
        runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
        # Python does not free everything when it exits.
        settings = {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0"}
        subprocess.run([sys.executable, __file__, *paths], env=os.environ | settings, check=True)


def exercise(paths: list[str]) -> None:
    """Run the awkward sizes on every library, and the whole fits on the last."""
    from exercise_kernel import check_fits, print_checksums

    for path in paths:
        library.library = partial(ctypes.CDLL, path)
        print_checksums()
    check_fits()


if __name__ == "__main__":
    if libraries := sys.argv[1:]:
        exercise(libraries)
    else:
        compile_and_start_again()
