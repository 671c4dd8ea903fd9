"""The waterfall of one row, alone and in the report."""

import html

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, load
from tests.render.pages import undrawn
from tests.simulate import skewed, small_fit

DATA = skewed(400)


@pytest.fixture(scope="module")
def fit():
    return small_fit("linear", DATA, "y ~ x + g")


def names(ax):
    ax.figure.canvas.draw()
    return [each.get_text() for each in ax.get_yticklabels()]


def widest_section(page):
    return page.partition(">Widest intervals</h3>")[2].partition("<h2>")[0]


def test_the_bars_are_the_rows_values_from_the_baseline_to_its_result(fit):
    row = pd.DataFrame({"x": [3.75], "g": ["a"]})
    ax, table = fit.plot("explain", data=row, of=0.75), fit.explain(row, 0.75).iloc[0]
    assert names(ax) == ["Baseline", "x = 3.75", "g = a", "This row"]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(table[["x", "g"]].tolist())
    assert ax.patches[0].get_x() == pytest.approx(table["(baseline)"])
    assert names(fit.plot("explain", data=row.iloc[0], of=0.75)) == names(ax)


def test_many_predictors_are_gathered_and_text_stays_text():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(400, 14))).add_prefix("x")
    data["$a{$"], data["w" * 99] = np.resize(["$\\frac{$", "b"], 400), np.resize([7.0, 0, 0], 400)
    data["y"] = data.x0 + 9 * (data["$a{$"] == "b") + data["w" * 99] + rng.normal(size=400)
    fit = small_fit("linear", data, "y ~ .")
    ax = fit.plot("explain", data=data[:1].set_axis(["$r{$"]))
    assert {"$a{$ = $\\frac{$", "7 other predictors"} < set(names(ax))
    assert any(name.endswith("w = 7") for name in names(ax))
    end = ax.patches[-1].get_x() + ax.patches[-1].get_width()
    assert end == pytest.approx(fit.predict(data[:1], 0.5)[0])


def test_a_fit_without_predictors_has_no_bars():
    ax = small_fit("linear", DATA, "y ~ 1").plot("explain", data=DATA[:1])
    assert names(ax) == ["Baseline", "This row"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "shows one row"),
        ({"data": DATA[:2]}, "data has 2"),
        ({"data": DATA[:1].assign(x=np.nan)}, "cannot be predicted"),
        ({"data": DATA[:1], "term": "x"}, "no option 'term'"),
    ],
)
@pytest.mark.filterwarnings("ignore:The result is NaN")
def test_bad_options_are_explained(fit, options, message):
    with pytest.raises(CalibqrError, match=message):
        fit.plot("explain", **options)


def test_the_report_explains_the_widest_rows_even_of_a_fit_without_rows(fit, tmp_path):
    new = skewed(200, seed=1).rename(index="<u>{}</u>".format)
    interval = fit.interval(new)
    widest = (interval.upper - interval.lower).idxmax()
    path = load(fit.save(tmp_path / "fit")).report(tmp_path / "page", new, rows=True)
    section = widest_section(path.read_text("utf-8"))
    assert section.count("<svg viewBox") == 3
    assert f"interval, row {widest}" in html.unescape(section)
    assert "<u>" not in section


def test_the_report_says_why_it_cannot_explain_a_row(tmp_path):
    data = DATA.assign(a=DATA.x + np.exp(DATA.z), b=DATA.x)
    page = undrawn(small_fit("linear", data, "y ~ log(a - b)"), tmp_path / "page", rows=True)
    assert "log(a - b) is undefined" in widest_section(page)
