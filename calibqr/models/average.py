"""From a method's models to the distribution that is predicted, step by step.

1. Each model gives the continuous part of the distribution.
2. Its point masses and any offsets are added.
3. A row that lacks a predictor gets the mixture over imputed values.
4. The effects of the row's groups are added.
5. The folds' quantile functions are averaged.
6. The result is projected onto any monotone constraint.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.tails import Tails
from calibqr.design.features import Features
from calibqr.models.imputation import marginalised
from calibqr.models.model import Model
from calibqr.models.monotone import constrained
from calibqr.models.offsets import whole_forecast
from calibqr.plain import Floats, stored


def within_group(model: Model, features: Features) -> QuantileFunction:
    """Take steps 1 to 3, which give the distribution apart from any effects of groups."""
    return marginalised(features, partial(whole_forecast, model))


@stored("average")
@dataclass(frozen=True)
class Average:
    """The model of each fold, or a single one, and the `outcome` of all their training rows."""

    models: tuple[Model, ...]
    outcome: Outcome

    @classmethod
    def of(cls, model: Model) -> Self:
        """Return one model by itself."""
        return cls((model,), model.outcome)

    def free_forecast(self, features: Features) -> QuantileFunction:
        """Take steps 1 to 5."""
        functions = [within_group(model, features) for model in self.models]
        for at, groups in enumerate(model.groups for model in self.models):
            if groups is not None:
                effects = groups.of(features.levels)
                functions[at] = groups.applied(functions[at], effects, features.codes)
        if len(functions) == 1:
            return replace(functions[0], outcome=self.outcome)
        return QuantileFunction.averaged(functions, self.outcome)

    def forecast(self, features: Features) -> QuantileFunction:
        """Take every step."""
        return constrained(features, lambda variants, _: self.free_forecast(variants))

    @property
    def tails(self) -> Tails | None:
        """The mean of the models' tails."""
        each = [model.tails for model in self.models if model.tails]
        return Tails.averaged(each) if each else None

    @property
    def has_masses(self) -> bool:
        """Whether some model has a point mass."""
        return any(model.masses for model in self.models)

    def select(self, eps: float) -> Self:
        """Return the models for another tolerance."""
        return replace(self, models=tuple(model.select(eps) for model in self.models))

    def for_new_groups(self) -> Self:
        """Return the models that predict every row as one of a new group."""
        models = (replace(x, groups=x.groups and x.groups.for_new_levels()) for x in self.models)
        return replace(self, models=tuple(models))

    def epistemic_share(self, features: Features, coverage: float) -> Floats:
        """Return the mean of the models' shares."""
        shares = [model.epistemic_share(features, coverage) for model in self.models]
        return np.asarray(np.mean(shares, axis=0))
