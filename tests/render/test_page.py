import html
import os
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, diagnose
from calibqr.diagnostics.findings import passed_in_words
from tests.render.pages import undrawn
from tests.simulate import small_fit

CHECKS = ["Calibration curve", "PIT histogram", "Coverage at each level", "The worst misses"]
OF_A_FIT = [*CHECKS, "the true ECE is at most", "Importance for the spread", "Effect of"]
CONTENTS = {
    "network": [*OF_A_FIT, "Pareto position", "ECE along training", "95% width along training"],
    "linear": [*OF_A_FIT, "Coefficient of", "Coefficients at tau = 0.95"],
    "clear": [*OF_A_FIT, "Pareto position", "Where the width comes from", "Loss along lambda"],
    "diagnosis": [*CHECKS, "Intervals and observed values"],
    "comparison": ["Calibration curves", "Pooled Pareto front", "Loss against the best model"],
}


@pytest.mark.parametrize("name", CONTENTS)
def test_a_report_opens_with_its_findings_and_holds_its_figures(pages, results, name):
    page = pages[name].read_text("utf-8")
    top = html.unescape(page[: page.index("<svg viewBox")])
    findings = results[name].summary().findings
    assert all(message in top for message in findings.query("verdict in ('fail', 'note')").message)
    assert all(sentence in top for sentence in passed_in_words(findings))
    assert [title for title in CONTENTS[name] if title not in page] == []


@pytest.mark.parametrize("name", CONTENTS)
def test_every_figure_says_how_to_read_it_and_names_its_rows(pages, name):
    figures = re.findall(r"<figure.*?</figure>", pages[name].read_text("utf-8"), re.DOTALL)
    caption = r'<figcaption>\w.{30,}<span class="rows">On .*\d [\w-]+ rows\.</span>'
    assert len(figures) >= 4
    assert all(re.search(caption, figure) for figure in figures)


def test_ids_are_unique_and_every_reference_resolves(pages):
    page = pages["network"].read_text("utf-8")
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="#|url\(#)([^")]+)', page)) <= set(ids)


def test_a_report_neither_follows_nor_changes_matplotlibs_settings(pages, results, tmp_path):
    theirs = {"font.size": 30, "axes.grid": True, "svg.fonttype": "path", "text.usetex": True}
    with mpl.rc_context(theirs | {"text.color": "white", "axes.facecolor": "black"}):
        before = mpl.rcParams.copy()
        path = results["diagnosis"].report(tmp_path / "report.html", rows=True)
        assert mpl.rcParams.copy() == before
    assert path.read_bytes() == pages["diagnosis"].read_bytes()


def test_reports_from_three_threads_touch_no_global(pages, results, tmp_path, monkeypatch):
    names, assigned = ["linear", "diagnosis", "comparison"], []
    settings, filters = dict(dict.items(mpl.rcParams)), list(warnings.filters)
    monkeypatch.setattr(mpl.RcParams, "__setitem__", lambda *call: assigned.append(call[1]))

    def report(name):
        options = {} if name == "comparison" else {"rows": True}
        return results[name].report(tmp_path / f"{name}.html", **options)

    with ThreadPoolExecutor(3) as pool:
        paths = list(pool.map(report, names))
    assert assigned == []
    assert dict(dict.items(mpl.rcParams)) == settings
    assert warnings.filters == filters
    assert [path.read_bytes() for path in paths] == [pages[name].read_bytes() for name in names]


def test_the_file_does_not_grow_with_the_rows(tmp_path):
    def size(n):
        x, noise = np.random.default_rng(0).normal(size=(2, n))
        quantiles = pd.DataFrame({0.1: x - 1.2816, 0.9: x + 1.2816})
        result = diagnose(x + noise, quantiles, pd.DataFrame({"x": x}))
        return result.report(tmp_path / "report.html", rows=True).stat().st_size

    assert size(100_000) < 1.05 * size(1000)


@pytest.mark.parametrize(
    ("step", "failure"),
    [("os.fsync", OSError), ("calibqr.render.page.drawn", KeyboardInterrupt)],
    ids=["a full disk", "Ctrl-C while drawing"],
)
def test_a_failed_write_leaves_the_old_file_intact(results, tmp_path, monkeypatch, step, failure):
    def fail(*_):
        raise failure

    path = tmp_path / "report.html"
    path.write_text("the old report")
    monkeypatch.setattr(step, fail)
    with pytest.raises(failure):
        results["comparison"].report(path)
    assert path.read_text() == "the old report"
    assert list(tmp_path.iterdir()) == [path]


def test_a_path_that_cannot_be_written_is_explained(results, tmp_path):
    with pytest.raises(CalibqrError, match="does not exist"):
        results["network"].report(tmp_path / "absent" / "report.html")
    with pytest.raises(CalibqrError, match="is a folder"):
        results["diagnosis"].report(os.fspath(tmp_path))


@pytest.mark.parametrize("name", ["network", "diagnosis", "comparison"])
def test_the_notebook_display_escapes_names_and_styles_only_itself(results, hostile, name):
    fragment = results[name]._repr_html_()
    assert hostile["response"] not in fragment
    assert hostile["response"] in html.unescape(fragment)
    rules = re.findall(r"([^{}]+)\{[^{}]*\}", re.search("<style>(.*)</style>", fragment, re.S)[1])
    assert all(each.strip().startswith(".calibqr") for rule in rules for each in rule.split(","))


def test_a_refitted_model_says_at_the_top_which_model_was_checked(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"t": range(400), "x": rng.normal(size=400), "y": rng.normal(size=400)})
    fit, remark = small_fit("linear", rows[:300], "y ~ x", time="t"), "before the model was refit"
    assert remark in undrawn(fit, tmp_path / "own.html")
    assert remark not in undrawn(fit, tmp_path / "new.html", data=rows[300:])
