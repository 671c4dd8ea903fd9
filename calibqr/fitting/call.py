"""The arguments of a fit, as the stages take them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.folds import check_folds
from calibqr.errors import CalibqrError, check_choice, is_number
from calibqr.fitting.responses import Declaration
from calibqr.models import Method
from calibqr.models.options import Options


def is_auto(value: object) -> bool:
    """Tell whether an argument was left as "auto"."""
    return isinstance(value, str) and value == "auto"


def is_frame(part: object) -> bool:
    """Tell whether `validation` or `holdout` is rows of the user's own, and not a share."""
    return part is not None and not np.isscalar(part)


@dataclass(frozen=True)
class Call:
    """What `cgqr` was asked for, apart from the data.

    Attributes
    ----------
    parts : dict
        `validation` and `holdout`, each "auto", a share or a frame.
    roles : dict
        Those of `weights`, `groups` and `time` that were given.
    printed : dict
        The arguments that differ from their defaults, as text.
    known_rows : sequence of DataFrame
        Rows that take no part, but whose levels count as seen.
    """

    formula: str
    method: Method
    options: Options
    parts: dict[str, Any]
    roles: dict[str, Any]
    folds: Any
    refit: Any
    response: Declaration
    missing: str
    copies: str
    context: Mapping[str, Any] | None
    max_rows: int | None
    printed: dict[str, str]
    known_rows: Sequence[pd.DataFrame] = ()

    def __post_init__(self) -> None:
        check_choice("refit", self.refit, ["auto", True, False])
        validation = self.parts["validation"]
        if self.folds is not None and not is_auto(self.folds):
            check_folds(self.folds)
            if not is_auto(validation):
                raise CalibqrError(
                    f"folds={self.folds} checks every training row out of fold, so it takes no "
                    "validation rows. Leave out validation=, or pass those rows as holdout=."
                )
        elif self.method.is_flexible and is_number(validation) and validation == 0:
            raise CalibqrError(
                'This method chooses among candidates on validation rows. Use validation="auto", '
                "a share above 0, or a data frame. With folds=5, every row trains."
            )
