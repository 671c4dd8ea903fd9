"""The model that a network starts from: penalised, additive fits of the centre and the spread.

The amount of smoothing is chosen on the training rows alone, so the validation rows still have
no part in any candidate.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calibqr.models.encoder.additive import AdditiveBasis, Spline, splines_of
from calibqr.models.encoder.encoder import Encoder, Inputs
from calibqr.models.encoder.numeric import robust_scale
from calibqr.models.encoder.ridge import Ridge, winsorised
from calibqr.plain import Floats

_SPREAD_SHRINKAGE = 2
_ROWS_PER_INPUT, _MOST_CHECKED_ROWS, _FOLDS = 5, 200, 5


def fit_centre(
    encoder: Encoder,
    encoded: Inputs,
    splines: Sequence[Spline],
    y: Floats,
    weights: Floats,
    precision: Floats,
) -> tuple[Encoder, Floats]:
    """Fit the centre, with `precision` as 1 over each row's scale.

    Also return each row's leave-one-out correction: how far it moved its own fitted value.
    """
    middle, unit = float(np.median(y)), robust_scale(y) or 1.0
    basis = AdditiveBasis(encoded.straight, encoder.terms, splines)
    start = np.zeros(len(y)) if encoder.centre is None else encoder.line(encoded) - middle
    y_units, ridge = (y - middle) / unit, basis.ridge
    if _FOLDS < len(y) < min(_ROWS_PER_INPUT * len(encoded.straight), _MOST_CHECKED_ROWS):
        trust, left_out = _cross_validated(ridge, y_units, weights, precision)
        coefficients = trust * ridge.huber(y_units, weights, precision, start / unit)
        encoder = replace(encoder, centre=basis.model(coefficients, unit, middle))
        return encoder, unit * (coefficients @ ridge.columns - trust * left_out)
    coefficients = ridge.huber(y_units, weights, precision, start / unit)
    encoder = replace(encoder, centre=basis.model(coefficients, unit, middle))
    # At a low mean leverage, the correction would only blur a response that has little noise.
    least = 0.1 if splines else 0.05
    if len(ridge.columns) <= least * len(y):  # The leverages add up to no more than the columns.
        return encoder, np.zeros(len(y))
    leverage = ridge.leverage(weights * precision**2)
    pull = winsorised((y - encoder.line(encoded)) * precision) / precision
    share = np.interp(leverage.mean(), [least, 2 * least], [0, 1])
    return encoder, share * pull * leverage / (1 - leverage)


def fit_censored_centre(
    encoder: Encoder,
    encoded: Inputs,
    splines: Sequence[Spline],
    span: tuple[Floats, Floats],
    weights: Floats,
) -> tuple[Encoder, float, Floats]:
    """Fit the centre to responses that lie in ranges.

    Also return the logistic noise's scale, and each row's leave-one-out correction.
    """
    finite = np.concatenate([end[np.isfinite(end)] for end in span])
    middle, unit = float(np.median(finite)), robust_scale(finite) or 1.0
    basis = AdditiveBasis(encoded.straight, encoder.terms, splines)
    low, high = ((end - middle) / unit for end in span)
    coefficients, scale, pull = basis.ridge.censored(low, high, weights)
    centre = basis.model(coefficients, unit, middle)
    return replace(encoder, centre=centre), unit * scale, unit * pull


def truncated_logistic(low: Floats, high: Floats, draws: Floats) -> Floats:
    """Turn uniform draws into standard logistic ones, each within its own range."""
    from scipy.special import expit, logit

    sign = np.where(low > 0, -1, 1)  # Work in the nearer tail, where levels keep their precision.
    start, end = expit(sign * low), expit(sign * high)
    levels = (start + draws * (end - start)).clip(1e-300, 1 - 1e-16)
    return np.asarray(np.clip(sign * logit(levels), low, high))


def _cross_validated(
    ridge: Ridge, y: Floats, weights: Floats, precision: Floats
) -> tuple[float, Floats]:
    """Return the share of a regression that best predicts left-out rows, and those predictions.

    With few rows for each input, the marginal likelihood can be wholly wrong about the penalties.
    A share of 0 ignores the inputs, and predicts the median.
    """
    fold, predicted = np.arange(len(y)) % _FOLDS, np.zeros(len(y))
    for kept in (fold != number for number in range(_FOLDS)):
        some = replace(ridge, columns=ridge.columns[:, kept])
        coefficients = some.huber(y[kept], weights[kept], precision[kept], np.zeros(kept.sum()))
        predicted[~kept] = coefficients @ ridge.columns[:, ~kept]
    shares = np.linspace(0, 1, 11)
    return float(shares[(np.abs(y - shares[:, None] * predicted) @ weights).argmin()]), predicted


def fit_spread(
    encoder: Encoder,
    encoded: Inputs,
    splines: Sequence[Spline],
    residuals: Floats,
    weights: Floats,
) -> Encoder:
    """Fit the logarithm of the residuals' size, which may follow the centre or any input."""
    sizes = np.abs(residuals)
    if not (typical := np.median(sizes)):
        return encoder
    line = encoder.line(encoded)
    inputs = np.vstack([line, encoded.straight])
    splines = [*splines_of(line[None], 0), *splines] if splines else []
    basis = AdditiveBasis(inputs, np.append(0, 1 + encoder.terms), splines)
    # A spread that is too small costs more than one that is too large, so it is shrunk further.
    trust = max(0.0, 1 - _SPREAD_SHRINKAGE / len(sizes) ** 0.5)
    model = basis.model(basis.ridge.log_scale(sizes / typical, weights), trust)
    logs = model.predict(inputs)
    middle = float(np.median(logs))
    low, high = np.quantile(logs - middle, [0.005, 0.995])
    model = replace(model, intercept=model.intercept - middle)
    return replace(encoder, log_spread=model, spread_limits=(float(low), float(high)))


def fit_log_odds(
    encoder: Encoder, encoded: Inputs, splines: Sequence[Spline], labels: Floats, weights: Floats
) -> Encoder:
    """Fit the log odds of an event as the centre."""
    basis = AdditiveBasis(encoded.straight, encoder.terms, splines)
    return replace(encoder, centre=basis.model(basis.ridge.logistic(labels, weights)))


def with_trends(encoder: Encoder, excess: Floats, residuals: Floats) -> Encoder:
    """Let each slope go on past its input's limits, unless the rows there contradict it.

    `excess` is how far each input lies beyond its limits, as (columns, rows). Mistyped values,
    and effects that level off, keep their limit; real values on the same line lift it.
    """
    assert encoder.centre is not None
    limits, unit = encoder.scaler.limits.copy(), robust_scale(residuals) or 1e-300
    moved = residuals - encoder.centre.slopes[: len(excess), None] * excess
    before, after = (
        np.log1p(np.abs(each).clip(max=20 * unit) / unit) for each in (residuals, moved)
    )
    for side, sign in enumerate((-1, 1)):
        beyond = sign * excess > 0
        limits[side, ((after - before) * beyond).sum(axis=1) <= 0] = sign * np.inf
    return replace(encoder, scaler=replace(encoder.scaler, limits=limits))
