"""The solver of the starting model, against a general optimiser."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from calibqr import CalibqrWarning
from calibqr.models.encoder import ridge


def regression(seed, rows=3000):
    rng = np.random.default_rng(seed)
    rare = rng.random(rows) < 0.005
    columns = np.stack([np.ones(rows), rng.normal(size=rows), (rare - rare.mean()) / rare.std()])
    return ridge.Ridge(columns, np.arange(2), np.zeros(2, int), np.full(2, 0.2)), rare, rng


@pytest.mark.parametrize("seed", range(4))
def test_the_logistic_fit_is_the_least_of_its_penalised_loss(seed):
    model, rare, rng = regression(seed)
    labels = 1.0 * (rng.random(len(rare)) < expit(-4 + model.columns[1] + 5 * rare))
    found = model.logistic(labels, np.ones(len(rare)))

    def loss(coefficients):
        odds, penalty = coefficients @ model.columns, coefficients[1:] ** 2 @ (1 / model.variances)
        return np.sum(np.logaddexp(0, odds) - labels * odds) + penalty / 2

    assert loss(found) < minimize(loss, np.zeros(3)).fun + 0.02


@pytest.mark.parametrize("noise", [0, 1])
def test_the_robust_fit_reaches_a_rare_level_however_far_it_lies(noise):
    model, rare, rng = regression(0)
    y, ones = 1e4 * rare + noise * rng.normal(size=len(rare)), np.ones(len(rare))
    fitted = model.huber(y, ones, ones, 0 * ones) @ model.columns
    assert fitted == pytest.approx(1e4 * rare, abs=1.5)


def test_a_solver_that_runs_out_of_steps_says_so(monkeypatch):
    model, rare, _ = regression(0)
    monkeypatch.setattr(ridge, "_MOST_STEPS", 2)
    with pytest.warns(CalibqrWarning, match="did not converge"):
        model.logistic(1.0 * rare, np.ones(len(rare)))


@pytest.mark.parametrize("seed", range(4))
def test_a_censored_fit_to_few_rows_keeps_its_noise(seed):
    rng = np.random.default_rng(seed)
    columns = np.vstack([np.ones(45), rng.normal(size=(35, 45))])
    y = columns[1] + rng.logistic(size=45)
    high = np.maximum(y, np.median(y))
    low = np.where(y < high, -np.inf, y)
    problem = ridge.Ridge(columns, np.arange(35), np.zeros(35, int), np.full(35, 0.2))
    coefficients, scale, pull = problem.censored(low, high, np.ones(45))
    left_out = (y - coefficients @ columns + pull)[y == high]
    assert 0.4 < scale < 2.5
    assert np.abs(left_out).mean() > 0.8  # The noise's own mean size is 1.39.
