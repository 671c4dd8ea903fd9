"""Training any method on responses less their offsets, and putting those back in a forecast.

With an exposure t, a row is taken as a sum of claims that arrive at a steady rate. Its mean is
then proportional to t, and its chance of no claim is exp(−λt). The method learns the responses over
the expected number of claims, given that there is one. If no response is zero, that is y / t.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from calibqr.calibration.masses import Masses
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.design.features import Features
from calibqr.models.fold import Fold
from calibqr.models.masses.model import MassModel
from calibqr.models.model import Model
from calibqr.models.sample import Sample, within_horizon
from calibqr.plain import Floats


def _at_typical_exposure(features: Features) -> Features:
    numeric = features.numeric.copy()
    numeric[:, features.offsets.columns[0]] = features.offsets.typical
    return replace(features, numeric=numeric)


def _claims(masses: MassModel | None, features: Features) -> tuple[Floats, Masses | None]:
    """Return the number by which each row's exposure multiplies a response, and its zero's mass."""
    offsets = features.offsets
    assert offsets.typical is not None
    if masses is None:
        return np.exp(offsets.of(features.numeric)), None
    none = masses.predict(_at_typical_exposure(features))
    expected = -np.log(none.chances[:, 0]) * np.exp(offsets.of(features.numeric) - offsets.typical)
    chances = np.exp(-expected)[:, None].clip(1e-12, 1 - 1e-12)
    return expected / -np.expm1(-expected), replace(none, chances=chances)


def whole_forecast(model: Model, features: Features) -> QuantileFunction:
    """Return a model's forecast with its point masses and offsets."""
    function, offsets = model.continuous_forecast(features), features.offsets
    if (offsets.columns or model.groups) and model.masses and function.recalibration:
        # The map was fitted to the continuous part alone, so it must not move the masses' chances.
        function = replace(function, values=function.linked_at(function.knots), recalibration=None)
    if offsets.typical is None:
        masses = model.masses.predict(features) if model.masses else function.masses
        if offsets.columns:
            function = replace(
                function, values=function.values + offsets.of(features.numeric)[:, None]
            )
        return replace(function, masses=masses)
    scale, masses = _claims(model.masses, features)
    if model.fitted_levels is None:
        # A network lets the exposure change the shape, but it must not change the rate.
        typical = model.continuous_forecast(_at_typical_exposure(features))
        wanted, found = (
            replace(f, outcome=Outcome(floor=0)).moments(stride=10)[0] for f in (typical, function)
        )
        scale = scale * np.divide(wanted, found, out=np.ones(len(found)), where=found > 0)
    values = function.values * scale[:, None]
    if masses and function.outcome.discrete:  # The other values must not round to the mass.
        values = np.maximum(values, 0.51 + 1e-3 * function.knots)
    return replace(function, values=values, masses=masses)


def _net(rows: Sample, masses: MassModel | None, rng: np.random.Generator | None = None) -> Sample:
    """Return the continuous part, net of offsets. With `rng`, tied responses are drawn apart."""
    rows, is_exposure = rows.without_masses(), rows.design.exposure is not None
    if rng is not None and rows.ends is None:
        y = rows.outcome.link.inverse(rows.drawn_targets(rng))
        rows = replace(rows, y=y, outcome=Outcome(rows.outcome.link))
    if not is_exposure:
        return rows.net_of_offsets()
    return rows.net_of_offsets(
        np.concatenate([_claims(masses, p.features())[0] for p in rows.parts()])
    )


def with_offsets(
    train: Callable[[Sequence[Fold]], list[Model]], folds: Sequence[Fold]
) -> list[Model]:
    """Return the models that `train` gives for the responses less any offsets."""
    if not folds[0].train.design.offsets.columns:
        return train(folds)
    inner = []
    for fold in folds:
        rows = _net(fold.train, fold.masses)
        checked = _net(fold.validation, fold.masses, np.random.default_rng([fold.seed, 35]))
        checked = within_horizon(replace(checked, outcome=rows.outcome), rows.outcome)
        population = fold.population or (fold.train if fold.masses else None)
        inner.append(Fold(rows, checked, None, fold.seed, population))
    pairs = zip(train(inner), folds, strict=True)
    return [replace(model, outcome=fold.outcome, masses=fold.masses) for model, fold in pairs]
