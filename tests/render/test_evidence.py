"""The page speaks of what users ship, and its marks agree with its verdicts."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from matplotlib.figure import Figure

from calibqr import CalibqrError, cgqr, diagnose
from reports.diagnostics.scenarios import normal_quantiles
from tests.render.pages import undrawn
from tests.simulate import METHODS, small_fit

LEVELS = [0.025, 0.25, 0.5, 0.75, 0.975]


def simulate(n, seed, start="2024-01-01"):
    random = np.random.default_rng(seed)
    x, shop = random.normal(size=n), random.choice(list("abcd"), n)
    day = pd.date_range(start, periods=n, tz="Europe/Zurich")
    y = x + random.normal(size=n) * np.where(shop == "c", 3, 1)
    return pd.DataFrame({"day": day, "x": x, "shop": shop, "y": y})


@pytest.fixture(scope="module")
def fit():
    return cgqr("y ~ x + shop", simulate(1500, 0), method="linear", quantiles=LEVELS, time="day")


@pytest.fixture(scope="module")
def new():
    """Rows in which one shop, and the last tenth, are noisier than the fit knows."""
    rows = simulate(1000, 1, "2030-01-01")
    wider = np.where(rows["shop"] == "a", 2, 1) * np.where(rows.index >= 900, 3, 1)
    return rows.assign(y=rows["x"] + (rows["y"] - rows["x"]) * wider)


def covered(fit, rows):
    ends = fit.interval(rows)
    return rows["y"].between(ends["lower"], ends["upper"])


@pytest.mark.parametrize("sd", [1, 0.7])
def test_a_term_has_a_failing_cell_just_when_a_finding_names_it(sd):
    for seed in (0, 2, 3):
        random = np.random.default_rng(seed)
        place = random.integers(26, size=1500)
        data = pd.DataFrame({"place": place.astype(str), "proxy": place < 3 + seed})
        data["place"] = "p" + data["place"]
        y = random.normal(0.6 * (seed == 3) * (place < 6), np.where(place < seed, 2, 1))
        result = diagnose(y, normal_quantiles(np.zeros(1500), sd, LEVELS), data)
        cells = pd.concat([result.coverage_by, result.inner_coverage_by, result.bias_by])
        failed = result.findings.query("verdict == 'fail'")
        assert set(cells.query("verdict == 'fail'")["term"]) == set(failed["term"].dropna())
        for table in (cells, result.calibration, result.coverage, result.pit):
            inside = table["observed"].between(table["low"] - 1e-4, table["high"] + 1e-4)
            assert (inside == (table["verdict"] != "fail")).all()
            assert inside.all() or len(failed)


def test_intervals_that_are_narrow_everywhere_cross_no_group():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"place": random.choice(list("abcdefghijklmnopqrstuvwxyz"), 3000)})
    result = diagnose(random.normal(size=3000), normal_quantiles(np.zeros(3000), 0.6, LEVELS), data)
    assert "No group or region stands out" in " ".join(result.findings["message"])
    ax = result.plot("coverage", Figure().subplots(), term="place")
    assert [len(line.get_xdata()) for line in ax.lines if line.get_marker() == "X"] == [0]


@pytest.mark.parametrize("method", METHODS)
def test_coverage_by_group_is_that_of_interval(method, new):
    fit = small_fit(method, simulate(500, 0), "y ~ x + shop", eps=0.3)
    result, rows = fit.evaluate(new), new.join(fit.interval(new))
    cells = result.coverage_by.query("term == 'shop'").set_index("cell")
    by_shop = rows.assign(observed=covered(fit, new), width=rows["upper"] - rows["lower"])
    expected = by_shop.groupby("shop")[["observed", "width"]].mean()
    np.testing.assert_allclose(cells[["observed", "width"]], expected, rtol=1e-5)
    assert "recalibrate=" not in str(result)


def test_remedies_name_the_calls_that_mend_a_group_and_drift(fit, new):
    messages = fit.evaluate(new).findings.dropna(subset="term").set_index("term")["message"]
    assert 'fit.conformalize(by="shop")' in messages["shop"]
    assert "track(" in messages["day"]


def test_the_page_leads_with_interval_but_not_on_the_rows_that_sized_it(fit, new, tmp_path):
    def page_and_tile(data):
        page = html.unescape(undrawn(fit, tmp_path / "report.html", data, rows=True))
        return page, re.search(r'"tiles">.*?<span>(.*?)</span><strong>(.*?)<', page, re.S).groups()

    page, tile = page_and_tile(new)
    assert tile == ("Coverage of the 95% prediction interval", f"{covered(fit, new).mean():.1%}")
    for words in (
        "Forecast: 95% prediction",
        "Rolling coverage",
        "95% prediction interval by shop",
    ):
        assert words in page
    assert page_and_tile(None)[1][1] == "About 95%"


def test_rolling_coverage_is_a_moving_mean_in_order_of_time(fit, new):
    result = fit.evaluate(new.sample(frac=1, random_state=0))
    hits = covered(fit, new).set_axis(new["day"])
    expected = hits.rolling(100, center=True).mean()[result.rolling["time"]]
    np.testing.assert_allclose(result.rolling["coverage"], expected)
    last = result.periods.iloc[-1]
    assert last[["start", "end", "verdict"]].tolist() == [*new["day"][[900, 999]], "fail"]


def test_the_forecast_plot_draws_new_rows_with_or_without_responses(fit, new):
    rows, ends = new.assign(y=new["y"].mask(new.index >= 990)), fit.interval(new, 0.8)
    ax = fit.plot("forecast", Figure().subplots(), data=rows[::-1], level=0.8)
    median, _, missed = ax.lines
    np.testing.assert_allclose(median.get_xydata()[:, 0], date2num(new["day"].dt.tz_localize(None)))
    np.testing.assert_allclose(median.get_ydata(), ends["fit"])
    outside = (rows["y"] < ends["lower"]) | (rows["y"] > ends["upper"])
    np.testing.assert_allclose(missed.get_ydata(), rows["y"][outside])
    assert len(fit.plot("forecast", Figure().subplots(), data=new.drop(columns="y")).lines) == 1
    with pytest.raises(CalibqrError, match="'day'"):
        fit.plot("forecast", data=new.drop(columns="day"))


@pytest.mark.parametrize(
    "time",
    [np.arange(600) // 20, pd.to_timedelta(np.arange(600), "h"), np.zeros(600)],
    ids=["a panel", "time spans", "one time"],
)
def test_any_kind_of_time_can_be_drawn(time):
    y = np.random.default_rng(0).normal(size=600)
    result = diagnose(y, normal_quantiles(np.zeros(600), 1, LEVELS), time=time)
    for kind in ["forecast", *["rolling"] * bool(np.ptp(time))]:
        assert result.plot(kind, Figure().subplots()).has_data()


def test_rows_that_calibrated_the_quantiles_are_no_evidence(new, tmp_path):
    fit = small_fit("linear", simulate(2000, 0), "y ~ x")
    fit = fit.conformalize(simulate(1000, 2), by="shop")
    findings = fit.evaluate().findings
    assert findings.query("verdict == 'pass'")["check"].str.startswith("skill").all()
    page = undrawn(fit, tmp_path / "report.html")
    for words in ("no longer evidence", "calibrated the fit and are no evidence", "on average"):
        assert words in page
    assert "evidence" not in str(fit.evaluate(new))


@pytest.mark.parametrize("method", METHODS)
def test_a_cross_fitted_fit_names_its_rows_and_prints_in_ascii(method):
    fit = small_fit(method, simulate(120, 0), "y ~ x", folds=3)
    text = " ".join(str(fit.summary(details=True)).split())
    assert text.isascii()
    assert "cross-fitted in 3 folds" in text
    assert text.count("Too few rows to tell") == 1
    assert "used in fitting the model" not in text
    assert (
        fit.plot("pareto", Figure().subplots()).get_title("left").endswith("120 out-of-fold rows")
    )
