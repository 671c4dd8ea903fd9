import os

import pytest


def pytest_configure(config):
    # Parallel workers would otherwise fight over the same cores, and BLAS threads spin as they
    # wait. The workers start after this, and each library reads its limit as it loads.
    if config.getoption("numprocesses", None):
        for library in ("OMP", "OPENBLAS", "MKL"):
            os.environ[f"{library}_NUM_THREADS"] = "1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
