import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr.calibration.outcome import Link, Outcome
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.checks.mean import mean_finding
from calibqr.diagnostics.scores import score_forecast
from reports.diagnostics.scenarios import latent_normal, of_law


@pytest.fixture
def judged(observed):
    def judged(forecast, y, **roles):
        rows = observed(y, pd.DataFrame({"x": np.full(len(y), 0.5), "z": 0.0}), **roles)
        draws = np.random.default_rng(0).random(len(y))
        return mean_finding(
            Checks(rows, score_forecast([forecast], rows, draws, (0.1, 0.9))), [forecast]
        )

    return judged


@pytest.mark.parametrize(
    "truth",
    [
        of_law(stats.genpareto(0.8)),
        latent_normal(Outcome(Link("log")), scale=2.5),
        latent_normal(Outcome(floor=0.0), shift=-2.6),
    ],
    ids=["Pareto", "log-normal", "99.5% zeros"],
)
def test_heavy_tails_and_rare_claims_raise_no_alarm(judged, truth):
    function = truth(pd.DataFrame({"x": [0.5], "z": 0.0}))
    samples = function.at_z(np.random.default_rng(1).normal(size=40 * 200)).reshape(40, 200)
    assert {judged(truth, y).verdict for y in samples} <= {"pass", "unknown"}


def test_a_mean_that_misses_the_rare_claims_fails(judged):
    y = np.where(np.arange(1500) < 6, 1000.0, 0)
    finding = judged(latent_normal(Outcome(floor=0.0), shift=-1.6), y)
    assert finding.verdict == "fail"
    assert finding.message.startswith("mean() is too low")
    assert "whose mean response is 4." in finding.message


def test_one_outlier_does_not_fail_a_mean_that_is_right(judged):
    y = np.append(np.random.default_rng(0).normal(size=299), 200)
    assert judged(latent_normal(Outcome()), y[:-1]).verdict == "pass"
    assert judged(latent_normal(Outcome()), y).verdict == "unknown"


@pytest.mark.parametrize("scale", [5, 9])
def test_a_mean_that_the_rows_cannot_confirm_is_pointed_out(judged, scale):
    y = np.exp(scale * np.random.default_rng(0).normal(size=300).clip(max=2))
    assert "rests on tails" in judged(latent_normal(Outcome(Link("log")), scale=scale), y).message


def test_weights_and_groups_are_allowed_for(judged):
    random, model = np.random.default_rng(0), latent_normal(Outcome())
    y = random.normal(size=1000)
    assert judged(model, y, weights=np.exp(y / 2)).verdict == "fail"
    shifted = np.repeat(stats.norm.ppf((np.arange(40) + 0.5) / 40) + 0.2, 25)
    assert judged(model, shifted).verdict == "fail"
    assert judged(model, shifted, groups=np.arange(1000) // 25).verdict == "unknown"
