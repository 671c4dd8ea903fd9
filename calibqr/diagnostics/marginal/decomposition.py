"""The gap between two groups' quantiles, split into composition and structure.

The counterfactual distribution is the reference level's conditional one, averaged over the other
level's rows. Its chance of passing each quantile is a corrected average. Each of the three
quantiles then has an influence function, and those give the parts' standard errors.
"""

from typing import Any

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import effective_size, weighted_quantile
from calibqr.calibration.normal import normal_level, normal_score
from calibqr.calibration.sampling import Sampling
from calibqr.data.cleaning import with_column
from calibqr.diagnostics.columns import as_numbers
from calibqr.diagnostics.marginal.averages import Averages
from calibqr.diagnostics.marginal.checked import require_rows
from calibqr.diagnostics.marginal.contrasts import contrasts_of, known_values
from calibqr.diagnostics.marginal.residuals import Functional
from calibqr.diagnostics.marginal.table import with_limits
from calibqr.errors import CalibqrError, check_levels, checked_confidence, warn
from calibqr.fitting.state import FitState
from calibqr.models.sample import Sample
from calibqr.phrases import percent
from calibqr.plain import Flags, Floats

# Each part's weights on the quantiles of the reference, the counterfactual and the other level.
_PARTS = {"gap": (-1, 0, 1), "composition": (-1, 1, 0), "structure": (0, -1, 1)}
_POOLED_ROWS, _LEVELS_PER_ROW = 4000, 50
_UNMATCHED_ODDS, _MOST_UNMATCHED = 50, 0.1


class _Distribution:
    """Weighted values, with the slope of their quantile function."""

    def __init__(self, values: Floats, weights: Floats, size: float) -> None:
        self.values, self.weights, self.size = values, weights, size

    def at(self, taus: Floats) -> Floats:
        """Return the quantiles."""
        return weighted_quantile(self.values, taus.clip(1e-4, 1 - 1e-4), self.weights)

    def slopes(self, taus: Floats) -> Floats:
        """Return 1 over the density at each quantile, from the spacing of those around it."""
        z, reach = normal_score(taus), self.size**-0.25 * 1.5
        rise = self.at(normal_level(z + reach)) - self.at(normal_level(z - reach))
        return np.asarray(rise / (2 * reach) * np.sqrt(2 * np.pi) * np.exp(z**2 / 2))


def _observed(y: Floats, shares: Floats, taus: Floats) -> tuple[Floats, Floats]:
    """Return the quantiles of the rows that have a share, and each row's influence on them."""
    own = shares > 0
    found = _Distribution(y[own], shares[own], effective_size(own.sum(), shares[own]))
    is_above = y[:, None] > (quantiles := found.at(taus))
    return quantiles, shares[:, None] * (is_above - shares @ is_above) * found.slopes(taus)


def _counterfactual(
    averages: Averages, by: str, moved: pd.DataFrame, shares: Floats, taus: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the quantiles of the `moved` rows, each row's influence, and the squared bias."""
    state, rng = averages.state, np.random.default_rng([averages.state.seed, 36])
    some = rng.permutation(np.flatnonzero(shares))[:_POOLED_ROWS]
    levels = (np.arange(_LEVELS_PER_ROW) + rng.random((len(some), 1))) / _LEVELS_PER_ROW
    function = state.model.forecast(averages.view.design.encode(moved.take(some)))
    values = _spread_out(function.at(levels.clip(1e-9, 1 - 1e-9)).ravel(), averages.rows, rng)
    size = effective_size(len(some), shares[some])
    pooled = _Distribution(values, shares[some].repeat(_LEVELS_PER_ROW), size)
    functional = Functional("above", tuple((first := pooled.at(taus)).tolist()))
    view = averages.view
    step = Averages(state, averages.rows, view, averages.clean, functional).one_step(by, None)
    found = step.estimates(moved)
    chances = np.where(shares[:, None] > 0, found.values, 0)
    influence, biases = shares[:, None] * (chances - shares @ chances), []
    for level, gradient in enumerate(found.gradients(shares)):
        representer, bias = step.representer(level, gradient)
        influence[:, level] += (
            representer * step.residuals.signs[:, level] * step.residuals.shrinkage
        )
        biases.append(bias)
    # The correction is the chance above that the pooled values lack.
    edges = np.floor(first) + 0.5 if averages.rows.outcome.discrete else first
    lacking = shares @ chances - np.average(values[:, None] > edges, 0, pooled.weights)
    slopes = pooled.slopes(taus)
    return pooled.at(taus + lacking), influence * slopes, biases * slopes**2


def _spread_out(y: Floats, rows: Sample, rng: np.random.Generator) -> Floats:
    """Spread whole numbers over ±½, since a rounded quantile moves only in jumps."""
    if not rows.outcome.discrete:
        return y
    return np.asarray(y + rng.uniform(-0.5, 0.5, len(y)) * ~np.isin(y, rows.outcome.masses))


def _warn_of_no_overlap(averages: Averages, by: str, moved: pd.DataFrame, is_other: Flags) -> None:
    """Warn if many rows of the other level are unlike nearly all those of the reference."""
    from sklearn.linear_model import LogisticRegression

    some = averages.rows.subsample(_POOLED_ROWS)
    features = averages.view.design.encode(moved.take(some))
    x = np.hstack([features.numeric, *(pd.get_dummies(codes) for codes in features.codes.T)])
    x, labels = (x - x.mean(axis=0)) / x.std(axis=0).clip(1e-300), is_other[some]
    if not 0 < labels.mean() < 1:
        return
    model = LogisticRegression(class_weight="balanced", solver="liblinear").fit(x, labels)
    share = np.mean(model.decision_function(x[labels]) > np.log(_UNMATCHED_ODDS))
    if share > _MOST_UNMATCHED:
        warn(
            f"The predictors of the two levels of {by!r} hardly overlap: {percent(share)} of the "
            "other level's rows have almost no match in the reference. Composition and structure "
            "are then extrapolations. Keep the rows that overlap, or leave out the predictors that "
            "tell the levels apart."
        )


def decomposition(state: FitState, by: Any, quantiles: Any, level: float) -> pd.DataFrame:
    """Return the gap and its two parts at each quantile."""
    taus, confidence = np.array(check_levels(quantiles)), checked_confidence(level)
    require_rows(state, "Decompositions")
    if state.model.outcome.horizon is not None:
        raise CalibqrError(
            "A decomposition compares the quantiles of the recorded responses, which censoring "
            "hides. Use marginal_effects(above=)."
        )
    averages = Averages.of(state, Functional("above"))
    by, rows, design = averages.predictor(by, "by"), averages.rows, averages.view.design
    if len(levels := known_values(design, averages.clean[by])) != 2:
        raise CalibqrError(
            f"decompose compares two groups, and {by!r} has {len(levels):,} levels. Fit on the "
            "rows of two of them, or on a column that joins them into two."
        )
    [contrast] = contrasts_of(design, averages.clean[by], is_smooth=False)
    moved, numbers = with_column(averages.clean, by, contrast.low), as_numbers(averages.clean[by])
    weights = (numbers == levels[:, None]) * (1 if rows.weights is None else rows.weights)
    reference, other = weights / weights.sum(axis=1, keepdims=True)
    _warn_of_no_overlap(averages, by, moved, other > 0)
    y = _spread_out(rows.y, rows, np.random.default_rng([state.seed, 37]))
    *middle, bias = _counterfactual(averages, by, moved, other, taus)
    values, influences = zip(
        _observed(y, reference, taus), middle, _observed(y, other, taus), strict=True
    )
    sampling, records = Sampling.of_rows(rows), []
    for at, tau in enumerate(taus):
        for part, signs in _PARTS.items():
            parts = np.dot(signs, [each[:, at] for each in influences])
            judged = sampling.judged_from([parts])
            freedom = max(judged.freedom, 1)
            variance = judged.sum_of_squares(parts) * (1 + 1 / freedom) + abs(signs[1]) * bias[at]
            estimate = np.dot(signs, [each[at] for each in values])
            records.append((tau, part, estimate, variance**0.5, freedom))
    columns = ["quantile", "part", "estimate", "std_error", "df"]
    return with_limits(pd.DataFrame(records, columns=columns), confidence)
