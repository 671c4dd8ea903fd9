import shutil

import numpy as np
import pytest

from calibqr.phrases import fixed

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Return a function that opens a file. The test fails on any error, dialog or request."""
    troubles, opened = [], []

    def visit(path, **options):
        page = browser.new_page(offline=True, **options)
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda asked: asked.url == path.as_uri() or troubles.append(asked.url))
        page.goto(path.as_uri())
        opened.append(page)
        return page

    yield visit
    for page in opened:
        page.close()
    assert troubles == []


@pytest.mark.parametrize("name", ["network", "linear", "clear", "diagnosis", "comparison"])
def test_a_report_fits_a_phone_and_keeps_hostile_names_as_text(visit, pages, hostile, name):
    page = visit(pages[name], viewport={"width": 375, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.locator("img, i, u, [onload], [onerror]").count() == 0
    text = page.inner_text("main")
    assert all(hostile[role] in text for role in ("number", "factor", "response"))


@pytest.mark.filterwarnings("ignore::calibqr.CalibqrWarning")
@pytest.mark.parametrize("name", ["network", "clear"])
def test_the_slider_shows_what_select_gives(visit, pages, results, name):
    page, fit = visit(pages[name]), results[name]
    choices = fit.summary().choices.query("candidate >= 0")
    step, most = (float(page.get_attribute("#eps", each)) for each in ("step", "max"))
    page.fill("#eps", f"{step:g}")
    assert page.inner_text("#choice").startswith("No candidate qualifies")
    for eps in step * np.ceil(choices["eps"].iloc[[0, -1]] / step):
        assert eps <= most
        page.fill("#eps", f"{eps:g}")
        chosen = fit.select(eps).candidates.query("selected").iloc[0]
        label = fit.summary().candidate_names[chosen.name]
        assert page.inner_text("#eps-value") == f"{eps:g}"
        assert f"{label}: ECE {fixed(chosen['ece'])}" in page.inner_text("#choice")
        # The ring must lie on a point that matplotlib drew.
        assert page.evaluate(DISTANCE_TO_A_POINT) < 0.1


DISTANCE_TO_A_POINT = """() => {
  const ring = document.querySelector("#pareto .ring");
  const gap = (point, axis) => point.getAttribute(axis) - ring.getAttribute("c" + axis);
  const points = [...document.querySelectorAll("#pareto [clip-path] > use")];
  return Math.min(...points.map((point) => Math.hypot(gap(point, "x"), gap(point, "y"))));
}"""


def test_the_report_reads_in_full_without_javascript(visit, pages):
    plain, scripted = (visit(pages["network"], java_script_enabled=on) for on in (False, True))
    assert not plain.is_visible("#slider")
    assert plain.is_visible("#pareto [id$='selected-ring']")
    only_scripted = set(scripted.inner_text("main").split("\n")) - set(
        plain.inner_text("main").split("\n")
    )
    assert only_scripted <= set(scripted.inner_text("#slider").split("\n"))


def test_charts_follow_the_colour_scheme_and_print_on_white(visit, pages):
    page = visit(pages["network"], color_scheme="light")

    def brightness():
        paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
        ink = page.evaluate("getComputedStyle(document.querySelector('svg text')).fill")
        return [np.mean(list(map(float, colour[4:-1].split(",")))) for colour in (paper, ink)]

    light = paper, ink = brightness()
    assert paper > ink + 100
    page.emulate_media(color_scheme="dark")
    paper, ink = brightness()
    assert ink > paper + 100
    page.emulate_media(media="print")
    assert brightness() == light


def test_a_table_of_a_few_columns_is_not_cut_off_on_a_phone(visit, pages):
    page = visit(pages["network"], viewport={"width": 390, "height": 700})
    page.get_by_text("The scores in numbers").click()
    table = page.locator(".table", has_text="Exceedances among").locator(".scroll")
    assert table.evaluate("each => each.scrollWidth - each.clientWidth") == 0
