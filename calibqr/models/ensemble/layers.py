"""The ensemble's weights and knots, and its forward pass in numpy.

Every array is (members, units, rows), so each layer of all members is one batched product.
"""

from functools import cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from calibqr.calibration.normal import normal_level
from calibqr.plain import Floats

Array = TypeVar("Array")
_CACHED_CELLS = 2**16  # Numbers in one layer's activations.


class Layers(NamedTuple, Generic[Array]):
    """Weights, as arrays or tensors.

    Attributes
    ----------
    frequency, phase : (members, frequencies, continuous inputs, 1)
    first : (members, width, Fourier features + inputs)
    hidden : (members, depth − 1, width, width)
    head : (members, knots, width)
    bias : (members, knots, 1)
    """

    frequency: Array
    phase: Array
    first: Array
    hidden: Array
    head: Array
    bias: Array


def _read_only(array: Floats) -> Floats:
    array.setflags(write=False)
    return array


@cache
def knots_z(count: int) -> Floats:
    """Return an odd number of normal scores from −2.6 to 2.6, densest around the median."""
    even = np.linspace(-1, 1, count) if count > 1 else np.zeros(1)
    return _read_only(2.6 * (0.7 * even + 0.3 * even**3))


def knots_tau(count: int) -> Floats:
    """Return the quantile levels of the knots."""
    return normal_level(knots_z(count))


@cache
def stairs(count: int) -> Floats:
    """Return the matrix that turns a median, and the steps outward from it, into quantiles."""
    knot, step = np.indices((count, count)) - count // 2
    outward = (knot * step > 0) & (abs(step) <= abs(knot))
    return _read_only(np.where(step == 0, 1.0, np.sign(step) * outward))


@cache
def sharing(count: int) -> Floats:
    """Return the matrix by which neighbouring steps share weights, which keeps shapes smooth."""
    z, middle = knots_z(count), count // 2
    centres = np.insert((z[1:] + z[:-1]) / 2, middle, 0)
    shares = np.exp(-np.abs(centres[:, None] - centres))
    shares[middle] = shares[:, middle] = 0
    shares[middle, middle] = 1
    shares *= 2 / shares.sum(axis=1, keepdims=True)
    shares[middle, middle] = 1
    return _read_only(shares)


def _silu(x: Floats) -> Floats:
    return np.asarray(x / (1 + np.exp(-x)))


def forward(layers: Layers[Floats], x: Floats) -> Floats:
    """Map (inputs, rows) to each member's quantiles. Steps are positive, so they cannot cross."""
    members, frequencies, continuous, _ = layers.phase.shape
    fourier, middle = frequencies * continuous, layers.head.shape[1] // 2
    cosines = np.cos(layers.phase + layers.frequency * x[:continuous])
    sums = layers.first[:, :, :fourier] @ cosines.reshape(members, fourier, x.shape[1])
    state = _silu(sums + layers.first[:, :, fourier:] @ x)
    for weight in layers.hidden.swapaxes(0, 1):
        state += _silu(weight @ state)
    raw = layers.bias + layers.head @ state
    # Above 20 the softplus is its argument, as in torch.
    steps = np.where(raw > 20, raw, np.log1p(np.exp(raw)))
    steps[:, middle] = raw[:, middle]
    return np.asarray(stairs(raw.shape[1]) @ steps)


def moments(layers: Layers[Floats], x: Floats) -> tuple[Floats, Floats]:
    """Map (inputs, rows) to the members' mean quantiles, and to each member's median."""
    layers = Layers(*(array.astype(float) for array in layers))
    (members, width, inputs), knots, rows = layers.first.shape, layers.head.shape[1], x.shape[1]
    mean, medians = np.empty((knots, rows)), np.empty((members, rows))
    size = max(64, _CACHED_CELLS // (members * max(width, inputs)))
    for part in (slice(start, start + size) for start in range(0, rows, size)):
        with np.errstate(over="ignore", invalid="ignore"):
            quantiles = forward(layers, x[:, part])
            mean[:, part], medians[:, part] = quantiles.mean(axis=0), quantiles[:, knots // 2]
    return mean, medians
