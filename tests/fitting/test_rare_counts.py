"""The tails of counts: light where they fall fast, and heavy where they do not."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr import cgqr
from calibqr.models.sample import _tilted


def fitted(law, rows, seed):
    data = pd.DataFrame({"y": law.rvs(rows, random_state=seed)})
    return cgqr("y ~ 1", data), data


@pytest.mark.parametrize("mean", [0.1, 0.3])
def test_rare_counts_have_no_heavy_tail(mean):
    law, is_right = stats.poisson(mean), []
    for fit, data in (fitted(law, 3000, seed) for seed in range(4)):
        assert not any("heavy" in note for note in fit.summary().notes)
        is_right.append(fit.predict(data[:1], 0.999).item() == law.ppf(0.999))
    assert sum(is_right) >= 3  # A sample may hold a larger count by chance.


def test_the_chance_of_passing_a_count_is_right():
    fit, data = fitted(stats.poisson(0.7), 10_000, 0)
    share = np.mean(data.y[fit.split == "train"] > 2)
    assert 1 - fit.cdf(data[:1], 2).item() == pytest.approx(share, abs=0.004)


def test_counts_with_a_power_law_keep_their_heavy_tail():
    fit, data = fitted(law := stats.zipf(3), 5000, 0)
    assert any("upper tail is heavy" in note for note in fit.summary().notes)
    assert fit.predict(data[:1], 0.999).item() == pytest.approx(law.ppf(0.999), rel=0.35)


@pytest.mark.parametrize("sign", [1, -1])
def test_draws_within_geometric_counts_are_exponential(sign):
    rng = np.random.default_rng(0)
    y = sign * (np.floor(rng.exponential(0.5, 20_000)) + 0.5)
    low, high = _tilted(y - 0.5, y + 0.5, np.ones(len(y), dtype=bool), rng.random((len(y), 2)))
    assert stats.kstest(sign * rng.uniform(low, high), stats.expon(scale=0.5).cdf).statistic < 0.015
