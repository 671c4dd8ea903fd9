"""The exact bound on the true ECE of conformal quantiles, which holds whatever the model is.

The true level of the k-th smallest of n PIT values is distributed as Vₖ, the k-th smallest of n
uniforms. A level τ is read between the order statistics at ⌊(n+1)τ⌋ and ⌈(n+1)τ⌉, so

    true ECE ≤ mean over the grid of max(|V_floor − τ|, |V_ceil − τ|).

The right side depends on n alone, and its quantile is found by simulation.
"""

import math
from functools import lru_cache

import numpy as np

from calibqr.calibration.bounds import LARGEST_ECE
from calibqr.calibration.metrics import GRID
from calibqr.plain import Floats

DRAWS, FEWER_DRAWS = 20_000, 4000
_MOST_ROWS = 10**15  # Ranks must stay whole numbers of 64 bits.
_CACHED_DRAWS = 250  # Draws by ranks then stay in the processor's cache.


@lru_cache(maxsize=128)
def _worst_errors(n: int, draws: int) -> Floats:
    hundredths = (n + 1) * np.arange(1, len(GRID) + 1)
    ranks, place = np.unique(
        [0, *hundredths // 100, *-(-hundredths // 100), n + 1], return_inverse=True
    )
    rng, errors = np.random.default_rng([n, 12]), []
    for start in range(0, draws, _CACHED_DRAWS):
        # Order statistics of uniforms are sums of gamma spacings, over their total.
        size = min(_CACHED_DRAWS, draws - start)
        spacings = rng.standard_gamma(np.diff(ranks), (size, len(ranks) - 1))
        sums = np.column_stack([np.zeros(size), spacings.cumsum(axis=1)])
        below, above = np.split((sums / sums[:, -1:])[:, place[1:-1]], 2, axis=1)
        errors.append(np.maximum(GRID - below, above - GRID).mean(axis=1))
    return np.sort(np.concatenate(errors))


def exact_bound(n: float, confidence: float = 0.95, draws: int = DRAWS) -> float:
    """Return the bound for n rows, rounded up past the error of the simulation.

    Examples
    --------
    >>> round(exact_bound(1000), 3)
    0.019
    """
    rows = int(n + 1e-9)
    if rows < 1:
        return LARGEST_ECE
    for size in (draws, DRAWS):
        rank = math.ceil(size * confidence + 3 * math.sqrt(size * confidence * (1 - confidence)))
        if rank < size - 10 and rows < _MOST_ROWS:
            return min(LARGEST_ECE, float(_worst_errors(rows, size)[rank]))
    # Too far out to simulate, so the Dvoretzky–Kiefer–Wolfowitz inequality takes over.
    return min(LARGEST_ECE, math.sqrt(math.log(2 / (1 - confidence)) / (2 * rows)) + 2 / rows)


def shared_confidence(confidence: float, bounds: int) -> float:
    """Return the confidence that each of some bounds needs for all to hold together."""
    return 1 - (1 - confidence) / bounds


def rows_for_bound(eps: float, confidence: float = 0.95) -> int:
    """Return about the fewest rows, in two digits, whose bound is at most `eps`."""
    rows = 200.0
    for _ in range(2):  # The bound falls about as 1/√n.
        rows = max(1, rows * (exact_bound(rows, confidence, FEWER_DRAWS) / eps) ** 2)
    while True:
        unit = 10 ** max(0, math.floor(math.log10(rows)) - 1)
        rows = unit * math.ceil(rows / unit)
        if exact_bound(rows, confidence) <= eps:
            return int(rows)
        rows += unit
