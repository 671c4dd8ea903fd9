"""The model that a network starts from: penalised, additive fits of the centre and the spread.

The amount of smoothing is chosen on the training rows alone, so the validation rows still have
no part in any candidate.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calibqr.models.encoder.additive import AdditiveBasis, Spline, splines_of
from calibqr.models.encoder.encoder import Encoded, Encoder
from calibqr.models.encoder.ridge import winsorised
from calibqr.models.encoder.robust import robust_scale
from calibqr.plain import Floats

_WIDEST_LOG_SPREAD = 2


def fit_centre(
    encoder: Encoder,
    encoded: Encoded,
    splines: Sequence[Spline],
    y: Floats,
    weights: Floats,
    precision: Floats,
) -> tuple[Encoder, Floats]:
    """Fit the centre, with `precision` as 1 over each row's scale.

    Second is how far each row pulled its own fitted value, against a fit that leaves it out.
    """
    middle, unit = float(np.median(y)), robust_scale(y) or 1.0
    basis = AdditiveBasis(encoded.straight, encoder.terms, splines)
    start = np.zeros(len(y)) if encoder.centre is None else encoder.line(encoded) - middle
    coefficients = basis.ridge.huber((y - middle) / unit, weights, precision, start / unit)
    encoder = replace(encoder, centre=basis.model(coefficients, unit, middle))
    leverage = basis.ridge.leverage(weights * precision**2).clip(max=0.9)
    pull = winsorised((y - encoder.line(encoded)) * precision) / precision
    # Where it is slight, undoing it would only blur a response that has little noise.
    share = np.interp(
        leverage.mean(),
        [0.1, 0.2] if splines else [0.05, 0.1],
        [0, 1],
    )
    return encoder, share * pull * leverage / (1 - leverage)


def fit_spread(
    encoder: Encoder,
    encoded: Encoded,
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
    trust = max(0.0, 1 - 2 / len(sizes) ** 0.5)
    model = basis.model(
        basis.ridge.log_scale(sizes / typical, weights),
        trust,
    )
    logs = model.predict(inputs)
    middle = float(np.median(logs))
    low, high = np.quantile(logs - middle, [0.005, 0.995]).clip(
        -_WIDEST_LOG_SPREAD, _WIDEST_LOG_SPREAD
    )
    model = replace(model, intercept=model.intercept - middle)
    return replace(encoder, log_spread=model, spread_limits=(float(low), float(high)))


def fit_log_odds(
    encoder: Encoder, encoded: Encoded, splines: Sequence[Spline], labels: Floats, weights: Floats
) -> Encoder:
    """Fit the log odds of an event as the centre."""
    basis = AdditiveBasis(encoded.straight, encoder.terms, splines)
    return replace(encoder, centre=basis.model(basis.ridge.logistic(labels, weights)))


def with_trends(encoder: Encoder, excess: Floats, residuals: Floats) -> Encoder:
    """Let each slope go on past its input's limits, unless the rows out there speak against it.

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
