"""Turning off torch's TF32 and bfloat16 matrix products, and putting every setting back after.

torch has an older setting for all products and, from version 2.9, a newer one for each backend.
It refuses to read the older one while they disagree, so both are changed.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

# A newer setting that is "none" inherits its backend's, and that the generic one.
_PARENTS = [("generic", "all"), ("cuda", "all"), ("mkldnn", "all")]
_PRODUCTS = [("cuda", "matmul"), ("mkldnn", "matmul")]

# The settings belong to the process, so the first thread in changes them and the last restores.
_lock, _undo, _users = threading.Lock(), ExitStack(), 0


@contextmanager
def exact_products() -> Iterator[None]:
    """Multiply float32 matrices in full precision within the block."""
    global _users
    try:
        with _lock:
            _users += 1
            if _users == 1:
                _switch_off(_undo)
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _undo.close()


def _switch_off(undo: ExitStack) -> None:
    if hasattr(torch.backends, "fp32_precision"):
        if all(torch._C._get_fp32_precision_getter(*key) in ("none", "ieee") for key in _PRODUCTS):
            return
        with ExitStack() as parents:
            _clear(_PARENTS, parents)
            _clear(_PRODUCTS, undo)
            older = torch.get_float32_matmul_precision()
    else:
        older = torch.get_float32_matmul_precision()
    undo.callback(torch.set_float32_matmul_precision, older)
    torch.set_float32_matmul_precision("highest")


def _clear(keys: list[tuple[str, str]], undo: ExitStack) -> None:
    """Set each to "none" until `undo` closes. With its parents clear, one reads as it was set."""
    # The public attributes will not do: that of mkldnn sets the generic value.
    read, write = torch._C._get_fp32_precision_getter, torch._C._set_fp32_precision_setter
    for key in keys:
        undo.callback(write, *key, read(*key))
        write(*key, "none")
