"""Predicted survival beside that which the same rows show, in a few groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from calibqr.calibration.survival_curve import open_side, survival_curve
from calibqr.diagnostics.columns import as_numbers, is_factor, like, written
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import FrameForecast, distributions, quantiles_of
from calibqr.errors import CalibqrError, suggestion
from calibqr.plain import Floats

PREDICTED = "predicted median"
_MOST_ROWS, _PREDICTED_ROWS, _MOST_GROUPS, _POINTS = 50_000, 2_000, 6, 150


def survival_table(forecasts: Sequence[FrameForecast], rows: Observations, by: Any) -> pd.DataFrame:
    """Return each `group`'s `n`, and its `predicted` and `observed` survival at each `time`.

    `by` is a predictor or `PREDICTED`. One of many values is cut into thirds.
    """
    rows, tables = rows.at_most(_MOST_ROWS), []
    groups = _groups(forecasts, rows, by)
    for name in groups.categories:
        own = rows.take(np.asarray(groups == name))
        some, times = own.at_most(_PREDICTED_ROWS), _times(own)
        each = distributions(forecasts, some.table(), some.folds).survival(times)
        curves = {
            "predicted": np.average(each, axis=0, weights=some.weights),
            "observed": survival_curve(*own.span, own.weights, times),
        }
        tables.append(pd.DataFrame({"group": name, "n": len(own), "time": times, **curves}))
    table = pd.concat(tables, ignore_index=True)
    return table.assign(estimator="Kaplan-Meier" if open_side(*rows.span) else "Turnbull")


def _times(rows: Observations) -> Floats:
    """Return even steps over the recorded values, and some of those values themselves."""
    recorded = np.concatenate([rows.y, rows.span[0][np.isfinite(rows.span[0])]])
    steps = np.linspace(0, 1, _POINTS)
    values = np.quantile(rows.y, steps, method="lower")
    evenly = (recorded.min() + steps * np.ptp(recorded)).clip(max=rows.y.max())
    return np.union1d(evenly, values)


def _groups(forecasts: Sequence[FrameForecast], rows: Observations, by: Any) -> pd.Categorical:
    if by is None:
        return pd.Categorical(["all rows"] * len(rows))
    if isinstance(by, str) and by in rows.predictors:
        column = rows.column(by)
    elif isinstance(by, str) and by == PREDICTED:
        column = pd.Series(quantiles_of(forecasts, rows, np.array([0.5]))[:, 0])
    else:
        raise CalibqrError(
            f'by must be a predictor, or "{PREDICTED}"; got {by!r}.'
            f"{suggestion(str(by), rows.predictors)}"
        )
    numbers = pd.Series(as_numbers(column))
    if is_factor(column) or numbers.nunique() <= _MOST_GROUPS:
        values = np.sort(numbers.value_counts().index[:_MOST_GROUPS].to_numpy())
        names = written(like(column, values))
        return pd.Categorical.from_codes(pd.Index(values).get_indexer(numbers), names)
    thirds = np.floor(3 * (numbers.rank() - 0.5) / numbers.count()).fillna(-1).astype(int)
    names = [f"{name} third" for name in ("lowest", "middle", "highest")]
    return pd.Categorical.from_codes(thirds, names).remove_unused_categories()
