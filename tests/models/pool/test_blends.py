"""Fits in which the learners compete with the network."""

import pickle
import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.cluster import KMeans
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from calibqr import CalibqrError, CalibqrWarning, Control, cgqr, load
from calibqr.models.pool.blend import Blend
from tests.simulate import TINY, coverage, pinball, skewed, small_fit

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
_PRICES = np.random.default_rng(7).normal(0, 2, 60)


def lookup(rows, seed=0):
    """A number that is really a code, and a trend."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"code": rng.integers(60, size=rows), "x": rng.random(rows)})
    return data.assign(y=_PRICES[data.code] + data.x + rng.normal(0, 0.2, rows))


DATA, NEW = lookup(1500), lookup(1000, 1)


def fitted(data=DATA, formula="y ~ code + x", **arguments):
    return small_fit("network", data, formula, **{"models": None} | arguments)


def blend_of(fit):
    return fit._state.choice._network


def loss(fit, new=NEW):
    return pinball(new.y, fit.predict(new, LEVELS))


@pytest.fixture(scope="module")
def fit():
    return fitted()


def test_trees_find_a_lookup_and_the_summary_says_so(fit):
    assert loss(fit) < 0.4 * loss(fitted(models=[]))
    assert "trees" in fit._state.choice.describe().selection[0]
    assert fit._state.choice.describe().selection[0] in " ".join(
        str(fit.summary(details=True)).split()
    )
    assert fit.guarantee().proven
    assert coverage(NEW.y, fit.interval(NEW, 0.9)) == pytest.approx(0.9, abs=0.05)


def test_a_blend_is_a_candidate_with_the_scores_of_its_own_predictions(fit):
    chosen = fit.candidates.query("selected").iloc[0]
    assert "%" in chosen.blend
    assert (fit.candidates.blend == "").sum() >= 3
    checked = fit.evaluate(
        DATA[fit.split == "validation"].reset_index(drop=True).assign(x=lambda d: d.x + 1e-9)
    )
    assert checked.metrics["ece"] == pytest.approx(chosen.ece, abs=0.002)


def test_the_uniform_bound_counts_every_blend_that_could_have_been_built():
    noise = skewed(300)
    alone, pooled = (
        small_fit("network", noise, eps=0.3, models=models).bounds().models["uniform"]
        for models in ([], None)
    )
    quarters = [each for each in product(range(5), repeat=5) if sum(each) == 4]
    # A fed network has three checkpoints, and may or may not be fed by the exact trees.
    assert pooled == alone * sum(6 if fed else 1 for _, fed, *_ in quarters)


def test_no_member_learns_from_held_out_responses(fit):
    moved = fitted(DATA.assign(y=DATA.y.where(fit.split == "train", DATA.y + 0.05)))
    ours, theirs = (blend_of(each).learners.forests for each in (fit, moved))
    assert ours.keys() & theirs.keys()
    for name in ours.keys() & theirs.keys():
        assert (ours[name].leaves == theirs[name].leaves).all()


@pytest.mark.parametrize(
    "arguments",
    [
        {"models": []},
        {"effort": "quick"},
        {"objective": ["pinball", "interval"]},
        {"control": Control.paper(width=8, depth=2, steps=40)},
    ],
)
def test_some_fits_stay_pure_networks(arguments):
    assert not fitted(DATA[:300], eps=0.3, **arguments)._state.choice.blends


def test_learners_that_gain_nothing_are_not_kept():
    line = DATA.assign(y=DATA.y - _PRICES[DATA.code])
    networks = cgqr("y ~ code + x", line)._state.choice.networks.values()
    assert not any(isinstance(each, Blend) for each in networks)


def test_a_member_without_weight_is_dropped(fit):
    blend = blend_of(fit)
    assert blend.weighted({"network": 0.5, "marginal": 0.5}).learners is None
    trees = blend.weighted({"exact trees": 1.0})
    assert (trees.fed, trees.learners.kernel, [*trees.learners.forests]) == (
        None,
        None,
        ["exact trees"],
    )


def test_the_trend_goes_on_beyond_the_rows():
    fit = fitted(DATA.assign(y=DATA.y + 9 * DATA.x))
    assert isinstance(blend_of(fit), Blend)
    with pytest.warns(CalibqrWarning, match="outside the training range"):
        near, far = (fit.predict(NEW.assign(x=x), LEVELS) for x in (1.0, 2.0))
    assert (far - near)[0.5].mean() == pytest.approx(10, rel=0.2)
    assert (far.diff(axis=1).iloc[:, 1:] >= 0).all(axis=None)


def test_the_trend_of_a_number_with_two_values_goes_on():
    year = 2019 + DATA.index % 2
    fit = fitted(DATA.assign(year=year, y=DATA.y + 10 * year), "y ~ code + year")
    assert isinstance(blend_of(fit), Blend)
    with pytest.warns(CalibqrWarning, match="outside the training range"):
        near, far = (fit.predict(NEW.assign(year=year), 0.5) for year in (2020, 2022))
    assert (far - near).mean() == pytest.approx(20, rel=0.2)


def test_a_trend_in_time_does_not_hide_a_lookup():
    rows = lookup(1700).assign(t=range(1700)).eval("y = y + t / 100")
    fit = fitted(rows[:1500], "y ~ code + x + t", time="t")
    assert (fit.predict(rows[1500:], 0.5) - rows.y[1500:]).abs().mean() < 0.5


def test_a_saved_blend_holds_no_response_and_serves_without_scikit_learn(fit, tmp_path):
    path = fit.save(tmp_path / "fit")
    pd.testing.assert_frame_equal(load(path).predict(NEW), fit.predict(NEW))
    for each in blend_of(fit).learners.forests.values():
        means = each.middle + each.unit * each.leaves[:, 0].astype(float)
        assert np.isclose(means[:, None], DATA.y, rtol=1e-7, atol=0).any(axis=1).mean() < 0.01
    script = (
        "import sys; sys.modules['sklearn'] = None; import calibqr;"
        "calibqr.load(sys.argv[1]).interval({'code': [3], 'x': [0.5]})"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)


def test_a_rows_prediction_does_not_depend_on_its_batch(fit):
    pd.testing.assert_frame_equal(fit.predict(NEW[:3]), fit.predict(NEW)[:3], rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        ("y ~ code + x", {"weights": "w"}),
        ("y ~ code + x", {"groups": "site", "folds": 2}),
        ("y ~ code + x", {"time": "day"}),
        ("y ~ code + x", {"refit": True}),
        ("y ~ code + x", {"monotone": {"x": 1}}),
        ("y ~ code + x + (1 | site)", {"folds": 2}),
        ("claim ~ code + x", {}),
    ],
)
def test_a_blend_works_with_every_kind_of_fit(formula, arguments):
    def extended(rows):
        day = np.arange(len(rows))
        claim = (day % 3 > 0) * (10 + rows.y)
        return rows.assign(w=1 + day % 3, site=day % 40, day=day, claim=claim)

    fit, new = fitted(extended(DATA), formula, **arguments), extended(NEW)
    assert isinstance(blend_of(fit), Blend)
    if formula.startswith("claim"):
        assert fit.cdf(new, 0).mean() == pytest.approx(1 / 3, abs=0.05)
        assert np.median(abs(fit.predict(new, 2 / 3) - 10 - new.y)) < 0.4
    else:
        assert np.median(abs(fit.predict(new, 0.5) - new.y)) < 0.4


def test_explanations_of_a_blend_add_up_and_name_the_lookup(fit):
    parts = fit.explain(NEW[:10])
    assert parts.sum(axis=1).tolist() == pytest.approx(fit.predict(NEW[:10], 0.5).tolist())
    assert parts["code"].abs().mean() > 3 * parts["x"].abs().mean()


def test_training_goes_on_across_a_plateau():
    rng = np.random.default_rng(4)
    data = pd.DataFrame(rng.uniform(-1, 1, (9000, 10))).add_prefix("x")
    truth = 3 * np.sign(data.x0 * data.x1 * data.x2)
    fit = cgqr("y ~ .", data.assign(y=truth + rng.normal(size=9000))[:8000], seed=4)
    assert (fit.predict(data[8000:], 0.5) - truth[8000:]).abs().mean() < 0.6


@pytest.mark.parametrize("kind", ["ratings", "counts"])
def test_whole_numbers_that_the_predictors_nearly_fix_are_sharp_in_every_segment(kind):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=3000), "g": rng.choice(list("abcd"), 3000)})
    centre = data.g.map({"a": -3, "b": 0, "c": 1, "d": 4}) + data.x
    low, high = (1, 5) if kind == "ratings" else (0, np.inf)
    data["y"] = (1 + centre + rng.normal(0, 0.03, 3000)).round().clip(low, high)
    quantiles = cgqr("y ~ .", data[:1500]).predict(data[1500:], [0.1, 0.5, 0.9])
    is_right = quantiles.eq(data.y[1500:], axis=0).all(axis=1)
    assert is_right.groupby(data.g).mean().min() > 0.75


def waves(rows, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(-2, 2, (rows, 3)), columns=list("abc"))
    return data.assign(y=3 * np.sin(9 * data.a * data.b) + 0.3 * rng.normal(size=rows))


def _wave(x):
    return np.sin(9 * x[:, :1] * x[:, 1:2])


KNOWING = make_pipeline(FunctionTransformer(_wave), LinearRegression())


@pytest.mark.parametrize("arguments", [{}, {"folds": 2}, {"refit": True}, {"effort": "quick"}])
def test_a_fit_is_as_good_as_the_users_best_model(arguments):
    new = waves(1000, 1)
    fit = fitted(waves(400), "y ~ .", models=[DummyRegressor(), KNOWING], **arguments)
    assert (fit.predict(new, 0.5) - new.y).abs().mean() < 1.15 * 0.3 * 0.8
    assert list(blend_of(fit).learners.regressors) == ["model 1"]
    assert not hasattr(KNOWING[-1], "coef_")


def test_only_a_model_with_weight_keeps_a_fit_from_being_saved(tmp_path):
    fit = fitted(waves(400), "y ~ .", models=KNOWING)
    with pytest.raises(CalibqrError, match="pickle"):
        fit.save(tmp_path / "fit")
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).predict(), fit.predict())
    idle = fitted(models=[DummyRegressor()])
    assert any("tried DummyRegressor" in note for note in idle.summary().notes)
    assert loss(load(idle.save(tmp_path / "idle"))) == loss(idle)


def test_catboost_joins_the_pool():
    catboost = pytest.importorskip("catboost")
    model = catboost.CatBoostRegressor(60, 0.5, 4, verbose=False, allow_writing_files=False)
    data, new = (
        rows.assign(y=rows.a.round() * rows.b + rows.y / 30)
        for rows in map(waves, (600, 900), (0, 1))
    )
    fit = fitted(data, "y ~ .", models=[model])
    theirs = model.fit(
        data.iloc[:, :3][fit.split == "train"], data.y[fit.split == "train"]
    ).predict(new.iloc[:, :3])
    assert (fit.predict(new, 0.5) - new.y).abs().mean() < 1.05 * (theirs - new.y).abs().mean()
    with pytest.raises(CalibqrError, match="is not one"):
        fitted(models=[catboost.CatBoostClassifier()])


class Infinite(RegressorMixin, BaseEstimator):
    def fit(self, x, y):
        return self

    def predict(self, x):
        return np.full(len(x), np.inf)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": [LogisticRegression()]}, r"LogisticRegression\(\) is not one"),
        ({"models": [KMeans()]}, "is not one"),
        ({"models": [LinearRegression]}, "is not one"),
        ({"models": "forest"}, "is not one"),
        ({"models": [PoissonRegressor()]}, "PoissonRegressor failed .*valid range"),
        ({"models": [Infinite()]}, "not finite"),
        ({"models": [KNOWING], "objective": "interval"}, 'needs objective="pinball"'),
        ({"models": [KNOWING], "formula": "Surv(y, y < 2) ~ x"}, "not censored"),
    ],
)
def test_a_bad_model_is_refused_before_a_network_trains(monkeypatch, arguments, message):
    monkeypatch.setattr("calibqr.models.network.method.train_and_score", pytest.fail)
    with pytest.raises(CalibqrError, match=message):
        fitted(control=TINY, **arguments)
