"""Every setting of a run, from the user's `Control`, the number of rows and the effort."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from calibqr.models.control import Control

_WARM_UP_STEPS = 30
_MOST_CHECKPOINTS = 1000
_MANY_ROWS = 5000


class _Preset(NamedTuple):
    width: int
    depth: int
    steps: int
    checkpoints: int
    pairwise_rows: int


_PRESETS = {
    "quick": _Preset(width=32, depth=3, steps=400, checkpoints=12, pairwise_rows=2000),
    "default": _Preset(width=48, depth=3, steps=1000, checkpoints=25, pairwise_rows=4000),
    "best": _Preset(width=64, depth=4, steps=4000, checkpoints=50, pairwise_rows=12_000),
}


class ScheduleChanges(NamedTuple):
    """How an objective departs from the usual schedule.

    Attributes
    ----------
    epoch_share : float
        The factor on the paper's number of epochs.
    step_share : float
        The factor on the number of steps that `effort` sets.
    batch_size : int or None
        The objective's default batch size, unless the schedule is `literal`.
    networks : int
        How many networks train together.
    """

    epoch_share: float = 1.0
    step_share: float = 1.0
    batch_size: int | None = None
    networks: int = 1


USUAL_SCHEDULE = ScheduleChanges()


@dataclass(frozen=True)
class Schedule:
    """How to train one network.

    Attributes
    ----------
    literal : bool
        Whether to follow the paper exactly, as `Control.paper` asks. Otherwise the run must take
        seconds, not hours, so the rate warms up and decays, checkpoints are a moving average of
        the weights, and the level enters as its normal score, in which tails are nearly linear.
    epochs : int or None
        The number of epochs, if the schedule is `literal` and its length was given in epochs.
    pairwise_rows : int
        The most rows for work that grows as the square of their number.
    """

    width: int
    depth: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    steps: int
    checkpoints: int
    patience: int | None
    literal: bool
    epochs: int | None
    pairwise_rows: int

    @property
    def draws(self) -> int:
        """An upper bound on the total number of rows in the run's batches."""
        return self.steps * self.batch_size

    def rate(self, step: int) -> float:
        """Return the learning rate of a step, counted from 1."""
        if self.literal:
            return self.learning_rate
        decay = (1 + math.cos(math.pi * (step - 1) / self.steps)) / 2
        return self.learning_rate * min(1, step / _WARM_UP_STEPS) * decay

    def averaging(self, step: int) -> float:
        """Return the share of a step's weights in the moving average."""
        return 1.0 if self.literal else max(0.02, 10 / (step + 9))

    def checkpoint_steps(self) -> list[int]:
        """Return evenly spaced steps, ending with the last."""
        return [self.steps * i // self.checkpoints for i in range(1, self.checkpoints + 1)]


def plan(
    control: Control, rows: int, effort: str, changes: ScheduleChanges = USUAL_SCHEDULE
) -> Schedule:
    """Return the schedule, with defaults for the settings that `control` leaves as None."""
    literal = control.architecture == "paper" and bool(control.epochs or control.steps)
    preset = _PRESETS[effort]
    usual = Control.paper() if literal else _default_control(preset, changes, rows)
    given = {name: value for name, value in vars(control).items() if value is not None}
    settings = vars(usual) | given
    per_epoch = math.ceil(rows / settings["batch_size"])
    epochs = (
        max(1, round(control.epochs * changes.epoch_share)) if literal and control.epochs else None
    )
    passes = epochs or control.epochs
    steps = passes * per_epoch if passes else settings["steps"]
    each_epoch = epochs or min(math.ceil(steps / per_epoch), _MOST_CHECKPOINTS)
    return Schedule(
        width=settings["width"],
        depth=settings["depth"],
        batch_size=settings["batch_size"],
        learning_rate=settings["learning_rate"],
        weight_decay=settings["weight_decay"],
        steps=steps,
        checkpoints=min(settings["checkpoints"] or each_epoch, steps),
        patience=settings["patience"],
        literal=literal,
        epochs=epochs,
        pairwise_rows=rows if literal else min(rows, preset.pairwise_rows),
    )


def _default_control(preset: _Preset, changes: ScheduleChanges, rows: int) -> Control:
    many = rows >= _MANY_ROWS
    return Control(
        width=preset.width,
        depth=preset.depth,
        steps=round(preset.steps * changes.step_share * (1.5 if many else 1)),
        batch_size=changes.batch_size or (128 if many else 64),
        learning_rate=0.01,
        weight_decay=0.02,
        checkpoints=preset.checkpoints,
        patience=preset.checkpoints // 2,
    )
