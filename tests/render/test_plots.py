import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

from calibqr import CalibqrError

KINDS = {
    "network": "calibration pit coverage bias intervals pareto training effects importance",
    "linear": "coefficients exceedances",
    "clear": "components lambda pareto",
    "diagnosis": "calibration pit coverage bias intervals",
    "comparison": "calibration coverage pareto loss",
}
pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing")


@pytest.fixture
def ax():
    return Figure().subplots()


def points(ax):
    return {(x, y) for line in ax.lines for x, y in line.get_xydata()}


@pytest.mark.parametrize(
    ("name", "kind"), [(name, kind) for name, kinds in KINDS.items() for kind in kinds.split()]
)
def test_a_plot_draws_on_the_axes_given_and_touches_nothing_else(results, ax, name, kind):
    before = mpl.rcParams.copy()
    assert results[name].plot(kind, ax=ax) is ax
    # Drawing raises if a name is read as mathematics.
    ax.figure.draw_without_rendering()
    assert ax.has_data()
    assert ax.get_title("left").endswith(" rows")
    assert mpl.rcParams.copy() == before
    assert plt.get_fignums() == []


def test_without_axes_a_plot_opens_a_figure_that_pyplot_can_show(results):
    assert results["diagnosis"].plot().figure is plt.gcf()


def test_the_calibration_plot_draws_the_table(results, ax):
    table = results["network"].evaluate().calibration
    results["network"].plot("calibration", ax)
    assert set(zip(table["level"], table["observed"] - table["level"], strict=True)) <= points(ax)


def test_coverage_along_a_term_crosses_the_levels_outside_their_band(results, hostile, ax):
    diagnosis = results["diagnosis"]
    cells = diagnosis.coverage_by[diagnosis.coverage_by["term"] == hostile["factor"]]
    diagnosis.plot("coverage", ax, term=hostile["factor"])
    (crosses,) = (line for line in ax.lines if line.get_marker() == "X")
    names = [label.get_text() for label in ax.get_yticklabels()]
    crossed = {names[int(place)]: share for share, place in crosses.get_xydata()}
    assert crossed[hostile["level"]] == cells["observed"].min()


def test_the_pareto_plot_marks_eps_and_the_selected_candidate(results, ax):
    fit = results["network"]
    fit.plot("pareto", ax)
    marks = {line.get_gid(): line.get_xydata() for line in ax.lines}
    chosen = fit.candidates.query("selected")[["ece", "sharpness"]]
    np.testing.assert_array_equal(marks["selected-ring"], chosen)
    assert set(marks["eps-line"][:, 0]) == {fit.eps}


def test_the_coefficient_plot_draws_params(results, ax):
    params = results["linear"].params
    results["linear"].plot("coefficients", ax, term=params.index[-1])
    assert set(params.iloc[-1].items()) <= points(ax)


def test_the_fan_is_drawn_in_order_whatever_the_order_of_its_levels(results, hostile, ax):
    fit, term = results["linear"], hostile["number"]
    fit.plot("effects", ax, term=term, quantiles=[0.5, 0.9, 0.1])
    assert ax.lines[0].get_ydata() == pytest.approx(fit.effects(term, 0.5)["estimate"].to_numpy())


def test_the_importance_of_one_part_is_drawn_longest_first(results, ax):
    results["linear"].plot("importance", ax, part="spread")
    expected = results["linear"].importance()["spread"].sort_values(ascending=False)
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(expected.tolist())


@pytest.mark.parametrize(
    ("name", "kind", "options", "words"),
    [
        ("network", "paretto", {}, "Did you mean 'pareto'"),
        ("network", "coefficients", {}, 'method="linear"'),
        ("network", "lambda", {}, 'method="clear"'),
        ("network", "training", {"measure": "loss"}, "measure must be one of"),
        ("linear", "training", {}, "no training steps"),
        ("linear", "coefficients", {"term": "intercept"}, "Did you mean 'Intercept'"),
        ("diagnosis", "coverage", {"term": "absent"}, "Nothing was checked along 'absent'"),
        ("network", "forecast", {}, "needs a fit with a time"),
        ("network", "pareto", {"data": []}, "takes no data"),
        ("diagnosis", "forecast", {}, "needs the time of each row"),
        ("diagnosis", "rolling", {}, "rows of several times"),
        ("diagnosis", "exceedances", {}, "needs levels in one tail"),
        ("diagnosis", "pit", {"bins": 5}, "no option 'bins'"),
        ("diagnosis", "pit", {"ax": [1, 2]}, "one matplotlib Axes"),
        ("comparison", "pit", {}, "kind must be one of"),
    ],
)
def test_a_plot_that_cannot_be_drawn_is_explained(results, name, kind, options, words):
    with pytest.raises(CalibqrError, match=words):
        results[name].plot(kind, **options)
    assert plt.get_fignums() == []
