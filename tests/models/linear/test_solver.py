import numpy as np
import pytest
from scipy.optimize import linprog

from calibqr.models.linear.bootstrap import bootstrap
from calibqr.models.linear.problem import Problem
from calibqr.models.linear.solver import solve, solve_reweighted

TAUS = np.array([0.01, 0.45, 0.5, 0.9])
RESPONSES = {
    "fanning": lambda x, rng: x[:, 1] + np.exp(x[:, 1]) * rng.normal(size=len(x)),
    "curved": lambda x, rng: np.exp(2 * x[:, 1]) + rng.normal(size=len(x)),
    "counts": lambda x, rng: rng.poisson(1 + x[:, 2]).astype(float),
    "mostly zero": lambda x, rng: np.maximum(rng.normal(-0.5, size=len(x)), 0),
    "outliers": lambda x, rng: rng.normal(size=len(x)) + 1e6 * (rng.random(len(x)) < 0.02),
}


def regression(rows, response, weighted=False):
    rng = np.random.default_rng(rows)
    x = np.c_[np.ones(rows), rng.normal(size=rows), rng.random(rows) < 0.5, np.arange(rows) < 2]
    weights = rng.lognormal(size=rows) if weighted else np.ones(rows)
    return x, RESPONSES[response](x, rng), weights


def loss(residual, tau, weights):
    return weights @ (residual * (tau - (residual < 0)))


def least_loss(x, y, tau, weights):
    """Solve the dual programme with HiGHS."""
    bounds = np.outer(weights, [tau - 1, tau])
    return -linprog(-y, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=bounds).fun


@pytest.mark.parametrize("response", RESPONSES)
@pytest.mark.parametrize(
    ("rows", "weighted"), [(40, False), (300, True), (2500, False), (2501, True)]
)
def test_each_line_is_an_optimal_vertex(rows, weighted, response):
    x, y, weights = regression(rows, response, weighted)
    problem = Problem.of(x, y, True, weights, None)
    for tau, line in zip(TAUS, problem.coefficients(solve(problem, TAUS)).T, strict=True):
        residual = y - x @ line
        assert loss(residual, tau, weights) == pytest.approx(least_loss(x, y, tau, weights), 1e-9)
        assert np.linalg.matrix_rank(x[np.abs(residual) < 1e-8]) == x.shape[1]


@pytest.mark.parametrize("rows", [300, 2500])
def test_a_line_with_weights_of_its_own_is_optimal(rows):
    x, y, _ = regression(rows, "fanning")
    problem = Problem.of(x, y, True, None, None)
    weights = np.random.default_rng(1).exponential(size=(len(TAUS), rows))
    lines = problem.coefficients(solve_reweighted(problem, TAUS, weights, solve(problem, TAUS)))
    for tau, line, own in zip(TAUS, lines.T, weights, strict=True):
        assert loss(y - x @ line, tau, own) == pytest.approx(least_loss(x, y, tau, own), 1e-9)


def test_a_median_that_is_not_unique_is_one_of_the_middle_responses():
    problem = Problem.of(np.ones((4, 1)), np.array([1.0, 2, 5, 9]), True, None, None)
    assert problem.coefficients(solve(problem, [0.5])).round(9).item() in (2, 5)


@pytest.mark.parametrize("rows", [301, 2501])
def test_lines_follow_the_units_and_the_order_of_the_levels(rows):
    x, y, weights = regression(rows, "fanning", weighted=True)
    units = np.array([1, 1e-8, 1e6, 1])
    plain = Problem.of(x, y, True, weights, None)
    scaled = Problem.of(x * units, 1e-7 * y, True, 1e5 * weights, None)
    found = scaled.coefficients(solve(scaled, TAUS[::-1]))[:, ::-1] * units[:, None] * 1e7
    assert found == pytest.approx(plain.coefficients(solve(plain, TAUS)), rel=1e-7)


def test_an_extreme_level_of_rare_dummies_is_optimal():
    rng = np.random.default_rng(4)
    x = np.c_[np.ones(4000), rng.random((4000, 5)) < 0.05]
    y, weights = x.sum(axis=1) + rng.standard_cauchy(4000), np.ones(4000)
    problem = Problem.of(x, y, True, None, None)
    line = problem.coefficients(solve(problem, [0.001]))[:, 0]
    assert loss(y - x @ line, 0.001, weights) == pytest.approx(least_loss(x, y, 0.001, weights))


def test_a_draw_on_which_predictor_corrector_steps_cycle_converges():
    rng, taus = np.random.default_rng(10), np.array([0.5, 0.9])
    x = np.c_[np.ones(300), rng.normal(size=300)]
    problem = Problem.of(x, rng.normal(size=300), True, rng.lognormal(0, 1, 300), None)
    lines = solve(problem, taus)
    assert bootstrap(problem, taus, lines, 10).mean(axis=1) == pytest.approx(lines, abs=0.3)


@pytest.mark.parametrize("response", ["fanning", "counts"])
def test_a_factor_of_many_levels_is_solved_sparsely_to_the_same_optimum(response):
    x, y, weights = regression(900, response, weighted=True)
    x = np.c_[x[:, :3], np.arange(900)[:, None] % 181 == np.arange(1, 181)]
    problem = Problem.of(x, y, True, weights, None)
    assert problem.sparse is not None
    assert problem.gram(weights) == pytest.approx((problem.x.T * weights**2) @ problem.x, abs=1e-6)
    for tau, line in zip(TAUS, problem.coefficients(solve(problem, TAUS)).T, strict=True):
        residual = y - x @ line
        assert loss(residual, tau, weights) == pytest.approx(least_loss(x, y, tau, weights), 1e-9)
        assert np.linalg.matrix_rank(x[np.abs(residual) < 1e-8]) == x.shape[1]
