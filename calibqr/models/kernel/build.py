"""Compiling the kernel, with the C compiler of the `ziglang` package. `make kernel` runs this file.

Installing runs this file before any dependency is there, so it imports nothing from calibqr.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import zlib
from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent
SOURCE = _HERE / "kernel.c"
FLAGS = ["-O2", "-std=gnu11", "-ffp-contract=off", "-fPIC", "-Wall", "-Wextra"]
# Compiler flags by the number of floats in a SIMD vector. Every processor supports four.
VARIANTS = {4: [], 8: ["-mavx2", "-mfma"], 16: ["-mavx512f", "-mfma"]}
# Clang turns the transposes into slow gathers, and without these trains about a tenth more slowly.
_X86_TUNING = ["-fno-vectorize", "-fomit-frame-pointer", "-mbranches-within-32B-boundaries"]
# Zig's target for each wheel's platform tag. Both name the oldest system that the wheel runs on.
TARGETS = {
    "manylinux_2_17_x86_64": "x86_64-linux-gnu.2.17",
    "manylinux_2_17_aarch64": "aarch64-linux-gnu.2.17",
    "macosx_11_0_x86_64": "x86_64-macos.11.0",
    "macosx_11_0_arm64": "aarch64-macos.11.0",
    "win_amd64": "x86_64-windows-gnu",
}


@cache
def library_path(lanes: int, is_windows: bool = sys.platform == "win32") -> Path:
    """Return a variant's path. It holds a checksum of the source, so no stale build is loaded."""
    source = b"".join((_HERE / name).read_bytes() for name in ("kernel.c", "system.h", "vectors.h"))
    return _HERE / f"kernel-{lanes}-{zlib.crc32(source):08x}.{'dll' if is_windows else 'so'}"


def own_platform() -> str | None:
    """Return the platform tag among `TARGETS` that this Python accepts, if there is one."""
    from packaging.tags import platform_tags

    return next((tag for tag in platform_tags() if tag in TARGETS), None)


def build(platform: str, folder: Path) -> list[Path]:
    """Compile each variant for a platform into a folder, and return the libraries."""
    target, libraries = TARGETS[platform], []
    compiler = [sys.executable, "-m", "ziglang", "cc", "-target", target]
    variants, tuning = (list(VARIANTS), _X86_TUNING) if "x86_64" in target else ([4], [])
    for lanes in variants:
        name = library_path(lanes, "windows" in target).name
        with tempfile.TemporaryDirectory() as work:
            compiling = [*FLAGS, *VARIANTS[lanes], *tuning, "-g0", "-c", str(SOURCE), "-o", "k.o"]
            # Linking builds Zig's runtime, which must not take the variant's instructions.
            linking = ["-O2", "-shared", "-s", "-pthread", "k.o", "-o", name]
            for arguments in (compiling, linking):
                # Zig keeps its cache under HOME, and stops where there is none.
                settings = {"HOME": work} | dict(os.environ)
                subprocess.run([*compiler, *arguments], cwd=work, env=settings, check=True)
            # A running process may have the old file mapped, so it must not be written over.
            (folder / name).unlink(missing_ok=True)
            libraries.append(Path(shutil.move(Path(work, name), folder / name)))
    return libraries


def build_in_place(platform: str) -> list[Path]:
    """Compile the libraries beside their source, and remove those of an older source."""
    libraries = build(platform, _HERE)
    for old in set(_HERE.glob("kernel-*")).difference(libraries):
        old.unlink()
    return libraries


if __name__ == "__main__":
    if "--platforms" in sys.argv:
        print(*TARGETS)
    elif own := own_platform():
        print(*build_in_place(own), sep="\n")
    else:
        sys.exit(f"The kernel can be built only for {', '.join(TARGETS)}.")
