import numpy as np
import pytest

from calibqr.models.kernel.interpolation import interpolate


@pytest.mark.parametrize("size", [1, 2, 3, 17, 65])
@pytest.mark.parametrize("tied", [False, True])
def test_the_kernel_interpolates_as_numpy_does(size, tied):
    rng = np.random.default_rng(size)
    points, values = np.sort(rng.normal(size=size)), rng.normal(size=size)
    points = np.unique(points.round()) if tied else points
    x = np.concatenate([3 * rng.normal(size=2001), points, [-1e300, 1e300]])[::-1]
    table = points, values[: len(points)]
    np.testing.assert_allclose(interpolate(x, *table), np.interp(x, *table), 1e-13, 1e-13)
