"""From features to a network's inputs, and to the straight line that it corrects."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from calibqr.design.features import Features
from calibqr.models.encoder.examples import Examples
from calibqr.models.encoder.factors import FOLDS, Indicators, factors_to_indicate, target_encode
from calibqr.models.encoder.line import fit_line, robust_scale
from calibqr.models.encoder.numeric import NumericScaler
from calibqr.plain import Floats, Integers, stored

_SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 10_000_000
INDICATOR_SIZE = 1.5


class Encoded(NamedTuple):
    """Inputs as (columns, rows): `dense` for the network, and `straight` for the line."""

    dense: Floats
    straight: Floats


@stored("encoder")
@dataclass(frozen=True)
class Encoder:
    """Inputs come in this order: numeric columns, target encodings, a constant, indicators.

    `target_encodings` maps each factor of many levels to a (levels + 1, 3) table. The network
    predicts (y − line) / spread.
    """

    scaler: NumericScaler
    indicators: Indicators
    target_encodings: dict[int, Floats]
    intercept: float = 0.0
    slopes: Floats | None = None
    scale: float = 1.0

    @property
    def continuous(self) -> int:
        """How many of the first inputs take over two values."""
        return len(self.scaler.points)

    @property
    def dense_width(self) -> int:
        """The number of inputs before the indicators."""
        return len(self.scaler.columns) + 3 * len(self.target_encodings) + 1

    @property
    def width(self) -> int:
        """The number of inputs."""
        return self.dense_width + len(self.indicators.level)

    def encode(self, features: Features, target_encodings: list[Floats] | None = None) -> Encoded:
        """Encode rows; training rows bring the `target_encodings` that left them out."""
        if target_encodings is None:
            target_encodings = [
                table[features.codes[:, f]] for f, table in self.target_encodings.items()
            ]
        squashed, straight = self.scaler.transform(features.numeric)
        levels = [encoding.T for encoding in target_encodings]
        return Encoded(
            np.vstack([squashed, *levels, np.ones(len(features))]),
            np.vstack([straight, *levels, self.indicator_inputs(features.codes)]),
        )

    def indicator_inputs(self, codes: Integers) -> Floats:
        """Return the last inputs, as (levels, rows)."""
        return INDICATOR_SIZE * self.indicators.transform(codes)

    def spread(self, encoded: Encoded) -> Floats:
        """Return the unit in which the network predicts each row."""
        return np.full(encoded.dense.shape[1], self.scale)

    def line(self, encoded: Encoded) -> Floats:
        """Return the straight line's predictions."""
        assert self.slopes is not None
        return np.asarray(self.intercept + np.einsum("i,ij->j", self.slopes, encoded.straight))


@dataclass(frozen=True)
class Prepared:
    """Training rows, ready for a device. Factors stay codes until their batch is drawn."""

    encoder: Encoder
    dense: Floats
    codes: Integers
    low: Floats
    high: Floats
    weights: Floats | None
    offset: Floats | None = None


def _with_line(
    encoder: Encoder, encoded: Encoded, y: Floats, weights: Floats
) -> tuple[Encoder, Floats]:
    intercept, slopes, pull = fit_line(encoded.straight, y, weights / weights.mean())
    return replace(encoder, intercept=intercept, slopes=slopes), pull


def _fold_tables(
    encoder: Encoder, examples: Examples, factors: list[int], weights: Floats
) -> dict[int, Floats]:
    """Target-encode, level by level, what the line misses."""
    lines, codes = [], []
    for _, features in examples.in_chunks(encoder.width):
        lines.append(encoder.line(encoder.encode(features)))
        codes.append(features.codes[:, factors])
    residual = examples.targets - np.concatenate(lines)
    residual = np.clip(residual / (robust_scale(residual) or 1), -5, 5)
    tables = {}
    for factor, column in zip(factors, np.concatenate(codes).T, strict=True):
        # A level that is average here has no encoding of its own, and joins the first.
        column = column.clip(0)
        tables[factor] = target_encode(column, examples.level_counts[factor], residual, weights)
        residual = residual - tables[factor][np.arange(len(column)) % FOLDS, column, 0]
    return tables


def prepare(examples: Examples, rng: np.random.Generator) -> Prepared:
    """Learn the encoder, from a sample where rows are many, and encode every row."""
    n, counts, y = len(examples), examples.level_counts, examples.targets
    indicated = factors_to_indicate(counts, n)
    width = examples.numeric_width + len(counts) + sum(counts[f] for f in indicated)
    sampled = np.sort(rng.choice(n, min(n, _SAMPLE_ROWS, _SAMPLE_CELLS // (width + 1)), False))
    sample = examples.features(sampled)
    weights = np.ones(n) if examples.weights is None else examples.weights / examples.weights.mean()
    encoder = Encoder(
        NumericScaler.fit(sample.numeric), Indicators.fit(sample.codes, indicated, counts), {}
    )
    encoder, pull = _with_line(encoder, encoder.encode(sample), y[sampled], weights[sampled])
    tables: dict[int, Floats] = {}

    def encode(which: Integers, features: Features) -> Encoded:
        own = [table[which % FOLDS, features.codes[:, f]] for f, table in tables.items()]
        return encoder.encode(features, own)

    if target_encoded := sorted(set(range(len(counts))) - set(indicated)):
        tables = _fold_tables(encoder, examples, target_encoded, weights)
        encoder = replace(
            encoder, target_encodings={f: table[-1].copy() for f, table in tables.items()}
        )
        encoder, pull = _with_line(encoder, encode(sampled, sample), y[sampled], weights[sampled])
    dense, line = np.empty((n, encoder.dense_width), np.float32), np.empty(n)
    codes = np.empty((n, len(counts)), np.int32)
    for which, features in examples.in_chunks(encoder.width):
        encoded = encode(which, features)
        dense[which], codes[which] = encoded.dense.T, features.codes
        line[which] = encoder.line(encoded)
    # With many columns the line fits its own rows too well, and the quantiles would be too narrow.
    line[sampled] -= pull
    low, high = examples.low - line, examples.high - line
    drawn = low[sampled] + rng.random(len(sampled)) * (high - low)[sampled]
    scale = max(robust_scale(drawn), 1e-9 * robust_scale(y[sampled])) or np.finfo(float).tiny
    ends = [np.clip(end / scale, -1e9, 1e9).astype(np.float32) for end in (low, high)]
    used_weights = None if examples.weights is None else weights.astype(np.float32)
    return Prepared(
        replace(encoder, scale=float(scale)), dense, codes, ends[0], ends[1], used_weights
    )
