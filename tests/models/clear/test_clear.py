import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

from calibqr import CalibqrError, CalibqrWarning, clear
from tests.simulate import coverage, pinball, skewed, small_fit, true_shares_below

DATA, NEW = skewed(800), skewed(2000, seed=99)
KINDS = [None, "pcs", "cqr", "cqr_residual"]


class Broken(BaseEstimator):
    def fit(self, x, y):
        raise RuntimeError("out of order")

    def predict(self, x):
        return np.zeros(len(x))


def pooled(*models, data=DATA, **arguments):
    return small_fit("clear", data, "y ~ x + g", models=list(models), control=None, **arguments)


@pytest.fixture(scope="module")
def fit():
    return small_fit("clear", DATA, level=0.9)


def test_every_kind_of_interval_covers_over_repeated_splits():
    def covered(seed):
        fit = small_fit("clear", skewed(660, seed), level=0.8, seed=seed)
        ends = (fit.interval(NEW, kind=kind)[["lower", "upper"]] for kind in KINDS)
        return [np.diff(true_shares_below(NEW, pair))[0] for pair in ends]

    # With 99 holdout rows, one split's coverage has a standard deviation of 0.04.
    assert np.mean([covered(seed) for seed in range(16)], axis=0) == pytest.approx(0.8, abs=0.03)


@pytest.mark.filterwarnings("ignore:Some rows are well outside")
def test_clear_covers_sparse_regions_better_than_cqr():
    def rows(x, rng):
        return pd.DataFrame({"x": x, "y": 3 * np.sin(2 * x) + rng.normal(0, 0.3, len(x))})

    covered, epistemic = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        # Enough validation rows that some lie in the sparse regions, or λ would be a guess.
        train, validation, holdout = (rows(rng.normal(size=n), rng) for n in (560, 2000, 500))
        fit = clear(
            "y ~ x",
            train,
            validation=validation,
            holdout=holdout,
            level=0.9,
            bootstraps=15,
            seed=seed,
        )
        sparse = rows(rng.uniform(2.2, 3.5, 400) * rng.choice([-1, 1], 400), rng)
        kinds = None, "cqr_residual"  # The same centre and noise, with no model uncertainty.
        covered.append([coverage(sparse.y, fit.interval(sparse, kind=k)) for k in kinds])
        epistemic.append(fit.interval(pd.DataFrame({"x": [0, 4]}), components=True).epistemic)
    crowded, empty = np.mean(epistemic, axis=0)
    assert empty > 2.5 * crowded
    ours, cqr = np.mean(covered, axis=0)
    assert ours > cqr + 0.05


def test_the_published_calibration_is_the_quantile_function_at_its_level():
    fit = small_fit("clear", DATA, level=0.9, holdout=0)
    ends, rows = fit.interval(DATA), fit.split == "validation"
    assert ends[["lower", "upper"]].to_numpy() == pytest.approx(
        fit.predict(DATA, [0.05, 0.95]), abs=1e-6
    )
    assert coverage(DATA.y[rows], ends[rows]) * rows.sum() == pytest.approx(
        np.ceil(0.9 * (rows.sum() + 1))
    )


@pytest.mark.parametrize("level", [0.5, 0.9, 0.975])
def test_gamma_is_recomputed_on_the_holdout_at_any_level(fit, level):
    rows = DATA[fit.split == "holdout"]
    inside = coverage(rows.y, fit.interval(rows, level)) * len(rows)
    assert inside == pytest.approx(np.ceil(level * (len(rows) + 1)))


@pytest.mark.filterwarnings("ignore:eps=.* is below the noise floor")
def test_the_choice_ignores_eps_and_select_obeys_it(fit):
    table = fit.candidates
    assert table.query("selected")[["lambda", "gamma1"]].values.tolist() == [
        [fit.lambda_, fit.gamma1]
    ]
    assert fit.gamma2 == pytest.approx(fit.lambda_ * fit.gamma1)
    strict = small_fit("clear", DATA, level=0.9, eps=1e-4)
    assert strict.lambda_ == fit.lambda_
    assert "not feasible" in str(strict.summary(details=True))
    assert fit.select(table.ece.min()).candidates.query("selected").ece.item() == table.ece.min()
    with pytest.raises(CalibqrError, match="Use eps="):
        fit.select(1e-4)
    assert np.isnan(fit.bounds().bound["uniform"])


def test_the_best_of_a_pool_is_bootstrapped_and_a_failure_is_named():
    with pytest.warns(CalibqrWarning, match="Broken failed .*out of order"):
        fit = pooled(LinearRegression(), Broken(), DecisionTreeRegressor(min_samples_leaf=20))
    assert "8 bootstraps of DecisionTreeRegressor" in str(fit.summary(details=True))
    assert coverage(NEW.y, fit.interval(NEW, 0.9)) == pytest.approx(0.9, abs=0.07)
    with pytest.raises(CalibqrError, match="None of the models works"):
        pooled(Broken())


def test_members_that_agree_exactly_give_finite_intervals():
    fit = pooled(DummyRegressor(strategy="constant", constant=0.0))
    assert "(noise) dominates, at 100%" in str(fit.summary(details=True))
    assert (fit.interval(NEW, components=True).epistemic == 0).all()
    assert all(np.isfinite(fit.interval(NEW, kind=kind)).all(axis=None) for kind in KINDS)


@pytest.mark.parametrize("seed", [1, 5])  # The least validation loss is at λ = 0 for these.
def test_the_band_opens_in_a_gap(seed):
    rng = np.random.default_rng(seed)
    x = rng.choice([-2.5, 2.5], 1000) + rng.normal(0, 0.6, 1000)
    y = 3 * np.sin(1.5 * x) + np.where(x > 0, 0.6, 0.2) * rng.normal(size=1000)
    fit = clear("y ~ x", pd.DataFrame({"x": x, "y": y}), level=0.9, folds=None)
    ends = fit.interval(pd.DataFrame({"x": [-2.5, 0, 2.5]}))
    left, gap, right = ends.upper - ends.lower
    assert gap > max(left, right)
    assert fit.candidates["lambda"].min() > 0.5


def test_a_response_without_noise_gives_finite_intervals():
    exact = DATA.assign(y=2 * DATA.x)
    ends = pooled(LinearRegression(), data=exact).interval(NEW, components=True)
    assert ends[["lower", "upper"]].sub(2 * NEW.x, axis=0).abs().max(axis=None) < 1e-3
    assert ends.notna().all(axis=None)


def test_too_few_calibration_rows_warn():
    with pytest.warns(CalibqrWarning, match="no guarantee"):
        ends = small_fit("clear", DATA[:30], folds=None).interval(NEW)
    assert np.isfinite(ends).all(axis=None)


def test_a_pool_pickles_and_is_not_saved(tmp_path):
    fit = pooled(LinearRegression())
    with pytest.raises(CalibqrError, match="pickle"):
        fit.save(tmp_path / "fit")
    assert not list(tmp_path.iterdir())
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).interval(), fit.interval())


def test_a_comparator_needs_clear(fit):
    with pytest.raises(CalibqrError, match="needs a CLEAR fit"):
        small_fit("linear", DATA).interval(kind="pcs")
    with pytest.raises(CalibqrError, match="'cqr_residual'"):
        fit.interval(kind="cqr-r")


def loss_over_marginal(fit, rows, new):
    levels = [0.05, 0.25, 0.5, 0.75, 0.95]
    flat = pd.DataFrame([np.quantile(rows.y, levels)] * len(new), columns=levels)
    return pinball(new.y, fit.predict(new, levels)) / pinball(new.y, flat)


@pytest.mark.parametrize("seed", range(3))
def test_an_early_fold_with_two_responses_off_the_floor_does_not_widen_the_fit(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"x": rng.normal(size=540), "t": np.arange(540)})
    rows["y"] = (rows.x + rng.normal(size=540)).clip(0)
    rows.loc[:9, "y"] = [0, 0.5, 0, 0, 0, 0, 1.5, 0, 0, 0]
    fit, new = small_fit("clear", rows[:40], "y ~ x", time="t"), rows[40:]
    assert loss_over_marginal(fit, rows[:40], new) < 1.2
    assert fit.interval(new, 0.9).upper.median() < 10


@pytest.mark.parametrize("seed", range(3))
def test_one_wild_row_among_thirty_does_not_scale_the_whole_distribution(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"x": rng.normal(size=530)})
    rows["y"] = rows.x + rng.normal(size=530) + 40 * (rows.index == 0)
    fit, new = small_fit("clear", rows[:30], "y ~ x"), rows[30:]
    assert loss_over_marginal(fit, rows[:30], new) < 1.1
    assert (
        "at 90% (the validation rows are too few for 95%)"
        in fit._state.choice.describe().selection[0]
    )
