"""The CUDA path against the CPU's. Run with `pytest -m gpu`."""

import os
import subprocess
import sys

import numpy as np
import pytest

from calibqr import cgqr
from calibqr.models.ensemble import ensemble
from calibqr.models.ensemble.recipe import default_recipe
from tests.simulate import pinball, skewed, small_fit

DATA, NEW = skewed(3000), skewed(3000, seed=1)
# A device predicts in float64 and the kernel in float32, which differ by millionths.
GAP = 2e-5 * DATA.y.std()
each_method = pytest.mark.parametrize("method", ["network", "clear"])


@pytest.mark.gpu
@each_method
def test_a_gpu_agrees_with_the_cpu(method):
    cpu, gpu = (cgqr("y ~ .", DATA, method=method, device=d).predict(NEW) for d in ("cpu", "cuda"))
    assert pinball(NEW.y, gpu) == pytest.approx(pinball(NEW.y, cpu), rel=0.02)
    assert (gpu - cpu).abs().mean(axis=None) < 0.1


@pytest.mark.gpu
@each_method
def test_a_file_saved_on_a_gpu_predicts_without_one(method, tmp_path):
    fit = small_fit(method, DATA, device="cuda")
    fit.save(tmp_path / "fit", rows=True)
    script = "import calibqr, numpy; numpy.save('out', calibqr.load('fit').interval())"
    no_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=no_gpu, check=True)
    assert np.load(tmp_path / "out.npy") == pytest.approx(fit.interval().to_numpy(), abs=GAP)


@each_method
def test_the_precision_of_a_device_stays_within_the_gap_that_a_gpu_is_allowed(method, monkeypatch):
    fit = small_fit(method, DATA)
    on_kernel = fit.interval().to_numpy()
    monkeypatch.setattr(ensemble, "is_cpu", lambda _: False)
    in_float64 = fit.interval().to_numpy()
    assert 0 < np.abs(in_float64 - on_kernel).max() < GAP


def test_only_large_data_gets_larger_steps_on_a_gpu():
    small, large = (default_recipe(rows, 8, "default") for rows in (50_000, 10**6))
    assert small.on_gpu(50_000) == small
    grown = large.on_gpu(10**6)
    assert (grown.members, grown.batch_size) == (2 * large.members, 4 * large.batch_size)
