"""A checkpoint of the paper's network: numpy weights that predict on any device."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from calibqr.calibration.metrics import GRID
from calibqr.calibration.normal import normal_score
from calibqr.design.features import Features
from calibqr.models.devices import Device, full_precision, is_cpu
from calibqr.models.mlp.encoding import Encoding
from calibqr.models.mlp.perceptron import Inputs, Weights
from calibqr.plain import Floats

LEVELS = np.sort([*GRID, 0.005, 0.025, 0.975, 0.995])
Arrays = tuple[Floats, ...]

# Hidden units evaluated at once: few enough for a processor's cache, or enough to fill a GPU.
_CPU_UNITS, _GPU_UNITS = 2**19, 2**24


def freeze(weights: Weights, encoding: Encoding) -> Arrays:
    """Copy the weights to the host."""
    embeddings, *others = (weight.cpu().numpy() for weight in weights)
    return (encoding.with_average_levels(embeddings), *(array.copy() for array in others))


def constant(values: Floats, like: Tensor) -> Tensor:
    """Return the values with the type and device of `like`."""
    return torch.tensor(values, dtype=like.dtype, device=like.device)


@dataclass(frozen=True)
class Checkpoint(ABC):
    """The base of the objectives' checkpoints. A subclass turns its `networks` into quantiles."""

    encoding: Encoding
    networks: tuple[Arrays, ...]

    @abstractmethod
    def standard_quantiles(self, networks: Sequence[Weights], inputs: Inputs) -> Tensor:
        """Return standardised quantiles at `LEVELS`, of shape (n, levels). They may cross."""

    @property
    def knots(self) -> Floats:
        """The normal scores of `LEVELS`."""
        return normal_score(LEVELS)

    def quantiles(self, features: Features, device: Device, exact: bool = True) -> Floats:
        """Return sorted quantiles on the link's scale; see `Network.quantiles`."""
        dtype = torch.float64 if exact else torch.float32
        numeric = torch.tensor(self.encoding.numeric(features), dtype=dtype, device=device)
        slots = torch.tensor(self.encoding.slots(features), dtype=torch.int64, device=device)
        networks = [[constant(array, numeric) for array in arrays] for arrays in self.networks]
        units = _CPU_UNITS if is_cpu(device) else _GPU_UNITS
        copies, takes_level, width = self.networks[0][1].shape
        size = max(1, units // (copies * width * (len(LEVELS) if takes_level else 1)))
        values = np.empty((len(features), len(LEVELS)))
        for start in range(0, len(features), size):
            part = slice(start, start + size)
            inputs = Inputs(numeric[part], slots[part])
            with full_precision(device):
                values[part] = self.standard_quantiles(networks, inputs).cpu().numpy()
        values.sort(axis=1)
        return self.encoding.y_centre + self.encoding.y_spread * values
