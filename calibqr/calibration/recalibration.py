"""Recalibration (Kuleshov et al. 2018): Q(x, τ) becomes Q(x, r(τ)), with one r for all rows."""

from dataclasses import dataclass

import numpy as np

from calibqr.calibration.normal import normal_score
from calibqr.plain import Floats, stored

_USUAL_ECE = 0.015  # What a network's true ECE tends to be when the rows show nothing amiss.


def _through(points: Floats, source: Floats, target: Floats) -> Floats:
    inside = np.clip(points, source[0], source[-1])
    return np.asarray(np.interp(inside, source, target) + (points - inside))


@stored("recalibration")
@dataclass(frozen=True)
class Recalibration:
    """The map r in normal scores: linear between the points, of slope 1 beyond them."""

    nominal: Floats
    raw: Floats

    def to_raw(self, z: Floats) -> Floats:
        """Return the scores at which to read the original quantile function."""
        return _through(z, self.nominal, self.raw)

    def to_nominal(self, z: Floats) -> Floats:
        """Invert `to_raw`."""
        return _through(z, self.raw, self.nominal)

    def followed_by(self, inner: "Recalibration") -> "Recalibration":
        """Return the one map that applies this one and then `inner`."""
        nominal = np.union1d(self.nominal, self.to_nominal(inner.nominal))
        return Recalibration(nominal, inner.to_raw(self.to_raw(nominal)))

    def within(self, tau: float) -> "Recalibration":
        """Return the map without its points below the level τ, or above 1 − τ."""
        kept = np.abs(self.nominal) <= max(-normal_score(tau), np.abs(self.nominal).min())
        return Recalibration(self.nominal[kept], self.raw[kept])

    def damped(self, strength: float) -> "Recalibration":
        """Return the map that moves each level only this share of the way."""
        return Recalibration(self.nominal, self.nominal + strength * (self.raw - self.nominal))


def evidence(ece: float, noise_floor: float) -> float:
    """Return the share of a recalibration that is likely to mend a fault and not to copy noise.

    It is the weight of an empirical Bayes estimate, with a prior that most of an ECE within
    twice the noise floor is chance.
    """
    signal = max(ece**2 - (2 * noise_floor) ** 2, _USUAL_ECE**2)
    return signal / (signal + noise_floor**2)


def fit_recalibration(pit_z: Floats, weights: Floats | None = None) -> Recalibration:
    """Find the map under which these PIT values, given as normal scores, are evenly spread.

    The i-th smallest of n goes to level i / (n + 1), where a new value falls below it on average.
    """
    raw, position = np.unique(pit_z, return_inverse=True)
    mass = np.bincount(position, None if weights is None else weights / weights.mean())
    nominal = normal_score((np.cumsum(mass) - mass / 2 + 0.5) / (len(pit_z) + 1))
    usable = np.isfinite(raw) & (mass > 0)
    if not usable.any():
        return Recalibration(np.zeros(1), np.zeros(1))
    return Recalibration(nominal[usable], raw[usable])
