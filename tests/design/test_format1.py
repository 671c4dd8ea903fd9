"""Designs that calibqr 0.1 saved, with the operations whose settings have changed since."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from calibqr import load
from calibqr.design.extrapolation import outside_range, well_outside_range

SAVED = Path(__file__).parent / "saved"
ROWS = pd.read_csv(Path(__file__).parents[1] / "formula" / "r_rows.csv", parse_dates=["t"])


@pytest.mark.filterwarnings("ignore:The result is NaN")
@pytest.mark.parametrize("missing", ["drop", "keep"])
def test_gaps_count_as_they_did_in_training(missing, tmp_path):
    # What calibqr 0.1 predicted from these files.
    expected = pd.read_csv(SAVED / "format-1-medians.csv")[missing]
    fit = load(SAVED / f"format-1-{missing}.calibqr")
    for each in (fit, load(fit.save(tmp_path / "again"))):
        assert_allclose(each.predict(ROWS, 0.5), expected, rtol=1e-9)


def test_plain_columns_keep_their_range_and_give_no_warning():
    design = load(SAVED / "format-1-keep.calibqr")._state.design
    first, last = design.ranges["t"]
    clean = design.clean(ROWS[:3].assign(t=[first, last, pd.Timestamp("2099-01-01")]))
    assert outside_range(design, clean) == [("t", first, last, 1)]
    assert well_outside_range(design, clean) == []
