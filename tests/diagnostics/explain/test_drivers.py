"""Effects and importance of forecasts whose formulas are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr.diagnostics.explain.effects import background_rows, effect_ranges, effect_table
from calibqr.diagnostics.explain.importance import MOST_TERMS, importance_table


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    columns = {"mover": random.normal(size=1000), "spreader": random.uniform(0.2, 3, 1000)}
    levels = pd.Categorical(random.choice(["low", "high"], 1000))
    return pd.DataFrame(columns | {"idle": random.normal(size=1000), "g": levels})


def effect(forecast, rows, name, levels=(0.5,)):
    return effect_table(forecast, rows.column(name), background_rows(forecast, rows), levels)


def test_effect_is_the_mean_quantile_at_each_value(frame, observed, normal_model):
    forecast = normal_model(lambda f: 10 * f["mover"], lambda f: f["spreader"])
    table = effect(forecast, observed(np.zeros(1000), frame), "spreader", (0.9, 0.5))
    expected = 10 * frame["mover"].mean() + table["value"] * stats.norm.ppf(table["quantile"])
    # A random sample of as many rows would be off by about 1.
    assert table["estimate"].to_numpy() == pytest.approx(expected.to_numpy(), abs=0.1)
    assert table["value"].agg(["min", "max"]).tolist() == pytest.approx([0.2, 3], abs=0.03)
    assert table["quantile"].head(2).tolist() == [0.9, 0.5]


@pytest.mark.parametrize("n", [60, 1000])
def test_effect_of_a_factor_averages_with_the_weights(frame, observed, normal_model, n):
    frame = frame.head(n)
    weights = np.exp(frame["mover"].to_numpy())
    forecast = normal_model(lambda f: 5 * f["mover"] + 2 * (f["g"] == "high"), lambda f: 1)
    table = effect(forecast, observed(np.zeros(n), frame, weights=weights), "g")
    base = 5 * np.average(frame["mover"], weights=weights)
    assert table["value"].tolist() == ["high", "low"]
    assert table["estimate"].tolist() == pytest.approx([base + 2, base], abs=0.15)
    assert effect_ranges([table]).loc[0, ["lowest_at", "highest_at"]].tolist() == ["low", "high"]


def test_effects_keep_dates_and_whole_numbers(observed, normal_model):
    days = pd.date_range("2020-01-01", periods=300, tz="Europe/Oslo")
    rows = observed(np.zeros(300), pd.DataFrame({"day": days, "count": np.arange(300.0)}))
    forecast = normal_model(lambda f: (f["day"] - days[0]) / pd.Timedelta(days=1), lambda f: 1)
    table = effect(forecast, rows, "day")
    assert table["value"].dtype == days.dtype
    assert table["estimate"].agg(["min", "max"]).tolist() == pytest.approx([1.5, 297.5], abs=0.1)
    assert (effect(forecast, rows, "count")["value"] % 1 == 0).all()


def importance(forecast, rows):
    terms = {name: (name,) for name in rows.predictors}
    return importance_table([forecast], rows, terms, seed=0).set_index("term")


def test_importance_tells_the_centre_from_the_spread(frame, observed, normal_model):
    y = np.random.default_rng(1).normal(frame["mover"], frame["spreader"])
    table = importance(
        normal_model(lambda f: f["mover"], lambda f: f["spreader"]), observed(y, frame)
    )
    assert table.index[:2].tolist() == ["mover", "spreader"]
    for term, acting, inert in [("mover", "centre", "spread"), ("spreader", "spread", "centre")]:
        assert table.loc[term, acting] == pytest.approx(table.loc[term, "loss"])
        assert table.loc[term, acting] > 0.05
        assert table.loc[term, inert] == pytest.approx(0, abs=1e-12)
    assert table.loc["idle", "loss"] == 0


def test_importance_matches_the_closed_form(frame, observed, normal_model):
    y = np.random.default_rng(1).normal(frame["mover"])
    table = importance(normal_model(lambda f: f["mover"], lambda f: 1), observed(y, frame))
    # Shuffled, the error has variance 3 while the quantiles stay those of variance 1.
    levels = np.array([0.025, *np.arange(1, 20) / 20, 0.975])
    z, sd = stats.norm.ppf(levels), np.sqrt(3)
    shuffled = sd * stats.norm.pdf(z / sd) + z * (stats.norm.cdf(z / sd) - levels)
    expected = shuffled.mean() / stats.norm.pdf(z).mean() - 1
    assert table.loc["mover", "loss"] == pytest.approx(expected, abs=0.15)


def test_among_very_many_terms_the_one_that_matters_is_still_shuffled(observed, normal_model):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 130))).add_prefix("x")
    rows = observed(frame["x129"] + frame["x0"] / 3, frame)
    table = importance(normal_model(lambda f: f["x129"], lambda f: 1 / 3), rows)
    assert table.index[0] == "x129"
    assert table["loss"].notna().sum() == MOST_TERMS
