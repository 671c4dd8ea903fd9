"""Choosing how to predict rows that lack a predictor: by its flag, or by imputed values.

A few training rows can show that a missing value tells something of the response, but it takes
many to learn how much wider its absence makes the distribution. Imputation gives that width.
"""

from dataclasses import replace

import numpy as np

from calibqr.calibration.normal import t_margin
from calibqr.data.cleaning import is_missing, read_values
from calibqr.design.design import Design
from calibqr.fitting.rough_loss import linked_losses, linked_quantiles
from calibqr.models.average import Average
from calibqr.models.sample import Sample

_PROBED_ROWS = 50
# A flag is judged on the k rows that it was fitted to, so its loss is raised by this over √k. It
# can learn fewer rows than the second number by heart.
_OPTIMISM, _FEWEST_ROWS = 2.0, 30
_FALSE_ALARMS = 0.002
_NOTABLE_CHANGE = 0.05  # A share of the width. Imputation takes many predictions for each row.


def with_imputations(model: Average, train: Sample) -> Design:
    """Return the design without the imputations that its training rows speak against."""
    design, kept = train.design, []
    values = read_values([x for x in design.columns if x.name in design.imputed], train.frame)
    for name in design.imputed:
        lacking = train.take(is_missing(values[name])[train.positions]).at_most(_PROBED_ROWS)
        if not len(lacking) or _is_better_imputed(model, lacking, name):
            kept.append(name)
    return replace(design, imputed=tuple(kept))


def _is_better_imputed(model: Average, rows: Sample, name: str) -> bool:
    """Tell whether imputation changes the rows' distributions, and is not clearly worse."""
    from scipy.special import bdtrc

    low, high = (end[:, None] for end in rows.linked_span())
    flagged, imputed = (
        linked_quantiles(model, replace(rows, design=replace(rows.design, imputed=names)))
        for names in ((), (name,))
    )
    if np.abs(imputed - flagged).mean() <= _NOTABLE_CHANGE * np.ptp(flagged, axis=1).mean():
        return False
    misses = int(np.sum((high < imputed[:, :1]) | (low > imputed[:, -1:])))
    if len(rows) < _FEWEST_ROWS and bdtrc(misses - 1, len(rows), 0.1) > _FALSE_ALARMS:
        return True
    allowed = linked_losses(flagged, rows) * (1 + _OPTIMISM / len(rows) ** 0.5)
    excess = linked_losses(imputed, rows) - allowed
    return bool(
        excess.mean() <= t_margin(excess.std(ddof=1) / len(rows) ** 0.5, len(rows) - 1, 0.95)
    )
