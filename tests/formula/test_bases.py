"""Polynomials and splines."""

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose


def basis(matrix, term, x, **options):
    frame = pd.DataFrame({"x": np.tile(x, 2), "y": np.arange(2 * len(x))})
    return matrix(f"y ~ {term} - 1", frame, train=len(x), **options).to_numpy()[: len(x)]


def test_poly_matches_the_tabulated_orthogonal_polynomials(matrix):
    # The whole-number contrasts for ten equally spaced points; R's poly scales them to length 1.
    contrasts = np.array(
        [[-9, -7, -5, -3, -1, 1, 3, 5, 7, 9], [6, 2, -1, -3, -4, -4, -3, -1, 2, 6]]
    )
    expected = contrasts.T / np.sqrt([330, 132])
    assert_allclose(basis(matrix, "poly(x, 2)", np.arange(1, 11)), expected)


def test_raw_poly_is_plain_powers(matrix):
    x = np.arange(10)
    assert_allclose(basis(matrix, "poly(x, 3, raw=T)", x), np.c_[x, x**2, x**3])


def test_ns_matches_r(matrix):
    # R 4.5.3: print(splines::ns(58:72, df = 5)[2:3, ], digits = 10)
    expected = [
        [0.007592322643, 0, -0.08670223131, 0.2601066939, -0.1734044626],
        [0.060738581147, 0, -0.15030440099, 0.4509132030, -0.3006088020],
    ]
    assert_allclose(basis(matrix, "ns(x, df=5)", np.arange(58, 73))[1:3], expected, atol=1e-10)


def test_ns_spans_the_natural_cubic_splines_of_patsy(data, matrix):
    ours = matrix("y ~ ns(x, knots=c(2, 3))", data)
    theirs = np.asarray(patsy.dmatrix("cr(x, knots=[2, 3]) - 1", data))
    assert ours.shape == theirs.shape
    assert_allclose(ours @ np.linalg.lstsq(ours, theirs, rcond=None)[0], theirs, atol=1e-10)


@pytest.mark.parametrize("term", ["bs(x, df=6)", "bs(x, 4, degree=1)", "bs(x, knots=[2, 3.5])"])
def test_bs_matches_patsy(term, data, matrix):
    assert_allclose(matrix(f"y ~ {term}", data), patsy.dmatrix(term, data), atol=1e-12)


@pytest.mark.parametrize("term", ["bs(x, df=5)", "ns(x, df=3)"])
def test_a_spline_goes_on_straight_beyond_its_knots(term, data, matrix):
    for end, step in ((data.x.min(), -1), (data.x.max(), 1)):
        new = pd.DataFrame({"x": end + step * np.array([-1e-7, 0, 1e6])})
        inside, edge, far = matrix(f"y ~ {term}", data, new=new).to_numpy()
        assert_allclose((far - edge) / 1e6, (edge - inside) / 1e-7, atol=1e-5)


def test_tied_knots_leave_a_basis_of_full_rank(data, matrix):
    design = matrix("y ~ bs(x, df=8)", data.assign(x=data.z.clip(lower=0)))
    assert np.linalg.matrix_rank(design) == design.shape[1]


@pytest.mark.parametrize("term", ["scale(x)", "poly(x, 3)", "bs(x, df=5)", "ns(x, df=3)"])
@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_a_basis_does_not_depend_on_units(term, factor, shift, data, matrix):
    moved = data.assign(x=data.x * factor + shift)
    assert_allclose(matrix(f"y ~ {term}", moved), matrix(f"y ~ {term}", data), atol=1e-5)
