"""The checks of predictions that were made elsewhere."""

from typing import Any

import numpy as np

from calibqr.calibration.outcome import Outcome
from calibqr.diagnostics.assessment import Assessment, assess
from calibqr.diagnostics.baselines import crossfitted_lines
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.checks.caveats import unchecked_findings
from calibqr.diagnostics.external.predictions import (
    interval_ends,
    read_observations,
    read_predictions,
)
from calibqr.diagnostics.scores import score_table, thinned
from calibqr.diagnostics.skill import SKILL_ROWS, censored_skill, marginal_quantiles, skill_table

_SKILL_LEVELS = 7


def assess_external(
    y: Any, quantiles: Any, data: Any, level: float | None, roles: dict[str, Any], event: Any
) -> Assessment:
    """Check a table of quantiles; `calibqr.diagnose` explains the arguments."""
    predictions = read_predictions(quantiles)
    levels = predictions.levels
    ends = interval_ends(levels, level)
    rows, unusable = read_observations(y, data, {"quantiles": predictions}, roles, event)
    rows.refuse_none()
    scores = score_table(predictions.values[rows.positions], levels, rows, ends)
    if rows.ends is not None:
        skill = None if scores.one_sided else censored_skill(rows, scores.pinball, rows, Outcome())
        return assess(Checks(rows, scores), skill, unchecked_findings(unusable))

    some, columns = rows.at_most(SKILL_ROWS), thinned(len(levels), _SKILL_LEVELS)
    own = np.sort(predictions.values[some.positions], axis=1)[:, columns]
    baselines = {"marginal": marginal_quantiles(rows.y, rows.weights, levels[columns])}
    if (lines := crossfitted_lines(some, levels[columns])) is not None:
        baselines["linear"] = lines
    skill = skill_table(some, own, levels[columns], baselines)
    return assess(Checks(rows, scores), skill, unchecked_findings(unusable))
