"""Standardised training rows, and the endless stream of batches drawn from them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from calibqr.models.devices import Device
from calibqr.models.mlp.encoding import Encoding, fit_encoding
from calibqr.models.mlp.perceptron import Inputs
from calibqr.models.mlp.schedule import Schedule
from calibqr.models.sample import Sample
from calibqr.plain import Flags, Floats, Integers

MOST_DRAWS = 2**22  # Random numbers that go to the device at once.
_BATCHES_PER_BLOCK = 128


class RowBatch(NamedTuple):
    """Rows on the device, with their standardised targets."""

    inputs: Inputs
    y: Tensor

    def split(self, size: int) -> Iterator["RowBatch"]:
        """Yield the rows in order, `size` at a time."""
        columns = (torch.split(column, size) for column in (*self.inputs, self.y))
        for numeric, slots, y in zip(*columns, strict=True):
            yield RowBatch(Inputs(numeric, slots), y)


def to_device(values: Floats, device: Device) -> Tensor:
    """Return the values as a float32 tensor."""
    return torch.as_tensor(values, dtype=torch.float32, device=device)


def shuffled(
    rows: int,
    weights: Floats | None,
    size: int,
    draws: int,
    rng: np.random.Generator,
    device: Device,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield row numbers `size` at a time, epoch after epoch, with a uniform draw for each.

    An epoch is a permutation or, with weights, a weighted sample with replacement of that size.
    Enough epochs for the run's expected `draws` go to the device at once, up to `MOST_DRAWS`.
    """
    epochs = math.ceil(min(draws, MOST_DRAWS) / rows)
    while True:
        if weights is None:
            order = rng.permuted(np.tile(np.arange(rows), (epochs, 1)), axis=1)
        else:
            order = rng.choice(rows, (epochs, rows), p=weights / weights.sum())
        numbers = torch.as_tensor(order, dtype=torch.int64, device=device)
        uniform = to_device(rng.random(order.shape, np.float32), device)
        for epoch in range(epochs):
            for start in range(0, rows, size):
                yield numbers[epoch, start : start + size], uniform[epoch, start : start + size]


@dataclass(frozen=True)
class TrainingRows:
    """Standardised rows, uploaded at first use. A target is uniform between `low` and `high`."""

    numeric: Floats
    slots: Integers
    low: Floats
    high: Floats
    weights: Floats | None
    groups: Integers | None
    device: Device

    def __len__(self) -> int:
        return len(self.low)

    def take(self, which: Integers | Flags) -> Self:
        """Return some of the rows."""
        columns: dict[str, Any] = {
            name: column[which]
            for name, column in vars(self).items()
            if isinstance(column, np.ndarray)
        }
        return replace(self, **columns)

    def carve(self, share: float, rng: np.random.Generator) -> tuple[Self, Self]:
        """Hold out a share of the rows, keeping groups whole. Return the kept and held-out rows."""
        units = np.arange(len(self))
        if self.groups is not None and np.ptp(self.groups) > 0:
            units = np.unique(self.groups, return_inverse=True)[1]
        count = units.max() + 1
        carved = rng.permutation(count)[units] < max(1, round(share * count))
        return self.take(~carved), self.take(carved)

    @cached_property
    def _uploaded(self) -> tuple[Inputs, Tensor, Tensor]:
        slots = torch.as_tensor(self.slots, dtype=torch.int64, device=self.device)
        numeric, low, high = (
            to_device(v, self.device) for v in (self.numeric, self.low, self.high)
        )
        return Inputs(numeric, slots), low, high

    def inputs(self, which: Tensor | slice) -> Inputs:
        """Return some rows' inputs, on the device."""
        return self._uploaded[0].take(which)

    def targets(self, which: Integers | slice, rng: np.random.Generator) -> Floats:
        """Draw some rows' targets."""
        low = self.low[which]
        return low + rng.random(len(low)) * (self.high[which] - low)

    def blocks(self, size: int, draws: int, rng: np.random.Generator) -> Iterator[RowBatch]:
        """Yield shuffled rows without end, gathered on the device; see `shuffled`."""
        inputs, low, high = self._uploaded
        for which, uniform in shuffled(len(self), self.weights, size, draws, rng, self.device):
            yield RowBatch(inputs.take(which), low[which].lerp(high[which], uniform))

    def batches(self, schedule: Schedule, rng: np.random.Generator) -> Iterator[RowBatch]:
        """Yield batches without end. The last of an epoch may be short."""
        size = schedule.batch_size
        for block in self.blocks(size * _BATCHES_PER_BLOCK, schedule.draws, rng):
            yield from block.split(size)


def standardise(rows: Sample, device: Device) -> tuple[Encoding, TrainingRows]:
    """Standardise the rows in float64, and keep them in float32."""
    low, high = rows.target_range()
    encoding = fit_encoding(rows, (low + high) / 2)
    numeric, slots = [], []
    for part in rows.parts():
        features = part.features()
        numeric.append(encoding.numeric(features).astype(np.float32))
        slots.append(encoding.slots(features))
    low, high = ((end - encoding.y_centre) / encoding.y_spread for end in (low, high))
    inputs = np.concatenate(numeric), np.concatenate(slots)
    return encoding, TrainingRows(*inputs, low, high, rows.weights, rows.groups, device)
