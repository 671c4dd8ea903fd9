"""Finding floors, caps and point masses in the training responses."""

import math

import numpy as np

from calibqr.calibration.outcome import Link, Outcome
from calibqr.plain import Flags, Floats, Integers

_LEAST_END_SHARE, _LEAST_INNER_SHARE, _FEWEST_TIES = 0.02, 0.05, 5
_FEWEST_IN_MASS, _LARGE_SHARE = 50, 0.08
_CONVINCING_TIES, _MOST_MASSES = 20, 4


def declared_outcome(link: Link, support: tuple[float, float], discrete: bool) -> Outcome:
    """Describe the response by what is known without looking for ties."""
    floor, cap = support
    if link.name == "sqrt":
        floor = max(floor, link.least)
    elif link.name != "identity" and discrete:
        floor = max(floor, math.floor(link.least) + 1)
    if discrete:
        floor, cap = float(np.ceil(floor)), float(np.floor(cap))
    return Outcome(link, discrete, floor, cap, (max(support[0], link.least), support[1]))


def _spikes(counts: Integers) -> Flags:
    """Mark the values that are far more common than the two next to them on each side.

    Whole numbers and rounded values all have ties, but their counts change gradually.
    """
    padded = np.pad(counts, 2)
    neighbours = np.max([padded[start : start + len(counts)] for start in (0, 1, 3, 4)], axis=0)
    return np.asarray(counts >= 3 * neighbours + 2)


def with_ties(
    outcome: Outcome, y: Floats, may_limit: tuple[bool, bool], only_masses: bool
) -> Outcome:
    """Add the point masses of `y`, and where `may_limit` allows it a floor and a cap.

    An end is a limit if 2% of the rows share it, and it is a spike, or zero, or so common that a
    value beyond it would have been seen. With `only_masses`, it must be a point mass.
    """
    values, counts = np.unique(y + 0.0, return_counts=True)  # Adding 0 turns −0 into 0.
    shares = np.full(len(values), _LEAST_INNER_SHARE)
    shares[[0, -1]] = np.where(may_limit, _LEAST_END_SHARE, _LEAST_INNER_SHARE)
    is_common = counts >= np.maximum(_FEWEST_TIES, shares * len(y))
    is_spike = is_common & _spikes(counts)
    # A few rows at an end are too few for a classifier. They are treated as censored values, and
    # learned together with the rows next to them.
    is_limit = is_mass = is_spike & (counts >= min(_FEWEST_IN_MASS, _LARGE_SHARE * len(y)))
    if not only_masses:
        is_limit = is_spike | (is_common & ((values == 0) | (counts >= _CONVINCING_TIES)))
    # Some rows must be left to learn the continuous part from.
    commonest = np.argsort(-counts, kind="stable")[: len(values) - 1]
    masses = np.sort(values[commonest[is_mass[commonest]][:_MOST_MASSES]])
    return Outcome(
        outcome.link,
        outcome.discrete,
        float(values[0]) if may_limit[0] and is_limit[0] else outcome.floor,
        float(values[-1]) if may_limit[1] and is_limit[-1] else outcome.cap,
        outcome.support,
        tuple(masses.tolist()),
    )
