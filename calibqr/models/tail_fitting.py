"""Fitting tails to a model's residuals.

A model fits its own rows too well, and most of all where they are sparse. So a tail reaches at
least as far as the residuals of the validation rows show.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from calibqr.calibration.sampling import BOUNDS, Sampling, pit_variables
from calibqr.calibration.tails import Tails
from calibqr.models.fold import Fold
from calibqr.models.model import Forecast
from calibqr.models.sample import Sample
from calibqr.plain import Floats

_MOST_ROWS = 20_000
_FEWEST_HELD_OUT = 19  # The largest quarter of fewer rows tells nothing of a tail.
_FEWEST_INDEPENDENT = 40  # Fewer would widen the tails a lot, and make them hardly any safer.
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


def _independent_rows(rows: Sample, residuals: Floats) -> float:
    """Return the effective size of rows whose residuals may be correlated over time."""
    ranks = pd.Series(residuals).rank(pct=True).to_numpy()
    sampling = Sampling.of(len(rows), rows.weights, None, rows.time)
    size = sampling.judged_from(pit_variables(ranks), tail=BOUNDS).size
    return min(max(size, _FEWEST_INDEPENDENT), rows.effective_size)


def fit_tails(folds: Sequence[Fold], forecasts: Sequence[Forecast], tails: Tails) -> Tails:
    """Fit the shapes and limits of `tails`, given each fold's forecast apart from point masses."""
    # Forward in time, the last fold has the most training rows.
    main = 0 if folds[0].train.time is None else -1
    seed, heaviest = folds[0].seed, _heaviest(folds[main].continuous_part)

    def fitted(pairs: list[tuple[Sample, Forecast]], extrapolates: bool = True) -> Tails:
        pairs = [
            (rows.at_most(_MOST_ROWS // len(folds), seed), f) for rows, f in pairs if len(rows)
        ]
        probed = np.concatenate(
            [f(p.features()).linked_at(tails.probes) for rows, f in pairs for p in rows.parts()]
        )
        rng, joined = np.random.default_rng([seed, 11]), Sample.joined([rows for rows, _ in pairs])
        y = np.concatenate([_completed(*pair, rng).drawn_targets(rng) for pair in pairs])
        found = tails.fitted(
            probed, y, joined.weights, joined.effective_size, heaviest, extrapolates
        )
        if joined.time is None:
            return found
        # Rows that share their shocks say less of the next one. And the model is refitted, so it
        # may become narrower than any forecast that these rows have checked.
        middle = (probed[:, 2] - probed[:, 1]).clip(1e-100)
        size = _independent_rows(joined, (y - probed[:, 1]) / middle)
        cautious = tails.fitted(probed, y, joined.weights, size, heaviest, extrapolates)
        return found.widened_to(replace(cautious, narrowest=float(middle.min())))

    held_out = [(f.validation.without_masses(), c) for f, c in zip(folds, forecasts, strict=True)]
    trained = [(folds[main].continuous_part, forecasts[main])]
    if sum(len(rows) for rows, _ in held_out) < _FEWEST_HELD_OUT:
        return fitted(trained)
    # Out of fold every row is held out, so the training residuals have nothing to add.
    if len(folds) > 1:
        return replace(fitted(held_out), saw_validation=True)
    # On so few rows the allowance for error is wide, and it would add several units to a count.
    checked = fitted(held_out, extrapolates=not _is_whole(folds[0].train))
    return replace(fitted(trained).widened_to(checked), saw_validation=True)
