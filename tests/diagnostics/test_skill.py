import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr.diagnostics.baselines import crossfitted_lines
from calibqr.diagnostics.skill import SKILL_COLUMNS, skill_findings, skill_table

LEVELS = np.array([0.1, 0.5, 0.9])
NORMAL = stats.norm.ppf(LEVELS)


def test_skill_and_its_error_match_theory_and_repeated_samples(observed):
    tables = []
    for x, noise in np.random.default_rng(0).normal(size=(200, 2, 400)):
        rows, marginal = observed(np.sqrt(3) * x + noise), {"marginal": 2 * NORMAL[None]}
        tables.append(skill_table(rows, np.sqrt(3) * x[:, None] + NORMAL, LEVELS, marginal))
    runs = pd.concat(tables)
    # The loss of normal quantiles is proportional to the standard deviation: 1 against 2.
    assert runs["skill"].mean() == pytest.approx(0.5, abs=0.007)
    assert runs["std_error"].mean() == pytest.approx(runs["skill"].std(), rel=0.15)


def skill_over_lines(rows, own):
    lines = {"linear": crossfitted_lines(rows, LEVELS)}
    return skill_table(rows, own, LEVELS, lines).loc["linear", "skill"]


def test_true_lines_gain_nothing_from_the_baselines_having_few_rows(observed):
    random, skills = np.random.default_rng(0), []
    for x in random.normal(size=(8, 400, 15)):
        mean = x.sum(axis=1)
        rows = observed(random.normal(mean), pd.DataFrame(x).add_prefix("x"))
        skills.append(skill_over_lines(rows, mean[:, None] + NORMAL))
    # Out-of-fold lines alone would lose 5%, and lines scored on their own rows gain 3%.
    assert np.mean(skills) == pytest.approx(0, abs=0.018)


def test_lines_follow_a_factor_and_a_spread_but_not_a_curve(observed):
    random = np.random.default_rng(0)
    x, g = random.uniform(0, 2, 2500), pd.Categorical(random.choice(list("abc"), 2500))
    frame, sd, noise = pd.DataFrame({"x": x, "g": g}), 0.2 + x, random.normal(size=2500)
    straight = x + 3 * (g == "b")
    lines = crossfitted_lines(observed(straight + sd * noise, frame), LEVELS)
    assert np.abs(lines - straight[:, None] - np.outer(sd, NORMAL)).mean() < 0.1
    curved = straight + 5 * (x - 1) ** 2
    rows = observed(curved + sd * noise, frame)
    assert skill_over_lines(rows, curved[:, None] + np.outer(sd, NORMAL)) > 0.3


def test_no_line_is_fitted_to_too_few_rows(observed):
    x = np.random.default_rng(0).normal(size=(50, 4))
    assert crossfitted_lines(observed(x[:, 0], pd.DataFrame(x).add_prefix("x")), LEVELS) is None


@pytest.mark.parametrize(
    ("skill", "error", "n", "verdict", "opening"),
    [
        (0.2, 0.02, 500, "pass", "Better than a straight line:"),
        (0.006, 0.002, 9000, "note", "Only slightly better than a straight line:"),
        (0.004, 0.003, 9000, "note", "Not clearly better than a straight line:"),
        (0.03, 0.02, 500, "note", "Not clearly better than a straight line:"),
        (-0.01, 0.02, 500, "note", "No better than a straight line:"),
        (-0.006, 0.002, 9000, "note", "Slightly worse than a straight line:"),
        (-0.1, 0.02, 500, "note", "Worse than a straight line:"),
        (0.08, 0.05, 200, "unknown", "Too few rows to tell"),
        (0.5, 0.05, 8, "unknown", "Too few rows to tell"),
    ],
)
def test_verdict_follows_the_skill_and_its_error(skill, error, n, verdict, opening):
    row = [skill, error, skill - 2 * error, skill + 2 * error, n]
    (finding,) = skill_findings(pd.DataFrame([row], ["linear"], SKILL_COLUMNS), "new")
    assert finding.verdict == verdict
    assert finding.message.startswith(opening)
    assert ("would do" in finding.message) == (-0.01 <= skill + 2 * error <= 0.02)
    assert ("does better here" in finding.message) == (skill + 2 * error < -0.01)
