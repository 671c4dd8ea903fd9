import pytest
import torch

from calibqr.models.control import Control
from calibqr.models.mlp.descent import descend
from calibqr.models.mlp.schedule import plan


def test_the_papers_schedule():
    schedule = plan(Control.paper(), rows=222, effort="quick")
    assert (schedule.width, schedule.depth, schedule.batch_size) == (256, 8, 64)
    assert schedule.checkpoint_steps() == list(range(4, 4001, 4))
    assert schedule.rate(1) == schedule.rate(4000) == 0.001
    assert (schedule.weight_decay, schedule.patience, schedule.pairwise_rows) == (0, None, 222)


def test_the_users_settings_win():
    control = Control(width=7, epochs=3, batch_size=10, checkpoints=4, patience=2, weight_decay=0)
    schedule = plan(control, rows=95, effort="best")
    assert schedule.checkpoint_steps() == [7, 15, 22, 30]
    assert (schedule.width, schedule.patience, schedule.weight_decay) == (7, 2, 0)


def test_no_more_checkpoints_than_steps():
    assert plan(Control(steps=3), rows=100, effort="default").checkpoint_steps() == [1, 2, 3]


@pytest.mark.parametrize("effort", ["quick", "default", "best"])
def test_default_work_stops_growing_with_the_rows(effort):
    assert plan(Control(), 10**5, effort) == plan(Control(), 10**8, effort)


@pytest.mark.parametrize("decay", [0.0, 0.3])
def test_descent_is_torchs_adam(decay):
    def loss(weights):
        return (weights[0] ** 4).sum() * weights[1].square().sum()

    theirs = [torch.tensor(v, requires_grad=True) for v in ([[1.0, -2.0]], [0.5])]
    initial = [weight.detach().numpy().copy() for weight in theirs]
    optimiser = torch.optim.AdamW(theirs, lr=0.01, weight_decay=decay)
    for _ in range(20):
        optimiser.zero_grad()
        loss(theirs).backward()
        optimiser.step()
    schedule = plan(Control.paper(steps=20, learning_rate=0.01, weight_decay=decay), 64, "default")
    *_, (_, ours) = descend(initial, loss, schedule, torch.device("cpu"))
    torch.testing.assert_close(ours, theirs)
