"""The plots of centiles, of marginal effects, and of effects by level."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from calibqr import CalibqrError
from tests.simulate import skewed, small_fit

DATA = skewed(600).replace({"g": {"a": "$a_$", "b": "_b"}})


@pytest.fixture(scope="module")
def fit():
    return small_fit("linear", DATA, "y ~ ns(x, 4) + g")


@pytest.fixture
def ax():
    yield Figure().subplots()
    plt.close("all")


def test_centiles_are_predictions_drawn_over_their_own_rows(fit, ax):
    assert fit.plot("centiles", ax, term="x", at={"g": "c"}, quantiles=[0.97, 0.5, 0.11]) is ax
    own = DATA[DATA.g == "c"]
    assert np.array(ax.collections[0].get_offsets()) == pytest.approx(own[["x", "y"]].to_numpy())
    x, y = ax.lines[-1].get_data()
    assert [x.min(), x.max()] == [own.x.min(), own.x.max()]
    assert y == pytest.approx(fit.predict({"x": x, "g": "c"}, 0.97).to_numpy())
    assert [text.get_text() for text in ax.texts] == ["11th", "50th", "97th"]


def test_labels_of_curves_that_end_together_do_not_overlap(fit, ax):
    fit.plot("centiles", ax, quantiles=[0.49, 0.5, 0.51, 0.52])
    ax.figure.draw_without_rendering()
    middles = [Text.get_window_extent(text).y0 for text in ax.texts]
    assert np.diff(middles).min() * 72 / ax.figure.dpi > ax.texts[0].get_fontsize()


def test_groups_get_panels_on_one_scale_or_colours_on_the_axes_given(fit, ax):
    panels = fit.plot("centiles", term="x", by="g").figure.axes
    assert len(panels) == 3
    assert len({panel.get_ylim() for panel in panels}) == 1
    assert sum(len(panel.collections[0].get_offsets()) for panel in panels) == len(DATA)
    fit.plot("centiles", ax, term="x", by="g")
    assert len({line.get_color() for line in ax.lines}) == 3
    for figure in (ax.figure, panels[0].figure):
        figure.draw_without_rendering()  # It raises if a name is read as mathematics.


def test_the_marginal_plot_draws_the_table(fit, ax):
    fit.plot("marginal_effects", ax, term="g", quantiles=[0.25, 0.75], level=0.9)
    table = fit.marginal_effects("g", [0.25, 0.75], level=0.9)
    assert [y for line in ax.lines[:2] for y in line.get_ydata()] == table["estimate"].tolist()
    edges = {y for band in ax.collections for y in band.get_paths()[0].vertices[:, 1]}
    assert edges == {*table["lower"], *table["upper"]}
    ax.figure.draw_without_rendering()


def test_the_effects_plot_has_a_curve_for_each_level(fit, ax):
    fit.plot("effects", ax, term="x", by="g")
    drawn = np.concatenate([line.get_ydata() for line in ax.lines])
    assert drawn == pytest.approx(fit.effects("x", 0.5, by="g")["estimate"].to_numpy())


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("centiles", {"term": "g"}, "is a factor"),
        ("centiles", {"colour": "red"}, "no option 'colour'"),
        ("marginal_effects", {"term": ["x", "g"]}, "one term"),
        ("marginal_effects", {"data": DATA}, "takes no data"),
    ],
)
def test_bad_options_are_refused(fit, ax, kind, options, message):
    with pytest.raises(CalibqrError, match=message):
        fit.plot(kind, ax, **options)
