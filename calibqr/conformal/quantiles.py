"""Conformal quantiles: levels remapped on held-out rows, overall or within strata."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from calibqr.calibration.distributions import Distributions, Stitched
from calibqr.calibration.recalibration import Recalibration
from calibqr.conformal.intervals import Request, Thresholds, caveats, thresholds, widened
from calibqr.conformal.scores import HeldOutScores
from calibqr.data.frames import listing
from calibqr.data.levels import factor_type, to_factor
from calibqr.plain import Flags, Floats, Integers, stored


def pools(
    scores: HeldOutScores, levels: int, request: Request
) -> tuple[Flags, list[HeldOutScores]]:
    """Mark the levels with rows enough for a guarantee, and return their scores and the pool's.

    The pool holds the other levels and the rows with none. If even they are too few, it is all
    the rows.
    """
    if scores.strata is None:
        return np.zeros(0, dtype=bool), [scores]
    order = np.argsort(scores.strata, kind="stable")
    each = np.split(order, np.searchsorted(scores.strata[order], np.arange(1, levels + 1)))
    by_level = [scores.take(rows) for rows in each[:levels]]
    is_own = np.array([request.is_met_by(own) for own in by_level], dtype=bool)
    pool = scores.take(~np.append(is_own, False)[scores.strata])
    kept = [own for own, is_enough in zip(by_level, is_own, strict=True) if is_enough]
    pool = pool if request.is_met_by(pool) else scores
    return is_own, [*kept, pool]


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
        return cls(by, levels, is_own, tuple(own.recalibration() for own in each))

    def strata(self, clean: pd.DataFrame) -> Integers:
        """Return the stratum of each row."""
        if self.by is None:
            return np.zeros(len(clean), dtype=int)
        return stratum_codes(clean[self.by], self.levels)

    def thresholds(
        self, scores: HeldOutScores, request: Request, asked: Integers
    ) -> tuple[Floats, list[str]]:
        """Return the lower threshold, median and upper threshold of each stratum, and caveats.

        Only the strata that are `asked` for are filled in. Where a stratum's own scores are too
        few, the pool's serve, and then those of all the rows. Its interval still holds the widest
        that the fewer scores give, so that intervals nest.
        """
        strata = np.zeros(len(scores), dtype=int) if scores.strata is None else scores.strata
        is_pooled, codes = ~np.append(self.is_own, False), pool_codes(self.is_own)
        pool, z = scores.take(is_pooled[strata]), np.zeros((len(self.levels) + 1, 3))
        found, pooled, shared = list[str](), list[str](), dict[bool, Thresholds]()
        for code in asked.tolist():
            own = [scores.take(strata == code)] * (code < len(self.levels))
            *fewer, sizing = _until_enough([*own, *[pool] * int(is_pooled[code]), scores], request)
            if sizing is pool or sizing is scores:
                if (key := sizing is pool) not in shared:
                    shared[key] = thresholds(sizing, request, equal_tailed=True)
                ends = widened(shared[key], fewer, request)
                pooled.append([*self.levels, "(new or missing)"][code])
            else:
                ends = thresholds(sizing, request, equal_tailed=True)
            z[code] = ends.lower, self.maps[codes[code]].to_raw(np.zeros(1))[0], ends.upper
            found += caveats(sizing, request, ends)
        if self.by is not None and pooled:
            found.append(
                f"These levels of {self.by!r} share a pool, and have no guarantee of their own: "
                f"{listing(pooled)}. A {request.name} needs {request.rows_needed:,} "
                f"{scores.label} rows of each."
            )
        return z, list(dict.fromkeys(found))

    def apply(self, function: Distributions, clean: pd.DataFrame) -> Distributions:
        """Return the rows' distributions, each read through its stratum's map."""
        if len(self.maps) == 1 or not len(clean):
            return function.recalibrated(self.maps[-1])
        return Stitched.of(
            pool_codes(self.is_own)[self.strata(clean)],
            lambda code, rows: function.rows(rows).recalibrated(self.maps[code]),
        )
