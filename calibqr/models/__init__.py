"""The methods. Each turns rows into a quantile function, and loads when first used."""

import importlib
from dataclasses import dataclass
from types import ModuleType


@dataclass(frozen=True)
class Method:
    """Where a method lives and what it needs.

    Attributes
    ----------
    module : str
        Has `fit(train, validation, options) -> Model`.
    arguments : tuple of str
        The arguments of `cgqr` that it reads and some other method does not.
    detects_ties : bool
        Whether whole numbers, floors and caps are found without being asked for.
    """

    module: str
    arguments: tuple[str, ...]
    detects_ties: bool = True
    needs_validation: bool = True

    def load(self) -> ModuleType:
        """Import the method's module."""
        return importlib.import_module(f"calibqr.models.{self.module}")


METHODS = {
    "network": Method("network.method", ("slack", "objective", "recalibrate", "control", "effort")),
    "clear": Method("clear.method", ("level", "bootstraps", "models", "control", "effort")),
    "linear": Method(
        "linear.method", ("quantiles", "se"), detects_ties=False, needs_validation=False
    ),
}
