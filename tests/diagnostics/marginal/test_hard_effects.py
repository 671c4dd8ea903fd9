"""Effects that few clusters or a jump decide, and those of very many terms."""

import warnings

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrWarning, cgqr
from tests.simulate import TINY, small_fit


def clustered(seed, clusters, size):
    """`x` and a random effect are constant within each cluster."""
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(clusters), size)
    x, effect = rng.normal(size=(2, clusters))[:, g]
    return pd.DataFrame({"g": g, "x": x, "y": x + effect + 0.5 * rng.normal(size=len(g))})


@pytest.mark.parametrize(("role", "seed"), [("groups", 1), ("groups", 2), ("time", 3)])
def test_a_predictor_of_clusters_has_the_slope_and_the_error_of_a_line(role, seed):
    # A network of the default size learns each of these clusters' effects through x.
    fit = cgqr("y ~ x", clustered(seed, 40, 20), folds=None, **{role: "g"})
    table = fit.marginal_effects("x", 0.5)
    assert table["estimate"][0] == pytest.approx(1, abs=0.5)
    assert 0.12 < table["std_error"][0] < 0.4  # The line's is about 0.2.


def test_a_predictor_of_clusters_may_have_a_curve():
    data = clustered(0, 400, 5)
    data["y"] += 2 * np.tanh(2 * data.x) + data.x**2
    table = cgqr("y ~ x", data, groups="g", control=TINY).marginal_effects("x")
    truth = np.mean(1 + 4 / np.cosh(2 * data.x) ** 2 + 2 * data.x)
    assert (np.abs(table["estimate"] - truth) < 3 * table["std_error"]).all()
    assert (table["std_error"] < 0.25).all()


@pytest.mark.parametrize("method", ["network", "linear"])
def test_a_quantile_that_jumps_off_a_point_mass_gets_a_warning(method):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 800)
    y = np.where(rng.random(800) < 1 / (1 + np.exp(x)), 0, 10 + rng.normal(size=800))
    fit = small_fit(method, pd.DataFrame({"x": x, "y": y}), "y ~ x")
    # The chance of a zero runs from 27% to 73%, so only the median jumps.
    with pytest.warns(CalibqrWarning, match=r"At 0.5, the quantile jumps"):
        fit.marginal_effects()
    fit.marginal_effects(quantiles=[0.1, 0.9])


def test_very_many_terms_get_a_word_before_the_work(monkeypatch):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 301))).add_prefix("x")
    fit = cgqr("x0 ~ .", data, control=TINY, folds=None)
    monkeypatch.delattr("calibqr.diagnostics.marginal.averages.Averages.table")
    with warnings.catch_warnings(action="error", category=CalibqrWarning):
        with pytest.raises(CalibqrWarning, match=r"300 terms.*name the terms"):
            fit.marginal_effects()
        with pytest.raises(AttributeError, match="table"):
            fit.marginal_effects(["x1", "x2"])
