"""The arguments that steer a method, checked before any work."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from calibqr.calibration.metrics import SHARPNESS_NAMES
from calibqr.errors import (
    CalibqrError,
    check_choice,
    check_count,
    check_levels,
    check_share,
    is_number,
)
from calibqr.models.control import Control

DEFAULT_EPS = 0.05


def check_eps(eps: object) -> float:
    """Return a tolerance on the ECE as a float."""
    value = check_share("eps", eps, 0.05)
    if value > 0.5:
        raise CalibqrError(
            f"eps={value} is above 0.5, the largest ECE there is. It is a tolerance, such as "
            f"eps=0.05; for the coverage of an interval, use interval(level={value})."
        )
    return value


@dataclass(frozen=True, eq=False, kw_only=True)
class Options:
    """The arguments of `cgqr` that reach a method. Each method checks those only it reads."""

    eps: float = DEFAULT_EPS
    slack: float | None = 0.01
    sharpness: str = "interval"
    objective: Any = "pinball"
    recalibrate: str | bool = "auto"
    control: Control | None = None
    level: float = 0.95
    bootstraps: int = 100
    models: Any = None
    quantiles: Any = None
    se: str = "auto"
    effort: str = "default"
    device: Any = "auto"
    seed: int = 0
    progress: str | bool = "auto"
    n_jobs: int | None = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "eps", check_eps(self.eps))
        object.__setattr__(self, "level", check_share("level", self.level, 0.95))
        object.__setattr__(self, "seed", check_count("seed", self.seed, least=0))
        if self.quantiles is not None:
            levels, is_one = check_levels(self.quantiles), is_number(self.quantiles)
            object.__setattr__(self, "quantiles", levels[0] if is_one else levels)
        check_count("bootstraps", self.bootstraps, least=2)
        check_choice("sharpness", self.sharpness, SHARPNESS_NAMES)
        check_choice("recalibrate", self.recalibrate, ["auto", True, False])
        check_choice("se", self.se, ["auto", "ker", "nid", "boot"])
        check_choice("effort", self.effort, ["quick", "default", "best"])
        check_choice("progress", self.progress, ["auto", True, False])
        if self.slack is not None and not (is_number(self.slack) and 0 <= self.slack < math.inf):
            raise CalibqrError(
                f"slack must be zero or more, such as 0.01 for 1%, or None; got {self.slack!r}."
            )
        if not isinstance(self.control, Control | None):
            raise CalibqrError(
                f"control must be a Control, as in control=Control(width=32); got {self.control!r}."
            )
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise CalibqrError(
                f"n_jobs must be a number of processes, or -1 for all cores; got {self.n_jobs!r}."
            )
