"""The check that held-out rows do not contradict a monotone constraint."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calibqr.conformal.predictor import Predictor
from calibqr.diagnostics.findings import ENOUGH_ROWS, Finding, too_few
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import score_forecast
from calibqr.phrases import percent
from calibqr.plain import Floats

_MOST_ROWS = 3000
_CONFIDENCE = 0.99
_NOTABLE_COST = 0.02  # A share of the loss. The projection itself can cost a little.


def constraint_findings(predictors: Sequence[Predictor], rows: Observations) -> list[Finding]:
    """Compare the loss under each constraint alone with that of the free model."""
    axes, rows, findings = predictors[0].design.monotone, rows.at_most(_MOST_ROWS), []

    def losses(*kept: int) -> Floats:
        design = replace(predictors[0].design, monotone=tuple(axes[at] for at in kept))
        forecasts = [replace(each, design=design).raw_forecast for each in predictors]
        return score_forecast(forecasts, rows, np.full(len(rows), 0.5), (0.05, 0.95)).pinball

    free = losses() if axes else np.zeros(0)
    for at, axis in enumerate(axes):
        gaps = losses(at) - free
        sampling = rows.sampling.judged_from([gaps])
        cost, unit = sampling.mean(gaps), sampling.mean(free) or np.inf
        margin = sampling.margin(sampling.standard_error(gaps), _CONFIDENCE)
        claim = f"the response {'rises' if axis.sign > 0 else 'falls'} with {axis.name}"
        facts = (
            f"the constraint {'raises' if cost > 0 else 'lowers'} the loss by "
            f"{percent(abs(cost) / unit)} on {rows.phrase}"
        )
        if cost > max(margin, _NOTABLE_COST * unit):
            message = (
                f"The data contradict that {claim}: {facts}. Check its sign, and see the free "
                f"effect with update(monotone=None).effects({axis.name!r})."
            )
            findings.append(Finding("monotone", axis.name, "fail", message))
        elif len(rows) < ENOUGH_ROWS or cost > _NOTABLE_COST * unit:
            findings.append(too_few("monotone", claim, facts))
        else:
            message = f"The data do not contradict that {claim}: {facts}."
            findings.append(Finding("monotone", axis.name, "pass", message))
    return findings
