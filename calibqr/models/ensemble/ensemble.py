"""A trained ensemble, frozen into plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from calibqr.design.features import Features
from calibqr.models.devices import Device, is_cpu
from calibqr.models.encoder.encoder import Encoder
from calibqr.models.ensemble.kernel.prediction import KernelNetwork
from calibqr.models.ensemble.layers import Layers, knots_z, moments
from calibqr.models.kernel.library import library
from calibqr.plain import Floats, stored


@stored("ensemble")
@dataclass(frozen=True)
class Ensemble:
    """The `Layers` of all members.

    Attributes
    ----------
    single_precision : bool
        Whether its predictions are those of the kernel, in float32, where there is one. They do
        not depend on the batch, so they count as `exact`.
    """

    encoder: Encoder
    spread_factor: float
    frequency: Floats
    phase: Floats
    first: Floats
    hidden: Floats
    head: Floats
    bias: Floats
    single_precision: bool = False

    def __post_init__(self) -> None:
        """Check the shapes, which may come from a file, before compiled code relies on them."""
        shapes = [array.shape for array in self._layers]
        if [len(shape) for shape in shapes] != [4, 4, 3, 4, 3, 3]:
            raise ValueError("the layers of its ensemble have the wrong number of axes")
        (members, width, _), frequencies = self.first.shape, self.phase.shape[1]
        continuous, plain, knots = self.encoder.continuous, self.encoder.width, self.head.shape[1]
        expected = [
            *[(members, frequencies, continuous, 1)] * 2,
            (members, width, frequencies * continuous + plain),
            (members, self.hidden.shape[1], width, width),
            (members, knots, width),
            (members, knots, 1),
        ]
        if shapes != expected or not (members and width and knots % 2 and continuous <= plain):
            raise ValueError("the layers of its ensemble do not fit together")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    @classmethod
    def joined(cls, teams: Sequence[Self]) -> Self:
        """Return the members of several teams, which share an encoder, as one ensemble."""
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(team, name) for team in teams]) for name in Layers._fields
        }
        return replace(teams[0], **arrays)

    @property
    def knots(self) -> Floats:
        """The normal scores at which it predicts."""
        return knots_z(self.head.shape[1])

    @property
    def _layers(self) -> Layers[Floats]:
        return Layers(self.frequency, self.phase, self.first, self.hidden, self.head, self.bias)

    @cached_property
    def _compiled(self) -> KernelNetwork:
        return KernelNetwork(self._layers)

    def _moments(self, features: Features, device: Device, exact: bool) -> tuple[Floats, ...]:
        """Return the standardised mean quantiles and members' medians, the line and the unit."""
        x, line, unit, uploads = features.encoded(
            self.encoder, lambda: (*self.encoder.for_network(features), dict[Any, Any]())
        )
        if not is_cpu(device):
            from calibqr.models.ensemble import torch_layers

            found = torch_layers.moments(self._layers, x, device, exact, uploads)
        elif (self.single_precision or not exact) and library() is not None:
            found = self._compiled.moments(x)
        else:
            found = moments(self._layers, x)
        return *found, line, unit

    def quantiles(self, features: Features, device: Device, exact: bool = True) -> Floats:
        """Average the members knot by knot, and add the spread of their medians in quadrature."""
        values, medians, line, unit = self._moments(features, device, exact)
        knots, median = self.knots[:, None], values[len(values) // 2].copy()
        with np.errstate(over="ignore", invalid="ignore"):  # The caller reports a divergence.
            values -= median
            values *= values
            values += np.square(knots) * np.square(self._spread(medians))
            np.sqrt(values, out=values)
            values *= np.sign(knots) + self.encoder.inflation * knots
            values += median
            # Rounding in the products could undo a step that is all but zero.
            if (values[1:] < values[:-1]).any():
                np.maximum.accumulate(values, axis=0, out=values)
            values *= unit
            values += line
        return values.T

    def member_medians(self, features: Features, device: Device, exact: bool = True) -> Floats:
        """Return each member's median, as (members, rows)."""
        _, medians, line, unit = self._moments(features, device, exact)
        return line + unit * medians

    def _spread(self, medians: Floats) -> Floats:
        return np.asarray(self.spread_factor * medians.std(axis=0, ddof=int(len(medians) > 1)))
