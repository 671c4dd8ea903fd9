"""A run stops once more training would gain little, and its bound counts what it skipped."""

import numpy as np
import pandas as pd
import pytest

from calibqr import Control, cgqr
from calibqr.models.stopping import has_levelled_off
from tests.simulate import pinball

STEPS = [25, 50, 100, 200]


def survey(rows, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"age": rng.uniform(18, 65, rows), "job": rng.choice(list("abcd"), rows)})
    centre = 0.3 * (data.job == "b") - ((data.age - 48) / 40) ** 2
    return data.assign(y=np.exp(centre + rng.normal(0, 0.5, rows)))


@pytest.fixture(scope="module")
def stopped():
    return cgqr("y ~ .", survey(8000))


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize(
    ("losses", "rows", "expected"),
    [
        ([2, 1.2, 1.003, 1], 10_000, True),
        ([2, 1.2, 1.02, 1], 10_000, False),
        ([2, 1, 1.1, 1.2], 10_000, True),
        ([2, 1.2, 1.003, 1], 600, False),
        ([1, 1, 1, 1], 400, False),
        ([1], 10_000, False),
    ],
)
def test_a_loss_is_level_if_a_doubling_clearly_gains_little(losses, rows, expected, unit):
    by_step = {step: unit * loss for step, loss in zip(STEPS, losses, strict=False)}
    assert has_levelled_off(by_step, rows) == expected


def test_a_noisy_survey_stops_early_and_loses_little(stopped):
    whole = cgqr("y ~ .", survey(8000), control=Control(patience=99))
    assert stopped.candidates.step.max() < whole.candidates.step.max() / 4
    new = survey(20_000, seed=1)
    assert pinball(new.y, stopped.predict(new)) < 1.005 * pinball(new.y, whole.predict(new))


def test_rows_in_time_order_do_not_stop_a_run_that_seems_level(stopped):
    data = survey(8000).assign(day=np.arange(8000) // 20)
    timed = cgqr("y ~ . - day", data, time="day", refit=False)
    assert timed.candidates.step.max() > 2 * stopped.candidates.step.max()


def test_the_uniform_bound_counts_every_checkpoint_that_other_rows_could_reach(stopped):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(0, 3, (8000, 2)), columns=["a", "b"])
    data["y"] = np.sin(3 * data.a * data.b) + rng.normal(0, 0.02, len(data))
    learning = cgqr("y ~ .", data, eps=0.3, models=[])
    alone = stopped.update(models=[])
    assert len(alone.candidates) < len(learning.candidates) == alone.bounds().models["uniform"]


def test_a_mistyped_validation_response_does_not_end_the_run():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(0, 3, (3000, 2)), columns=["a", "b"])
    data["y"] = np.sin(3 * data.a * data.b) + rng.normal(0, 0.05, len(data))
    data.loc[0, "y"] = 1e6
    fit = cgqr("y ~ .", data[1000:], validation=data[:1000], eps=0.3, effort="quick")
    assert (
        pinball(data.y[1:1000], fit.predict(data[1:1000])) < 0.04
    )  # It is 0.026 without the slip.
