"""A trained ensemble, frozen into plain arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from calibqr.design.features import Features
from calibqr.models.devices import threads_at_most
from calibqr.models.encoder.encoder import Encoder
from calibqr.models.ensemble.layers import Layers, forward, knots_z, stairs
from calibqr.plain import Floats, stored

# Numbers in one layer's activations: a CPU wants them in cache, a GPU wants few launches.
_CPU_CELLS, _GPU_CELLS = 2**19, 2**25
_MOST_THREADS = 8


@stored("ensemble")
@dataclass(frozen=True)
class Ensemble:
    """The `Layers` of all members, with `hidden` as (members, layers, width, width)."""

    encoder: Encoder
    spread_factor: float
    frequency: Floats
    phase: Floats
    first: Floats
    hidden: Floats
    head: Floats
    bias: Floats

    @classmethod
    def joined(cls, teams: Sequence[Self]) -> Self:
        """Return the members of several teams, which share an encoder, as one ensemble."""
        arrays = (
            np.concatenate([getattr(team, name) for team in teams]) for name in Layers._fields
        )
        return cls(teams[0].encoder, teams[0].spread_factor, *arrays)

    @property
    def knots(self) -> Floats:
        """The normal scores at which it predicts."""
        return knots_z(self.head.shape[1])

    def _run(
        self, features: Features, device: torch.device, exact: bool
    ) -> tuple[Iterator[Tensor], Floats, Floats]:
        """Return the members' standardised quantiles, a few rows at a time, and their units."""

        def tensor(array: Floats) -> Tensor:
            return torch.tensor(
                array, dtype=torch.float64 if exact else torch.float32, device=device
            )

        members, width, inputs = self.first.shape
        frequency, phase, first, hidden, head, bias = (
            tensor(getattr(self, name)) for name in Layers._fields
        )
        layers = Layers(frequency, phase, first, hidden.unbind(1), head, bias)
        steps = tensor(stairs(len(self.knots))).expand(members, -1, -1)
        encoded = self.encoder.encode(features)
        x = tensor(np.vstack([encoded.dense, self.encoder.indicator_inputs(features.codes)]))
        cells = _CPU_CELLS if device.type == "cpu" else _GPU_CELLS
        parts = torch.split(x, max(64, cells // (members * max(width, inputs))), dim=1)
        outputs = (forward(layers, p.expand(members, -1, -1), steps).quantiles for p in parts)
        return outputs, self.encoder.line(encoded), self.encoder.spread(encoded)

    def _moments(self, features: Features, device: torch.device, exact: bool) -> tuple[Floats, ...]:
        with threads_at_most(_MOST_THREADS):
            outputs, line, unit = self._run(features, device, exact)
            parts = [torch.cat([q.mean(0), q[:, len(self.knots) // 2]]) for q in outputs]
            joined = torch.cat(parts, dim=1).cpu().numpy().astype(float)
        return joined[: len(self.knots)], joined[len(self.knots) :], line, unit

    def quantiles(self, features: Features, device: torch.device, exact: bool = True) -> Floats:
        """Average the members knot by knot, and add the spread of their medians in quadrature."""
        mean, medians, line, unit = self._moments(features, device, exact)
        knots, median = self.knots[:, None], mean[len(mean) // 2]
        squares = np.square(mean - median) + np.square(knots * self._spread(medians))
        # Rounding in the products could undo a step that is all but zero.
        ordered = np.maximum.accumulate(median + np.sign(knots) * np.sqrt(squares), axis=0)
        return np.asarray(line + unit * ordered).T

    def member_medians(
        self, features: Features, device: torch.device, exact: bool = True
    ) -> Floats:
        """Return each member's median, as (members, rows)."""
        _, medians, line, unit = self._moments(features, device, exact)
        return line + unit * medians

    def member_spread(self, features: Features, device: torch.device) -> Floats:
        """Return the standard deviation that the members' disagreement adds."""
        return self._spread(self.member_medians(features, device))

    def _spread(self, medians: Floats) -> Floats:
        return np.asarray(self.spread_factor * medians.std(axis=0, ddof=int(len(medians) > 1)))
