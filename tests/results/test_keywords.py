"""Arguments as R, statsmodels and MAPIE spell them get a pointer to ours."""

import pytest

from calibqr import CalibqrError, CalibqrWarning, cgqr
from tests.simulate import skewed, small_fit

DATA = skewed(300)


@pytest.fixture(scope="module")
def fit():
    return small_fit("linear", DATA)


def test_a_level_that_looks_like_a_miss_rate_is_questioned(fit):
    with pytest.warns(CalibqrWarning, match="0.95"):
        fit.interval(DATA, 0.05)


def test_alpha_points_to_level(fit):
    with pytest.raises(CalibqrError, match="level="):
        fit.interval(DATA, alpha=0.05)


def test_tau_points_to_quantiles(fit):
    for call in (lambda: fit.predict(DATA, tau=0.5), lambda: cgqr("y ~ x", DATA, tau=0.5)):
        with pytest.raises(CalibqrError, match="quantiles="):
            call()


def test_an_unknown_argument_is_still_a_type_error(fit):
    with pytest.raises(TypeError, match="Did you mean 'quantiles'"):
        fit.predict(DATA, quantile=0.5)


def test_more_draws_than_memory_holds_are_refused_at_once(fit):
    with pytest.raises(CalibqrError, match="Ask for fewer"):
        fit.sample(DATA, 10**9)
