import math

import numpy as np
import pytest
import torch

from calibqr.models.mlp import neighbours
from calibqr.models.mlp.neighbours import find_pairs
from calibqr.models.mlp.rows import TrainingRows


def examples_of(x, residuals, weights=None, slots=None):
    slots = np.zeros((len(x), 0), dtype=int) if slots is None else slots
    rows = TrainingRows(x, slots, residuals, residuals, weights, None, torch.device("cpu"))
    return find_pairs(rows, residuals, np.random.default_rng(0))


def levels_by_loops(x, residuals, sampling_weights):
    rows = range(len(x))
    w = [[math.exp(-(math.dist(a, b) ** 2) / 2) for b in x] for a in x]
    least = np.mean([sorted((w[i][j] for j in rows if j != i), reverse=True)[39] for i in rows])
    levels = {}
    for i in rows:
        near = sorted((j for j in rows if w[i][j] >= least), key=lambda j: residuals[j])
        mass = np.cumsum([w[i][j] * sampling_weights[j] for j in near])
        if len(near) >= 2:
            levels |= {(i, j): share for j, share in zip(near, mass / mass[-1], strict=True)}
    return levels


@pytest.mark.parametrize("weighted", [False, True])
def test_examples_match_plain_loops_across_blocks(weighted, monkeypatch):
    monkeypatch.setattr("calibqr.data.chunks._CHUNK_ROWS", 32)
    rng = np.random.default_rng(0)
    x, residuals = rng.normal(size=(90, 2)), rng.normal(size=90)
    x[7] = 20
    weights = rng.uniform(1, 3, 90) if weighted else None
    found = examples_of(x, residuals, weights)
    expected = levels_by_loops(x, residuals, weights if weighted else np.ones(90))
    assert {(i, j): level for i, j, level in zip(*found, strict=True)} == pytest.approx(expected)
    assert 7 not in found.row


def test_neighbours_stay_few_where_their_weights_underflow():
    rng = np.random.default_rng(0)
    found = examples_of(rng.normal(size=(200, 2000)), rng.normal(size=200))
    assert 0 < len(found.row) < 200 * 41
    assert np.isfinite(found.level).all()


def test_neighbours_share_a_level_of_a_factor():
    slots = np.arange(150)[:, None] % 3
    found = examples_of(np.zeros((150, 0)), np.arange(150.0), slots=slots)
    assert len(found.row) == 3 * 50 * 50
    assert (slots[found.row] == slots[found.neighbour]).all()


def test_identical_rows_give_a_bounded_sample_of_their_pairs(monkeypatch):
    monkeypatch.setattr(neighbours, "_MOST_EXAMPLES", 500)
    found = examples_of(np.zeros((100, 0)), np.arange(100.0))
    assert len(found.row) == 500
    assert found.level == pytest.approx((found.neighbour + 1) / 100)
