"""Skill: the share of a simpler model's pinball loss that the predictions save."""

import numpy as np
import pandas as pd

from calibqr.calibration.censored_loss import marginal_surprise, row_losses
from calibqr.calibration.metrics import pinball, weighted_quantile
from calibqr.calibration.outcome import Outcome
from calibqr.data.rows import Rows
from calibqr.diagnostics.findings import Finding, too_few
from calibqr.diagnostics.observations import Observations
from calibqr.errors import counted
from calibqr.phrases import percent
from calibqr.plain import Floats

SKILL_ROWS = 10_000
SKILL_COLUMNS = ["skill", "std_error", "low", "high", "n"]
BASELINES = {"marginal": "ignoring the predictors", "linear": "a straight line"}
# One model is called as good as another only if the rows rule out a larger gap in the loss.
EQUIVALENT = 0.02
# Skill below the first is negligible. If its interval reaches the second, the rows are too few.
_NEGLIGIBLE, _WORTHWHILE = 0.01, 0.1
_FEWEST_ROWS = 20


def marginal_quantiles(y: Floats, weights: Floats | None, taus: Floats) -> Floats:
    """Return the unconditional quantiles of the responses, as one row that broadcasts to all."""
    return weighted_quantile(y, taus, weights)[None]


def skill_table(
    rows: Observations, quantiles: Floats, taus: Floats, baselines: dict[str, Floats]
) -> pd.DataFrame:
    """Compare the predictions with each baseline, on the rows that both predict."""
    others = {name: pinball(rows.y, baseline, taus) for name, baseline in baselines.items()}
    return _of_losses(rows, pinball(rows.y, quantiles, taus), others)


def censored_skill(
    rows: Observations, losses: Floats, known: Rows, outcome: Outcome
) -> pd.DataFrame:
    """Compare each row's censored loss with that of the `known` rows' one distribution."""
    surprises = marginal_surprise(known.span, known.weights, outcome, *rows.span)
    return _of_losses(rows, losses, {"marginal": row_losses(surprises, *rows.span, rows.weights)})


def _of_losses(rows: Observations, own: Floats, others: dict[str, Floats]) -> pd.DataFrame:
    """Return 1 − loss / each baseline's loss; `low` and `high` bound it with 95% confidence."""
    table = {}
    for name, other in others.items():
        known = np.isfinite(other)
        sampling = rows.take(known).sampling if known.any() else None
        if sampling is None or not (scale := sampling.mean(other[known])):
            continue
        ratio = sampling.mean(own[known]) / scale
        gaps = (own - ratio * other)[known]
        sampling = sampling.judged_from([gaps])
        error = sampling.standard_error(gaps) / scale
        margin = sampling.margin(error)
        table[name] = [1 - ratio, error, 1 - ratio - margin, 1 - ratio + margin, sampling.n]
    frame = pd.DataFrame.from_dict(table, orient="index", columns=SKILL_COLUMNS)
    return frame.rename_axis("baseline")


def skill_findings(
    table: pd.DataFrame, label: str, has_faults: bool = False, loss: str = "pinball loss"
) -> list[Finding]:
    """Say whether the predictions beat each baseline."""
    findings = []
    for row in table.itertuples():
        baseline, check = BASELINES[row.Index], f"skill over {row.Index}"
        change = f"{percent(abs(row.skill))} {'lower' if row.skill >= 0 else 'higher'}"
        facts = (
            f"the {loss} is {change} (standard error {percent(row.std_error)}) "
            f"on {counted(row.n, f'{label} row')}"
        )
        if row.n >= _FEWEST_ROWS and row.low > 0 and row.skill > _NEGLIGIBLE:
            findings.append(Finding(check, None, "pass", f"Better than {baseline}: {facts}."))
        elif row.n >= _FEWEST_ROWS and row.high < _WORTHWHILE:
            standing = _standing(row.skill, row.low, row.high)
            message = f"{standing} than {baseline}: {facts}. {_advice(row.Index, row.high)}"
            # A line may well be the better model, but ignoring the predictors should never be.
            # Where a fault of calibration is named already, this is only its symptom.
            is_fault = row.Index == "marginal" and row.high < -_NEGLIGIBLE and not has_faults
            findings.append(Finding(check, None, "fail" if is_fault else "note", message))
        else:
            findings.append(too_few(check, f"the model beats {baseline}", facts))
    return findings


def _standing(skill: float, low: float, high: float) -> str:
    """Put a skill that does not pass into words, given its confidence limits."""
    if low > 0:
        return "Only slightly better"
    if high < 0:
        return "Worse" if skill < -_NEGLIGIBLE else "Slightly worse"
    return "Not clearly better" if skill > 0 else "No better"


def _advice(baseline: str, most_skill: float) -> str:
    if baseline == "marginal":
        return "Look for predictors that bear on the response, or for curves in them."
    prospect = "would do" if most_skill <= EQUIVALENT else "may do as well"
    if most_skill < -_NEGLIGIBLE:
        prospect = "does better here"
    return f'Linear quantile regression, method="linear", is simpler and {prospect}.'
