"""The rows on which predictions are judged."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from calibqr.data.dataset import Dataset
from calibqr.diagnostics.sampling import Sampling
from calibqr.errors import CalibqrError, counted
from calibqr.phrases import listed
from calibqr.plain import Flags, Floats, Integers


@dataclass(frozen=True)
class Observations:
    """Finite responses, and what else is known of their rows.

    Attributes
    ----------
    label : str
        "holdout", "validation", "out-of-fold", "training", "new", or "supplied" for outside
        predictions.
    frame, positions : DataFrame, ndarray
        A tidy frame, and where in it each row is.
    predictors : tuple of str
        The columns of `frame` along which to check.
    index : Index
        The user's labels.
    weights : ndarray or None
        Positive sampling weights.
    left_out : dict
        How many other rows could not be scored, by reason.
    used : dict
        How many of the rows were `train`, `validation` or `holdout` rows of the fit, and how
        many calibrated its quantiles in `conformalize`.
    """

    label: str
    response: str
    y: Floats
    frame: pd.DataFrame
    positions: Integers
    predictors: tuple[str, ...]
    index: pd.Index
    weights: Floats | None = None
    groups: Integers | None = None
    time: pd.Series | None = None
    left_out: dict[str, int] = field(default_factory=dict)
    used: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, label: str, response: str, data: Dataset, predictors: Iterable[str]) -> Self:
        """Return all the rows of a dataset."""
        return cls(
            label=label,
            response=response,
            y=data.y,
            frame=data.frame,
            positions=np.arange(len(data)),
            predictors=tuple(predictors),
            index=data.index,
            weights=data.weights,
            groups=data.groups,
            time=data.time,
        )

    def __len__(self) -> int:
        return len(self.y)

    @property
    def are_own(self) -> bool:
        """Whether these are one of the fit's own parts, and not rows that the user gave."""
        return self.label not in ("new", "supplied")

    @property
    def phrase(self) -> str:
        """The rows in words, as in "448 holdout rows"."""
        return counted(len(self), f"{self.label} row")

    def sample_phrase(self, most: int) -> str:
        """Return `subsample` in words."""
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
        """The weights and groups."""
        return Sampling.of(len(self), self.weights, self.groups)

    def column(self, name: str) -> pd.Series:
        """Return one column of these rows."""
        return self.frame[name].take(self.positions)

    def take(self, which: Integers | Flags) -> Self:
        """Return some of the rows."""
        return replace(
            self,
            y=self.y[which],
            positions=self.positions[which],
            index=self.index[which],
            weights=None if self.weights is None else self.weights[which],
            groups=None if self.groups is None else self.groups[which],
            time=None if self.time is None else self.time.iloc[which],
        )

    def keeping(self, kept: Flags, reason: str) -> Self:
        """Return the rows marked, and count the others as left out for `reason`."""
        if kept.all():
            return self
        lost = self.left_out.get(reason, 0) + int((~kept).sum())
        return replace(self.take(kept), left_out=self.left_out | {reason: lost})

    def subsample(self, most: int) -> Integers:
        """Pick up to `most` of the rows, uniformly and always the same."""
        if len(self) <= most:
            return np.arange(len(self))
        return np.sort(np.random.default_rng(0).choice(len(self), most, replace=False))
