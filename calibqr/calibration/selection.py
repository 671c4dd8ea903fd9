"""Choosing among candidates: the paper's Algorithm 1, and its guard on the pinball loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibqr.calibration.pareto import on_front
from calibqr.plain import Flags, stored


@stored("candidate")
@dataclass(frozen=True)
class Candidate:
    """One model that could be chosen, with its scores on the validation rows.

    `outlier_loss` is the part of `pinball` that is owed to a few outliers. `run` counts the
    times that its objective's training had started afresh.
    """

    step: int
    objective: str
    ece: float
    sharpness: float
    pinball: float
    recalibrated: bool = False
    outlier_loss: float = 0.0
    run: int = 0

    @property
    def usual_loss(self) -> float:
        """The loss without the outliers' part, against which a gain is judged.

        One mistyped response adds the same huge loss to every candidate, beside which no gain
        would seem to matter.
        """
        return self.pinball - self.outlier_loss

    def is_feasible(self, eps: float) -> bool:
        """Tell whether its ECE is within eps. A recalibrated one's is so by construction."""
        return self.ece <= eps and not self.recalibrated


def lowest_loss(candidates: Sequence[Candidate]) -> int:
    """Return the position of the lowest pinball loss."""
    return min(range(len(candidates)), key=lambda i: candidates[i].pinball)


def within_slack(candidates: Sequence[Candidate], slack: float | None) -> list[int]:
    """Return the positions whose pinball loss is near the lowest: within `slack` usual losses."""
    if slack is None:
        return list(range(len(candidates)))
    limit = min(c.pinball + slack * c.usual_loss for c in candidates)
    return [i for i, c in enumerate(candidates) if c.pinball <= limit]


def least_slack(candidates: Sequence[Candidate], eps: float) -> float | None:
    """Return the slack from which some feasible candidate qualifies, if there is one."""
    feasible = [c.pinball for c in candidates if c.is_feasible(eps)]
    if not feasible or any(c.usual_loss <= 0 for c in candidates):
        return None
    return max((min(feasible) - c.pinball) / c.usual_loss for c in candidates)


def cheapest_by_eps(eces: dict[int, float], costs: Sequence[float]) -> list[tuple[float, int]]:
    """Return (eps, position) pairs: from that eps to the next, the cheapest feasible position."""
    steps: list[tuple[float, int]] = []
    for i in sorted(eces, key=lambda i: (eces[i], costs[i])):
        if not steps or costs[i] < costs[steps[-1][1]]:
            steps.append((eces[i], i))
    return steps


def sharpest_by_eps(
    candidates: Sequence[Candidate], slack: float | None
) -> list[tuple[float, int]]:
    """Return `cheapest_by_eps` for the sharpest feasible candidate within the slack."""
    eces = {i: candidates[i].ece for i in within_slack(candidates, slack)}
    return cheapest_by_eps(eces, [candidate.sharpness for candidate in candidates])


def choose(steps: Sequence[tuple[float, int]], eps: float) -> int | None:
    """Return the position that (eps, position) pairs give at `eps`; None if none qualifies."""
    return next((position for least, position in reversed(steps) if least <= eps), None)


def may_be_chosen(candidates: Sequence[Candidate], slack: float | None) -> set[int]:
    """Return the positions that some eps could select, whatever candidates are still to come."""
    eligible = within_slack(candidates, slack)
    points = np.array([(candidates[i].ece, candidates[i].sharpness) for i in eligible])
    beats = (points[:, None] <= points).all(axis=2) & (points[:, None] < points).any(axis=2)
    if slack is not None:
        # A later, lower loss may rule out the better point, unless its loss is lower too.
        losses = np.array([candidates[i].pinball for i in eligible])
        beats &= losses[:, None] <= losses
    unbeaten = {eligible[k] for k in np.flatnonzero(~beats.any(axis=0)).tolist()}
    return unbeaten | {lowest_loss(candidates)}


def front(candidates: Sequence[Candidate]) -> Flags:
    """Mark the candidates on the Pareto front, which leaves out recalibrated ones."""
    counted = np.array([not c.recalibrated and math.isfinite(c.ece) for c in candidates])
    marks = np.zeros(len(candidates), dtype=bool)
    marks[counted] = on_front(np.array([(c.ece, c.sharpness) for c in candidates])[counted])
    return marks


def rounded_up(value: float) -> str:
    """Write a threshold in three digits, so that typing it back meets it.

    Examples
    --------
    >>> rounded_up(0.06121)
    '0.0613'
    """
    unit = 10.0 ** (math.floor(math.log10(value)) - 2) if value > 0 else 1e-6
    return f"{(math.floor(value / unit) + 1) * unit:.3g}"
