"""The table that `interval` returns."""

import math
from functools import partial

import numpy as np
import pandas as pd

from calibqr.design.design import Design
from calibqr.design.features import Features
from calibqr.design.per_row import per_row
from calibqr.errors import warn
from calibqr.fitting.audit import Audit
from calibqr.models.model import IntervalRule, Model
from calibqr.plain import Floats


def _whole_support(model: Model, features: Features) -> Floats:
    median = model.forecast(features).at_z([0.0])[:, 0]
    low, high = model.outcome.support
    return np.column_stack(np.broadcast_arrays(low, median, high))


def _conformal(model: Model, audit: Audit, level: float, should_warn: bool) -> IntervalRule:
    score = audit.critical_score(model, level)
    if math.isfinite(score):
        return partial(model.interval, level=level, score=score)
    if should_warn:
        warn(
            f"No finite interval covers {100 * level:g}% of the {audit.source} rows, since some "
            "lie where the model never predicts, such as beyond a floor or cap. The interval is "
            "the whole support. Ask for a lower level, or add rows."
        )
    return partial(_whole_support, model)


def interval_table(
    design: Design,
    model: Model,
    audit: Audit,
    tidy: pd.DataFrame,
    level: float,
    components: bool,
    should_warn: bool,
    comparator: IntervalRule | None,
) -> pd.DataFrame:
    """Return `fit`, `lower` and `upper`, and with `components` the two parts of the width."""
    if should_warn:
        audit.warn_if_short(level)
    rule = comparator or _conformal(model, audit, level, should_warn)

    def columns(features: Features, _: slice) -> Floats:
        lower, median, upper = rule(features).T
        parts = []
        if components:
            epistemic = model.epistemic_share(features, level)
            shares = np.stack([1 - epistemic, epistemic])
            parts = list(np.multiply(shares, upper - lower, out=shares, where=shares > 0))
        return np.column_stack([median, lower, upper, *parts])

    names = ["fit", "lower", "upper", *["aleatoric", "epistemic"] * components]
    return pd.DataFrame(per_row(design, tidy, len(names), columns), columns=names, copy=False)
