"""Columns that can be read, but whose values are unlikely to mean what they would be taken for."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from calibqr.data.cleaning import Values
from calibqr.data.columns import Column
from calibqr.data.frames import listing
from calibqr.data.levels import label, loose_spelling
from calibqr.data.limits import FEWEST_ROWS
from calibqr.data.missing_codes import missing_codes
from calibqr.data.packed_dates import packed_dates
from calibqr.data.text import dates_as_digits
from calibqr.errors import CalibqrError, counted, warn
from calibqr.formula.expression import Expression, columns_of
from calibqr.formula.syntax import COMPARISONS
from calibqr.phrases import listed

# With one of these, a formula can give a code a meaning of its own.
_RECODINGS = {*COMPARISONS, "%in%", "pmin", "pmax", "fmin", "fmax", "clip", "cut"}


def warn_of_missing_codes(
    expressions: Iterable[Expression],
    values: Values,
    ranges: Mapping[str, tuple[Any, ...]] | None = None,
) -> None:
    """Warn of values such as −999, unless the formula recodes them or they are in `ranges`."""
    found: dict[str, list[float]] = {}
    for name, column in values.items():
        if isinstance(column, np.ndarray) and len(column) >= FEWEST_ROWS:
            low, high = (ranges or {}).get(name, (np.inf, -np.inf))
            if codes := [code for code in missing_codes(column) if not low <= code <= high]:
                found[name] = codes
    for each in expressions if found else ():
        if any(step.operation in _RECODINGS for step in each.steps):
            found = {name: codes for name, codes in found.items() if name not in each.columns}
    if not found:
        return
    spelt = {name: [f"{code:.15g}" for code in codes] for name, codes in found.items()}
    parts = [f"{name!r} has {', '.join(codes)}" for name, codes in spelt.items()]
    example = ", ".join(f"{name!r}: [{', '.join(spelt[name])}]" for name in list(found)[:2])
    warn(
        f"Column {listed(parts)}, far from all other values. That looks like a code for missing, "
        "and it is taken as a real number. If it is a code, make it NaN, as in "
        f"pd.read_csv(path, na_values={{{example}}})."
    )


def refuse_packed_dates(arguments: Iterable[Expression], values: Values) -> None:
    """Refuse a predictor such as 20201231, which is 8,870 less than the next day."""
    for name in columns_of(each for each in arguments if each.is_column):
        if isinstance(values[name], np.ndarray) and (readings := packed_dates(values[name])):
            examples = map(label, np.unique(values[name]))
            raise CalibqrError(dates_as_digits(name, examples, readings))


def warn_of_twin_levels(columns: Sequence[Column]) -> None:
    """Warn of levels that are usually one level typed in two ways."""
    for column in columns:
        if twins := [levels for levels in column.spellings.values() if len(levels) > 1]:
            more = f" and {len(twins) - 3:,} more" * (len(twins) > 3)
            what, fix = "case, spacing or leading zeros", "spell them alike"
            if all(len({*map(str.casefold, levels)}) == 1 for levels in twins):
                what, fix = "case", f"use data[{column.name!r}].str.lower()"
            warn(
                f"Column {column.name!r} has levels that differ only in {what}: "
                f"{'; '.join(map(listing, twins[:3]))}{more}. They are fitted as separate levels. "
                f"If they are the same, {fix}, in new data too."
            )


def warn_of_misspelt_groups(columns: Iterable[Column], values: Values) -> None:
    """Warn of new groups that are spelt almost as known ones are."""
    for column in columns:
        factor = values[column.name]
        near = {
            level: column.spellings[spelling][0]
            for level in factor.categories[len(column.levels) :]
            if (spelling := loose_spelling(level)) in column.spellings
        }
        if near:
            pairs = [f"{new!r} for {known!r}" for new, known in near.items()]
            warn(
                f"Column {column.name!r} has {listed(pairs, 3)} in "
                f"{counted(factor.isin(list(near)).sum())}. Each is predicted as a new group. If "
                "it is the known one, spell it as the fitted data does."
            )
