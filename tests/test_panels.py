"""Many series at once: tracking each, drawing one, and backtests that fall short."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pandas.testing import assert_frame_equal

from calibqr import CalibqrError, CalibqrWarning, cgqr, compare, cross_validate, diagnose, load

LINE = {"method": "linear", "quantiles": [0.05, 0.5, 0.95]}
ENDS = ["fit", "lower", "upper"]


def panel(series=12, weeks=140, shock=0.0, seed=0):
    """Shops with the same line in x, and a shock that they share each week."""
    rng, rows = np.random.default_rng(seed), series * weeks
    week, number = np.divmod(np.arange(rows), series)
    x, noise = rng.normal(size=rows), rng.normal(size=rows) + shock * rng.normal(size=weeks)[week]
    day = pd.Timestamp("2020-01-06") + pd.to_timedelta(7 * week, "D")
    columns = {"week": week, "day": day, "shop": [f"s{each}" for each in number], "x": x}
    return pd.DataFrame(columns | {"y": x + noise})


DATA = panel()
PAST, ALIKE = DATA[DATA.week < 40], DATA[DATA.week >= 40]
NUMBER = ALIKE.shop.str[1:].astype(int)
# Later each shop takes a level and a spread of its own.
APART = ALIKE.assign(y=ALIKE.x + (ALIKE.y - ALIKE.x) * 1.25 ** (NUMBER - 6) + NUMBER % 4 * 2)
SOME = APART[:240]


@cache
def fitted(formula="y ~ x", **arguments):
    return cgqr(formula, PAST, time="day", folds=None, **LINE, **arguments)


def by_shop(tracked):
    return tracked.covered.groupby(APART.shop).mean().astype(float)


def drawn(subject, **options):
    return subject.plot("forecast", Figure().subplots(), **options)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + shop", "y ~ x + (1 | shop)"])
def test_each_series_is_covered_where_one_correction_fails(formula):
    shared, own = (fitted(formula).track(APART, 0.9, by=by) for by in (None, "shop"))
    assert by_shop(own).between(0.83, 0.96).all()
    assert by_shop(shared).min() < 0.8
    assert (own.upper - own.lower).mean() < 0.7 * (shared.upper - shared.lower).mean()


@pytest.mark.parametrize("side", ["upper", "lower"])
def test_each_series_keeps_a_one_sided_bound(side):
    assert by_shop(fitted().track(APART, 0.8, side=side, by="shop")).between(0.73, 0.87).all()


def test_series_that_are_alike_lose_little_by_being_tracked_apart():
    shared, own = (fitted().track(ALIKE, 0.9, by=by) for by in (None, "shop"))
    assert (own["fit"] - shared["fit"]).abs().mean() < 0.1
    assert (own.upper - own.lower).mean() < 1.05 * (shared.upper - shared.lower).mean()


@pytest.mark.parametrize("name", ["opened", None])
def test_a_new_or_missing_level_starts_from_the_others_and_then_leaves_them(name):
    late = ALIKE[(ALIKE.shop == "s0") & (ALIKE.week >= 80)].assign(shop=name)
    rows = pd.concat([APART.assign(y=APART.y + 10), late.assign(y=late.y + 16)], ignore_index=True)
    centre = (fitted().track(rows, 0.9, by="shop")["fit"] - rows.x)[len(APART) :]
    assert centre.iloc[0] == pytest.approx(13, abs=1)
    assert centre[10:].mean() == pytest.approx(16, abs=0.5)


@pytest.mark.parametrize(("delay", "weeks"), [(1, 1), (3, 3), ("21D", 3)])
@pytest.mark.parametrize("change", [50, np.nan])
def test_no_series_sees_a_response_before_its_delay(delay, weeks, change):
    changed = SOME.assign(y=SOME.y + np.where(SOME.week >= 50, change, 0))
    before, after = (fitted().track(each, delay=delay, by="shop")[ENDS] for each in (SOME, changed))
    assert (before == after).all(axis=1).equals(SOME.week < 50 + weeks)


def test_later_rows_the_order_and_the_names_of_levels_change_nothing():
    whole = fitted().track(SOME, by="shop")
    assert_frame_equal(fitted().track(SOME[:125], by="shop"), whole[:125])
    shuffled = SOME.assign(shop=-NUMBER).sample(frac=1, random_state=0)
    assert_frame_equal(fitted().track(shuffled, by="shop"), whole.loc[shuffled.index])
    assert fitted().track(SOME[:0], by="shop").empty


def test_a_level_may_have_several_rows_at_a_time():
    rows = ALIKE.assign(region=NUMBER % 3, y=ALIKE.y + 3 * (NUMBER % 3))
    covered = fitted().track(rows, 0.9, by="region").covered.groupby(rows.region).mean()
    assert covered.tolist() == pytest.approx([0.9] * 3, abs=0.025)


def test_a_series_that_always_misses_does_not_widen_the_others_for_ever():
    floored = cgqr("y ~ x", PAST.assign(y=PAST.y + 9), time="day", support=(0, None), **LINE)
    rows = panel(2, 700)[80:]
    rows = rows.assign(y=np.where(rows.shop == "s0", -1.5, rows.y + 9))
    with pytest.warns(CalibqrWarning, match="never predicts"):
        tracked = floored.track(rows, 0.8, by="shop")[rows.shop == "s1"][-300:]
    assert tracked.covered.mean() == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize(
    ("by", "message"),
    [("shopp", "Did you mean 'shop'"), ("y", "is the response"), (["shop"], "name of one column")],
)
def test_a_bad_by_is_refused(by, message):
    with pytest.raises(CalibqrError, match=message):
        fitted().track(SOME, by=by)


def test_a_by_that_cannot_help_is_warned_of():
    with pytest.warns(CalibqrWarning, match="No two rows have the same 'x'"):
        fitted().track(SOME, by="x")
    with pytest.warns(CalibqrWarning, match="missing in every row"):
        fitted().track(SOME.assign(shop=None), by="shop")


def responses(ax):
    return np.sort(
        np.concatenate([line.get_ydata() for line in ax.lines if line.get_ls() == "None"])
    )


@pytest.mark.parametrize(
    ("formula", "groups"), [("y ~ x + shop", None), ("y ~ (1 | shop)", None), ("y ~ x", "shop")]
)
def test_the_forecast_plot_draws_one_series(formula, groups, tmp_path):
    fit = fitted(formula, groups=groups)
    ax = drawn(fit, data=SOME, at={"shop": "s3"})
    assert responses(ax).tolist() == sorted(SOME.y[SOME.shop == "s3"])
    assert 'shop = "s3": 20 new rows' in ax.get_title("left")
    own = drawn(load(fit.save(tmp_path / "fit", rows=True)), at={"shop": "s3"})
    assert set(responses(own)) < set(PAST.y[PAST.shop == "s3"])
    for ax in (drawn(fit), drawn(fit, data=SOME), drawn(fit.evaluate(SOME))):
        assert "one of 12 series" in ax.get_title("left")
        rows = pd.concat([PAST, SOME])
        assert rows.shop[rows.y.isin(responses(ax))].nunique() == 1


def test_the_report_names_its_series_as_typed(tmp_path):
    rows = PAST.assign(shop="<b>$" + PAST.shop + "$")
    fit = cgqr("y ~ x + shop", rows, time="day", folds=None, **LINE)
    page = fit.report(tmp_path / "page.html", rows=True).read_text(encoding="utf-8")
    assert "one of 12 series" in page
    assert "<b>$" not in page


def test_two_columns_can_name_a_series_and_at_can_narrow_them():
    rows = SOME.assign(town=NUMBER // 4.0, item=NUMBER % 4).drop(columns="shop")
    assert "item = " in (title := drawn(fitted(), data=rows).get_title("left"))
    assert "one of 12 series" in title
    assert "one of 4 series" in drawn(fitted(), data=rows, at={"town": 2}).get_title("left")


def test_series_that_nothing_tells_apart_are_not_drawn_on_top_of_one_another():
    ax = drawn(fitted(), data=SOME.drop(columns="shop"))
    assert len(responses(ax)) == 20
    assert "the first row of each time" in ax.get_title("left")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": "s3"}, "one value for each column"),
        ({"at": {"shop": ["s1", "s2"]}}, "one value for each column"),
        ({"at": {"shop": "s99"}}, 'row has shop = "s99"'),
        ({"at": {"week": 3}}, "give rows that have it as data="),
        ({"at": {"shopp": "s3"}, "data": SOME}, "Did you mean 'shop'"),
        ({"at": {"shop": "S3"}, "data": SOME}, "No new row .* Did you mean 's3'"),
        ({"at": {"shop": None}, "data": SOME}, "No new row"),
    ],
)
def test_a_bad_at_is_refused(options, message):
    with pytest.raises(CalibqrError, match=message):
        drawn(fitted(groups="shop"), **options)


def test_a_backtests_shortfall_leads_its_findings():
    growing = DATA.assign(y=DATA.x + (DATA.y - DATA.x) * 1.02**DATA.week)
    result = cross_validate("y ~ x", growing, 3, time="day", level=0.9, **LINE)
    first, share = result.findings.iloc[0], result.table.interval_coverage.iloc[0]
    assert (first.check, first.verdict) == ("shortfall", "fail")
    assert f"cover only {share:.1%} of 1,260 out-of-fold rows (99% confidence" in first.message
    assert f"{share:.3f}" in str(result)


def test_a_shortfall_from_a_few_bad_weeks_leads_but_does_not_fail():
    rows = ALIKE.assign(y=ALIKE.y + 6 * ALIKE.week.between(70, 84))
    findings = compare({"line": fitted()}, rows, level=0.9).findings
    assert findings.loc[0, ["check", "verdict"]].tolist() == ["shortfall", "unknown"]
    assert "blocks of time" in findings.message[0]
    assert not findings.message.str.contains("none fails|No check of calibration fails").any()


def test_a_sound_backtest_reports_no_shortfall():
    result = cross_validate("y ~ x", DATA, 3, time="day", level=0.9, **LINE)
    assert "shortfall" not in set(result.findings.check)


def test_the_noise_floor_is_put_down_to_shared_times_and_not_to_ties():
    counts = panel(shock=1.0).assign(y=lambda rows: (rows.y + 20).round())
    text = " ".join(str(cross_validate("y ~ x", counts, 2, time="day", **LINE)).split())
    assert "blocks of time, a perfect model scores up to" in text
    assert "these ties" not in text


def test_times_that_share_nothing_leave_the_noise_floor_as_it_is():
    quantiles = pd.DataFrame({0.1: DATA.x - 1.2816, 0.9: DATA.x + 1.2816})
    timed, plain = (diagnose(DATA.y, quantiles, time=time) for time in (DATA.day, None))
    assert timed.metrics["noise_floor"] == plain.metrics["noise_floor"]
