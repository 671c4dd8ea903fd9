"""Loading the kernel, and the checks between Python and C. None of this needs torch."""

import ctypes
import platform
from dataclasses import replace

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__ as processor_has

from calibqr.models.ensemble.kernel.step import KernelStep
from calibqr.models.ensemble.plan import make_plan
from calibqr.models.ensemble.recipe import default_recipe
from calibqr.models.kernel import build, library

RECIPE = replace(default_recipe(300, 6, "quick"), members=3, width=8, steps=40, batch_size=16)
load_again = library.library.__wrapped__


@pytest.fixture
def plan(data):
    return make_plan(data, RECIPE, 0, range(3))


def test_the_variant_has_the_longest_vectors_that_numpy_finds():
    has_avx2 = processor_has["AVX2"] and processor_has["FMA3"]
    expected = {16 if processor_has["AVX512F"] else 8 if has_avx2 else 4}
    if platform.system() == "Darwin" and has_avx2:
        expected.add(8)  # macOS saves a thread's AVX-512 registers only after their first use.
    assert library.library().most_lanes() in expected
    assert library.library().padding() == max(8, library.library().most_lanes())


@pytest.mark.parametrize("name", ["Sizes", "Training", "Prediction"])
def test_a_struct_of_another_size_is_refused_on_loading(monkeypatch, name):
    fields = [*getattr(library, name)._fields_, ("another", ctypes.c_int64)]
    monkeypatch.setattr(library, name, type(name, (ctypes.Structure,), {"_fields_": fields}))
    with pytest.raises(ImportError, match=rf"{name} has \d+ bytes.*`make kernel`"):
        load_again()


@pytest.mark.parametrize("name", ["kernel.c", "system.h", "vectors.h"])
def test_a_library_of_an_older_source_is_not_loaded(monkeypatch, tmp_path, name):
    for path in build.SOURCE.parent.glob("*.*"):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    monkeypatch.setattr(build, "_HERE", tmp_path)
    monkeypatch.setattr(library, "library_path", build.library_path.__wrapped__)
    assert load_again() is not None
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes() + b"\n")
    assert load_again() is None


def test_only_the_optional_arrays_may_be_left_out(plan):
    required = plan.arrays.keys() - {"weights", "ends", "log_odds"}
    KernelStep(replace(plan, arrays={name: plan.arrays[name] for name in required})).advance(1)
    for name in required:
        others = {other: array for other, array in plan.arrays.items() if other != name}
        with pytest.raises((TypeError, KeyError), match=name):
            KernelStep(replace(plan, arrays=others))


def test_a_misspelt_array_is_not_dropped(plan):
    plan.arrays["weight"] = plan.arrays.pop("weights")
    with pytest.raises(TypeError, match="'weight'"):
        KernelStep(plan)


@pytest.mark.parametrize("change", [np.float64, np.flip, lambda _: None])
def test_an_array_that_the_kernel_would_misread_is_refused(plan, change):
    plan.arrays["low"] = change(plan.arrays["low"])
    with pytest.raises(TypeError, match="'low' as a contiguous array of float32"):
        KernelStep(plan)
