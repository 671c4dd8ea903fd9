"""Random intercepts, against statsmodels and against the mixed model's equations solved whole."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from calibqr.calibration.quantiles import QuantileFunction
from calibqr.models.groups.effects import KNOTS, GroupEffects
from calibqr.models.groups.intercepts import Intercepts, fit_intercepts


def test_one_grouping_gives_the_effects_of_mixedlm():
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(60), rng.integers(1, 12, 60))
    y = 3 + 1.5 * rng.normal(size=60)[g] + rng.uniform(-2, 2, len(g))
    theirs = smf.mixedlm("y ~ 1", pd.DataFrame({"y": y}), groups=g).fit()
    ours = fit_intercepts(g[:, None], (60,), y, np.ones(len(g)))
    table = ours.intercepts.tables[0]
    effects = [each.iloc[0] for each in theirs.random_effects.values()]
    assert table[:-1, 0] == pytest.approx(theirs.fe_params.iloc[0] + np.array(effects), abs=0.01)
    assert ours.dispersion == pytest.approx(theirs.scale, rel=0.01)
    assert table[-1, 1] == pytest.approx(theirs.cov_re.iloc[0, 0] * 61 / 60, rel=0.02)


@pytest.mark.parametrize(("is_nested", "slack"), [(True, 0.01), (False, 0.06)])
def test_two_groupings_give_the_posterior_of_the_whole_system(is_nested, slack):
    rng = np.random.default_rng(1)
    b = rng.permutation(np.arange(400) % 80)
    a = b % 16 if is_nested else rng.integers(16, size=400)
    y = rng.normal(size=16)[a] + rng.normal(size=80)[b] + rng.normal(size=400)
    levels = np.column_stack([a, b])
    found = fit_intercepts(levels, (16, 80), y, np.ones(400), is_exact=True)
    (mean, outer), (_, inner) = (table[-1] for table in found.intercepts.tables)
    among = outer * 16 / 17 * np.equal.outer(a, a) + inner * 80 / 81 * np.equal.outer(b, b)
    inverse = np.linalg.inv(among + np.eye(400))
    total, left_out = found.intercepts.of(levels), found.left_out[True, True]
    assert total.mean == pytest.approx(mean + among @ inverse @ (y - mean), abs=slack)
    assert total.variance == pytest.approx(np.diag(among - among @ inverse @ among), abs=slack)
    without = y - inverse @ (y - mean) / inverse.diagonal()
    assert left_out.mean == pytest.approx(without, abs=2 * slack)


def test_a_new_levels_quantiles_are_near_those_of_the_sum_of_skewed_parts():
    # Gamma variables of one scale add by their shapes.
    levels, at = stats.norm.cdf(KNOTS), np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    within = QuantileFunction(KNOTS, stats.gamma.ppf(levels, 6)[None])
    centre, shape = Intercepts((np.array([[4.0, 4.0]]),)), (stats.gamma.ppf(levels, 4) - 4) / 2
    effects = GroupEffects((np.zeros(1),), centre, None, None, (), 1.0, shape, (0.0, 0.0))
    summed = effects.applied(within, effects.of(np.array([[-1]])), np.empty((1, 0)))
    assert summed.at(at)[0] == pytest.approx(stats.gamma.ppf(at, 10), abs=0.08)
