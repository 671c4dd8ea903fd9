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
    needs_validation : bool
        Whether it chooses among candidates on validation rows.
    averages_folds : bool
        Whether the folds' models are averaged. If not, one model is fitted to all their rows.
    rounds_and_clips : bool
        Whether it looks for whole numbers, floors and caps without being asked.
    curves_masses : bool
        Whether the log odds of a point mass may be curved in the predictors.
    chooses_link : bool
        Whether it gives a positive, censored response a link without being asked.
    missing : str
        Whether it would "keep" or "drop" a row that lacks a predictor.
    """

    module: str
    arguments: tuple[str, ...]
    needs_validation: bool = True
    averages_folds: bool = True
    rounds_and_clips: bool = True
    curves_masses: bool = True
    chooses_link: bool = True
    missing: str = "keep"

    def load(self) -> ModuleType:
        """Import the method's module."""
        return importlib.import_module(f"calibqr.models.{self.module}")


METHODS = {
    "network": Method(
        "network.method", ("slack", "objective", "recalibrate", "models", "control", "effort")
    ),
    "clear": Method("clear.method", ("bootstraps", "models", "control", "effort")),
    "linear": Method(
        "linear.method",
        ("se",),
        needs_validation=False,
        averages_folds=False,
        rounds_and_clips=False,
        curves_masses=False,
        chooses_link=False,
        missing="drop",
    ),
}
