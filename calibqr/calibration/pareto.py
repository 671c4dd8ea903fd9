"""The Pareto front of (ECE, sharpness) points, and how near a set of points comes to it."""

import numpy as np

from calibqr.plain import Flags, Floats


def on_front(points: Floats) -> Flags:
    """Mark the (n, 2) points that no other point dominates. Lower is better on both axes.

    Examples
    --------
    >>> on_front(np.array([[0.01, 5.0], [0.02, 4.0], [0.03, 4.5]]))
    array([ True,  True, False])
    """
    if not len(points):
        return np.zeros(0, dtype=bool)
    distinct, position = np.unique(points, axis=0, return_inverse=True)
    best_before = np.minimum.accumulate(np.concatenate([[np.inf], distinct[:-1, 1]]))
    return np.asarray((distinct[:, 1] < best_before)[position.ravel()])


def dominated_area(points: Floats, corner: Floats) -> float:
    """Return the area between the points' front and the corner."""
    front = np.unique(points[on_front(points)], axis=0)
    return float(np.diff(np.append(front[:, 0], corner[0])) @ (corner[1] - front[:, 1]))


def _distance(source: Floats, target: Floats) -> float:
    squares = np.square(source[:, None] - target[None]).sum(axis=2)
    return float(np.sqrt(squares.min(axis=1).mean()))


def front_metrics(sets: dict[str, Floats]) -> dict[str, dict[str, float]]:
    """Score each set of points against the front of them all, with both axes scaled to [0, 1].

    `hv` is a set's hypervolume divided by the front's, up to a corner 10% beyond the worst points.
    `gd`, the generational distance, is the root mean square distance from the set to the front,
    and `igd` is the reverse. A set with no points has an `hv` of 0 and no distances.
    """
    pooled = np.concatenate(list(sets.values()))
    low, span = pooled.min(axis=0), np.ptp(pooled, axis=0)
    span[span == 0] = 1
    front = np.unique((pooled[on_front(pooled)] - low) / span, axis=0)
    corner = np.array([1.1, 1.1])

    def score(points: Floats) -> dict[str, float]:
        if not len(points):
            return {"hv": 0.0, "gd": np.nan, "igd": np.nan}
        return {
            "hv": dominated_area(points, corner) / dominated_area(front, corner),
            "gd": _distance(points, front),
            "igd": _distance(front, points),
        }

    return {name: score((points - low) / span) for name, points in sets.items()}
