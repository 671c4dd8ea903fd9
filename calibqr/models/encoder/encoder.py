"""From features to a network's inputs, and to the additive model that it corrects."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from calibqr.design.features import Features
from calibqr.models.encoder.additive import Additive
from calibqr.models.encoder.factors import Indicators
from calibqr.models.encoder.numeric import NumericScaler
from calibqr.models.encoder.units import LevelUnits
from calibqr.plain import Floats, Integers, stored

INDICATOR_SIZE = 1.5


class Inputs(NamedTuple):
    """Inputs as (columns, rows): `dense` for the network, and `straight` for the additive model."""

    dense: Floats
    straight: Floats


@stored("encoder")
@dataclass(frozen=True)
class Encoder:
    """Inputs come in this order: numeric columns, target encodings, a constant, indicators.

    `target_encodings` maps each factor of many levels to a (levels + 1, 3) table. The network
    predicts (y − line) / spread. The line is `centre`; the spread is `scale` times the exponential
    of `log_spread`, whose first input is the line. `inflation` widens the quantiles, more so in the
    tails, for the error of estimation that the training rows' own residuals do not show. With
    `units`, y is first measured from its level's centre, in its level's spread.
    """

    scaler: NumericScaler
    indicators: Indicators
    target_encodings: dict[int, Floats]
    centre: Additive | None = None
    log_spread: Additive | None = None
    spread_limits: tuple[float, float] = (0.0, 0.0)
    scale: float = 1.0
    inflation: float = 0.0
    units: LevelUnits | None = None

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

    def encode(self, features: Features, target_encodings: list[Floats] | None = None) -> Inputs:
        """Encode rows; training rows bring the `target_encodings` that left them out."""
        if target_encodings is None:
            target_encodings = [
                table[features.codes[:, f]] for f, table in self.target_encodings.items()
            ]
        squashed, straight = self.scaler.transform(features.numeric)
        levels = [encoding.T for encoding in target_encodings]
        return Inputs(
            np.vstack([squashed, *levels, np.ones(len(features))]),
            np.vstack([straight, *levels, self.indicator_inputs(features.codes)]),
        )

    def for_network(self, features: Features) -> tuple[Floats, Floats, Floats]:
        """Return a network's inputs, and the centre and the unit in which it predicts each row."""
        inputs = self.encode(features)
        x, line = inputs.dense, self.line(inputs)
        if self.width > self.dense_width:
            x = np.vstack([x, inputs.straight[self.dense_width - 1 :]])
        centres, spreads = self.units.of(features.codes) if self.units else (0.0, 1.0)
        return x, centres + spreads * line, spreads * self.spread(inputs, line)

    def indicator_inputs(self, codes: Integers) -> Floats:
        """Return the last inputs, as (levels, rows)."""
        return INDICATOR_SIZE * self.indicators.transform(codes)

    @property
    def terms(self) -> Integers:
        """The term of each of the additive model's inputs; a factor's indicators share one."""
        single = self.dense_width - 1
        factors = np.unique(self.indicators.factor, return_inverse=True)[1]
        return np.concatenate([np.arange(single), single + factors])

    def line(self, encoded: Inputs) -> Floats:
        """Return the additive model's centre."""
        assert self.centre is not None
        return self.centre.predict(encoded.straight)

    def spread(self, encoded: Inputs, line: Floats | None = None) -> Floats:
        """Return the unit in which the network predicts each row."""
        if self.log_spread is None:
            return np.full(encoded.dense.shape[1], self.scale)
        line = self.line(encoded) if line is None else line
        logs = self.log_spread.predict(np.vstack([line, encoded.straight]))
        return np.asarray(self.scale * np.exp(np.clip(logs, *self.spread_limits)))


@dataclass(frozen=True)
class TrainingArrays:
    """Training rows, ready for a device. Factors stay codes until their batch is drawn.

    A target is drawn from `low` to `high`. A row whose two `ends` differ is censored, and trains
    on that range instead.
    """

    encoder: Encoder
    dense: Floats
    codes: Integers
    low: Floats
    high: Floats
    weights: Floats | None
    log_odds: Floats | None = None
    ends: Floats | None = None
