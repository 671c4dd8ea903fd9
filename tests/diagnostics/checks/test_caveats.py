import re

import numpy as np
import pandas as pd
import pytest

from calibqr.calibration.bounds import holdout_bound
from calibqr.diagnostics.checks.caveats import bound_findings, range_findings


def on_holdout(ece, n, plain=True):
    rows = {"feasible": [0.01, 0.01, n], "uniform": [np.nan, ece, n]}
    rows["holdout"] = [holdout_bound(ece, n, plain=plain), ece, n]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["bound", "ece", "n"])
    return [finding.message for finding in bound_findings(table, 0.05, plain)]


@pytest.mark.parametrize("plain", [True, False])
def test_a_loose_bound_is_given_the_rows_that_would_tighten_it(plain):
    (message,) = on_holdout(0.05, 30, plain)
    needed = int(re.search(r"About (\d+) independent", message)[1])
    now, short, enough = (holdout_bound(0.05, n, plain=plain) for n in (30, needed - 10, needed))
    assert enough <= 0.1 < short
    assert f"{now:.3f} at best" in message


def test_rows_are_not_blamed_for_a_bound_that_the_model_makes_loose():
    (message,) = on_holdout(0.2, 5000)
    assert "the measured ECE is itself 0.200" in message
    assert "holdout rows" not in message


def test_a_tight_bound_draws_no_remark():
    assert on_holdout(0.02, 2000) == []


def test_extrapolation_is_reported_only_beyond_chance(observed):
    x = np.linspace(0, 1, 1000)
    columns = {"shifted": x + 0.1, "grazing": 1.002 * x, "wild": np.append(x[1:], 30)}
    rows = observed(x, pd.DataFrame(columns))
    findings = range_findings(rows, dict.fromkeys(columns, (0.0, 1.0)), training_rows=1000)
    assert [finding.term for finding in findings] == ["shifted", "wild"]
    assert "(0 to 1) in 100 of 1,000 new rows" in findings[0].message
