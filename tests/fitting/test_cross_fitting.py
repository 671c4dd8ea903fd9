"""Folds and refitting."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from calibqr import CalibqrError, Control, cgqr, load
from calibqr.models.network import history
from calibqr.models.objectives import OBJECTIVES
from tests.simulate import METHODS, TINY, coverage, pinball, skewed, small_fit

DATA = skewed(240).assign(t=np.arange(240) // 2, id=np.arange(240) % 30, w=np.arange(240) % 3 + 1)
NEW = skewed(1500, seed=1)
each_method = pytest.mark.parametrize("method", METHODS)


@each_method
def test_every_row_trains_and_is_checked(method, tmp_path):
    fit = small_fit(method, DATA, folds=3)
    assert set(fit.split) == {"train"}
    assert fit.folds.value_counts().tolist() == [80] * 3
    assert fit.bounds().bound[["uniform", "holdout"]].isna().all()
    assert fit.bounds().note["holdout"] == "no holdout rows"
    summary = fit.summary()
    assert (summary.checked_on, summary.metrics["n"]) == ("out-of-fold", 240)
    assert not fit.guarantee().proven
    assert str(fit.guarantee()) in summary.notes
    assert coverage(NEW.y, fit.interval(NEW, 0.9)) == pytest.approx(0.9, abs=0.06)
    loaded = load(fit.save(tmp_path / "fit", rows=True)).select(0.3)
    assert_frame_equal(loaded.interval(NEW), fit.select(0.3).interval(NEW))
    assert loaded.folds.equals(fit.folds)


@each_method
def test_a_holdout_beside_the_folds_gives_a_proven_bound(method):
    fit = small_fit(method, DATA, folds=3, holdout=0.25)
    assert fit.folds.isna().equals(fit.split == "holdout")
    assert fit.bounds().note["holdout"].startswith("60 holdout rows, 1 model")
    assert fit.bounds().proven["holdout"]


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_folds_responses_do_not_reach_its_own_predictions_at_any_step(objective, monkeypatch):
    def own_predictions(data):
        seen, forecast = [], history.quick_forecast

        def record(task, network, features):
            function = forecast(task, network, features)
            seen.append((function.values, task.rows.outcome))
            return function

        with monkeypatch.context() as patch:
            patch.setattr(history, "quick_forecast", record)
            control = Control(width=8, depth=2, steps=20, checkpoints=4, patience=9)
            fit = cgqr("y ~ x + g", data, folds=3, objective=objective, control=control)
        return fit.folds, seen

    folds, before = own_predictions(DATA)
    # The new responses would also make a cap, if the fold's own model saw them.
    _, after = own_predictions(DATA.assign(y=DATA.y.where(folds != 0, 50.0)))
    same = [np.array_equal(a, b) and x == y for (a, x), (b, y) in zip(before, after, strict=True)]
    assert same == [True, False, False] * 4


def test_the_candidates_scores_are_those_of_the_out_of_fold_predictions():
    fit = small_fit("network", DATA, eps=0.2, folds=4)
    chosen, metrics = fit.candidates.query("selected").iloc[0], fit.evaluate().metrics
    assert [chosen.ece, chosen.pinball] == pytest.approx(
        metrics[["ece", "pinball"]].tolist(), rel=1e-3
    )
    assert pinball(DATA.y, fit.predict(quantiles=np.arange(1, 100) / 100)) < chosen.pinball


def test_the_linear_method_fits_all_rows_and_takes_only_scores_from_the_folds():
    crossed, whole = (small_fit("linear", DATA, **a) for a in ({"folds": 5}, {"holdout": 0}))
    assert_frame_equal(crossed.params, whole.params)
    assert_frame_equal(crossed.cov_params(), whole.cov_params())


def test_clears_comparators_are_sized_out_of_fold():
    fit = small_fit("clear", DATA, folds=3)
    for kind in ("pcs", "cqr", "cqr_residual"):
        assert coverage(NEW.y, fit.interval(NEW, 0.9, kind=kind)) == pytest.approx(0.9, abs=0.07)


@each_method
def test_groups_stay_whole_and_weights_count(method):
    # A group counts as one row only if its rows are much alike.
    alike = DATA.assign(y=DATA.y + 30 * np.random.default_rng(0).normal(size=len(DATA))[DATA.id])
    fit = small_fit(method, alike, folds=3, groups="id", weights="w")
    assert fit.folds.groupby(DATA.id).nunique().max() == 1
    assert fit.bounds().n["feasible"] == pytest.approx(30 * 2**2 / np.mean([1, 4, 9]), rel=0.08)


@each_method
def test_with_time_folds_run_forward(method):
    fit = small_fit(method, DATA, folds=3, time="t")
    assert fit.folds.fillna(-1).tolist() == np.repeat([-1, 0, 1, 2], 60).tolist()
    summary = fit.summary()
    assert summary.scores.loc["n", "out-of-fold"] == 180
    assert summary.metrics["n"] == 120  # The checks leave out the first fold, which saw few rows.


@pytest.mark.parametrize(
    ("rows", "arguments", "is_crossed"),
    [
        (126, {}, True),
        (1199, {"folds": "auto"}, True),
        (1200, {"folds": "auto"}, False),
        (60, {"folds": None}, False),
        (60, {"holdout": 0}, False),
        (60, {"validation": 0.3}, False),
        (20, {"time": "t"}, True),
    ],
)
def test_the_default_cross_fits_only_where_a_holdout_would_prove_little(
    rows, arguments, is_crossed
):
    data = (DATA if rows <= len(DATA) else NEW)[:rows]
    assert small_fit("network", data, **arguments).folds.notna().any() == is_crossed


def test_the_summary_says_in_one_line_that_rows_are_few_and_does_not_advise_folds():
    text = " ".join(str(small_fit("network", DATA).summary()).split())
    assert (text.count("folds=5"), text.count("oo few rows to tell")) == (0, 1)
    assert "folds=5" not in str(small_fit("network", NEW).summary())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"folds": 1}, "at least 2"),
        ({"folds": 2.5}, "whole number"),
        ({"folds": True}, "whole number"),
        ({"folds": 241}, "more than the 240 distinct rows"),
        ({"folds": 31, "groups": "id"}, "more than the 30 groups"),
        ({"folds": 120, "time": "t"}, "different times"),
        ({"folds": 5, "validation": 0.2}, "takes no validation rows"),
        ({"refit": "yes"}, "refit must be"),
    ],
)
def test_bad_folds_are_refused_before_training(arguments, message, monkeypatch):
    monkeypatch.setitem(OBJECTIVES, "pinball", lambda _: pytest.fail("Training began."))
    with pytest.raises(CalibqrError, match=message):
        cgqr("y ~ x", DATA, **arguments)


def seasons(rows):
    """A load whose cold-weather regime first appears among the latest fitted rows."""
    rng, t = np.random.default_rng(0), np.arange(rows)
    warmth = np.interp(t, [0, 650, 800, rows], [25, 22, 10, 9]) + 2 * rng.normal(size=rows)
    return pd.DataFrame(
        {"t": t, "x": warmth, "y": np.abs(warmth - 18) + 0.5 * rng.normal(size=rows)}
    )


@each_method
def test_a_forecast_is_no_worse_with_time_than_without(method):
    data, formula = seasons(1300), "y ~ ns(x, df=5)" if method == "linear" else "y ~ x"
    past, future = data[:1000], data[1000:].query("x > 7")
    settings = {"network": {"effort": "quick"}, "clear": {"effort": "quick", "bootstraps": 8}}
    timed, plain, unrefitted = (
        cgqr(formula, past, method=method, folds=None, **settings.get(method, {}), **arguments)
        for arguments in ({"time": "t"}, {}, {"time": "t", "refit": False})
    )
    losses = [pinball(future.y, fit.predict(future, [0.25, 0.5, 0.75])) for fit in (timed, plain)]
    assert losses[0] < (1.15 if method != "clear" else 3) * losses[1]
    assert timed.split.equals(unrefitted.split)
    assert_frame_equal(timed.summary().scores, unrefitted.summary().scores)
    assert "before the refit" in timed.bounds().note["holdout"]
    assert not timed.bounds().proven["holdout"]


def test_own_frames_are_trained_on_only_when_asked():
    later = NEW[:200].assign(t=np.arange(200) + 500, y=NEW.y[:200] + 3)

    def intercept(**arguments):
        return small_fit("linear", DATA, "y ~ 1", holdout=later, **arguments).params.loc[
            "Intercept", 0.5
        ]

    assert intercept(time="t") == pytest.approx(DATA.y.median(), abs=0.05)
    assert intercept(time="t", refit=True) == pytest.approx(
        pd.concat([DATA, later]).y.median(), abs=0.05
    )


def test_a_refit_makes_the_bounds_approximate_and_select_needs_no_training():
    fit = small_fit("network", NEW, eps=0.3, refit=True, slack=None, control=TINY)
    assert not fit.bounds().proven.any()
    eps = max(0.05, fit.candidates.ece.min())
    fresh = small_fit("network", NEW, eps=eps, refit=True, slack=None, control=TINY)
    assert_frame_equal(fit.select(eps).interval(DATA), fresh.interval(DATA))
