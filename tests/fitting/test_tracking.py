from functools import cache

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from calibqr import CalibqrError, CalibqrWarning, load
from tests.simulate import METHODS, coverage, skewed, small_fit

# Two rows an hour.
SERIES = skewed(2400).assign(t=pd.date_range("2020", periods=1200, freq="h").repeat(2))
PAST, LATER = SERIES[:800], SERIES[800:]
SOME, ENDS = LATER[:120], ["fit", "lower", "upper"]


@cache
def fitted(method="linear"):
    return small_fit(method, PAST, time="t")


@pytest.mark.parametrize("method", METHODS)
def test_coverage_returns_after_a_shift_that_defeats_fixed_intervals(method):
    later = LATER.assign(y=LATER.y + 6 * (LATER.index >= 1200))
    tracked = fitted(method).track(later, 0.9)
    assert tracked.covered.mean() == coverage(later.y, tracked) == pytest.approx(0.9, abs=0.015)
    assert (later.y - tracked["fit"])[-500:].median() == pytest.approx(0, abs=0.4)
    assert coverage(later.y, fitted(method).interval(later, 0.9)) < 0.5


@pytest.mark.parametrize(("side", "other"), [("upper", "lower"), ("lower", "upper")])
def test_one_side_takes_all_the_misses(side, other):
    tracked = fitted().track(LATER.assign(y=2 * LATER.y), 0.8, side=side)
    assert tracked.covered.mean() == pytest.approx(0.8, abs=0.015)
    assert np.isinf(tracked[other]).all()


@pytest.mark.parametrize(("delay", "hours"), [(1, 1), (5, 5), ("5h", 5), ("270min", 5)])
@pytest.mark.parametrize("change", [50, np.nan])
def test_a_response_counts_from_exactly_its_delay_on(delay, hours, change):
    moment = SOME.t.iloc[60]
    changed = SOME.assign(y=SOME.y + np.where(SOME.t >= moment, change, 0))
    before, after = (fitted().track(rows, delay=delay)[ENDS] for rows in (SOME, changed))
    is_same = (before == after).all(axis=1)
    assert is_same.equals(SOME.t < moment + pd.Timedelta(hours=hours))


def test_a_longer_history_leaves_earlier_rows_and_the_order_given_is_kept():
    whole = fitted().track(SOME, delay=3)
    assert_frame_equal(fitted().track(SOME[:51], delay=3), whole[:51])
    shuffled = SOME.sample(frac=1, random_state=0)
    assert_frame_equal(fitted().track(shuffled, delay=3), whole.loc[shuffled.index])


def test_counts_are_covered_at_the_level_and_unanswered_rows_change_nothing():
    counts = SERIES.assign(y=np.random.default_rng(0).poisson(2 + SERIES.x)).drop(columns="t")
    fit, later = small_fit("linear", counts[:800], discrete=True), counts[800:]
    tracked = fit.track(later, 0.9)
    assert tracked.covered.mean() == pytest.approx(0.9, abs=0.015)
    assert (tracked[ENDS] % 1 == 0).all(axis=None)
    gaps = later[:200].assign(y=later.y.where(later.index % 3 > 0))
    found = fit.track(gaps, 0.9)
    assert found[ENDS].notna().all(axis=None)
    assert found.covered.isna().equals(gaps.y.isna())
    assert_frame_equal(found.dropna(), fit.track(gaps.dropna(), 0.9))


def test_it_starts_from_the_holdout_and_survives_saving(tmp_path):
    fit = small_fit("linear", PAST, time="t").calibrate(SOME.assign(y=SOME.y + 1))
    rest = LATER[120:160]
    first = fit.track(rest, 0.8, side="upper").upper.iloc[0]
    assert first == pytest.approx(fit.interval(rest, 0.8, side="upper").upper.iloc[0], abs=0.01)
    for each in (fitted(), fit.conformalize(by=None)):
        again = load(each.save(tmp_path / "fit"))
        assert_frame_equal(again.track(rest), each.track(rest))


@pytest.mark.parametrize(
    ("data", "delay", "message"),
    [
        (SOME.drop(columns="y"), 1, "data has no column 'y'"),
        (SOME.drop(columns="t"), 1, "'t', which is not a column"),
        (SERIES, 1, "800 rows of data were used in fitting"),
        *[(SOME, delay, "delay must be a whole number") for delay in (0, 1.5, True, "soon", "0h")],
    ],
)
def test_bad_rows_and_delays_are_refused(data, delay, message):
    with pytest.raises(CalibqrError, match=message):
        fitted().track(data, delay=delay)


@pytest.mark.parametrize("delay", [10**30, 2**63, "100000D", np.timedelta64(10**15, "s")])
def test_a_delay_that_outlasts_the_rows_is_warned_of(delay):
    with pytest.warns(CalibqrWarning, match="longer than the 60 times of data"):
        tracked, unadapted = (fitted().track(SOME, delay=each) for each in (delay, 60))
    assert_frame_equal(tracked, unadapted)


def test_a_span_needs_dates():
    with pytest.raises(CalibqrError, match="needs a fit whose time column holds dates"):
        small_fit("linear", PAST).track(SOME, delay="1D")


def test_rows_that_it_cannot_serve_are_warned_of():
    with pytest.warns(CalibqrWarning, match="No row of data has a response"):
        fitted().track(SOME.assign(y=np.nan))
    with pytest.warns(CalibqrWarning, match="trained on responses later than 120 rows"):
        fitted().track(SOME.assign(t=SOME.t - pd.Timedelta("365D")))
    floored = small_fit("linear", PAST.assign(y=PAST.y.clip(0)), support=(0, None))
    with pytest.warns(CalibqrWarning, match="never predicts in 120 rows"):
        tracked = floored.track(SOME.assign(y=-1.0))
    assert np.isfinite(tracked[ENDS]).all(axis=None)
