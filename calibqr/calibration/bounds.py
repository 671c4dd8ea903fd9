"""Finite-sample bounds on the true expected calibration error."""

import math

from calibqr.errors import CalibqrError, check_count, check_share, is_number

LARGEST_ECE = 0.5
LOOSE_BOUND = 0.15
# The variance of a row's term in the signed mean over the grid is at most this plus the ECE.
_PIT_VARIANCE = 0.0851


def _deviation(n: float, models: int, confidence: float) -> float:
    """Return the Dvoretzky–Kiefer–Wolfowitz margin, with a union bound over the models."""
    return math.sqrt(math.log(2 * models / (1 - confidence)) / (2 * n))


def ece_bound(eps: float, n: float, m: int, confidence: float = 0.95) -> float:
    """Return the CGQR paper's bound on the true ECE: eps + 1/n + √(ln(2m/δ) / 2n).

    It is the paper's formula and is not proven: its union is over the feasible models, and which
    are feasible depends on the same rows. `Fit.bounds` gives two proven bounds beside it.

    Parameters
    ----------
    eps : float
        The largest validation ECE that a candidate may have.
    n : float
        Validation rows, or their effective number.
    m : int
        Feasible candidates.
    confidence : float
        1 − δ.

    Returns
    -------
    float
        At most 0.5, the largest ECE there is.

    Examples
    --------
    >>> round(ece_bound(0.05, n=1000, m=40), 4)
    0.1117
    """
    eps, confidence = check_share("eps", eps, 0.05), check_share("confidence", confidence, 0.95)
    if not (is_number(n) and n >= 1):
        raise CalibqrError(f"n must be a number of rows, at least 1; got {n!r}.")
    return min(LARGEST_ECE, eps + 1 / n + _deviation(n, check_count("m", m), confidence))


def validation_size(target: float, eps: float, m: int, confidence: float = 0.95) -> int:
    """Return the fewest validation rows at which `ece_bound` is at most `target`.

    Examples
    --------
    >>> validation_size(0.1, eps=0.05, m=40)
    1516
    """
    target, eps = check_share("target", target, 0.1), check_share("eps", eps, 0.05)
    if target <= eps:
        raise CalibqrError(
            f"The bound is always above eps, so no number of rows reaches target={target} with "
            f"eps={eps}. Raise target, or lower eps."
        )
    too_few, enough = 0, 1
    while ece_bound(eps, enough, m, confidence) > target:
        too_few, enough = enough, 2 * enough
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if ece_bound(eps, middle, m, confidence) > target:
            too_few = middle
        else:
            enough = middle
    return enough


def uniform_bound(ece: float, n: float, planned: int, confidence: float = 0.95) -> float:
    """Bound the ECE of whichever of the `planned` checkpoints the validation rows chose."""
    return min(LARGEST_ECE, ece + _deviation(n, planned, confidence))


def holdout_bound(ece: float, n: float, confidence: float = 0.95, plain: bool = True) -> float:
    """Bound one model's ECE from rows that took no part in its choice.

    With each level's sign fixed at that of the true error, the ECE is a mean of independent terms
    of range 1. Hoeffding's inequality always applies; Bernstein's needs `plain` rows, with neither
    weights nor groups.
    """
    log_odds = -math.log(1 - confidence)
    margin = math.sqrt(log_odds / (2 * n))
    if plain:
        root = math.sqrt(16 * log_odds**2 / 9 + 2 * n * log_odds * (_PIT_VARIANCE + ece))
        margin = min(margin, (4 * log_odds / 3 + root) / n)
    return min(LARGEST_ECE, ece + margin)
