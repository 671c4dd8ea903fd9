"""Parameters as the kernel keeps them: a vector for each member, transposed and padded."""

import math

import numpy as np

from calibqr.models.ensemble.parameters import Parameters
from calibqr.models.kernel.library import padded_size
from calibqr.models.kernel.structs import Sizes
from calibqr.plain import Floats


def padded(array: Floats) -> Floats:
    """Return a float32 copy whose last axis is padded with zeros."""
    result = np.zeros((*array.shape[:-1], padded_size(array.shape[-1])), np.float32)
    result[..., : array.shape[-1]] = array
    return result


class Layout:
    """Where each parameter lies in a member's vector, as in `take_parameters` of kernel.c."""

    def __init__(self, like: Parameters[Floats]) -> None:
        members, frequencies, continuous, _ = like.frequency.shape
        _, width, inputs = like.first.shape
        layers, knots = like.hidden.shape[1], like.head.shape[1]
        fourier = frequencies * continuous
        self.sizes = Sizes(members, continuous, fourier, inputs - fourier, width, layers + 1, knots)
        self._shapes = [array.shape for array in like]
        self._dims = [
            *((fourier,), (fourier,), (inputs,)),
            *((inputs, width), (layers, width, width), (width, knots), (knots,)),
        ]
        self.length = sum(math.prod(dims[:-1]) * padded_size(dims[-1]) for dims in self._dims)

    def views(self, vectors: Floats) -> Parameters[Floats]:
        """Return the parameters, in their usual shapes, as views of (members, length) vectors."""
        start, found = 0, []
        for dims, shape in zip(self._dims, self._shapes, strict=True):
            whole = (*dims[:-1], padded_size(dims[-1]))
            part = vectors[:, start : (start := start + math.prod(whole))]
            part = part.reshape(len(vectors), *whole)[..., : dims[-1]]
            found.append(part.reshape(shape) if len(dims) == 1 else part.swapaxes(-1, -2))
        return Parameters(*found)

    def zeros(self, vectors: int) -> Floats:
        """Return (members, vectors, length) zeros. They start on a cache line, which is faster."""
        size = self.sizes.members * vectors * self.length
        memory = np.zeros(size + 16, np.float32)
        start = -memory.ctypes.data % 64 // 4
        return memory[start : start + size].reshape(-1, vectors, self.length)

    def fill(self, vectors: Floats, values: Parameters[Floats]) -> None:
        """Write parameters into vectors."""
        for view, value in zip(self.views(vectors), values, strict=True):
            view[...] = value
