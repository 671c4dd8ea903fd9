"""Fitting tails to a model's residuals.

A model fits its own rows too well, and most of all where they are sparse. So a tail reaches at
least as far as the residuals of the validation rows show.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.tails import Tails
from calibqr.design.features import Features
from calibqr.models.fold import Fold
from calibqr.models.sample import Sample

Forecast = Callable[[Features], QuantileFunction]
_MOST_ROWS = 20_000
_FEWEST_HELD_OUT = 19  # The largest quarter of fewer rows tells nothing of a tail.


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


def fit_tails(folds: Sequence[Fold], forecasts: Sequence[Forecast], tails: Tails) -> Tails:
    """Fit the shapes and limits of `tails`, given each fold's forecast apart from point masses."""
    seed = folds[0].seed
    # An exponential tail of log(y) is already a Pareto tail of y.
    heaviest = 0.0 if folds[0].outcome.link.name.startswith("log") else np.inf

    def fitted(pairs: list[tuple[Sample, Forecast]]) -> Tails:
        pairs = [
            (rows.at_most(_MOST_ROWS // len(folds), seed), f) for rows, f in pairs if len(rows)
        ]
        probed = [
            f(p.features()).linked_at(tails.probes) for rows, f in pairs for p in rows.parts()
        ]
        rng, joined = np.random.default_rng([seed, 11]), Sample.joined([rows for rows, _ in pairs])
        y = np.concatenate([_completed(*pair, rng).drawn_targets(rng) for pair in pairs])
        return tails.fitted(
            np.concatenate(probed), y, joined.weights, joined.effective_size, heaviest
        )

    held_out = [(f.validation.without_masses(), c) for f, c in zip(folds, forecasts, strict=True)]
    trained = [(folds[0].continuous_part, forecasts[0])]
    if sum(len(rows) for rows, _ in held_out) < _FEWEST_HELD_OUT:
        return fitted(trained)
    # Out of fold every row is held out, so the training residuals have nothing to add.
    found = fitted(held_out) if len(folds) > 1 else fitted(trained).widened_to(fitted(held_out))
    return replace(found, saw_validation=True)
