"""How results show themselves: as text, in a notebook, as plain values, and as plots."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from calibqr.errors import CalibqrError, check_choice
from calibqr.render.outline import Outline
from calibqr.render.text import as_text

if TYPE_CHECKING:
    from calibqr.render.charts.chart import Chart


class Printable(ABC):
    """A record that prints as an R summary does."""

    @abstractmethod
    def _outline(self) -> Outline: ...

    def _values(self) -> dict[str, Any]:
        return field_values(self)

    def __repr__(self) -> str:
        return as_text(self._outline())

    def _repr_html_(self) -> str:
        from calibqr.render.html import as_fragment

        return as_fragment(self._outline())

    def to_dict(self) -> dict[str, Any]:
        """Return every attribute as plain values, ready for `json.dumps`.

        Returns
        -------
        dict
            A table becomes a list of records, and NaN or infinity becomes None.
        """
        return {name: _plain(value) for name, value in self._values().items()}


def field_values(record: Any) -> dict[str, Any]:
    """Return a dataclass's fields by name, without copying them."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        records = value.to_dict("records")
        if value.index.name is not None or not value.index.equals(pd.RangeIndex(len(value))):
            key = value.index.name if value.index.name not in (None, *value.columns) else "row"
            records = [{key: label} | row for label, row in zip(value.index, records, strict=True)]
        return _plain(records)
    if is_dataclass(value):
        return _plain(field_values(value))
    if isinstance(value, Mapping | pd.Series):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def chart_of(
    kinds: Mapping[str, Callable[..., "Chart"]], kind: str, subject: Any, options: dict[str, Any]
) -> "Chart":
    """Make one kind of chart, refusing options that it does not take."""
    check_choice("kind", kind, kinds)
    check_options(kinds[kind], kind, options)
    return kinds[kind](subject, **options)


def check_options(function: Callable[..., Any], kind: str, options: dict[str, Any]) -> None:
    """Refuse options that a plot's function does not take after its subject."""
    taken = list(inspect.signature(function).parameters)[1:]
    for option in options:
        if option not in taken:
            offer = f"It takes {' and '.join(taken)}." if taken else "It takes no options."
            raise CalibqrError(f"The {kind} plot has no option {option!r}. {offer}")
