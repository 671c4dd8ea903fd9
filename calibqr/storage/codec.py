"""Encoding records as JSON and plain arrays, and parsing those back into a plain tree."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from calibqr.errors import CalibqrError
from calibqr.plain import RECORDS
from calibqr.storage import pandas_codec
from calibqr.storage.tree import Record

ARRAY_KINDS = "biufmM"


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return `value` as JSON, adding its arrays to `arrays`. A JSON object is {tag: content}."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
        arrays.append(value)
        return {"array": len(arrays) - 1, "shape": list(value.shape)}
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    tag, content = _tag_and_content(value)
    return {tag: encode(content, arrays)}


def _tag_and_content(value: Any) -> tuple[str, list[Any]]:
    if isinstance(value, tuple):
        return "tuple", list(value)
    if isinstance(value, dict):
        return "dict", [list(pair) for pair in value.items()]
    if dataclasses.is_dataclass(value):
        for name, record in RECORDS.items():
            if type(value) is record:
                fields = (field.name for field in dataclasses.fields(value) if field.init)
                return "record", [name, {field: getattr(value, field) for field in fields}]
    if (parts := pandas_codec.take_apart(value)) is not None:
        return parts
    raise CalibqrError(
        f"A value of type {type(value).__name__} cannot be saved. If it is in the data's index, "
        "leave out rows=True, or fit on data.reset_index(drop=True)."
    )


_BUILDERS: dict[str, Callable[..., Any]] = pandas_codec.BUILDERS | {
    "tuple": lambda *items: items,
    "dict": lambda *pairs: dict(pairs),
    "record": Record,
}


def parse(node: Any, array: Callable[[int], np.ndarray]) -> Any:
    """Invert `encode`, but leave each record as its name and fields. `array` loads an array."""
    if isinstance(node, list):
        return [parse(item, array) for item in node]
    if not isinstance(node, dict):
        return node
    if "array" in node:
        found = array(node["array"])
        # Formats 1 and 2 do not record the shapes.
        if list(found.shape) != node.get("shape", list(found.shape)):
            raise ValueError(f"its array {node['array']} has another shape than it was saved with")
        return found
    ((tag, content),) = node.items()
    if tag == "float":
        return float(content)
    return _BUILDERS[tag](*parse(content, array))
