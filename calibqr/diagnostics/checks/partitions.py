"""Partitions of the rows into cells to test: by predictor, by time and by the predictions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibqr.diagnostics.columns import as_numbers, is_factor, like, written
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import Scores
from calibqr.phrases import listed
from calibqr.plain import Flags, Floats, Integers

MOST_LEVELS, FEWEST_ROWS = 200, 5
_MOST_BINS, _ROWS_PER_BIN = 10, 50


@dataclass(frozen=True)
class Partition:
    """The rows, cut by one variable.

    Attributes
    ----------
    source : str
        "predictor", "period", "width" or "centre".
    cells : ndarray
        Each row's cell, from 0, with none empty.
    spans : list of (str, str)
        The least and greatest value in each cell. Cells beyond them are named by `extras`.
    """

    term: str
    source: str
    cells: Integers
    spans: list[tuple[str, str]]
    extras: list[str]
    factor: bool

    def __len__(self) -> int:
        return len(self.spans) + len(self.extras)

    @property
    def is_column(self) -> bool:
        """Whether the variable is one of the user's, and not a part of the predictions."""
        return self.source in ("predictor", "period")

    @property
    def has_levels(self) -> bool:
        """Whether the cells are the values of one of the user's columns, and not ranges of them."""
        return self.source == "predictor" and all(start == end for start, end in self.spans)

    @property
    def labels(self) -> list[str]:
        """A short name for each cell."""
        spans = [start if start == end else f"{start} to {end}" for start, end in self.spans]
        return spans + [f"[{extra}]" for extra in self.extras]

    def describe(self, marked: Flags) -> str:
        """Name some cells, as in `district = "Old Town"` or `area from 80 to 120`."""
        chosen = np.flatnonzero(marked[: len(self.spans)])
        if self.factor:
            values = [f'= "{self.spans[cell][0]}"' for cell in chosen]
        else:
            runs = np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1) if len(chosen) else []
            spans = [(self.spans[run[0]][0], self.spans[run[-1]][1]) for run in runs]
            values = [f"= {low}" if low == high else f"from {low} to {high}" for low, high in spans]
        values[1:] = [value.removeprefix("= ") for value in values[1:]]
        extras = zip(self.extras, marked[len(self.spans) :], strict=True)
        values += [f"[{name}]" for name, is_in in extras if is_in]
        return f"{'' if self.is_column else 'rows with '}{self.term} {listed(values)}"


def partitions(rows: Observations, scores: Scores) -> list[Partition]:
    """Cut the rows by every variable that gives at least two cells."""
    period = None if rows.time is None else str(rows.time.name or "time")
    found = [
        _cut(name, "predictor", rows.column(name)) for name in rows.predictors if name != period
    ]
    if period is not None:
        found.append(_cut(period, "period", rows.time))
    if not (scores.one_sided or has_one_width(scores)):
        found.append(_cut("interval width", "width", pd.Series(_rounded(scores.width))))
    found.append(_cut(f"predicted {scores.centre_name}", "centre", pd.Series(scores.centre)))
    return [partition for partition in found if len(partition) > 1]


def has_one_width(scores: Scores) -> bool:
    """Tell whether nearly all widths differ by no more than single-precision rounding."""
    least, most = np.quantile(scores.width, [0.01, 0.99])
    return bool(most - least <= 1e-4 * most)


def _rounded(widths: Floats) -> Floats:
    """Keep five digits, so that widths which differ only by rounding share a cell."""
    unit = 10.0 ** (np.floor(np.log10(np.where(widths > 1e-290, widths, 1))) - 4)
    return np.asarray(np.round(widths / unit) * unit)


def _cut(term: str, source: str, column: pd.Series) -> Partition:
    numbers, factor = as_numbers(column), is_factor(column)
    known = np.isfinite(numbers)
    values, counts = np.unique(numbers[known], return_counts=True)
    cells = np.zeros(len(numbers), dtype=np.uint8)
    extras = []
    if factor:
        commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        starts = ends = values[np.sort(commonest[counts[commonest] >= FEWEST_ROWS])]
        cells[known] = np.searchsorted(starts, numbers[known])
        if len(starts) < len(values):
            cells[known & ~np.isin(numbers, starts)] = len(starts)
            extras.append("rare levels")
    else:
        starts, ends = _bins(values, counts)
        cells[known] = np.searchsorted(ends, numbers[known])
    if not known.all():
        cells[~known] = len(starts) + len(extras)
        extras.append("missing")
    # Only the starts and the last end must print distinctly. All the ends would take many digits.
    texts = written(like(column, np.concatenate([starts, ends[::-1]])), apart=len(starts) + 1)
    spans = list(zip(texts[: len(starts)], texts[len(starts) :][::-1], strict=True))
    return Partition(term, source, cells, spans, extras, factor)


def _bins(values: Floats, counts: Integers) -> tuple[Floats, Floats]:
    """Return the least and greatest value of bins that hold about equally many rows."""
    if not len(values):
        return values, values
    if len(values) <= _MOST_BINS:
        # Each value is a bin, but a rare one joins its neighbour's.
        position = np.maximum(np.cumsum(counts >= FEWEST_ROWS), 1)
    else:
        bins = np.clip(counts.sum() // _ROWS_PER_BIN, 2, _MOST_BINS)
        # Values are binned by their mid-rank, so that a common value has a bin to itself.
        position = np.floor((np.cumsum(counts) - counts / 2) / counts.sum() * bins)
    changes = np.flatnonzero(np.diff(position))
    return values[np.append(0, changes + 1)], values[np.append(changes, -1)]
