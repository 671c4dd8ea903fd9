"""A refit that is clearly worse than the model before it is dropped."""

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrWarning, load
from tests.simulate import small_fit


def series(rows, drift=0.0):
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=rows), np.arange(rows)
    return pd.DataFrame({"t": t, "x": x, "y": 3 * x + drift * t / rows + rng.normal(size=rows)})


@pytest.mark.parametrize(
    ("rows", "place", "arguments"),
    [
        (3000, 2300, {"time": "t"}),
        (3000, 2900, {"time": "t"}),
        (600, 570, {"time": "t", "folds": "auto"}),
    ],
)
def test_one_wild_predictor_among_the_latest_rows_leaves_the_slope(
    rows, place, arguments, tmp_path
):
    data = series(rows)
    data.loc[place, "x"] = 123_456
    with pytest.warns(CalibqrWarning, match="the model from before that is kept"):
        fit = small_fit("linear", data, "y ~ x", **arguments)
    slope = (
        load(fit.save(tmp_path / "fit", rows=True)).tidy().query("term == 'x' & quantile == 0.5")
    )
    assert slope.estimate.item() == pytest.approx(3, abs=0.15)
    assert 0 < slope.std_error.item() < 0.1
    assert any("is kept" in note for note in fit.summary().notes)


@pytest.mark.parametrize("method", ["network", "linear"])
def test_a_refit_that_follows_a_drift_is_kept(method):
    fit = small_fit(method, series(1500, drift=8), "y ~ x", time="t")
    assert "refitted" in fit.guarantee().reasons[0]


def test_a_holdout_that_decided_against_a_refit_proves_nothing():
    data = series(1500)
    plain = small_fit("linear", data, "y ~ x")
    data.loc[plain.split.eq("holdout").idxmax(), "x"] = 123_456
    with pytest.warns(CalibqrWarning, match="is kept"):
        fit = plain.update(data=data, refit=True)
    assert fit.params.equals(plain.params)
    assert fit.guarantee().reasons == ("the holdout rows also chose the model",)
    assert not fit.bounds().proven["holdout"]


@pytest.mark.parametrize("folds", ["auto", 5])
def test_lines_that_no_split_can_rescue_keep_their_folds_and_warn(folds):
    data = series(600)
    data.loc[350, "x"] = 123_456
    with pytest.warns(CalibqrWarning, match="times the loss of the folds' lines"):
        fit = small_fit("linear", data, "y ~ x", time="t", folds=folds)
    assert fit.summary().rows["folds"] == 5
