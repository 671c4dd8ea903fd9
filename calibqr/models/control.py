"""Settings of the networks and their training."""

from dataclasses import dataclass
from typing import Any, Self

from calibqr.errors import CalibqrError, check_choice, check_count, is_number
from calibqr.models.memory import check_network_size
from calibqr.plain import stored

_COUNTS = ("width", "depth", "members", "steps", "epochs", "batch_size", "checkpoints", "patience")


@stored("control")
@dataclass(frozen=True, kw_only=True)
class Control:
    """Settings of the network and its training, as R's `*.control`.

    Whatever is left as None is chosen from the size of the data and `effort`.

    Parameters
    ----------
    width, depth : int
        Units per hidden layer, and layers.
    members : int
        Networks in the ensemble.
    steps, epochs : int
        The length of training, in updates or in passes over the rows. Give at most one.
    batch_size : int
        Rows per update and member.
    learning_rate, weight_decay : float
        The optimiser's peak rate and its decay.
    checkpoints : int
        Candidates planned along a run.
    patience : int
        Stop after this many checkpoints without a lower validation loss. By default a run also
        stops once that loss has levelled off. Giving `steps`, `epochs`, `checkpoints` or
        `patience` turns that off.
    architecture : {"knots", "paper"}
        "knots" is an ensemble whose quantiles cannot cross. "paper" is one ReLU network with the
        level as an input; see `Control.paper`. Objectives other than "pinball" always use it.
    """

    width: int | None = None
    depth: int | None = None
    members: int | None = None
    steps: int | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    checkpoints: int | None = None
    patience: int | None = None
    architecture: str = "knots"

    def __post_init__(self) -> None:
        for name in _COUNTS:
            if getattr(self, name) is not None:
                object.__setattr__(self, name, check_count(name, getattr(self, name)))
        rate, decay = self.learning_rate, self.weight_decay
        if rate is not None and not (is_number(rate) and 0 < rate < float("inf")):
            raise CalibqrError(f"learning_rate must be a positive number, got {rate!r}.")
        if decay is not None and not (is_number(decay) and 0 <= decay < float("inf")):
            raise CalibqrError(f"weight_decay must be zero or more, got {decay!r}.")
        if self.steps is not None and self.epochs is not None:
            raise CalibqrError("steps and epochs both set the length of training. Give one.")
        check_choice("architecture", self.architecture, ["knots", "paper"])
        if self.architecture == "paper" and self.members not in (None, 1):
            raise CalibqrError("The paper's architecture is one network. Leave members out.")
        # Settings left as None count as small here, and are checked again once they are chosen.
        square_layers = max(0, (self.depth or 3) - 2)
        check_network_size(self.members or 1, self.width or 32, square_layers, inputs=1)

    def __repr__(self) -> str:
        changed = {k: v for k, v in vars(self).items() if v not in (None, "knots")}
        return f"Control({', '.join(f'{name}={value!r}' for name, value in changed.items())})"

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """Return the CGQR paper's network and schedule, with any `changes`.

        That is 8 layers of 256 units with the level as an input, 30 sampled levels a batch, Adam
        at 0.001 on batches of 64, and 1,000 epochs with no early stop. With `slack=None` and
        `holdout=0` it is the paper's method.

        Examples
        --------
        >>> Control.paper(width=64, depth=2).epochs
        1000
        """
        settings: dict[str, Any] = {"width": 256, "depth": 8, "batch_size": 64}
        settings |= {"learning_rate": 1e-3, "weight_decay": 0.0, "architecture": "paper"}
        settings["epochs"] = None if "steps" in changes else 1000
        return cls(**settings | changes)
