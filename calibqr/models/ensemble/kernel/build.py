"""Compiling the kernel. In a checkout, run `python -m calibqr.models.ensemble.kernel.build`.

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
_VARIANTS = {"baseline": [], "avx2": ["-mavx2", "-mfma"]}


@cache
def library_path(variant: str) -> Path:
    """Return where a variant lies. Its name follows the source, so a stale one is never loaded."""
    source = b"".join((_HERE / name).read_bytes() for name in ("kernel.c", "vectors.h"))
    return _HERE / f"kernel-{variant}-{zlib.crc32(source):08x}.so"


def build() -> list[Path]:
    """Compile each variant for this architecture beside the source, with `$CC` or else `cc`."""
    compiler = shlex.split(os.environ.get("CC") or "cc")
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    variants = list(_VARIANTS) if is_x86 else ["baseline"]
    for old in _HERE.glob("kernel-*.so"):
        old.unlink()
    for variant in variants:
        files = [str(_HERE / "kernel.c"), "-o", str(library_path(variant))]
        subprocess.run([*compiler, *_FLAGS, *_VARIANTS[variant], *files], check=True)
    return [library_path(variant) for variant in variants]


if __name__ == "__main__":
    print(*build(), sep="\n")
