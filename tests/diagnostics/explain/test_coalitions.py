"""The plans of mixes give the Shapley values of functions whose values are known."""

import numpy as np
import pandas as pd
import pytest

from calibqr.diagnostics.explain.background import balanced_sample
from calibqr.diagnostics.explain.coalitions import (
    AllCoalitions,
    SampledOrders,
    plan_for,
    screened_plan,
)
from tests.simulate import small_fit

RNG = np.random.default_rng(0)
ROW, BACKGROUND = RNG.normal(size=8), RNG.normal(size=(30, 8))


def values(plan, function):
    others, is_own = plan.mixes(np.arange(plan.size))
    mixes = np.where(is_own, ROW, BACKGROUND[others])
    return plan.values(function(BACKGROUND), function(mixes), function(ROW[None])[0])


def test_orders_are_sampled_from_seven_players():
    assert isinstance(plan_for(6, 30, 0), AllCoalitions)
    assert isinstance(plan_for(7, 30, 0), SampledOrders)


def test_reversed_orders_are_exact_for_interactions_of_two():
    def function(x):
        return np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + np.exp(x[:, 2] - x[:, 7])

    exact = values(AllCoalitions(8, 30), function)
    assert values(plan_for(8, 30, 0), function) == pytest.approx(exact, abs=1e-12)
    assert exact[3:7] == pytest.approx(0, abs=1e-12)


def test_sampled_orders_are_unbiased_for_higher_interactions():
    def function(x):
        return x[:, 0] * x[:, 1] * x[:, 2] + x.max(axis=1)

    exact = values(AllCoalitions(8, 30), function)
    runs = np.array([values(plan_for(8, 30, seed), function) for seed in range(100)])
    assert runs.sum(axis=1) == pytest.approx(exact.sum())
    assert (np.abs(runs.mean(axis=0) - exact) < 4 * runs.std(axis=0) / 10).all()


def test_the_sample_draws_rows_in_proportion_to_their_weights():
    y, weights = np.arange(5.0), np.array([50.0, 0, 30, 15, 5])
    columns = [pd.Series(y), pd.Series(np.ones(5))]
    assert np.bincount(balanced_sample(columns, y, weights, 0)).tolist() == [50, 0, 30, 15, 5]
    assert balanced_sample(columns, y, None, 0).tolist() == [0, 1, 2, 3, 4]


def test_the_samples_means_are_nearer_than_a_random_samples():
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(3000, 4)))
    columns, y = [frame[name] for name in frame], frame[0].to_numpy()
    means = [frame.iloc[balanced_sample(columns, y, None, seed)].mean() for seed in range(5)]
    assert np.std(means - frame.mean().to_numpy()) < 0.05  # A random sample's is 0.1.


@pytest.mark.parametrize(("strong", "most_players"), [(10, 21), (120, 120)])
def test_a_wide_product_keeps_its_accuracy_and_weak_columns_cost_little(strong, most_players):
    rng = np.random.default_rng(1)
    row, background = rng.normal(size=120), rng.normal(size=(100, 120))
    slopes = np.where(np.arange(120) < strong, 0.7 / strong**0.5, 0.004)
    row[-1] = 100 if strong < 120 else 0

    def explained(plan):
        others, is_own = plan.mixes(np.arange(plan.size))
        mixes = np.exp(np.where(is_own, row, background[others]) @ slopes)
        return plan.values(results, mixes, np.exp(row @ slopes))

    results = np.exp(background @ slopes)
    typical = background.argsort(axis=0)[50]
    steps = slopes * (background[typical, np.arange(120)] - background)
    plan = screened_plan(results[:, None] * -np.expm1(steps), typical, 0)
    found, runs = explained(plan), np.array([explained(plan_for(120, 100, s)) for s in range(1, 9)])
    full = runs.mean(axis=0)
    assert plan.size <= 200 * most_players
    assert found.sum() == pytest.approx(full.sum())
    # A background of 100 rows itself leaves an error of about a tenth.
    assert np.linalg.norm(found - full) < 0.06 * np.linalg.norm(full)


def test_a_wide_additive_model_is_still_explained_exactly():
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(1500, 40))).add_prefix("x")
    data["y"] = data @ np.linspace(-1, 1, 40) + np.random.default_rng(2).normal(size=1500)
    fit, rows = small_fit("linear", data, "y ~ .", quantiles=[0.01, 0.5, 0.99]), data.iloc[:2, :40]
    exact = (rows - fit.background().mean()) * fit.params[0.5].iloc[1:]
    assert fit.explain(rows)[rows.columns].to_numpy() == pytest.approx(exact.to_numpy(), abs=1e-3)
