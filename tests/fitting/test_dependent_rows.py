"""Bounds, checks and standard errors where rows share a time, or have neighbouring ones."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

from calibqr import cgqr, diagnose, load
from reports.groups.dependence import PROCESSES, Process, failing_checks, lines, true_ece
from tests.simulate import small_fit

SHARED, SERIAL, PANEL = Process(60, 200, of_time=0.5), *list(PROCESSES.values())[2:]


def said(fit):
    return " ".join(str(fit.summary(details=True)).split())


def timed(process, seed=0, **arguments):
    return small_fit("linear", process.draw(seed), "y ~ x + z", **process.roles | arguments)


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_share_a_shock_count_about_as_their_times(seed):
    fit = timed(SHARED, seed)
    conformal = fit.conformalize()
    for each in (fit, conformal):
        bound = each.bounds().loc["holdout"]
        assert true_ece(each) < bound["bound"]
        assert bound["n"] < 50  # Of 1,800 rows at 9 times.
    assert "fail" not in set(fit.evaluate().findings["verdict"])
    assert "at 9 times, count as" in said(fit)


def test_a_tolerance_interval_counts_times():
    fit = timed(SHARED)
    with pytest.warns(UserWarning, match="effective sample size"):
        fit.interval(pd.DataFrame({"x": [0], "z": [0]}), 0.95, confidence=0.95)


def test_independent_rows_lose_nothing_to_time():
    data = (process := PROCESSES["independent rows"]).draw(0)
    fit = lines(process, data)
    pd.testing.assert_frame_equal(fit.tidy(), lines(process, data, time=None).tidy())
    assert "no dependence over time" in said(fit)
    # About one sample in ten shows dependence by chance, in its holdout or its training rows.
    assert [timed(process, seed).bounds().n["holdout"] for seed in range(8)].count(150) >= 6


def test_groups_of_unrelated_rows_count_nearly_as_their_rows():
    data = Process(4000).draw(0).assign(firm=np.arange(4000) // 10)
    assert small_fit("linear", data, "y ~ x", groups="firm").bounds().n["holdout"] > 350  # Of 600.


def test_intervals_and_tests_hold_under_serial_correlation():
    held, rejected = [], []
    for seed in range(40):
        fit = lines(SERIAL, SERIAL.draw(seed), quantiles=0.5)
        slopes = fit.tidy().iloc[1:]
        held += ((slopes["lower"] < [1, 0]) & (slopes["upper"] > [1, 0])).tolist()
        rejected.append(fit.anova(fit.update("y ~ x"))["p_value"].iloc[0] < 0.05)
    # Errors that take the rows as independent hold 77% of the time, and reject in 16% or more.
    assert np.mean(held) >= 0.9
    assert np.mean(rejected) <= 0.1


@pytest.mark.parametrize(
    ("left", "se"), [("y", "ker"), ("y", "nid"), ("y", "boot"), ("Surv(recorded, seen)", "ker")]
)
def test_every_estimator_counts_both_the_series_and_the_times_of_a_panel(left, se):
    process = Process(30, 30, of_time=0.4, of_series=0.4)
    data = process.draw(1)
    both, by_series, by_time = (
        lines(process, data, left, se=se, quantiles=0.5, **without).tidy()["std_error"]
        for without in ({}, {"time": None}, {"groups": None})
    )
    # The two clusterings add about equally to the variance.
    assert 1.15 < np.mean(both / by_series) < 1.8
    assert 1.15 < np.mean(both / by_time) < 1.8


def test_all_of_a_saved_fits_inference_has_the_same_clusters(tmp_path):
    fit = load(lines(PANEL, PANEL.draw(0)).save(tmp_path / "fit.calibqr", rows=True))
    table = fit.tidy()
    assert np.sqrt(np.diag(fit.cov_params())) == pytest.approx(table["std_error"].to_numpy())
    effects, slopes = fit.marginal_effects("x", [0.25, 0.5, 0.75]), table.query("term == 'x'")
    assert effects["lower"].to_numpy() == pytest.approx(slopes["lower"].to_numpy())


@pytest.mark.parametrize("process", [Process(9, 200, of_time=0.3), SERIAL, PANEL])
def test_true_quantiles_seldom_fail_a_check(process):
    assert sum(bool(failing_checks(process, process.draw(seed))) for seed in range(8)) <= 1


def test_drift_is_still_found_in_a_correlated_series():
    process = Process(2000, memory=0.5)
    data = process.draw(0)
    assert "drift" in failing_checks(process, data.assign(y=data.y + np.linspace(-2, 2, 2000)))


@pytest.mark.parametrize(("memory", "verdict"), [(0, "pass"), (0.9, "fail")])
def test_exceedances_cluster_only_if_they_do_across_times(memory, verdict):
    data = Process(500, 10, of_time=0.6, memory=memory).draw(0)
    quantiles = pd.DataFrame({0.95: 10 + data.x + ndtri(0.95)})
    findings = diagnose(data.y, quantiles, time=data.t).findings.set_index("check")
    assert findings.loc["clustering", "verdict"] == verdict


def test_time_does_not_move_the_lines():
    data = SERIAL.draw(0)
    settings = {"method": "linear", "quantiles": [0.1, 0.9], "holdout": 0}
    one, other = (cgqr("y ~ x", data, time=time, **settings).params for time in ("t", None))
    pd.testing.assert_frame_equal(one, other)
