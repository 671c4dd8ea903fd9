import numpy as np
import pytest
import torch

from calibqr.design.features import Features
from calibqr.models.mlp.encoding import Encoding
from calibqr.models.mlp.frozen import LEVELS
from calibqr.models.mlp.perceptron import Inputs, Shape, forward, initial_weights
from calibqr.models.mlp.rows import RowBatch
from calibqr.models.objectives import calipso

SHAPE = Shape(columns=1, factors=0, slots=0, width=6, depth=2)
DELTAS = [0, 0.025, 0.05, 0.1, 0.2]


@pytest.fixture
def rows():
    x, y = torch.tensor(np.random.default_rng(0).normal(size=(2, 200)))
    return RowBatch(Inputs(x[:, None], torch.zeros((200, 0), dtype=torch.int64)), y)


@pytest.fixture
def weights():
    arrays = initial_weights(SHAPE, np.random.default_rng(1), copies=10)
    return [torch.tensor(array, requires_grad=True) for array in arrays]


def loss_by_loops(outputs, y, batch):
    inside, total = list(range(len(y))), 0
    for j, delta in enumerate(DELTAS):
        lower = outputs[2 * j] + min(y[i] - outputs[2 * j, i] for i in inside)
        upper = outputs[2 * j + 1] + max(y[i] - outputs[2 * j + 1, i] for i in inside)
        total += sum((lower[i] - y[i]) ** 2 + (upper[i] - y[i]) ** 2 for i in batch if i in inside)
        if j < 4:
            z = {i: (y[i] - lower[i]) / (upper[i] - lower[i]) for i in inside}
            share = (DELTAS[j + 1] - delta) / (1 - 2 * delta)
            low, high = np.quantile(list(z.values()), [share, 1 - share])
            inside = [i for i in inside if low < z[i] < high]
    return total / (10 * len(batch))


def test_loss_and_its_gradient_through_the_shifts(rows, weights):
    def expected(weights):
        outputs = forward(weights, rows.inputs).detach().numpy()[..., 0]
        return loss_by_loops(outputs, rows.y.numpy(), range(64, 128))

    value = calipso.loss(weights, rows, slice(64, 128))
    (gradient,) = torch.autograd.grad(value, weights[2])
    direction = torch.tensor(np.random.default_rng(2).normal(size=gradient.shape))
    nudged = expected([*weights[:2], weights[2] + 1e-7 * direction, *weights[3:]])
    assert value.item() == pytest.approx(expected(weights))
    assert (gradient * direction).sum().item() == pytest.approx(
        (nudged - value.item()) / 1e-7, rel=1e-3
    )


def test_each_set_holds_its_share_of_the_rows():
    y = torch.arange(1000.0)
    nesting = calipso.nest(torch.zeros(10, 1000), y)
    assert nesting.members.sum(dim=1).tolist() == [1000, 950, 900, 800, 600]
    assert nesting.touched.tolist() == [0, 999, 25, 974, 50, 949, 100, 899, 200, 799]


def test_tied_rows_leave_no_set_empty():
    nesting = calipso.nest(torch.zeros(10, 50), torch.ones(50))
    assert nesting.members.all()
    assert nesting.cuts.isfinite().all()


@pytest.mark.parametrize(("step", "factor"), [(1, 1), (500, 1), (501, 1 / 2), (530, 1 / 8)])
def test_penalty_is_on_unsquared_norms_and_halves_after_half_the_run(step, factor):
    weights = [torch.tensor([[[3.0, 4.0]], [[0.0, 2.0]]]), torch.tensor([[[1.0]], [[-1.0]]])]
    value = calipso.penalty(weights, torch.tensor([0.05, 0.005]), step, steps=1000)
    assert value.item() == pytest.approx(factor * (0.05 * (5 + 1) + 0.005 * (2 + 1)))


def test_prediction_confines_each_pair_and_is_linear_between_the_curves():
    flat = tuple(0 * array for array in initial_weights(SHAPE, np.random.default_rng(0), copies=10))
    # Pair 1 is pulled in to the cuts of (0, 10), which are (1, 9). Pair 2 is inside those of
    # (-5, 20). Pair 3's lower curve is raised to 1.8. Pair 4's is capped at 10, as is its upper.
    shifts = np.array([0, 10, -5, 20, 0.5, 7, 0, 5, 12, 4.0])
    cuts = np.array([[0.1, 0.9], [0.1, 0.9], [0.2, 0.8], [0.1, 0.9]])
    encoding = Encoding(np.zeros(1), np.ones(1), (), 0.0, 1.0)
    network = calipso.NestedNetworks(encoding, (flat,), shifts, cuts)
    row = Features(np.zeros((1, 1)), np.zeros((1, 0), dtype=int), np.ones(1, dtype=bool))
    levels = [0, 0.025, 0.05, 0.1, 0.2, 0.8, 0.9, 0.95, 0.975, 1]
    expected = np.interp(LEVELS, levels, [0, 1, 0.5, 1.8, 10, 10, 5, 7, 9, 10])
    assert network.quantiles(row, torch.device("cpu"))[0] == pytest.approx(np.sort(expected))
