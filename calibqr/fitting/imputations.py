"""Choosing how to predict rows that lack a predictor: by its flag, or by imputed values.

A few training rows can show that a missing value tells something of the response, but it takes
many to learn how much wider its absence makes the distribution. Imputation gives that width.
"""

from dataclasses import replace

import numpy as np

from calibqr.calibration.normal import normal_score, t_margin
from calibqr.data.cleaning import is_missing, read_values
from calibqr.design.design import Design
from calibqr.models.model import Model
from calibqr.models.sample import Sample
from calibqr.plain import Floats

_LEVELS = np.linspace(0.05, 0.95, 10)
_PROBED_ROWS = 50
# A flag is judged on the k rows that it was fitted to, so its loss is raised by this over √k.
_OPTIMISM = 2.0
_NOTABLE_WIDENING = 1.1  # Below it, imputation does not repay its many predictions for each row.


def with_imputations(model: Model, train: Sample) -> Design:
    """Return the design without the imputations that its training rows speak against."""
    design = train.design
    values = read_values([x for x in design.columns if x.name in design.imputations], train.frame)
    kept = {}
    for name, draws in design.imputations.items():
        lacking = train.take(is_missing(values[name])[train.positions]).at_most(_PROBED_ROWS)
        if not len(lacking) or _is_better_imputed(model, lacking, {name: draws}):
            kept[name] = draws
    return replace(design, imputations=kept)


def _is_better_imputed(model: Model, rows: Sample, imputations: dict[str, Floats]) -> bool:
    """Tell whether imputation widens the rows' distributions, at no significantly higher loss."""
    low, high = (end[:, None] for end in rows.linked_span())
    widths, losses = [], []
    for each in ({}, imputations):
        features = replace(rows, design=replace(rows.design, imputations=each)).features()
        quantiles = model.free_forecast(features).linked_at(normal_score(_LEVELS))
        misses = quantiles.clip(low, high) - quantiles
        widths.append(np.mean(quantiles[:, -1] - quantiles[:, 0]))
        losses.append(np.maximum(_LEVELS * misses, (_LEVELS - 1) * misses).mean(axis=1))
    excess, freedom = losses[1] - losses[0] * (1 + _OPTIMISM / len(rows) ** 0.5), len(rows) - 1
    is_worse = freedom and excess.mean() > t_margin(excess.std() / freedom**0.5, freedom, 0.95)
    return bool(widths[1] > _NOTABLE_WIDENING * widths[0] and not is_worse)
