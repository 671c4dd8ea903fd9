"""The rows on which predictions are judged."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from calibqr.calibration.sampling import Sampling
from calibqr.data.dataset import Dataset
from calibqr.data.rows import Rows
from calibqr.errors import CalibqrError, counted
from calibqr.phrases import listed
from calibqr.plain import Flags, Floats, Integers


@dataclass(frozen=True, kw_only=True)
class Observations(Rows):
    """Rows as the checks see them: with finite responses, and names to report them by.

    Attributes
    ----------
    label : str
        "holdout", "validation", "out-of-fold", "training", "new", or "supplied" for outside
        predictions.
    predictors : tuple of str
        The columns of `frame` along which to check.
    index : Index
        The user's row labels.
    folds : ndarray or None
        For cross-fitted rows, the index of the `Predictor` that predicts each row.
    effect_rows : ndarray or None
        How many fitted rows gave each row's group its effect; 0 for a new group.
    left_out : dict
        How many other rows could not be scored, by reason.
    used : dict
        How many of the rows were `train`, `validation` or `holdout` rows of the fit, and how
        many calibrated its quantiles in `conformalize`.
    """

    _PER_ROW = (*Rows._PER_ROW, "index", "folds", "effect_rows")

    label: str
    response: str
    predictors: tuple[str, ...]
    index: pd.Index
    folds: Integers | None = None
    effect_rows: Floats | None = None
    left_out: dict[str, int] = field(default_factory=dict)
    used: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, label: str, response: str, data: Dataset, predictors: Iterable[str]) -> Self:
        """Return all the rows of a dataset."""
        names = {"label": label, "response": response, "predictors": tuple(predictors)}
        return cls._all_of(data, index=data.index, **names)

    @property
    def are_own(self) -> bool:
        """Whether these are one of the fit's own parts, and not rows that the user gave."""
        return self.label not in ("new", "supplied")

    @property
    def phrase(self) -> str:
        """The rows in words, as in "448 holdout rows"."""
        return counted(len(self), f"{self.label} row")

    def sample_phrase(self, most: int) -> str:
        """Describe the rows of `at_most(most)`, as in "a sample of 4,000 holdout rows"."""
        return self.phrase if len(self) <= most else f"a sample of {most:,} {self.label} rows"

    @property
    def losses(self) -> str:
        """The rows left out, in words."""
        return listed([f"{n:,} with {reason}" for reason, n in self.left_out.items() if n], most=9)

    def refuse_none(self) -> None:
        """Raise if there is no row to score."""
        if not len(self):
            why = f": all are left out, {self.losses}" if self.losses else ""
            raise CalibqrError(f"There are no rows to score{why}. Give rows that are complete.")

    @property
    def sampling(self) -> Sampling:
        """The weights, groups and times. Its `judged_from` finds the dependence over time."""
        sampling = Sampling.of_rows(self)
        if self.effect_rows is None:
            return sampling
        # Given its effect, the rows of a known group share only the error in that effect.
        # Of its variance, at most 2 / π passes to an event such as lying below the median.
        shared = 2 / np.pi / (1 + self.effect_rows)
        return replace(sampling, ceilings=np.where(self.effect_rows > 0, shared, 1))

    def keeping(self, kept: Flags, reason: str) -> Self:
        """Return the rows marked, and count the others as left out for `reason`."""
        if kept.all():
            return self
        lost = self.left_out.get(reason, 0) + int((~kept).sum())
        return replace(self.take(kept), left_out=self.left_out | {reason: lost})
