"""Reading new rows with a fitted design, and finding those that lack something."""

from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.chunks import chunks
from calibqr.data.cleaning import Values, is_missing, read_values
from calibqr.data.dataset import Dataset
from calibqr.data.frames import has_column, listing, misread_header, which_rows
from calibqr.design.design import Design
from calibqr.design.missing import find_missing
from calibqr.design.variables import missing_by_column
from calibqr.errors import CalibqrError, UnknownColumnError, counted, suggestion, warn
from calibqr.plain import Integers

_MANY_EMPTY_ROWS = 20  # Fewer rows may all lack a value by chance.


def require_response(design: Design, source: pd.DataFrame) -> None:
    """Refuse rows without the response. A column with a similar name is seldom the one meant."""
    for name in design.left.columns:
        if has_column(source, name) or name in source.index.names:
            continue
        in_other_case = [each for each in source.columns if str(each).lower() == name.lower()]
        fix = suggestion(name, in_other_case) or misread_header(source, name)
        raise UnknownColumnError(
            f"This needs rows whose response is known, and the formula's response uses {name!r}, "
            "which is not a column of the data."
            + (fix or " For rows without one, use predict() or interval().")
        )


def empty_predictors(design: Design, values: Values, rows: int) -> list[str]:
    """Name the predictors that are missing in every one of some rows."""
    return [
        name
        for name in (design.fixed_predictors if rows else ())
        if pd.isna(values[name][0]) and is_missing(values[name]).all()
    ]


def require_offsets(design: Design, values: Values, index: pd.Index) -> None:
    """Refuse rows to predict that lack an offset, since nothing can stand in for it."""
    for offset in design.offset_terms.values() if len(index) else ():
        if (missing := find_missing(offset, values, design.functions)).any():
            raise CalibqrError(
                f"{offset.label} is missing in {which_rows(missing, index)}, and a prediction "
                "needs it. Fill it in, or leave those rows out."
            )


def warn_of_gaps(design: Design, values: Values, rows: int) -> None:
    """Warn of rows to predict whose results are NaN for a missing value, or of an empty column."""
    if design.keeps_missing:
        if rows >= _MANY_EMPTY_ROWS and (empty := empty_predictors(design, values, rows)):
            warn(
                f"None of the {rows:,} rows has a value of {listing(empty)}, so all are predicted "
                "as if it were unknown. Check how the data was read or joined."
            )
        return
    atoms = [variable.expression for variable in design.variables if rows]
    gaps = missing_by_column(
        ((x, find_missing(x, values, design.functions)) for x in atoms), values
    )
    if gaps:
        lost = int(np.any(list(gaps.values()), axis=0).sum())
        warn(
            f"The result is NaN in {lost:,} of {counted(rows)}, for a missing value of "
            f"{listing(gaps)}, so a sum or mean of it leaves those out. Fill the values in, or fit "
            'with missing="keep" to predict without them.'
        )


def read_dataset(design: Design, source: pd.DataFrame, roles: dict[str, Any]) -> Dataset:
    """Read the formula's columns, and the weights, groups and time."""
    require_response(design, source)
    clean = design.clean(source, response=True)
    data = Dataset.of(source, clean, *design.response(clean), roles)
    return data.with_lone_groups() if design.groupings else data


def usable_positions(design: Design, data: Dataset, name: str) -> tuple[Integers, dict[str, int]]:
    """Return the positions that can be scored, and count the others by their first reason."""
    parts = (data.frame.iloc[part] for part in chunks(len(data), design.width))
    valid = np.concatenate([design.encode(part).valid for part in parts])
    usable, left_out = np.ones(len(data), dtype=bool), {}
    for reason, gap in (data.gaps() | {"a missing or unseen predictor": ~valid}).items():
        if count := int(np.count_nonzero(usable & gap)):
            left_out[reason] = count
        usable &= ~gap
    if not usable.any():
        reasons = "".join(f", {count:,} with {reason}" for reason, count in left_out.items())
        values = read_values(design.columns, data.frame)
        if empty := empty_predictors(design, values, len(data)):
            reasons += f". No row has a value of {listing(empty)}"
        raise CalibqrError(f"No {name} row can be used: there are {len(data):,}{reasons}.")
    return np.flatnonzero(usable), left_out
