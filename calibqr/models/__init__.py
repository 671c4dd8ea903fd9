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
        Has `fit(folds, options, will_refit)`, which returns a `Model` for each `Fold`, all with one
        choice; and `refit(model, fold, options)`, which trains that choice on other rows.
    arguments : tuple of str
        The arguments of `cgqr` that it reads and some other method does not.
    is_flexible : bool
        If not, it makes no choice on validation rows, fits all the folds' rows as one model, and
        rounds or clips only where asked or at a point mass.
    """

    module: str
    arguments: tuple[str, ...]
    is_flexible: bool = True

    def load(self) -> ModuleType:
        """Import the method's module."""
        return importlib.import_module(f"calibqr.models.{self.module}")


METHODS = {
    "network": Method("network.method", ("slack", "objective", "recalibrate", "control", "effort")),
    "clear": Method("clear.method", ("level", "bootstraps", "models", "control", "effort")),
    "linear": Method("linear.method", ("quantiles", "se"), is_flexible=False),
}
