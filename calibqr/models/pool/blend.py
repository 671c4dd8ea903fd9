"""A weighted mean of the quantiles of several members."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calibqr.design.features import Features
from calibqr.models.devices import Device
from calibqr.models.ensemble.ensemble import Ensemble
from calibqr.models.pool.learners import EXACT_TREES, TREES, Learners, stacked
from calibqr.plain import Floats, stored

NETWORK, FED, MARGINAL = "network", "fed network", "marginal"
MEMBERS = NETWORK, FED, TREES, EXACT_TREES, MARGINAL


@stored("blend")
@dataclass(frozen=True)
class Blend:
    """The members of a pool and their `weights`. It predicts as a checkpoint does.

    Trees are flat beyond the data. So a row outside the training range is predicted at the nearest
    point inside, and then moved and widened as the network is between the two points.

    Attributes
    ----------
    network : Ensemble
        Without a weight, it runs only on rows outside that range.
    marginal : ndarray of shape (knots,)
        The quantiles of the training responses.
    ranges : ndarray of shape (2, columns)
        The least and the greatest training value of each numeric feature.
    fed : Ensemble or None
        A network that also has the `learners`' centres as inputs, trained for `fed_step` steps.
    """

    weights: dict[str, float]
    network: Ensemble
    marginal: Floats
    ranges: Floats
    learners: Learners | None = None
    fed: Ensemble | None = None
    fed_step: int = 0

    @property
    def knots(self) -> Floats:
        """The normal scores at which it predicts."""
        return self.network.knots

    def weighted(self, weights: dict[str, float]) -> Self:
        """Return the blend with other weights, and without the members that those do not need."""
        if FED in weights:
            return replace(self, weights=weights)
        learners = self.learners and self.learners.only(weights)
        learners = learners if learners and learners.forests else None
        return replace(self, weights=weights, learners=learners, fed=None, fed_step=0)

    def quantiles(self, features: Features, device: Device, exact: bool = True) -> Floats:
        """Return the weighted mean of the members' quantiles."""
        return mixed(self.weights, self.members(features, self.weights, device, exact))

    def members(
        self, features: Features, names: Collection[str], device: Device, exact: bool
    ) -> dict[str, Floats]:
        """Return the quantiles of some members."""
        numeric = features.numeric.clip(*self.ranges)
        found: dict[str, Floats] = {}
        inside, beyond = replace(features, numeric=numeric), (numeric != features.numeric).any(1)
        if self.learners:
            centres, found = self.learners.predict(inside)
            if self.fed:
                found[FED] = self.fed.quantiles(inside.with_number(stacked(centres)), device, exact)
        found[MARGINAL] = np.tile(self.marginal, (len(features), 1))
        found = {name: values for name, values in found.items() if name in names}
        if beyond.any():
            (start, unit), (end, stretched) = (
                _middle_and_width(self.network.quantiles(rows.take(beyond), device, exact))
                for rows in (inside, features)
            )
            for values in found.values():
                values[beyond] = end + (values[beyond] - start) * (stretched / unit)
        if NETWORK in names:
            found[NETWORK] = self.network.quantiles(features, device, exact)
        return found


def _middle_and_width(values: Floats) -> tuple[Floats, Floats]:
    return values[:, [values.shape[1] // 2]], (values[:, -1:] - values[:, :1]).clip(1e-300)


def mixed(weights: dict[str, float], members: dict[str, Floats]) -> Floats:
    """Return the weighted mean of the members' quantiles."""
    return np.asarray(sum(weight * members[name] for name, weight in weights.items()))


def blend_name(weights: dict[str, float]) -> str:
    """Name a blend by its weights.

    Examples
    --------
    >>> blend_name({"network": 0.25, "trees": 0.75})
    '75% trees + 25% network'
    """
    names = sorted(weights, key=lambda name: -weights[name])
    return " + ".join(f"{weights[name]:.0%} {name}" for name in names)
