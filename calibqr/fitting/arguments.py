"""The arguments of a fit, as data: checked, printed, and kept for `update`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from calibqr.data.dask_frames import DASK_ROWS, is_dask
from calibqr.data.folds import check_folds
from calibqr.design.axes import check_monotone
from calibqr.errors import CalibqrError, check_choice, is_number, unknown_argument
from calibqr.models import METHODS, Method
from calibqr.models.control import Control
from calibqr.models.options import Options
from calibqr.phrases import as_typed
from calibqr.plain import stored

ROLES = ("weights", "groups", "time")
_NOT_KEPT = ("eps", "progress", "n_jobs", "context")  # The model keeps eps, which `select` changes.


@stored("unkept argument")
@dataclass(frozen=True)
class Unkept:
    """Stands for an argument that holds rows or code, neither of which a saved call may hold."""

    text: str

    def __repr__(self) -> str:
        return self.text


def is_auto(value: object) -> bool:
    """Tell whether an argument was left as "auto"."""
    return isinstance(value, str) and value == "auto"


def is_frame(part: object) -> bool:
    """Tell whether `validation` or `holdout` is rows of the user's own, and not a share."""
    return part is not None and not np.isscalar(part)


@dataclass(frozen=True, eq=False, kw_only=True)
class Arguments(Options):
    """The arguments of `cgqr`, which describes them."""

    formula: str
    data: Any
    method: str = "network"
    validation: Any = "auto"
    holdout: Any = "auto"
    folds: Any = "auto"
    refit: str | bool = "auto"
    groups: Any = None
    time: Any = None
    weights: Any = None
    support: Any = None
    discrete: str | bool = "auto"
    missing: str = "auto"
    copies: str = "auto"
    monotone: Any = None
    max_rows: int | None = None
    context: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Check the names of some arguments, and add the defaults of the others."""
        check_names(given)
        return cls(**given)

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            if isinstance(value, np.generic):
                object.__setattr__(self, name, value.item())
        if self.monotone is not None:
            object.__setattr__(self, "monotone", check_monotone(self.monotone) or None)
        super().__post_init__()
        check_choice("missing", self.missing, ["auto", "keep", "drop", "raise"])
        check_choice("refit", self.refit, ["auto", True, False])
        check_choice("discrete", self.discrete, ["auto", True, False])
        if self.folds is not None and not is_auto(self.folds):
            check_folds(self.folds)
            if not is_auto(self.validation):
                raise CalibqrError(
                    f"folds={self.folds} checks every training row out of fold, so it takes no "
                    "validation rows. Leave out validation=, or pass those rows as holdout=."
                )
        elif self.traits.needs_validation and is_number(self.validation) and self.validation == 0:
            raise CalibqrError(
                'This method chooses among candidates on validation rows. Use validation="auto", '
                "a share above 0, or a data frame. With folds=5, every row trains."
            )

    @cached_property
    def options(self) -> Options:
        """The arguments that reach a method."""
        return Options(**{field.name: getattr(self, field.name) for field in fields(Options)})

    @property
    def traits(self) -> Method:
        """Where the method lives, and what it needs."""
        return METHODS[self.method]

    @property
    def missing_policy(self) -> str:
        """What becomes of a row that lacks a predictor: "keep", "drop" or "raise"."""
        return self.traits.missing if self.missing == "auto" else self.missing

    @property
    def roles(self) -> dict[str, Any]:
        """Those of `weights`, `groups` and `time` that were given."""
        return {role: given for role in ROLES if (given := getattr(self, role)) is not None}

    @property
    def frames(self) -> dict[str, Any]:
        """Those of `validation` and `holdout` that are rows of the user's own."""
        parts = {"validation": self.validation, "holdout": self.holdout}
        return {name: part for name, part in parts.items() if is_frame(part)}

    @property
    def row_limit(self) -> int | None:
        """The most rows to train on, which is always limited for a Dask frame."""
        return DASK_ROWS if self.max_rows is None and is_dask(self.data) else self.max_rows

    def changed(self) -> dict[str, Any]:
        """Return the arguments after the formula and the data that differ from their defaults."""
        pairs = ((field, getattr(self, field.name)) for field in _OPTIONAL)
        return {f.name: value for f, value in pairs if printed(value) != printed(f.default)}

    def kept(self) -> dict[str, Any]:
        """Return the changed arguments as a saved fit keeps them."""
        return {
            name: value if _is_plain(value, name not in ROLES) else Unkept(printed(value))
            for name, value in self.changed().items()
            if name not in _NOT_KEPT
        }


# In the order in which a call prints them.
_OPTIONAL = (*fields(Arguments)[len(fields(Options)) + 2 :], *fields(Options))


def check_names(given: Mapping[str, Any]) -> None:
    """Refuse arguments that are unknown, or that belong to another method."""
    defaults = {field.name: field.default for field in fields(Arguments)}
    method = given.get("method", Arguments.method)
    others = unused_by(method)
    for name, value in given.items():
        if name not in defaults:
            raise unknown_argument(name, defaults)
        if name in others and printed(value) != printed(defaults[name]):
            users = [f'"{key}"' for key, known in METHODS.items() if name in known.arguments]
            raise CalibqrError(
                f'method="{method}" does not use {name}. Leave it out: it belongs to '
                f"method={' and '.join(users)}."
            )


def unused_by(method: str) -> set[str]:
    """Return the arguments that only other methods use."""
    check_choice("method", method, METHODS)
    every = {name for known in METHODS.values() for name in known.arguments}
    return every - set(METHODS[method].arguments)


def _is_plain(value: Any, may_be_list: bool) -> bool:
    if isinstance(value, dict) and may_be_list:
        return all(_is_plain(item, False) for item in (*value, *value.values()))
    if isinstance(value, list | tuple) and may_be_list:
        return all(_is_plain(item, False) for item in value)
    return value is None or isinstance(value, bool | int | float | str | Control)


def printed(value: Any) -> str:
    """Write an argument as the user could retype it, but without any of their data."""
    if isinstance(value, str):
        return as_typed(value)
    if isinstance(value, list | tuple) and len(value) < 10:
        inside = ", ".join(map(printed, value))
        return f"[{inside}]" if isinstance(value, list) else f"({inside})"
    if isinstance(value, dict) and 0 < len(value) < 10 and _is_plain(value, True):
        return "{" + ", ".join(f"{printed(name)}: {sign}" for name, sign in value.items()) + "}"
    if hasattr(value, "__len__") and not hasattr(value, "fit"):
        return f"<{type(value).__name__}>"
    return " ".join(repr(value).split())
