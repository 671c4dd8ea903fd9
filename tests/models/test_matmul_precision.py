"""TF32 is off within a run, and each of torch's settings is as it was after."""

from contextlib import ExitStack
from itertools import product

import pytest
import torch

from calibqr.models.devices import full_precision

pytestmark = [
    pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs torch 2.9"),
    pytest.mark.filterwarnings("ignore:.*CUDA is not available"),
]
PARENTS = [("generic", "all"), ("cuda", "all"), ("mkldnn", "all")]
PRODUCTS = [("cuda", "matmul"), ("mkldnn", "matmul")]


def set_up(older, values):
    torch.set_float32_matmul_precision(older)
    for key, value in zip(PARENTS + PRODUCTS, values, strict=True):
        torch._C._set_fp32_precision_setter(*key, value)


@pytest.fixture(autouse=True)
def _defaults_after():
    yield
    set_up("highest", ["none"] * 5)


def take_down():
    """Return what each setting reads, as they are cleared in turn. That shows which inherit."""
    seen = []
    for key in PARENTS + PRODUCTS:
        seen += [torch._C._get_fp32_precision_getter(*each) for each in PARENTS + PRODUCTS]
        torch._C._set_fp32_precision_setter(*key, "none")
    return [*seen, torch.get_float32_matmul_precision()]


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
@pytest.mark.parametrize("older", ["highest", "high", "medium"])
def test_every_mix_of_settings_is_off_within_and_restored_after(older, device):
    usual = ["none", "ieee", "tf32"]
    for values in product(usual, usual, [*usual, "bf16"], usual, [*usual, "bf16"]):
        set_up(older, values)
        expected = take_down()
        set_up(older, values)
        with full_precision(device):
            for backend in (torch.backends.cuda, torch.backends.mkldnn):
                assert backend.matmul.fp32_precision in ("none", "ieee"), values
        assert take_down() == expected, values


def test_overlapping_runs_keep_tf32_off_until_the_last_one_ends():
    matmul = torch.backends.cuda.matmul
    matmul.allow_tf32 = True
    with ExitStack() as first, ExitStack() as second:
        first.enter_context(full_precision("cuda"))
        second.enter_context(full_precision("cuda"))
        first.close()
        assert not matmul.allow_tf32
    assert matmul.allow_tf32


@pytest.mark.gpu
def test_a_product_on_a_gpu_has_all_its_digits():
    torch.backends.cuda.matmul.allow_tf32 = True
    matrix = torch.full((256, 256), 1 + 2.0**-15, device="cuda")  # TF32 rounds this to 1.
    with full_precision("cuda"):
        assert torch.equal(matrix @ torch.eye(256, device="cuda"), matrix)
