"""The interface of a fitted method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.selection import Candidate, rounded_up
from calibqr.calibration.tails import Tails
from calibqr.design.features import Features
from calibqr.models.groups.effects import GroupEffects
from calibqr.models.masses.model import MassModel
from calibqr.models.sample import Sample
from calibqr.plain import Floats

Forecast = Callable[[Features], QuantileFunction]


class Description(NamedTuple):
    """A method's part of the summary; `Overview` explains the fields."""

    choice: str
    selection: tuple[str, ...]
    fallback: str
    notes: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A fitted method: a quantile function per row, and the candidates it was chosen from.

    A method must give `candidates`, `selected`, `continuous_forecast`, `tails`, `select`, `choices`
    and `describe`. If it sets `scales_intervals`, its intervals stretch about the median.
    """

    title: ClassVar[str]
    may_beat_a_line: ClassVar[bool] = True
    splits_width: ClassVar[bool] = False
    scales_intervals: ClassVar[bool] = False

    outcome: Outcome
    eps: float
    level: float = 0.95
    masses: MassModel | None = None
    groups: GroupEffects | None = None

    @property
    @abstractmethod
    def candidates(self) -> Sequence[Candidate]:
        """The candidates, with their validation scores."""

    @property
    @abstractmethod
    def selected(self) -> int:
        """The position of the chosen candidate."""

    @abstractmethod
    def continuous_forecast(self, features: Features) -> QuantileFunction:
        """Return the chosen candidate's quantile function for the continuous part."""

    @property
    @abstractmethod
    def tails(self) -> Tails | None:
        """The chosen candidate's tails."""

    @abstractmethod
    def select(self, eps: float) -> Self:
        """Return the model for another tolerance, with no training."""

    @abstractmethod
    def choices(self) -> list[tuple[float, int]]:
        """Return (eps, position) pairs: from each eps to the next, what `select` gives."""

    @abstractmethod
    def describe(self) -> Description:
        """Say what was chosen, and why."""

    @property
    def planned(self) -> int | None:
        """How many checkpoints the `uniform` bound counts; None where it does not apply."""
        return None

    @property
    def fitted_levels(self) -> tuple[float, ...] | None:
        """The levels that were fitted, if all other levels are interpolated from them."""
        return None

    @property
    def is_slow(self) -> bool:
        """Whether a prediction takes many times as long as a network's."""
        return False

    def remedy(self) -> str:
        """Name the arguments at which a feasible candidate is selected."""
        return f"eps={rounded_up(self.choices()[0][0])} or more"

    def check_storable(self) -> None:  # noqa: B027 (most models are plain data)
        """Refuse to be saved, if a part is not plain data."""

    def candidate_names(self) -> tuple[str, ...]:
        """Name each candidate by its step, and by its objective if there are several."""
        pooled = len({candidate.objective for candidate in self.candidates}) > 1
        return tuple(f"step {c.step:,}" + f" of {c.objective}" * pooled for c in self.candidates)

    def candidate_settings(self) -> dict[str, Any]:
        """Return further columns for the table of candidates."""
        return {}

    def parameters(self) -> dict[str, float]:
        """Return the method's own numbers by name."""
        return {}

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the method's own tables by name."""
        return {}

    def influential_row(self, rows: Sample) -> tuple[int, float] | None:
        """Return the position of an influential training row, and how far it moves other medians.

        A network bounds the influence of every row, so the default is None.
        """
        return None

    def epistemic_share(self, features: Features, coverage: float) -> Floats:
        """Return the share of each row's width that is due to the model's uncertainty.

        Only a method that `splits_width` can tell. A network's members agree on its errors too.
        """
        return np.full(len(features), np.nan)
