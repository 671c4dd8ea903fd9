"""Dask frames and joblib's Dask backend, on a cluster with a worker process on this machine."""

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream
from sklearn.tree import DecisionTreeRegressor

from calibqr import CalibqrError
from tests.simulate import skewed, small_fit

DATA = skewed(3000).sort_values("x", ignore_index=True)


@pytest.fixture(scope="module")
def lines():
    return small_fit("linear", DATA)


@pytest.fixture(scope="module")
def lazy():
    settings = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with LocalCluster(processes=True, host="127.0.0.1", **settings) as cluster, Client(cluster):
        yield dd.from_pandas(DATA, npartitions=5)


def test_predictions_are_lazy_and_those_of_pandas(lazy):
    fit = small_fit("clear", DATA)
    with get_task_stream() as stream:
        results = fit.predict(lazy), fit.interval(lazy, 0.9, components=True)
    assert not stream.data
    for found, expected in zip(
        results, (fit.predict(DATA), fit.interval(DATA, 0.9, components=True)), strict=True
    ):
        assert isinstance(found, dd.DataFrame)
        pd.testing.assert_frame_equal(found.compute(), expected)
    assert fit.predict(lazy, 0.5).mean().compute() == pytest.approx(fit.predict(DATA, 0.5).mean())


def test_a_missing_column_fails_before_any_computing(lazy, lines):
    with pytest.raises(CalibqrError, match="'z'"):
        lines.predict(lazy.drop(columns="z"))


def test_a_fit_trains_on_a_uniform_sample(lazy):
    fit = small_fit("linear", lazy, max_rows=500)
    trained = fit.split.index[fit.split == "train"]
    assert len(trained) == 500
    assert np.bincount(trained // 600) == pytest.approx([100] * 5, abs=35)
    assert fit.summary().rows["unsampled"] == 3000 - fit.nobs


@pytest.mark.usefixtures("lazy")
@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("network", {"objective": ["pinball", "qrt"]}),
        ("clear", {}),
        ("clear", {"control": None, "models": [DecisionTreeRegressor(max_depth=4)]}),
    ],
    ids=["objectives", "networks", "pool"],
)
def test_jobs_spread_over_the_cluster(method, arguments):
    with joblib.parallel_config(backend="dask"), get_task_stream() as stream:
        spread = small_fit(method, DATA, n_jobs=-1, **arguments)
    assert stream.data
    alone = small_fit(method, DATA, **arguments)
    assert (spread.predict() - alone.predict()).abs().mean(axis=None) < 0.02


def test_rows_with_a_response_may_come_as_a_dask_frame(lines):
    fresh = skewed(400, seed=1)
    lazy = dd.from_pandas(fresh, npartitions=3)
    assert str(lines.evaluate(lazy)) == str(lines.evaluate(fresh))
    expected = lines.calibrate(fresh).interval(fresh)
    pd.testing.assert_frame_equal(lines.calibrate(lazy).interval(fresh), expected)
    own = [small_fit("linear", DATA, holdout=rows).interval(fresh) for rows in (lazy, fresh)]
    pd.testing.assert_frame_equal(*own)
    pd.testing.assert_series_equal(lines.cdf(lazy, lazy.y), lines.cdf(fresh, fresh.y))


def test_weights_are_sampled_with_their_rows():
    rows = DATA.assign(w=np.random.default_rng(0).uniform(1, 9, len(DATA)))
    # As after read_csv, each partition counts its rows from 0.
    lazy = dd.from_pandas(rows, npartitions=3).reset_index(drop=True)
    expected = small_fit("linear", lazy, max_rows=500, weights="w").params
    for weights in (lazy.w, lazy.w * 1, rows.w.to_numpy()):
        found = small_fit("linear", lazy, max_rows=500, weights=weights).params
        pd.testing.assert_frame_equal(found, expected)
    assert not small_fit("linear", lazy, max_rows=500).params.equals(expected)


def test_predictions_are_indexed_by_level_and_written_by_name(lines, tmp_path):
    found = lines.predict(dd.from_pandas(DATA[:60], npartitions=3))
    found.rename(columns=str).to_parquet(tmp_path)
    assert pd.read_parquet(tmp_path)["0.95"].tolist() == found[0.95].compute().tolist()
