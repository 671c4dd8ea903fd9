"""What the rest of the package may ask of a fitted method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from calibqr.calibration.normal import outer_z
from calibqr.calibration.order_statistics import central_scores
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.selection import Candidate, rounded_up
from calibqr.design.features import Features
from calibqr.errors import CalibqrError
from calibqr.models.sample import Sample
from calibqr.plain import Floats

# Columns: lower end, median, upper end.
IntervalRule = Callable[[Features], Floats]


class Description(NamedTuple):
    """A method's part of the summary; `Overview` explains the fields."""

    selection: tuple[str, ...]
    fallback: str
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A fitted method: a quantile function per row, and the candidates it was chosen from.

    A method must give `candidates`, `forecast`, `select`, `choices` and `describe`. By default
    its intervals are central intervals of that function, sized by split conformal prediction.
    """

    title: ClassVar[str]
    may_beat_a_line: ClassVar[bool] = True
    splits_width: ClassVar[bool] = False

    outcome: Outcome
    eps: float
    level: float = 0.95

    @property
    @abstractmethod
    def candidates(self) -> Sequence[Candidate]:
        """The candidates, with their validation scores."""

    @property
    @abstractmethod
    def selected(self) -> int:
        """The position of the chosen candidate."""

    @abstractmethod
    def forecast(self, features: Features) -> QuantileFunction:
        """Return the chosen candidate's quantile function."""

    @abstractmethod
    def select(self, eps: float) -> Self:
        """Return the model for another tolerance, with no training."""

    @abstractmethod
    def choices(self) -> list[tuple[float, int]]:
        """Return the `staircase` of what `select` gives."""

    @abstractmethod
    def describe(self) -> Description:
        """Say what was chosen, and why."""

    @property
    def planned(self) -> int | None:
        """How many checkpoints the `uniform` bound counts; None where it does not apply."""
        return None

    def remedy(self) -> str:
        """Name the arguments at which a feasible candidate is selected."""
        return f"eps={rounded_up(self.choices()[0][0])} or more"

    def check_storable(self) -> None:  # noqa: B027 (most models are plain data)
        """Refuse to be saved, if a part is not plain data."""

    def candidate_names(self) -> tuple[str, ...]:
        """Name each candidate by its step, and by its objective if there are several."""
        pooled = len({candidate.objective for candidate in self.candidates}) > 1
        return tuple(f"step {c.step:,}" + f" of {c.objective}" * pooled for c in self.candidates)

    def candidate_settings(self) -> dict[str, Floats]:
        """Return further columns for the table of candidates."""
        return {}

    def parameters(self) -> dict[str, float]:
        """Return the method's own numbers by name."""
        return {}

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the method's own tables by name."""
        return {}

    def conformity(self, features: Features, y: Floats) -> Floats:
        """Return what to keep of each holdout row to size intervals at any level."""
        return central_scores(self.forecast(features), y)

    def scores(self, conformity: Floats, level: float) -> Floats:
        """Return the conformal scores at one level."""
        return conformity

    def own_score(self, level: float) -> float:
        """Return the score of the model's own interval."""
        return outer_z(level)

    def interval(self, features: Features, level: float, score: float) -> Floats:
        """Return the lower end, median and upper end of the interval with this score."""
        return self.forecast(features).at_z([-score, 0.0, score])

    def epistemic_share(self, features: Features, level: float) -> Floats:
        """Return the share of each row's width that is due to the model's uncertainty."""
        return np.zeros(len(features))

    def comparator(self, kind: str, level: float, rows: Callable[[], Sample]) -> IntervalRule:
        """Return another kind of interval, sized on `rows`."""
        raise CalibqrError(f'kind={kind!r} needs a CLEAR fit. Fit with method="clear".')
