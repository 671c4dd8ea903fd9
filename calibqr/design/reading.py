"""Reading new rows that have a response, such as a holdout, with a fitted design."""

from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.chunks import chunks
from calibqr.data.dataset import Dataset
from calibqr.design.design import Design
from calibqr.errors import CalibqrError
from calibqr.plain import Integers


def read_dataset(design: Design, source: pd.DataFrame, roles: dict[str, Any]) -> Dataset:
    """Read the formula's columns, and the weights, groups and time."""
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
        raise CalibqrError(f"No {name} row can be used: there are {len(data):,}{reasons}.")
    return np.flatnonzero(usable), left_out
