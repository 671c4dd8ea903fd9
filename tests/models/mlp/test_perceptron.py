import numpy as np
import pytest
import torch

from calibqr.models.mlp.perceptron import Inputs, Shape, forward, forward_at, initial_weights


@pytest.mark.parametrize(("depth", "layers"), [(1, 2), (2, 2), (4, 4), (8, 8)])
def test_depth_counts_linear_layers_and_leaves_a_hidden_one(depth, layers):
    weights = initial_weights(Shape(3, 0, 0, 16, depth), np.random.default_rng(0))
    shapes = [matrix.shape[1:] for matrix in weights[2::2]]
    assert shapes == [(3, 16), *[(16, 16)] * (layers - 2), (16, 1)]


def test_the_level_is_one_more_input_and_middle_layers_have_skips():
    rng = np.random.default_rng(0)
    weights = initial_weights(Shape(2, 0, 0, 5, 3), rng, level=True)
    x, levels = rng.normal(size=(4, 2)), np.array([0.1, 0.5, 0.7])
    _, slope, first, first_bias, middle, middle_bias, last, last_bias = (w[0] for w in weights)

    def one_by_one(row, level):
        hidden = np.maximum(np.append(row, level) @ np.vstack([first, slope]) + first_bias, 0)
        hidden = hidden + np.maximum(hidden @ middle + middle_bias, 0)
        return (hidden @ last + last_bias).item()

    inputs = Inputs(torch.tensor(x), torch.zeros((4, 0), dtype=torch.int64))
    found = forward_at([torch.tensor(w) for w in weights], inputs, torch.tensor(levels))
    assert found.numpy() == pytest.approx(np.array([[one_by_one(r, t) for t in levels] for r in x]))


def test_copies_are_independent_networks():
    rng = np.random.default_rng(0)
    arrays = initial_weights(Shape(1, 2, 7, 5, 3), rng, copies=3)
    weights = [torch.tensor(rng.normal(size=array.shape)) for array in arrays]
    inputs = Inputs(torch.tensor([[0.5], [-1.0]]).double(), torch.tensor([[0, 4], [2, 6]]))
    alone = forward([weight[2:] for weight in weights], inputs)
    assert forward(weights, inputs)[2].numpy() == pytest.approx(alone[0].numpy())
