"""Encoding features for the network, as standardised numbers and embedding rows."""

from dataclasses import dataclass

import numpy as np

from calibqr.design.features import AVERAGE_LEVEL, Features
from calibqr.models.sample import Sample
from calibqr.plain import Floats, Integers, stored

_MOMENT_CELLS = 20_000_000
_FARTHEST = 1e6  # Standard deviations; keeps an outlier finite in float32.


@stored("perceptron_encoding")
@dataclass(frozen=True)
class Encoding:
    """Each column's mean and standard deviation on the training rows.

    Attributes
    ----------
    centre, spread : ndarray of shape (p,)
        A column of no spread is ignored.
    level_shares : tuple of ndarray
        For each factor, the share of rows at each level. A factor takes one embedding row per
        level, and one more for the average level.
    """

    centre: Floats
    spread: Floats
    level_shares: tuple[Floats, ...]
    y_centre: float
    y_spread: float

    @property
    def starts(self) -> Integers:
        """Each factor's first embedding row, followed by the total number of embedding rows."""
        return np.cumsum([0, *(len(shares) + 1 for shares in self.level_shares)])

    def numeric(self, features: Features) -> Floats:
        """Return the standardised numbers, in float64."""
        spread = np.where(self.spread > 0, self.spread, np.inf)
        return np.clip((features.numeric - self.centre) / spread, -_FARTHEST, _FARTHEST)

    def slots(self, features: Features) -> Integers:
        """Return the embedding row of each code."""
        starts, codes = self.starts, features.codes
        return np.where(codes == AVERAGE_LEVEL, starts[1:] - 1, starts[:-1] + codes)

    def with_average_levels(self, embeddings: Floats) -> Floats:
        """Return a copy of the embeddings in which each average level is its factor's mean."""
        filled = embeddings.copy()
        for start, shares in zip(self.starts, self.level_shares, strict=False):
            end = start + len(shares)
            filled[:, end] = shares @ embeddings[:, start:end]
        return filled


def fit_encoding(rows: Sample, targets: Floats) -> Encoding:
    """Estimate the encoding from the rows. Above 20 million numbers, a uniform sample is used."""
    features = rows.at_most(_MOMENT_CELLS // max(rows.design.width, 1)).features()
    shares = tuple(
        np.bincount(codes[codes != AVERAGE_LEVEL], minlength=levels) / len(codes)
        for codes, levels in zip(features.codes.T, rows.design.level_counts, strict=True)
    )
    y_centre, y_spread = map(float, _moments(targets))
    return Encoding(*_moments(features.numeric), shares, y_centre, y_spread or 1.0)


def _moments(values: Floats) -> tuple[Floats, Floats]:
    # On [0, 1] no square overflows, and a constant's spread is zero and not rounding error.
    low, span = values.min(axis=0), np.ptp(values, axis=0)
    unit = (values - low) / np.where(span > 0, span, 1)
    return low + span * unit.mean(axis=0), span * unit.std(axis=0)
