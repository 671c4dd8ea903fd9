"""Fitting tails to a model's residuals.

A model fits its own rows too well, and most of all where they are sparse. So a tail reaches at
least as far as the residuals of the validation rows show.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calibqr.calibration.tails import Tails
from calibqr.models.fold import Fold
from calibqr.models.model import Forecast
from calibqr.models.sample import Sample

_MOST_ROWS = 20_000
_FEWEST_HELD_OUT = 19  # The largest quarter of fewer rows tells nothing of a tail.
_LEAST_WHOLE_RANGE = 5  # Within a shorter range, a tail's shape would be that of the jitter.


def _completed(rows: Sample, forecast: Forecast, rng: np.random.Generator) -> Sample:
    """Draw each censored response from its forecast, so that an unseen tail stays the model's."""
    if rows.ends is None:
        return rows
    drawn = []
    for part in rows.parts():
        function, (low, high) = forecast(part.features()), part.span
        z = function.pit_z(low, rng.random(len(part)), high).clip(-8, 8)
        drawn.append(function.linked_at(z[:, None])[:, 0].clip(*part.linked_span()))
    return rows.completed(np.concatenate(drawn))


def _is_whole(rows: Sample) -> bool:
    """Tell whether the responses are seen and whole, even if the model does not round."""
    return rows.ends is None and not (rows.y % 1).any()


def _heaviest(rows: Sample) -> tuple[float, float]:
    """Return the largest ξ that the lower and the upper tail may have."""
    if _is_whole(rows) and np.ptp(rows.y) < _LEAST_WHOLE_RANGE:
        return 0.0, 0.0
    # An exponential tail of log(y) is already a Pareto tail of y.
    return np.inf, 0.0 if rows.outcome.link.name.startswith("log") else np.inf


def fit_tails(folds: Sequence[Fold], forecasts: Sequence[Forecast], tails: Tails) -> Tails:
    """Fit the shapes and limits of `tails`, given each fold's forecast apart from point masses."""
    seed, heaviest = folds[0].seed, _heaviest(folds[0].continuous_part)

    def fitted(pairs: list[tuple[Sample, Forecast]], extrapolates: bool = True) -> Tails:
        pairs = [
            (rows.at_most(_MOST_ROWS // len(folds), seed), f) for rows, f in pairs if len(rows)
        ]
        probed = [
            f(p.features()).linked_at(tails.probes) for rows, f in pairs for p in rows.parts()
        ]
        rng, joined = np.random.default_rng([seed, 11]), Sample.joined([rows for rows, _ in pairs])
        y = np.concatenate([_completed(*pair, rng).drawn_targets(rng) for pair in pairs])
        return tails.fitted(
            np.concatenate(probed), y, joined.weights, joined.effective_size, heaviest, extrapolates
        )

    held_out = [(f.validation.without_masses(), c) for f, c in zip(folds, forecasts, strict=True)]
    trained = [(folds[0].continuous_part, forecasts[0])]
    if sum(len(rows) for rows, _ in held_out) < _FEWEST_HELD_OUT:
        return fitted(trained)
    # Out of fold every row is held out, so the training residuals have nothing to add.
    if len(folds) > 1:
        return replace(fitted(held_out), saw_validation=True)
    # On so few rows the allowance for error is wide, and it would add several units to a count.
    checked = fitted(held_out, extrapolates=not _is_whole(folds[0].train))
    return replace(fitted(trained).widened_to(checked), saw_validation=True)
