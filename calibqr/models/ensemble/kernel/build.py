"""Compiling the kernel. In a checkout, `make kernel` runs this file.

Installing runs this file before any dependency is there, so it imports only the standard library.
"""

import os
import platform
import shlex
import subprocess
import zlib
from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent
_FLAGS = ["-O2", "-std=gnu11", "-ffp-contract=off", "-fPIC", "-shared", "-pthread"]
# Compiler flags by the number of floats in a SIMD vector. Every processor supports four.
VARIANTS = {4: [], 8: ["-mavx2", "-mfma"], 16: ["-mavx512f", "-mfma"]}


@cache
def library_path(lanes: int) -> Path:
    """Return a variant's path. It holds a checksum of the source, so no stale build is loaded."""
    source = b"".join((_HERE / name).read_bytes() for name in ("kernel.c", "vectors.h"))
    return _HERE / f"kernel-{lanes}-{zlib.crc32(source):08x}.so"


def build() -> list[Path]:
    """Compile each variant for this architecture beside the source, with `$CC` or else `cc`."""
    compiler = shlex.split(os.environ.get("CC") or "cc")
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    variants = list(VARIANTS) if is_x86 else [4]
    for old in _HERE.glob("kernel-*.so"):
        old.unlink()
    for lanes in variants:
        files = [str(_HERE / "kernel.c"), "-o", str(library_path(lanes))]
        subprocess.run([*compiler, *_FLAGS, *VARIANTS[lanes], *files], check=True)
    return [library_path(lanes) for lanes in variants]


if __name__ == "__main__":
    print(*build(), sep="\n")
