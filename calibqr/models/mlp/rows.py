"""Standardised training rows, and the endless stream of batches drawn from them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from calibqr.models.devices import Device
from calibqr.models.mlp.encoding import Encoding, fit_encoding
from calibqr.models.mlp.perceptron import Inputs
from calibqr.models.sample import Sample
from calibqr.plain import Flags, Floats, Integers

_BATCHES_PER_TRANSFER = 128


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
    rows: int, weights: Floats | None, size: int, rng: np.random.Generator
) -> Iterator[Integers]:
    """Yield row numbers `size` at a time, epoch after epoch.

    An epoch is a permutation, or with weights as many rows drawn in proportion to them.
    """
    shares = None if weights is None else weights / weights.sum()
    while True:
        order = rng.permutation(rows) if shares is None else rng.choice(rows, rows, p=shares)
        yield from (order[start : start + size] for start in range(0, rows, size))


@dataclass(frozen=True)
class TrainingRows:
    """Standardised rows on the host. A row's target is uniform between `low` and `high`."""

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
        """Split off a share of the rows, keeping groups whole; return the rest and that share."""
        units = np.arange(len(self))
        if self.groups is not None and np.ptp(self.groups) > 0:
            units = np.unique(self.groups, return_inverse=True)[1]
        count = units.max() + 1
        carved = rng.permutation(count)[units] < max(1, round(share * count))
        return self.take(~carved), self.take(carved)

    def inputs(self, which: Integers | slice) -> Inputs:
        """Put some rows' inputs on the device."""
        slots = torch.as_tensor(self.slots[which], dtype=torch.int64, device=self.device)
        return Inputs(to_device(self.numeric[which], self.device), slots)

    def targets(self, which: Integers | slice, rng: np.random.Generator) -> Floats:
        """Draw some rows' targets."""
        low = self.low[which]
        return low + rng.random(len(low)) * (self.high[which] - low)

    def blocks(self, size: int, rng: np.random.Generator) -> Iterator[RowBatch]:
        """Yield shuffled rows without end, each block by one transfer to the device."""
        for which in shuffled(len(self), self.weights, size, rng):
            yield RowBatch(self.inputs(which), to_device(self.targets(which, rng), self.device))

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[RowBatch]:
        """Yield batches without end. The last of an epoch may be short."""
        for block in self.blocks(size * _BATCHES_PER_TRANSFER, rng):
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
