"""The checks say no more, and no less, than their rows can show."""

import numpy as np
import pandas as pd
import pytest

from tests.simulate import small_fit

EFFECTS = np.random.default_rng(0).normal(size=40)


def in_groups(effects, each, seed):
    group = np.repeat(np.arange(len(effects)), each)
    x, noise = np.random.default_rng(seed).normal(size=(2, len(group)))
    return pd.DataFrame({"x": x, "zip": [f"z{g}" for g in group], "y": x + effects[group] + noise})


@pytest.fixture(scope="module")
def grouped():
    return small_fit("linear", in_groups(EFFECTS, 50, 1), "y ~ x + (1 | zip)", folds=2)


def failures(fit, rows):
    return fit.evaluate(rows).findings.query("verdict == 'fail' and term == 'zip'").message.tolist()


def test_a_known_group_that_has_moved_is_named_for_its_centre(grouped):
    [message] = failures(grouped, in_groups(EFFECTS + 2 * (np.arange(40) == 7), 100, 2))
    assert 'too low for zip = "z7" (' in message
    assert "The centre is off" in message


def test_steady_and_new_groups_are_not_blamed(grouped):
    more = np.random.default_rng(3).normal(size=10)
    assert not failures(grouped, in_groups(np.append(EFFECTS, more), 100, 2))


def test_a_flag_that_the_holdout_lacks_has_no_importance():
    data = in_groups(np.zeros(1), 300, 0).assign(flag=np.arange(300) < 5)
    fit = small_fit("linear", data[:200], "y ~ x + flag", holdout=data[200:])
    losses = fit.importance().set_index("term").loss
    assert np.isnan(losses["flag"])
    assert losses["x"] > 0.1
    assert "does not vary in these rows" in str(fit.summary(details=True))


def test_too_few_rows_are_named_by_their_effective_size():
    data = in_groups(np.zeros(1), 260, 0).assign(w=np.where(np.arange(260) % 10, 1.0, 30.0))
    fit = small_fit("linear", data[:220], "y ~ x", holdout=data[220:], weights="w")
    summary = fit.summary()
    # Four weights of 30 and 36 of 1 give 156² / 3636 = 6.7.
    assert fit.guarantee().reasons[-1].endswith("has 40 holdout rows (effective sample size 7)")
    assert str(fit.guarantee()) in summary.notes
    assert "200 independent rows, and there are 40 holdout rows (effective sample size 7)" in (
        " ".join(summary.findings.message)
    )
