"""The forest and the kernel machine, each by itself."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime

from calibqr.models.pool import forest, kernel_machine
from calibqr.models.pool.forest import Growth, grow_forest
from calibqr.models.pool.inputs import KNOTS, Table
from tests.simulate import small_fit


def table_of(data, **arguments):
    fit = small_fit("network", data, "y ~ .", models=[], **arguments)
    return Table.of(fit._state.part("train"), 0)


def noise(rows=600):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 4)), columns=list("abcy"))


@pytest.mark.parametrize("splitter", ["random", "best"])
@pytest.mark.parametrize("has_kernel", [True, False])
def test_the_arrays_find_the_leaves_that_scikit_learn_finds(monkeypatch, splitter, has_kernel):
    if not has_kernel:
        monkeypatch.setattr(forest, "library", lambda: None)
    trees, grow, table = [], forest._tree, table_of(noise())
    monkeypatch.setattr(forest, "_tree", lambda *given: trees.append(grow(*given)) or trees[-1])
    grown = grow_forest(table, table.columns.ranked, Growth(splitter, 2, 10**6), 0)[0]
    new = np.random.default_rng(1).normal(size=(500, 3)).astype(np.float32)
    for ours, tree in zip(grown._descend(new).T, trees, strict=True):
        assert (pd.factorize(ours)[0] == pd.factorize(tree.apply(new))[0]).all()
        assert tree.n_node_samples.min() >= 5


def test_a_damaged_forest_is_refused_before_the_kernel_reads_it():
    table = table_of(noise())
    grown = grow_forest(table, x := table.columns.ranked, Growth("random", 1, 10**6), 0)[0]
    with pytest.raises(ValueError, match="do not fit together"):
        replace(grown, roots=grown.roots + len(grown.children))
    with pytest.raises(ValueError, match="a column that the rows lack"):
        replace(grown, columns=grown.columns + 3).predict(x)


def test_a_forest_gives_the_quantiles_of_the_noise_on_each_step():
    data = noise(4000).assign(y=lambda rows: np.where(rows.a > 0, 10 + 2 * rows.y, rows.y))
    table = table_of(data)
    x = table.columns.ranked
    quantiles = grow_forest(table, x, Growth("random", 6, 10**6), 0)[0].predict(x)[1]
    is_high, inner = table.rows.column("a").to_numpy() > 0, abs(KNOTS) < 1.7
    assert np.median(quantiles[is_high], 0)[inner] == pytest.approx(10 + 2 * KNOTS[inner], abs=0.4)
    assert np.median(quantiles[~is_high], 0)[inner] == pytest.approx(KNOTS[inner], abs=0.2)


def test_a_tree_with_a_loop_is_refused():
    table = table_of(noise())
    grown = grow_forest(table, table.columns.ranked, Growth("random", 1, 10**6), 0)[0]
    with pytest.raises(ValueError, match="loop"):
        replace(grown, children=np.zeros_like(grown.children))


def test_what_feeds_a_network_knows_nothing_of_a_rows_own_noise():
    table = table_of(noise(1100).assign(site=[f"s{i % 200}" for i in range(1100)]))
    x = table.columns.ranked
    grown, left_out = grow_forest(table, x, Growth("random", 6, 10**6), 0)
    assert np.corrcoef(grown.predict(x)[0], table.y)[0, 1] > 0.4
    for centres in (left_out, kernel_machine.fit_kernel_machine(table, 0)[1]):
        assert abs(np.corrcoef(centres, table.y)[0, 1]) < 0.1
        inputs = np.column_stack([x, centres, np.ones(len(x))])
        assert np.linalg.lstsq(inputs, table.y, rcond=None)[1] > 0.95 * len(x) * table.y.var()


def test_trees_leave_out_whole_groups():
    site, data = np.arange(600) // 10, noise()
    table = table_of(
        data.take(site).assign(site=site, y=data.y[site].values + data.y.values / 9), groups="site"
    )
    left_out = grow_forest(table, table.columns.ranked, Growth("best", 3, 10**6), 0)[1]
    assert np.corrcoef(left_out, table.y)[0, 1] < 0.4


def test_the_kernels_gradient_is_that_of_the_marginal_likelihood(monkeypatch):
    rng, metric, found = np.random.default_rng(0), kernel_machine._Metric(3), []
    (ranked, toward), y = rng.normal(size=(2, 30, 3)), rng.normal(size=30)
    start = metric.values = rng.normal(0, 0.3, len(metric.values))
    monkeypatch.setattr(metric, "_descend", lambda total: found.append(total - metric._prior()))
    metric.step(ranked, toward, y[:, None])

    def misfit(values):
        metric.values = values
        mix, scales, shear, variance = metric.settings
        points = (ranked + mix * toward) * scales @ shear
        gaps = np.linalg.norm(points[:, None] - points, axis=2)
        kernel = (1 + gaps) * np.exp(-gaps) + variance * np.eye(30)
        return np.linalg.slogdet(kernel)[1] / 2 + 15 * np.log(y @ np.linalg.solve(kernel, y))

    assert found[0] == pytest.approx(approx_fprime(start, misfit), abs=1e-3)


def test_the_kernel_machine_finds_a_slanted_wave_and_a_logarithmic_scale():
    data = noise(500)
    truth = np.exp(1.5 * np.sin(data.a + data.b - data.c))
    table = table_of(data.assign(y=truth * np.exp(0.1 * data.y)))
    machine, left_out = kernel_machine.fit_kernel_machine(table, 0)
    assert machine.power == 0
    assert np.median(abs(np.log(left_out / truth.to_numpy()[table.rows.positions]))) < 0.05
