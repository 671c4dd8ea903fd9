import numpy as np
import pandas as pd
import pytest

from calibqr.diagnostics.checks.partitions import partitions
from calibqr.diagnostics.scores import score_quantiles


@pytest.fixture
def cuts(observed):
    """Return a function that gives the partitions by term, for intervals about `centre`."""

    def cuts(frame, centre=0.0, width=1.0):
        rows, lower = observed(np.zeros(len(frame)), frame), np.zeros(len(frame)) + centre
        ends = np.column_stack([lower, lower + width])
        scores = score_quantiles(ends, np.array([0.1, 0.9]), rows.y, (0.1, 0.9))
        return {cut.term: cut for cut in partitions(rows, scores)}

    return cuts


def test_numbers_fall_in_even_bins_that_are_named_by_their_range(cuts):
    cut = cuts(pd.DataFrame({"x": np.arange(1.0, 201)}))["x"]
    assert cut.labels == ["1 to 50", "51 to 100", "101 to 150", "151 to 200"]
    assert np.bincount(cut.cells).tolist() == [50] * 4
    assert (
        cut.describe(np.array([True, True, False, True])) == "x from 1 to 100 and from 151 to 200"
    )


def test_a_rare_value_joins_its_neighbour(cuts):
    cut = cuts(pd.DataFrame({"k": np.repeat([0.0, 1, 2, 9], [1, 30, 20, 2])}))["k"]
    assert cut.labels == ["0 to 1", "2 to 9"]
    assert np.bincount(cut.cells).tolist() == [31, 22]


def test_rare_and_missing_levels_have_cells_of_their_own(cuts):
    levels = pd.Categorical(["a"] * 9 + ["b", "d"] + ["c"] * 7 + [None] * 3)
    cut = cuts(pd.DataFrame({"g": levels}))["g"]
    assert cut.labels == ["a", "c", "[rare levels]", "[missing]"]
    assert np.bincount(cut.cells).tolist() == [9, 7, 2, 3]
    assert cut.describe(np.array([False, True, False, True])) == 'g = "c" and [missing]'


def test_dates_are_named_as_dates_in_their_own_zone(cuts):
    days = pd.date_range("2021-01-01", periods=100, tz="Asia/Tokyo")
    labels = cuts(pd.DataFrame({"day": days}))["day"].labels
    assert labels == ["2021-01-01 to 2021-02-19", "2021-02-20 to 2021-04-10"]


def test_what_does_not_vary_is_not_cut(cuts):
    frame = pd.DataFrame({"same": np.ones(300), "absent": np.nan})
    centre = np.random.default_rng(0).normal(size=300)
    assert list(cuts(frame, centre, width=0.3)) == ["predicted centre"]


def test_widths_that_differ_only_by_rounding_share_a_cell(cuts):
    centre, widths = np.random.default_rng(0).normal(size=300), np.tile([0.3, 0.7], 150)
    cut = cuts(pd.DataFrame(index=range(300)), centre, widths)["interval width"]
    assert cut.labels == ["0.3", "0.7"]
