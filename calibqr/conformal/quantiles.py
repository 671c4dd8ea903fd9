"""Conformal quantiles: levels remapped on held-out rows, overall or within strata."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from calibqr.calibration.distributions import Distributions, Stitched
from calibqr.calibration.recalibration import Recalibration, fit_recalibration
from calibqr.conformal.intervals import Ends, Request, interval_ends, widened
from calibqr.conformal.scores import HeldOutScores
from calibqr.data.levels import factor_type, to_factor
from calibqr.plain import Flags, Integers, stored


def pools(
    scores: HeldOutScores, levels: int, request: Request
) -> tuple[Flags, list[HeldOutScores]]:
    """Mark the levels with rows enough for a guarantee, and return their scores and the pool's.

    The pool holds the other levels and the rows with none. If even they are too few, it is all
    the rows.
    """
    if scores.strata is None:
        return np.zeros(0, dtype=bool), [scores.of_final_model()]
    order = np.argsort(scores.strata, kind="stable")
    each = np.split(order, np.searchsorted(scores.strata[order], np.arange(1, levels + 1)))
    by_level = [scores.take(rows) for rows in each[:levels]]
    is_own = np.array([request.is_met_by(own) for own in by_level], dtype=bool)
    pool = scores.take(~np.append(is_own, False)[scores.strata])
    kept = [own for own, is_enough in zip(by_level, is_own, strict=True) if is_enough]
    pool = pool if request.is_met_by(pool) else scores
    return is_own, [own.of_final_model() for own in (*kept, pool)]


def _until_enough(chain: list[HeldOutScores], request: Request) -> list[HeldOutScores]:
    """Return the sets of scores up to the first that can guarantee the interval, or else all."""
    enough = [request.is_met_by(scores) for scores in chain]
    return chain[: enough.index(True) + 1] if any(enough) else chain


def pool_codes(is_own: Flags) -> Integers:
    """Return each level's position among the scores of `pools`, and last that of no level."""
    marks = np.append(is_own, False)
    return np.asarray(np.where(marks, marks.cumsum() - 1, marks.sum()))


def stratum_codes(values: pd.Series, levels: tuple[str, ...]) -> Integers:
    """Return each row's position among the levels; one past them if it is new or missing."""
    codes = to_factor(values, factor_type(levels)).codes.astype(int)
    return np.where((codes < 0) | (codes >= len(levels)), len(levels), codes)


@stored("conformalization")
@dataclass(frozen=True)
class Conformalization:
    """A map of levels for each stratum that `is_own`, and last that of the pool.

    `by` is the column whose `levels` are the strata. Without it there is only the pool.
    """

    by: str | None
    levels: tuple[str, ...]
    is_own: Flags
    maps: tuple[Recalibration, ...]

    @classmethod
    def of(
        cls, scores: HeldOutScores, by: str | None, levels: tuple[str, ...], coverage: float
    ) -> Self:
        """Fit the maps. A stratum has its own if it can guarantee an interval of this coverage."""
        is_own, each = pools(scores, len(levels), Request(coverage))
        return cls(by, levels, is_own, tuple(fit_recalibration(s.pit, s.weights) for s in each))

    def strata(self, tidy: pd.DataFrame) -> Integers:
        """Return the stratum of each row."""
        if self.by is None:
            return np.zeros(len(tidy), dtype=int)
        return stratum_codes(tidy[self.by], self.levels)

    def ends(
        self, scores: HeldOutScores, request: Request, codes: Integers
    ) -> Iterator[tuple[Ends, HeldOutScores, bool]]:
        """Yield each stratum's ends, the scores that sized them, and whether those are its own.

        Where its own scores are too few, the pool's serve, and then those of all the rows. The
        interval still holds the widest that the fewer scores give, so that intervals nest.
        """
        everything = scores.of_final_model()
        strata = np.zeros(len(scores), dtype=int) if scores.strata is None else scores.strata
        is_pooled = ~np.append(self.is_own, False)
        pool, sized = scores.take(is_pooled[strata]).of_final_model(), dict[int, Ends]()
        for code in codes.tolist():
            own = [scores.take(strata == code).of_final_model()] * (code < len(self.levels))
            *fewer, sizing = _until_enough(
                [*own, *[pool] * int(is_pooled[code]), everything], request
            )
            if sizing is not pool and sizing is not everything:
                yield interval_ends(sizing, request, equal_tailed=True), sizing, True
                continue
            if id(sizing) not in sized:
                sized[id(sizing)] = interval_ends(sizing, request, equal_tailed=True)
            yield widened(sized[id(sizing)], fewer, request), sizing, False

    def apply(self, function: Distributions, tidy: pd.DataFrame) -> Distributions:
        """Return the rows' distributions, each read through its stratum's map."""
        if len(self.maps) == 1 or not len(tidy):
            return function.recalibrated(self.maps[-1])
        return Stitched.of(
            pool_codes(self.is_own)[self.strata(tidy)],
            lambda code, rows: function.rows(rows).recalibrated(self.maps[code]),
            function.outcome,
        )
