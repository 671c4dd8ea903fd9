"""The split into training, validation and holdout rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from calibqr.data.split import split_rows
from calibqr.errors import CalibqrError


def split_all(rows, **options):
    return split_rows(np.ones(rows, bool), **options)


def parts(split):
    return split.train, split.validation, split.holdout


@pytest.mark.parametrize(
    ("rows", "options", "sizes"),
    [
        (20, {}, [15, 5, 0]),
        (126, {}, [94, 32, 0]),
        (127, {}, [89, 19, 19]),
        (1_000_000, {}, [890_000, 10_000, 100_000]),
        (1000, {"validation": 0.1, "holdout": 0.3}, [600, 100, 300]),
        (1000, {"holdout": 0}, [850, 150, 0]),
        (1000, {"validation": 0}, [850, 0, 150]),
        (1000, {"needs_validation": False}, [700, 150, 150]),
        (1000, {"needs_validation": False, "holdout": 0}, [1000, 0, 0]),
        (1000, {"max_rows": 100}, [100, 150, 150]),
    ],
)
def test_sizes(rows, options, sizes):
    assert [len(part) for part in parts(split_all(rows, **options))] == sizes


@pytest.mark.parametrize("role", [None, "groups", "time"])
def test_each_usable_row_is_in_one_part(role):
    rng = np.random.default_rng(0)
    usable, codes = rng.random(500) < 0.8, rng.integers(-1, 30, 500)
    roles = {"groups": codes, "time": pd.Series(codes).where(codes >= 0)}
    split = split_rows(usable, max_rows=100, **({role: roles[role]} if role else {}))
    every = [*parts(split), split.unsampled]
    expected = np.flatnonzero(usable & (codes >= 0) if role else usable)
    assert_array_equal(np.sort(np.concatenate(every)), expected)
    assert all((np.diff(part) > 0).all() for part in every)


def test_the_seed_decides_and_every_row_is_as_likely_to_hold_out():
    assert_array_equal(split_all(200, seed=1).holdout, split_all(200, seed=1).holdout)
    counts = np.bincount(
        np.concatenate([split_all(200, seed=seed).holdout for seed in range(1000)])
    )
    assert counts == pytest.approx(150, abs=50)  # 4.4 standard errors


@pytest.mark.parametrize("sizes", [[40] * 5, [5] * 100, [400, 10, 10, 10, 10], range(1, 40)])
def test_groups_stay_whole_and_most_rows_train(sizes):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    for seed in range(20):
        split = split_all(len(groups), groups=groups, seed=seed)
        members = [set(groups[part]) for part in parts(split)]
        assert all(members)
        assert sum(map(len, members)) == len(sizes)
        assert len(split.train) >= 0.6 * len(groups)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_the_latest_rows_hold_out_and_equal_times_stay_together(zone):
    days = np.random.default_rng(0).permutation(np.repeat(np.arange(20), 10))
    time = pd.Series(pd.to_datetime(days, unit="D")).dt.tz_localize(zone)
    split = split_all(200, time=time, groups=np.arange(200) % 7)
    assert [set(days[part]) for part in parts(split)] == [
        set(range(14)),
        {14, 15, 16},
        {17, 18, 19},
    ]


def test_a_crowded_time_leaves_no_part_empty():
    time = pd.Series(np.repeat([1.0, 2.0, 3.0], [190, 5, 5]))
    assert [len(part) for part in parts(split_all(200, time=time))] == [190, 5, 5]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (19, {}, "at least 20 usable rows"),
        (200, {"holdout": 20}, r"holdout=0\.2"),
        (200, {"validation": -0.1}, "between 0 and 1"),
        (200, {"validation": np.nan}, "a share of the rows"),
        (200, {"holdout": None}, "a share of the rows"),
        (200, {"validation": 0.5, "holdout": 0.5}, "no training rows"),
        (200, {"holdout": 0.9}, "no training rows"),
        (200, {"holdout": 0.83}, "leaves 4 training rows"),
        (200, {"holdout": 0.001}, "is no row"),
        (200, {"max_rows": 0.5}, "max_rows must be a whole number"),
        (200, {"groups": np.arange(200) % 4}, "at least 5 of them"),
        (200, {"time": pd.Series(np.arange(200.0) % 2)}, "at least 3 different times"),
    ],
)
def test_refusals(rows, options, message):
    with pytest.raises(CalibqrError, match=message):
        split_all(rows, **options)
