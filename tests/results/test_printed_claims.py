"""What summaries and reports say of guarantees, of few or dependent rows, and of parts left out."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from calibqr import CalibqrError
from calibqr.diagnostics.description import describe
from calibqr.render.charts.selection import training
from tests.render.pages import undrawn
from tests.simulate import skewed, small_fit


def flat(result):
    return " ".join(str(result).split())


def said(fit, check):
    return " ".join(fit.summary().findings.query("check == @check")["message"])


@pytest.fixture
def page_of(tmp_path):
    return lambda fit: html.unescape(undrawn(fit, tmp_path / "report.html"))


def first_tile(page):
    return re.search(r'"tiles">.*?<strong>(.*?)</strong><span>(.*?)<', page, re.S).groups()


def normal(rows, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, rows))
    return pd.DataFrame({"x": x, "y": x + noise})


def lines(data, formula="y ~ x", **arguments):
    return small_fit("linear", data, formula, **arguments)


def test_the_first_tile_gives_the_guarantee_and_the_beta_law_of_this_fit(page_of):
    fit = lines(normal(300), holdout=normal(99, 1))
    low, high = stats.beta(95, 5).ppf([0.05, 0.95])
    figure, remark = first_tile(page_of(fit))
    assert figure == "At least 95%"
    assert f"{low:.1%} to {high:.1%}" in remark


@pytest.mark.filterwarnings("ignore::calibqr.CalibqrWarning")
@pytest.mark.parametrize(
    ("arguments", "figure"),
    [
        ({"folds": 3}, "About 95%"),
        ({"time": "x"}, "About 95%"),
        ({"holdout": normal(10, 1)}, "No guarantee"),
        ({"holdout": 0}, "No guarantee"),
    ],
)
def test_the_first_tile_claims_no_more_than_is_proven(arguments, figure, page_of):
    assert first_tile(page_of(lines(normal(300), **arguments)))[0] == figure


def test_with_ties_the_first_tile_sets_no_upper_limit(page_of):
    counts = normal(400).assign(y=np.random.default_rng(1).poisson(1, 400))
    remark = first_tile(page_of(small_fit("network", counts, "y ~ x")))[1]
    assert re.search(r"covers \d\d\.\d% or more", remark)


@pytest.fixture(scope="module")
def drifting():
    """A fit to 20 series that share a shock at each time, and rise near the end."""
    random, time = np.random.default_rng(0), np.repeat(np.arange(100), 20)
    data = normal(2000).assign(t=time)
    data["y"] += random.normal(size=100)[time] + (time - 70).clip(0) / 5
    return lines(data, time="t")


def test_dependent_rows_are_counted_with_their_effective_size(drifting):
    summary, rows = (
        drifting.summary(details=True),
        f"{(drifting.split == 'holdout').sum():,} holdout rows",
    )
    sized = f"{rows} (effective sample size {summary.bounds.loc['holdout', 'n']:,.0f})"
    assert sized in next(note for note in summary.notes if note.startswith("conformalize()"))
    checked = f"{rows} (effective sample size {summary.metrics['effective_size']:,.0f})"
    assert f"{checked} cannot decide" in flat(summary)
    assert f"Rows: {checked}" in flat(drifting.evaluate())


def test_drift_does_not_raise_the_ece_that_a_perfect_model_is_said_to_score(drifting):
    summary = drifting.summary()
    assert summary.scores.loc["noise_floor", "holdout"] == summary.metrics["noise_floor"]
    assert "fit.track(data)" in said(drifting, "bias")


def test_each_run_of_training_has_a_curve_of_its_own():
    overview = describe(small_fit("network", skewed(300))._state, 0.95)
    for runs, steps, curves in [
        ([0, 0, 1, 1], [5, 20, 3, 20], [[5, 20], [3, 20]]),
        ([0, 0, 0, 0], [3, 5, 9, 20], [[3, 5, 9, 20]]),
    ]:
        table = overview.candidates.iloc[:4].assign(
            run=runs, step=steps, recalibrated=False, selected=[False, False, False, True]
        )
        chart = training(replace(overview, candidates=table), "pinball")
        *drawn, ring = (ax := chart.on(Figure().subplots())).lines
        assert [line.get_xdata().tolist() for line in drawn] == curves
        assert ring.get_ydata()[0] == table["pinball"].iloc[3]
        assert (ax.get_legend() is not None) == ("starts again" in chart.reading) == any(runs)


def test_a_function_that_refuses_shuffled_columns_costs_only_those_parts(page_of):
    def duration(start, end):
        if (end < start).any():
            raise ValueError("ends before it starts")
        return end - start

    data = normal(300).assign(start=np.arange(300.0))
    data["end"] = data["start"] + np.random.default_rng(1).uniform(1, 2, 300)
    fit = lines(data, "y ~ x + start + duration(start, end)", context={"duration": duration})
    summary = fit.summary(details=True)
    assert summary.importance.empty
    assert summary.effects["term"].tolist() == ["x"]
    for text in (flat(summary), page_of(fit)):
        assert "leaves out the importances and the effects of start and end" in text
        assert "ends before it starts" in text
    with pytest.raises(CalibqrError, match="ends before it starts"):
        fit.importance()


def test_a_constraint_is_not_failed_by_a_few_times_that_many_rows_share():
    random, time = np.random.default_rng(0), np.repeat(np.arange(60), 50)
    x = random.normal(size=3000)
    # The slope changes from one time to the next, and is negative on average in the last nine.
    slopes = np.append(random.normal(-0.6, 0.1, 51), [-2, 1, -2, -2, -2, 1, -2, 1, -2])
    data = pd.DataFrame({"t": time, "x": x, "y": slopes[time] * x + random.normal(0, 0.3, 3000)})
    fit = lines(data[:2550], monotone={"x": 1}, time="t")
    findings = fit.evaluate(data[2550:]).findings.set_index("check")
    assert findings.loc["monotone", "verdict"] == "unknown"
    alone = lines(data[:2550], monotone={"x": 1}).evaluate(data[2550:]).findings
    assert alone.set_index("check").loc["monotone", "verdict"] == "fail"


@pytest.fixture(scope="module")
def schools():
    random, school = np.random.default_rng(0), np.tile(np.arange(12), 40)
    data = normal(480).assign(school=school.astype(str), t=np.arange(480))
    return data.assign(y=data["y"] + random.normal(0, 3, 12)[school])


def test_a_grouped_fit_says_which_rows_its_findings_are_for(schools):
    fit = small_fit("network", schools, "y ~ x + (1 | school)", folds=2)
    summary = fit.summary()
    assert "for rows of a new school" in said(fit, "groups")
    assert "not in the units of y" in summary.selection[-1]
    assert "may be too wide or too narrow" in " ".join(summary.notes)


def test_a_line_without_the_groups_is_no_baseline_for_rows_of_known_groups(schools):
    fit = small_fit("network", schools, "y ~ x + (1 | school)", time="t")
    assert fit.summary().skill.index.tolist() == ["marginal"]


def test_a_censored_fit_marks_what_lies_beyond_the_follow_up(page_of):
    data = normal(500)
    data = data.assign(time=np.exp(data["y"]).clip(upper=2), event=np.exp(data["y"]) < 2)
    fit = small_fit("network", data, "Surv(time, event) ~ x")
    assert "(censoring hides an end)" in flat(fit.summary(details=True))
    assert "is not reached" in (page := page_of(fit))
    assert "the lower end alone is guaranteed" in first_tile(page)[1]
    ax = fit.plot("effects", Figure().subplots())
    assert [line.get_ydata()[0] for line in ax.lines if line.get_linestyle() == "--"] == [2]


def test_a_constrained_effect_is_marked_as_such():
    fit = lines(normal(200), quantiles=[0.1, 0.9], monotone={"x": 1})
    assert "constrained to rise" in fit.plot("effects", Figure().subplots()).get_title("left")
