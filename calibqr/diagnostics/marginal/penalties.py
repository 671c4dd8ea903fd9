"""The ridge penalties of a sieve's coefficients, chosen by marginal likelihood."""

import numpy as np

from calibqr.plain import Floats, Integers

# Prior variances of the model's error in normal scores: that of the sieve's first block, and the
# cap for the others. The floor is a multiple of a coefficient's variance, so no curve is excluded.
_FREE_VARIANCE, _MOST_VARIANCE, _FLOOR_FACTOR = 4.0, 1.0, 4.0
_ROUNDS = 6


def operations(rows: int, columns: int, levels: int) -> float:
    """Return about how many multiplications one term's correction takes, on a sieve this wide."""
    return float(columns) ** 2 * (rows + levels * (_ROUNDS + 1) * columns)


def penalties_of(
    information: Floats, evidence: Floats, blocks: Integers, variance: float, design_effects: Floats
) -> Floats:
    """Return each coefficient's penalty. `variance` is the intercept's, on independent rows."""
    least = _FLOOR_FACTOR * variance
    return 1 / _prior_variances(information, evidence, blocks, least, design_effects)


def _prior_variances(
    information: Floats, evidence: Floats, blocks: Integers, least: float, design_effects: Floats
) -> Floats:
    """Return each coefficient's prior variance, by MacKay's marginal likelihood updates per block.

    The `evidence` is that of the quantiles themselves, not of the model's error: the model's error
    in a curve is assumed to be about as large as the curve. Each variance is divided by its
    design effect, as is right beside an `information` that takes the rows to be independent.
    """
    free, rest = blocks == 0, blocks > 0
    if not rest.any():
        return np.full(len(blocks), _FREE_VARIANCE)
    own = information[np.ix_(free, free)]
    ridge = 1e-10 * (own.trace() or 1) / len(own) * np.eye(len(own))
    explained = np.linalg.solve(own + ridge, information[np.ix_(free, rest)]).T
    evidence = (evidence[rest] - explained @ evidence[free]) / np.sqrt(design_effects[rest])
    information = information[np.ix_(rest, rest)] - explained @ information[np.ix_(free, rest)]
    block = np.unique(blocks[rest], return_inverse=True)[1]
    variances = np.full(len(block), min(10 * least, _MOST_VARIANCE))
    for _ in range(_ROUNDS):
        covariance = np.linalg.inv(information + np.diag(1 / variances))
        freedom = np.bincount(block, 1 - covariance.diagonal() / variances).clip(1e-9)
        likeliest = np.bincount(block, (covariance @ evidence) ** 2) / freedom
        variances = np.minimum(np.maximum(likeliest, least), _MOST_VARIANCE)[block]
    return np.concatenate([np.full(free.sum(), _FREE_VARIANCE), variances])
