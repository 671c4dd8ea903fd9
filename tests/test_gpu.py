"""The CUDA path against the CPU's. Run with `pytest -m gpu`."""

import os
import subprocess
import sys

import numpy as np
import pytest

from calibqr import cgqr
from tests.simulate import pinball, skewed, small_fit

DATA, NEW = skewed(3000), skewed(3000, seed=1)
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
    assert np.load(tmp_path / "out.npy") == pytest.approx(fit.interval().to_numpy(), abs=1e-8)
