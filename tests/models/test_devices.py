"""Choosing a device and threads, with stand-ins for a GPU."""

import os
import sys
from functools import cache

import joblib
import pytest
import torch
from threadpoolctl import threadpool_limits

from calibqr import CalibqrError, CalibqrWarning
from calibqr.models import devices, threads
from calibqr.models.devices import prediction_device, training_device
from calibqr.models.threads import thread_count


@pytest.fixture
def _working_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_failure", lambda name, dtype: None)


@pytest.mark.usefixtures("_working_gpu")
def test_a_number_is_a_cuda_device_also_once_it_is_stored_as_text():
    assert training_device(0) == prediction_device("0") == "cuda:0"


@pytest.mark.usefixtures("_working_gpu")
def test_auto_takes_a_gpu_only_to_train_on_many_rows():
    assert training_device("auto", rows=10**7) == training_device("cuda", rows=100) == "cuda"
    assert training_device("auto", rows=1000) == prediction_device("auto") == "cpu"


def test_auto_passes_over_a_gpu_that_does_not_work(monkeypatch):
    def busy(*sizes, **options):
        raise RuntimeError("CUDA error: all devices are busy\nA long hint.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", busy)
    with pytest.warns(CalibqrWarning, match=r"all devices are busy\)"):
        assert training_device("auto", rows=10**7) == "cpu"
    with pytest.raises(CalibqrError, match="not available"):
        training_device("cuda")


@pytest.mark.parametrize("name", ["99", "cuda:99", "a backend that is not installed"])
def test_a_fit_predicts_on_the_cpu_where_its_device_is_missing(name):
    assert prediction_device(name) == "cpu"


@pytest.mark.parametrize(
    ("asked", "of_torch", "expected"), [("", 99, 16), ("3", 99, 3), ("4,2", 99, 4), ("8", 2, 2)]
)
def test_threads_keep_within_every_limit(monkeypatch, asked, of_torch, expected):
    monkeypatch.setattr(threads, "_cores", lambda: 16)
    monkeypatch.setattr(threads, "_thread_pools", list)
    monkeypatch.setattr(torch, "get_num_threads", lambda: of_torch)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert thread_count() == expected


def test_threads_follow_threadpool_limits(monkeypatch):
    if not any(pool.user_api == "blas" for pool in threads._thread_pools()):
        pytest.skip("threadpoolctl does not control this BLAS.")
    monkeypatch.setattr(threads, "_cores", lambda: 16)
    monkeypatch.delitem(sys.modules, "torch")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    for limit in (2, 1, 2):
        with threadpool_limits(limit):
            assert thread_count() == limit


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells Python of the affinity.")
def test_the_cores_follow_a_change_of_affinity(monkeypatch):
    monkeypatch.setattr(threads, "_cores_within", cache(threads._cores_within.__wrapped__))
    monkeypatch.setattr(joblib, "cpu_count", lambda: len(os.sched_getaffinity(0)))
    for cores in (8, 2, 12):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, cores=cores: set(range(cores)))
        assert threads._cores() == cores
