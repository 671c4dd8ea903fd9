"""The average of a method's models over the folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.selection import Candidate
from calibqr.calibration.tails import Tails
from calibqr.design.features import Features
from calibqr.models.model import Description, Model
from calibqr.plain import Floats, stored


@stored("cross-fitted model")
@dataclass(frozen=True, kw_only=True)
class CrossFitted(Model):
    """A model for each fold. They share candidates and choice, which are read from the first."""

    folds: tuple[Model, ...]

    @property
    def members(self) -> Sequence[Model]:
        """The model of each fold."""
        return self.folds

    @property
    def candidates(self) -> Sequence[Candidate]:
        """The candidates, with their out-of-fold scores."""
        return self.folds[0].candidates

    @property
    def selected(self) -> int:
        """The position of the chosen candidate."""
        return self.folds[0].selected

    @property
    def tails(self) -> Tails | None:
        """The mean of the folds' tails."""
        each = [model.tails for model in self.folds if model.tails]
        return Tails.averaged(each) if each else None

    def continuous_forecast(self, features: Features) -> QuantileFunction:
        """Return the mean of the folds' quantile functions, without their point masses."""
        return replace(self.free_forecast(features), masses=None)

    def free_forecast(self, features: Features) -> QuantileFunction:
        """Return the mean of the folds' quantile functions, and of their point masses."""
        functions = [model.free_forecast(features) for model in self.folds]
        return QuantileFunction.averaged(functions, self.outcome)

    def for_new_groups(self) -> Self:
        """Return the model that predicts every row as one of a new group."""
        return replace(self, folds=tuple(model.for_new_groups() for model in self.folds))

    def select(self, eps: float) -> Self:
        """Return the model for another tolerance."""
        return replace(self, eps=eps, folds=tuple(model.select(eps) for model in self.folds))

    def choices(self) -> list[tuple[float, int]]:
        """Return what each tolerance selects."""
        return self.folds[0].choices()

    def describe(self) -> Description:
        """Say what was chosen, and that the folds are averaged."""
        described = self.folds[0].describe()
        averaged = f"Predictions average the models of the {len(self.folds)} folds."
        return described._replace(selection=(*described.selection, averaged))

    @property
    def planned(self) -> int | None:
        """How many checkpoints were planned."""
        return self.folds[0].planned

    @property
    def fitted_levels(self) -> tuple[float, ...] | None:
        """The only levels that were fitted, if not the whole distribution."""
        return self.folds[0].fitted_levels

    def remedy(self) -> str:
        """Name the arguments at which a feasible candidate is selected."""
        return self.folds[0].remedy()

    def check_storable(self) -> None:
        """Refuse to be saved, if a part is not plain data."""
        self.folds[0].check_storable()

    def candidate_names(self) -> tuple[str, ...]:
        """Name each candidate."""
        return self.folds[0].candidate_names()

    def candidate_settings(self) -> dict[str, Floats]:
        """Return further columns for the table of candidates."""
        return self.folds[0].candidate_settings()

    def parameters(self) -> dict[str, float]:
        """Return the method's own numbers."""
        return self.folds[0].parameters()

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the method's own tables."""
        return self.folds[0].tables()

    def epistemic_share(self, features: Features, coverage: float) -> Floats:
        """Return the mean of the folds' shares."""
        shares = [model.epistemic_share(features, coverage) for model in self.folds]
        return np.asarray(np.mean(shares, axis=0))

    def __post_init__(self) -> None:
        for trait in ("title", "may_beat_a_line", "splits_width", "scales_intervals"):
            object.__setattr__(self, trait, getattr(self.folds[0], trait))
