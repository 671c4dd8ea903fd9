import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr import diagnose
from calibqr.calibration.metrics import STANDARD_LEVELS
from calibqr.diagnostics.checks import curves
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.scores import score_quantiles
from reports.diagnostics.scenarios import normal_quantiles

LEVELS = np.array(STANDARD_LEVELS)


@pytest.fixture(scope="module")
def case():
    """Weighted rows whose intervals are too narrow everywhere, and far too narrow for one level."""
    random = np.random.default_rng(0)
    data = pd.DataFrame({"flag": np.arange(1500) < 10, "g": random.choice(list("abc"), 1500)})
    data["w"] = random.uniform(0.5, 2, 1500)
    data["y"] = random.normal(0, np.where(data["g"] == "b", 2.5, 1.3))
    quantiles = normal_quantiles(np.zeros(1500), 1, (0.05, 0.25, 0.5, 0.75, 0.95))
    return data, quantiles, diagnose("y", quantiles, data, weights="w")


def test_calibration_curve_and_ece_are_the_weighted_shares_below(case):
    data, quantiles, result = case
    shares = np.average(quantiles.ge(data["y"], axis=0), axis=0, weights=data["w"])
    assert result.calibration["observed"].to_numpy() == pytest.approx(shares)
    assert result.metrics["ece"] == pytest.approx(np.abs(shares - quantiles.columns).values.mean())


def test_pit_is_the_weighted_histogram_of_the_ranks(case):
    data, quantiles, result = case
    edges = [0, *quantiles.columns, 1]
    density = np.histogram(stats.norm.cdf(data["y"]), edges, weights=data["w"], density=True)[0]
    assert result.pit["observed"].to_numpy() == pytest.approx(density)


def test_coverage_is_given_for_each_central_pair(case):
    data, quantiles, result = case
    inside = [data["y"].abs() <= quantiles[upper] for upper in (0.75, 0.95)]
    assert result.coverage["level"].tolist() == [0.5, 0.9]
    assert result.coverage["observed"].tolist() == pytest.approx(np.average(inside, 1, data["w"]))


def test_shares_by_level_are_those_of_a_groupby_and_the_uneven_term_leads(case):
    data, quantiles, result = case
    hits = {"coverage_by": data["y"].abs() <= quantiles[0.95], "bias_by": data["y"] <= 0}
    for name, hit in hits.items():
        cells = getattr(result, name).query("term == 'g'")
        shares = (hit * data["w"]).groupby(data["g"]).sum() / data.groupby("g")["w"].sum()
        assert dict(zip(cells["cell"], cells["observed"], strict=True)) == pytest.approx({**shares})
        assert cells["n"].tolist() == data.groupby("g").size().tolist()
    assert result.coverage_by["term"].unique().tolist() == ["g", "flag"]


def test_an_overall_miss_does_not_put_a_nearly_constant_column_first():
    covered = np.tile([True, True, True, False], 100)
    mild = np.tile([0.0, 0, 0, 0, 1, 1, 1, 1], 50)
    covered[:40] |= mild[:40] == 1
    data = pd.DataFrame({"flag": np.arange(400) >= 392, "mild": mild})
    result = diagnose(
        np.where(covered, 0.0, 9), normal_quantiles(np.zeros(400), 1, [0.025, 0.975]), data
    )
    assert result.coverage_by["term"].iloc[0] == "mild"


@pytest.mark.parametrize(("sd", "least", "most"), [(1.0, 0, 5), (0.75, 140, 150)])
def test_band_holds_a_correct_curve_at_all_levels_at_once(observed, sd, least, most):
    quantiles, escapes = np.tile(sd * stats.norm.ppf(LEVELS), (1000, 1)), 0
    for y in np.random.default_rng(0).normal(size=(150, 1000)):
        scores = score_quantiles(quantiles, LEVELS, y, (0.025, 0.975))
        curve = curves.calibration_curve(Checks(observed(y), scores))
        escapes += not curve["observed"].between(curve["low"], curve["high"]).all()
    assert least <= escapes <= most
