"""Fits to censored responses, as a user meets them."""

from functools import cache

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr import CalibqrError, CalibqrWarning, cgqr, compare, cross_validate, diagnose, load
from calibqr.render import page
from calibqr.render.charts.svg import Drawing
from tests.censoring.samples import INTERVAL, LEFT, RIGHT, times, true_quantiles
from tests.simulate import small_fit

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("ignore:Too many of the")
DATA, NEW = times(2500), times(4000, seed=1)


@cache
def fitted(formula):
    return cgqr(formula, DATA)


@pytest.fixture(scope="module")
def fit():
    return fitted("Surv(time, event) ~ x + g")


@pytest.fixture(scope="module")
def short():
    """A study that ends at time 2, with over half of the rows still going."""
    data = DATA.assign(time=DATA.true.clip(upper=2), event=DATA.true <= 2)
    return cgqr("Surv(time, event) ~ x + g", data)


def failures(result):
    return result.findings.query("verdict == 'fail'").message.tolist()


def log_errors(fit, levels):
    """Errors of the quantiles, with those and the true ones both stopped at the horizon."""
    ends = fit._state.model.outcome.reach
    predicted, true = fit.predict(NEW, levels), true_quantiles(NEW, levels)
    return np.log(predicted.clip(*ends) / true.clip(*ends)).abs().mean()


@pytest.mark.parametrize("formula", [RIGHT, LEFT, INTERVAL, "Surv(time, event) ~ x + g"])
def test_the_quantiles_are_those_of_the_uncensored_response(formula):
    fit, levels = fitted(formula), [0.1, 0.5, 0.9]
    assert log_errors(fit, levels).max() < 0.1
    lower, upper = fit.interval(NEW, 0.8)[["lower", "upper"]].T.to_numpy()
    assert np.mean((lower <= NEW.true) & (NEW.true <= upper)) == pytest.approx(0.8, abs=0.07)
    checked = fit.evaluate(NEW, 0.8)
    assert checked.metrics.ece < 0.03
    true_coverage = np.mean((lower <= NEW.true) & (NEW.true <= upper))
    assert checked.metrics.interval_coverage == pytest.approx(true_coverage, abs=0.03)
    assert not failures(fit.summary())


def test_survival_is_right_where_taking_the_times_as_exact_is_far_off(fit):
    true = np.mean(NEW.true > 3)
    assert fit.survival(NEW, [3])[3].mean() == pytest.approx(true, abs=0.025)
    assert fitted("time ~ x + g").survival(NEW, 3)[3].mean() < true - 0.15


def test_survival_and_the_restricted_mean_agree_with_the_distribution(fit):
    rows, grid = NEW.iloc[[5, 3]], np.linspace(0, 4, 401)
    table = fit.survival(rows, grid)
    assert table.index.equals(rows.index)
    np.testing.assert_allclose(table[2.0], 1 - fit.cdf(rows, 2))
    np.testing.assert_allclose(fit.mean(rows, upto=4), np.trapezoid(table, grid), rtol=2e-3)
    for bad in ([], ["a"], None, [np.nan]):
        with pytest.raises(CalibqrError, match="times must be numbers"):
            fit.survival(rows, bad)
    with pytest.raises(CalibqrError, match="upto must be one number"):
        fit.mean(rows, upto="5 years")


def test_a_shared_end_of_study_is_a_horizon_and_no_cap(short):
    assert "cap" not in short.summary().scale
    assert "point mass" not in short.summary().scale
    assert "follow-up, which ends at 2" in short.summary().scale
    assert short.predict(NEW, 0.9).max() == np.inf


def test_no_call_gives_a_value_past_the_follow_up(short):
    rows = pd.DataFrame({"x": [-2.0, 0.0, 2.5], "g": 1})
    early, late = rows[:1], rows[2:]
    checked, summary = short.evaluate(NEW), short.summary(details=True)
    tables = [
        short.predict(rows),
        short.interval(rows, 0.8),
        short.sample(rows, 50),
        short.effects("x")["estimate"],
        checked.intervals[["fit", "lower", "upper"]],
        summary.effects[["lowest", "highest"]],
    ]
    for values in (table.to_numpy() for table in tables):
        assert ((values <= 2) | (values == np.inf)).all()
        assert np.isinf(values).any()
        assert (values < 2).any()
    assert "not reached" in str(summary)
    assert short.interval(late, 0.8).to_numpy().tolist() == [[np.inf, 2, np.inf]]
    assert short.candidates.sharpness.max() < 2
    assert checked.metrics[["width", "interval_width"]].max() < 2
    for line in short.plot("centiles").get_lines() + short.plot("effects").get_lines():
        assert not (np.asarray(line.get_ydata(), float) > 2).any()
    with pytest.warns(CalibqrWarning, match="beyond the follow-up, which ends at 2"):
        assert short.survival(late, [2, 3]).isna().iloc[0].tolist() == [False, True]
    with pytest.warns(CalibqrWarning, match="so the result is NaN"):
        np.testing.assert_array_equal(short.cdf(rows, [-1, 3, np.inf]), [0, np.nan, 1])
    with pytest.warns(CalibqrWarning, match="so it is NaN"):
        assert short.expected_shortfall(rows, side="lower").isna().tolist() == [False, False, True]
    with pytest.warns(CalibqrWarning, match=r"are for min\(time, 2\)"):
        assert short.explain(late).sum(axis=1).item() == pytest.approx(2)
    for upto in (None, 3):
        with pytest.raises(CalibqrError, match=r"mean\(upto=2\)"):
            short.mean(rows, upto=upto)
    assert short.mean(early).item() == pytest.approx(short.mean(early, upto=2).item())


def test_rows_that_were_followed_for_longer_are_scored_as_far_as_the_fit_knows(short):
    ended = NEW.assign(time=NEW.true.clip(upper=2), event=NEW.true <= 2)
    whole = NEW.assign(time=NEW.true, event=1)
    pd.testing.assert_series_equal(short.evaluate(whole).metrics, short.evaluate(ended).metrics)


def test_an_end_that_the_rows_cannot_reach_is_infinite():
    fit = cgqr("Surv(time, event) ~ g", times(1500, follow_up=0.05))
    with pytest.warns(CalibqrWarning, match='censored to place.*side="lower"'):
        assert np.isinf(fit.interval(NEW[:3], 0.9).upper).all()


def test_only_the_proven_bound_is_called_proven_or_takes_a_confidence(fit):
    assert not any(fit.guarantee(side=side).proven for side in ("both", "lower", "upper"))
    data = DATA.assign(time=DATA.true.clip(upper=8), event=DATA.true <= 8)
    ended = cgqr(RIGHT, data, method="linear")
    assert [side for side in ("both", "lower", "upper") if ended.guarantee(side=side)] == ["lower"]
    assert 'Only interval(side="lower") has proven coverage' in " ".join(ended.summary().notes)
    assert not fit.bounds().proven.any()
    assert not fit.conformalize().bounds().proven["holdout"]
    assert "Censored loss" in (text := str(fit.summary(details=True)))
    assert "inball" not in text
    assert np.mean(fit.interval(NEW, 0.9, side="lower", confidence=0.9).lower <= NEW.true) > 0.9
    with pytest.raises(CalibqrError, match="only those take confidence"):
        fit.interval(NEW, confidence=0.9)
    folded = cgqr("Surv(time, event) ~ x", DATA[:300], folds=3, effort="quick")
    assert not folded.guarantee(side="lower").proven
    assert "Only interval" not in " ".join(folded.summary().notes)


def test_conformalize_and_evaluate_see_through_censoring(fit):
    later = times(4000, seed=2, follow_up=1 / 1.5)
    later[["time", "true"]] *= 1.5
    assert "too low" in " ".join(failures(fit.evaluate(later)))
    mended = fit.conformalize(later[:2000], by="g")
    assert np.mean(later.true <= mended.predict(later, 0.5)) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("levels", [[0.1, 0.5, 0.9], [0.1, 0.25], np.arange(1, 20) / 20])
def test_diagnose_passes_true_quantiles_and_fails_wrong_ones(levels):
    true, data = true_quantiles(NEW, levels), NEW[["time", "event", "x", "g"]]
    right = diagnose("time", true, data, event="event")
    assert not failures(right)
    assert right.metrics.censored == np.mean(NEW.event == 0)
    assert failures(diagnose("time", true, data.drop(columns="event")))
    wrong = diagnose(NEW.time, true.mul(1 + 0.4 * NEW.g, axis=0), data[["g"]], event=NEW.event + 1)
    assert "g = 1" in " ".join(failures(wrong))
    if max(levels) > 0.5:
        assert wrong.metrics.pinball > right.metrics.pinball
    else:
        assert np.isnan(right.metrics.pinball)


def test_diagnose_refuses_what_it_cannot_check():
    with pytest.raises(CalibqrError, match="two or more quantiles"):
        diagnose(NEW.time, true_quantiles(NEW, [0.1]), event=NEW.event)
    with pytest.raises(CalibqrError, match="Competing risks"):
        diagnose(NEW.time, true_quantiles(NEW, [0.1, 0.9]), event=NEW.index % 3)


def test_a_correct_model_seldom_draws_a_false_alarm():
    def fails(seed):
        data, levels = times(300, seed), np.arange(1, 20) / 20
        given = data[["time", "event", "x", "g"]]
        return bool(failures(diagnose("time", true_quantiles(data, levels), given, event="event")))

    assert sum(map(fails, range(40))) <= 4


def test_models_are_compared_by_the_censored_loss(fit):
    naive = fitted("time ~ x + g")
    models = {"ours": fit, "true": true_quantiles(NEW, [0.1, 0.5, 0.9])}
    table = compare(
        models | {"naive": naive.predict(NEW, [0.1, 0.5, 0.9])}, NEW[["time", "event", "x", "g"]]
    ).table
    assert table.pinball["naive"] > 1.1 * table.pinball["ours"]
    with pytest.raises(CalibqrError, match="not censored in the same rows"):
        compare({"ours": fit, "naive": naive}, NEW)
    formulas = {"x": RIGHT, "g": "Surv(log(time), event) ~ g"}
    folded = cross_validate(formulas, DATA[:600], folds=3, level=0.8, holdout=0.15)
    assert "g predicts worse than x: its censored loss" in " ".join(folded.findings.message)
    for name, table in folded.predictions.items():
        covered = DATA.true[:600].between(table[0.1], table[0.9]).mean()
        assert folded.table.coverage[name] == pytest.approx(covered, abs=0.05)


def test_no_check_passes_and_no_coverage_is_given_at_levels_that_censoring_hides():
    early = NEW.assign(time=NEW.true.clip(upper=0.5), event=NEW.true <= 0.5)
    fit = cgqr("Surv(time, event) ~ g", early[:2000])
    checked = fit.evaluate(early[2000:])
    passed = set(checked.findings.query("verdict == 'pass'").check)
    assert not passed & {"coverage", "bias", "interval"}
    assert {"hidden coverage", "hidden bias"} <= set(checked.findings.check)
    assert checked.metrics[["coverage", "interval_coverage"]].isna().all()
    assert checked.coverage.empty
    assert fit.summary().scores.loc["coverage"].isna().all()
    assert "levels that they reach" in fit.conformalize().bounds().note["holdout"]


def test_a_few_rows_with_equal_quantiles_do_not_set_the_loss():
    true = true_quantiles(NEW[:300], [0.1, 0.5, 0.9])
    losses = [
        diagnose(NEW.time[:300], each, event=NEW.event[:300]).metrics.pinball
        for each in (true, true.mul(true.index > 2, axis=0))
    ]
    assert losses[0] < losses[1] < 1.5 * losses[0]


def test_a_stray_negative_time_is_named():
    data = DATA[:200].assign(time=DATA.time.mask(DATA.index == 4, -3))
    with pytest.warns(CalibqrWarning, match=r"negative in .*row 4"):
        small_fit("network", data, "Surv(time, event) ~ x")


def test_residuals_are_standard_normal(fit):
    assert stats.kstest(fit.residuals(NEW), "norm").statistic < 0.04


def test_calls_that_need_exact_responses_say_so(fit):
    with pytest.raises(CalibqrError, match="censored"):
        fit.track(NEW)
    with pytest.raises(CalibqrError, match="censored"):
        fit.marginal_effects()


def test_the_survival_plot_has_a_pair_of_curves_for_each_group(fit):
    lines = fit.plot("survival", by="g").get_lines()
    assert len(lines) == 4
    for observed, predicted in (lines[:2], lines[2:]):
        assert np.median(np.abs(observed.get_ydata() - predicted.get_ydata())) < 0.08
    with pytest.raises(CalibqrError, match="by must be a predictor"):
        fit.plot("survival", by="h")


@pytest.mark.parametrize("formula", [RIGHT, LEFT, INTERVAL])
@pytest.mark.parametrize(
    "options",
    [
        {"weights": "w", "folds": 2, "effort": "quick"},
        {"time": "day", "folds": None, "effort": "quick"},
        {"groups": "site", "folds": None, "method": "linear", "quantiles": [0.25, 0.5, 0.75]},
    ],
)
def test_roles_folds_saving_and_the_report_work_together(formula, options, tmp_path, monkeypatch):
    data = DATA[:400].assign(w=1 + DATA.g, day=range(400), site=np.arange(400) // 5)
    fit = cgqr(formula, data, **options)
    again = load(fit.save(tmp_path / "fit.calibqr", rows=True))
    some = NEW[:200]
    pd.testing.assert_frame_equal(again.interval(some, 0.5), fit.interval(some, 0.5))
    pd.testing.assert_frame_equal(again.update().predict(some), fit.predict(some))
    assert log_errors(fit, [0.5]).max() < 0.2
    if "time" in options:
        if formula != INTERVAL:  # Drawing takes most of a report's time.
            monkeypatch.setattr(page, "drawn", lambda *_: Drawing("", (0, 0, 1, 1), (0, 0, 1, 1)))
        text = fit.report(tmp_path / "fit.html").read_text()
        assert "Survival" in text
        assert "inball" not in text
