"""The sample of a Dask frame that a fit trains on."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, cgqr
from calibqr.data.dask_samples import sample_partitions
from tests.simulate import skewed, small_fit

DATA = skewed(2000).assign(k=list("uv") * 1000)


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def restless(rows, seen=None, keep=lambda rng: 1.0):
    """A frame whose partitions come in another order each time, as they do after a merge."""
    rng = np.random.default_rng(0)

    def shuffled(part):
        if seen is not None:
            seen.append(len(part))
        return part.sample(frac=keep(rng), random_state=rng).reset_index(drop=True)

    return dd.from_pandas(rows, npartitions=10).map_partitions(shuffled, meta=rows[:0])


@pytest.mark.parametrize("rows", [DATA, DATA.assign(y=DATA.y.round())], ids=["distinct", "tied"])
def test_a_shuffled_frame_is_read_once_and_gives_the_same_fit(rows):
    seen = []
    lazy = restless(rows, seen)
    # Not by small_fit, which reads the frame to count its rows.
    settings = {"method": "linear", "quantiles": [0.1, 0.5, 0.9], "max_rows": 100}
    first, second = (cgqr("y ~ x", lazy, **settings).params for _ in range(2))
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert sum(seen) == 2 * len(rows)


def test_partitions_may_change_their_length():
    lazy = restless(DATA, keep=lambda rng: rng.uniform(0.1, 1))
    assert (small_fit("linear", lazy, "y ~ x", max_rows=100).split == "train").sum() == 100


def test_only_the_used_columns_are_collected_and_they_do_not_change_the_sample():
    lazy = dd.from_pandas(DATA, npartitions=10)
    few, every = (sample_partitions(lazy, {}, 50, used, ["y"], 0)[0] for used in ({"y", "x"}, None))
    pd.testing.assert_frame_equal(few, every[["x", "y"]])
    with pytest.raises(CalibqrError, match="Did you mean 'z'"):
        small_fit("linear", lazy, "y ~ x + zz", max_rows=100)


def test_equal_rows_are_drawn_apart():
    lazy = dd.from_pandas(pd.DataFrame({"y": np.arange(4000) % 4}), npartitions=20)
    sample, _, total = sample_partitions(lazy, {}, 400, None, ["y"], 0)
    assert total == 4000
    assert np.bincount(sample.y) == pytest.approx([100] * 4, abs=30)


def test_a_column_outside_the_formula_is_never_matched_with_other_rows():
    whole = small_fit("linear", dd.from_pandas(DATA, npartitions=3), "y ~ x")
    expected = small_fit("linear", DATA, "y ~ x").conformalize(by="k").predict(DATA)
    pd.testing.assert_frame_equal(whole.conformalize(by="k").predict(DATA), expected)
    for max_rows in (None, 500):
        fit = small_fit("linear", restless(DATA), "y ~ x", max_rows=max_rows)
        with pytest.raises(CalibqrError, match="sampled or shuffled"):
            fit.conformalize(by="k")
