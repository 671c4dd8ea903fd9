"""A file's content as a plain tree, which migrations may change before any record is built."""

import dataclasses
import importlib
import types
import typing
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from calibqr.models.devices import require_torch
from calibqr.plain import RECORDS

# Records register themselves when their module loads. The objectives need torch.
RECORD_MODULES = (
    "linear.model",
    "network.model",
    "ensemble.ensemble",
    "clear.method",
    "objectives.maqr",
    "objectives.calipso",
    "objectives.qrt",
)


@dataclasses.dataclass
class Record:
    """A stored record that is not built yet."""

    name: str
    fields: dict[str, Any]


def records(node: Any, name: str | None = None) -> Iterator[dict[str, Any]]:
    """Yield the fields of a tree's records, or of those of one name, the innermost first."""
    children = node.fields if isinstance(node, Record) else node
    if isinstance(children, dict | list | tuple):
        for child in list(children.values() if isinstance(children, dict) else children):
            yield from records(child, name)
    if isinstance(node, Record) and name in (None, node.name):
        yield node.fields


def change_fields(
    tree: Any, renamed: dict[str, dict[str, str]], added: dict[str, dict[str, Any]]
) -> None:
    """Rename fields, and add new ones with values that keep an older record's behaviour."""
    for name in renamed.keys() | added.keys():
        for fields in records(tree, name):
            fields |= {new: fields.pop(old) for old, new in renamed.get(name, {}).items()}
            fields |= added.get(name, {})


def record_type(name: str) -> type:
    """Return the class that is stored under a name."""
    for module in RECORD_MODULES:
        if name not in RECORDS:
            if module.startswith("objectives."):
                require_torch(f"Opening a fit that holds a {name!r}")
            importlib.import_module(f"calibqr.models.{module}")
    return RECORDS[name]


@cache
def field_types(kind: type) -> dict[str, Any]:
    """Return the stored fields of a record, with their annotations."""
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind) if field.init}


def build(node: Any) -> Any:
    """Build the records of a tree. Each must have all of its fields, and values of their types."""
    if isinstance(node, list | tuple):
        return type(node)(map(build, node))
    if isinstance(node, dict):
        return {key: build(value) for key, value in node.items()}
    if not isinstance(node, Record):
        return node
    kind, fields = record_type(node.name), build(node.fields)
    # A default must not stand in for a field, or a missing migration would pass in silence.
    if odd := fields.keys() ^ field_types(kind).keys():
        raise ValueError(f"its {node.name} differs from the format in {sorted(odd)}")
    for name, annotation in field_types(kind).items():
        if not _is_of_type(fields[name], annotation):
            raise ValueError(f"the {name} of its {node.name} is not of the right kind")
    return kind(**fields)


def _is_of_type(value: Any, annotation: Any) -> bool:
    origin, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is Any:
        return True
    if origin in (types.UnionType, typing.Union):
        return any(_is_of_type(value, part) for part in parts)
    if hasattr(origin, "__value__"):  # numpy's NDArray is a type alias.
        return isinstance(value, np.ndarray)
    if getattr(origin, "_is_protocol", False):
        return dataclasses.is_dataclass(value)
    if not isinstance(value, (int, float) if origin is float else origin):
        return False
    if isinstance(value, dict):
        return all(all(map(_is_of_type, pair, parts)) for pair in value.items())
    if isinstance(value, tuple) and parts:
        parts = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(parts) == len(value) and all(map(_is_of_type, value, parts))
    return True
