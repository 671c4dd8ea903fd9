"""The search for λ and γ₁ in C(x) = [f − γ₁(a⁻ + λe⁻), f + γ₁(a⁺ + λe⁺)]."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from calibqr.calibration.metrics import interval_score
from calibqr.calibration.order_statistics import conformal_quantile
from calibqr.plain import Floats

LAMBDAS = np.concatenate([np.arange(10) / 100, np.geomspace(0.1, 100, 4001)])
_BLOCK_CELLS = 2**15


class Widths(NamedTuple):
    """Each row's centre f, and its widths below and above f as (2, rows)."""

    centre: Floats
    aleatoric: Floats
    epistemic: Floats

    @classmethod
    def joined(cls, chunks: list[Self]) -> Self:
        """Return the widths of all the chunks' rows."""
        return cls(*(np.concatenate(field, axis=-1) for field in zip(*chunks, strict=True)))

    def ends(self, weight: float, gamma: float) -> Floats:
        """Return the lower and the upper ends at one λ and γ₁, as (2, rows)."""
        return np.asarray(
            self.centre + gamma * (self.aleatoric + weight * self.epistemic) * [[-1], [1]]
        )


def search(
    y: Floats,
    widths: Widths,
    coverage: float,
    weights: Floats | None = None,
    to_response: Callable[[Floats], Floats] = np.asarray,
    lambdas: Floats = LAMBDAS,
) -> tuple[Floats, Floats]:
    """Return γ₁ and the quantile loss at each λ. The aleatoric widths must be positive.

    The loss is (1 − coverage) / 4 times the interval score, on the scale of `to_response`.
    """
    centre, aleatoric, epistemic = widths
    response, distance, is_above = to_response(y), np.abs(y - centre), y > centre
    gammas, losses, size = [], [], max(1, _BLOCK_CELLS // len(y))
    for start in range(0, len(lambdas), size):
        block = lambdas[start : start + size, None]
        below, above = aleatoric[:, None] + block * epistemic[:, None]
        gamma = conformal_quantile(distance / np.where(is_above, above, below), coverage, weights)
        lower, upper = centre - gamma[:, None] * below, centre + gamma[:, None] * above
        scores = interval_score(response, to_response(lower), to_response(upper), coverage)
        gammas.append(gamma)
        losses.append(np.average(scores, axis=1, weights=weights) * (1 - coverage) / 4)
    return np.concatenate(gammas), np.concatenate(losses)


def least_loss(losses: Floats) -> int:
    """Return the position of the least loss: the first, if several agree up to rounding."""
    return int(np.argmax(losses <= losses.min() * (1 + 1e-12)))


def first_allowed(losses: Floats, error: float) -> int:
    """Return the position of the smallest λ that may be chosen, given the least loss's `error`.

    Few validation rows lie where data are sparse, so the loss hardly sees what the epistemic part
    is for. That part keeps a weight of at least 1, or else as much as leaves the loss within one
    standard error of its least.
    """
    full, best = int(np.searchsorted(LAMBDAS, 1)), least_loss(losses)
    is_close = losses[: full + 1] <= losses[best] + error
    return min(full, int(np.flatnonzero(is_close).max(initial=best)))
