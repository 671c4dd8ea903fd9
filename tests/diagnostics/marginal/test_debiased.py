"""Marginal effects of flexible fits, on data whose effects are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr import Fit, cgqr, load
from calibqr.diagnostics.marginal.averages import Averages
from tests.simulate import METHODS, TINY, skewed, small_fit

TAUS = np.array([0.1, 0.5, 0.9])
Z = stats.norm.ppf(TAUS)


def rows(n, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    frame = pd.DataFrame({"x": 0.6 * z + 0.8 * rng.normal(size=n), "z": z})
    frame["d"] = (z + rng.normal(size=n) > 0).astype(int)
    return frame.assign(noise=rng.normal(size=n)), rng


def network(data, formula="y ~ x + z + d", **arguments):
    return cgqr(formula, data, control=TINY, **arguments)


def assert_finds(table, truth, within):
    """The truth is within 3.5 standard errors, and those are small enough to tell."""
    assert (np.abs(table["estimate"] - truth) < 3.5 * table["std_error"]).all()
    assert (table["std_error"] < within).all()


def test_effects_that_change_across_quantiles_and_levels_are_found():
    data, _ = rows(4000)
    data["y"] = data.x * (1 + data.d) + data.z**2 + (1 + data.d) * data.noise
    fit = network(data)
    assert_finds(fit.marginal_effects("d"), Z, within=0.16)
    assert_finds(fit.marginal_effects("x", by="d"), np.repeat([1, 2], 3), within=0.14)


def test_a_model_that_missed_a_slope_is_corrected():
    data, _ = rows(4000)
    fit = network(data.assign(y=data.z + data.noise))
    kept = fit._state.rows
    moved = replace(kept.data, y=kept.data.y + 0.3 * data.x.to_numpy())
    wrong = Fit(replace(fit._state, rows=replace(kept, data=moved)))
    assert_finds(wrong.marginal_effects("x"), 0.3, within=0.045)


def test_standard_errors_are_those_of_quantile_regression_where_a_line_is_true():
    data, _ = rows(4000)
    found = network(data.assign(y=data.x + data.z + data.noise)).marginal_effects("x")
    expected = np.sqrt(TAUS * (1 - TAUS) / 4000) / stats.norm.pdf(Z) / 0.8
    assert found["std_error"].to_numpy() == pytest.approx(expected, rel=0.2)


def test_weights_choose_the_population_and_cost_precision():
    data, _ = rows(3000)
    data = data.assign(y=2 * data.x * data.d + data.noise, w=1 + 8 * data.d)
    weighted = network(data, weights="w").marginal_effects("x")
    assert_finds(weighted, 1.8, within=0.07)
    assert (weighted["std_error"] > network(data).marginal_effects("x")["std_error"]).all()


def test_rows_that_repeat_within_a_group_count_as_one():
    data, rng = rows(300)
    data = data.assign(y=data.x + data.noise, firm=np.arange(300))
    repeated = data.loc[data.index.repeat(8)]
    repeated = repeated.assign(y=repeated.y + 0.05 * rng.normal(size=2400))
    once, grouped = network(data, folds=None), network(repeated, groups="firm")
    errors = [fit.marginal_effects("x")["std_error"].mean() for fit in (once, grouped)]
    assert 0.8 < errors[1] / errors[0] < 1.6


def test_a_link_is_undone():
    data, _ = rows(3000)
    centre = 1 + 0.3 * data.x
    fit = network(data.assign(y=np.exp(centre + 0.4 * data.noise)), "log(y) ~ x + z")
    assert_finds(fit.marginal_effects("x"), 0.3 * np.exp(centre).mean() * np.exp(0.4 * Z), 0.1)


def test_whole_numbers_have_the_slope_of_their_unrounded_quantiles():
    data, _ = rows(3000)
    fit = network(data.assign(y=np.round(20 + 0.5 * data.x + 1.5 * data.noise)))
    assert (fit.predict() % 1 == 0).all(axis=None)
    assert_finds(fit.marginal_effects("x"), 0.5, within=0.08)


@pytest.mark.parametrize("method", ["network", "linear"])
def test_a_quantile_that_sits_on_a_point_mass_has_no_slope_there(method):
    data, _ = rows(4000)
    fit = small_fit(method, data.assign(y=np.maximum(data.x + data.noise, 0)), "y ~ x + z")
    assert_finds(fit.marginal_effects("x"), stats.norm.cdf(Z), within=0.06)


def test_rows_that_lack_the_predictor_have_no_part_in_its_slope():
    data, rng = rows(2000)
    data = data.assign(y=data.x + data.noise, x=data.x.mask(rng.random(2000) < 0.3))
    assert_finds(network(data, missing="keep").marginal_effects("x"), 1, within=0.1)


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        *((method, {}) for method in METHODS),
        *((method, {"folds": 3}) for method in ("network", "linear")),
        ("network", {"refit": True}),
        ("network", {"time": "t"}),
        ("network", {"time": "t", "folds": 3, "refit": False}),
    ],
)
def test_every_kind_of_fit_gives_the_same_effects_when_loaded_or_conformalized(
    method, arguments, tmp_path
):
    fit = small_fit(method, skewed(900).assign(t=np.arange(900)), eps=0.1, **arguments)
    table = fit.marginal_effects(["z", "g"], 0.5)
    assert_finds(table, [0, 1, 0], within=0.3)
    for other in (load(fit.save(tmp_path / "fit.calibqr", rows=True)), fit.conformalize(by="g")):
        pd.testing.assert_frame_equal(other.marginal_effects(["z", "g"], 0.5), table)


def test_effects_are_computed_once_under_a_bar(monkeypatch, capsys):
    fit = small_fit("network", skewed(500), eps=0.1)
    first = fit.marginal_effects(progress=True)
    assert "marginal effects" in capsys.readouterr().err
    expected = first.query("term == 'z'")["estimate"].tolist()
    first["estimate"] = 0.0
    monkeypatch.delattr(Averages, "table")
    assert fit.marginal_effects("z", level=0.8)["estimate"].tolist() == expected
