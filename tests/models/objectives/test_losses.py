"""The losses of one batch, against values worked out on paper or by plain loops."""

import math
from statistics import NormalDist

import numpy as np
import pytest
import torch

from calibqr.models.objectives import cali, interval, maqr, pinball, qrt

Y = torch.tensor([[0.0], [1.0], [2.0], [5.0]])


def four_times_the_level(levels):
    return (4 * levels).expand(len(Y), -1)


def test_pinball_loss():
    # τ = 0.25: Q = 1 and r = -1, 0, 1, 4, which cost 0.75 + 0 + 0.25 + 1 = 2.
    # τ = 0.75: Q = 3 and r = -3, -2, -1, 2, which cost 0.75 + 0.5 + 0.25 + 1.5 = 3.
    value = pinball.loss(four_times_the_level, Y, torch.tensor([0.25, 0.75]))
    assert value.item() == pytest.approx(5 / 8)


@pytest.mark.parametrize(
    ("level", "expected"),
    [
        (0.9, 1.4 / 4),  # Q = 3.6 covers 0.75, too few: the row above it counts.
        (0.3, (1.2 + 0.2) / 4),  # Q = 1.2 covers 0.5, too many: the rows below it count.
        (0.75, (3 + 2 + 1) / 4),  # Q = 3 covers exactly 0.75, which counts as too many.
    ],
)
def test_cali_loss_takes_the_branch_of_the_coverage(level, expected):
    value = cali.loss(four_times_the_level, Y, torch.tensor([level]))
    assert value.item() == pytest.approx(expected)


def test_cali_moves_each_level_its_own_way():
    quantiles = torch.tensor([1.2, 3.6], requires_grad=True)
    cali.loss(lambda _: quantiles.expand(len(Y), -1), Y, torch.tensor([0.3, 0.9])).backward()
    assert quantiles.grad.tolist() == pytest.approx([2 / 8, -1 / 8])


def test_interval_loss():
    # τ = 0.25: [1, 3] is 2 wide and misses by 1 and 2, so 2 + (3 / 4) / 0.25 = 5.
    # τ = 0.9: [0.4, 3.6] is 3.2 wide and misses by 0.4 and 1.4, so 3.2 + (1.8 / 4) / 0.1 = 7.7.
    value = interval.loss(four_times_the_level, Y, torch.tensor([0.25, 0.9]))
    assert value.item() == pytest.approx((5 + 7.7) / 2)


@pytest.mark.parametrize("level", [0.0, 1.0])
def test_interval_loss_floors_a_level_at_either_end(level):
    # t = 0.001: [0.004, 3.996] misses by 0.004 and 1.004.
    value = interval.loss(four_times_the_level, Y, torch.tensor([level]))
    assert value.item() == pytest.approx(3.992 + (1.008 / 4) / 0.001, rel=1e-5)


def test_maqr_loss():
    assert maqr.loss(torch.tensor([1.0, 2.0]), torch.tensor([0.0, 5.0])).item() == 5


def qrt_by_loops(means, scales, ys):
    normals = [NormalDist(mean, scale) for mean, scale in zip(means, scales, strict=True)]
    pit = [min(max(n.cdf(y), 1e-6), 1 - 1e-6) for n, y in zip(normals, ys, strict=True)]
    bandwidth = 0.1 * len(ys) ** (-1 / 5)

    def kernel(gap):
        return 1 / (4 * bandwidth * math.cosh(gap / (2 * bandwidth)) ** 2)

    total = 0
    for normal, y, z in zip(normals, ys, pit, strict=True):
        density = np.mean([kernel(z - j) + kernel(-z - j) + kernel(2 - z - j) for j in pit])
        total += math.log(normal.pdf(y)) + math.log(density)
    return -total / len(ys)


def test_qrt_loss_and_its_gradient_through_every_rank():
    means, scales, y = [0.1, -0.4, 1.0, 0.0], [0.5, 1.0, 2.0, 0.3], [0.0, 1.5, -2.0, 2.0]
    tensors = [torch.tensor(v, dtype=torch.float64, requires_grad=True) for v in (means, scales, y)]
    value = qrt.loss(*tensors)
    value.backward()
    nudged = qrt_by_loops([means[0] + 1e-7, *means[1:]], scales, y)
    assert value.item() == pytest.approx(qrt_by_loops(means, scales, y))
    assert tensors[0].grad[0].item() == pytest.approx((nudged - value.item()) / 1e-7, rel=1e-4)


def test_qrt_kernel_does_not_overflow_float32():
    # With 1,500 rows the bandwidth is 0.023, so gaps reach 86 bandwidths, and exp(86)² overflows.
    mean = torch.zeros(1500, requires_grad=True)
    value = qrt.loss(mean, torch.ones(1500), torch.linspace(-30, 30, 1500))
    value.backward()
    assert value.isfinite()
    assert mean.grad.isfinite().all()
