"""The reference page, from the docstrings of every public name."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import calibqr
from calibqr.sklearn import CGQRegressor

_SECTION = re.compile(r"^(\w+)\n-{3,}\n", re.MULTILINE)
_ORDER = [
    "cgqr",
    "clear",
    "Fit",
    "load",
    "Summary",
    "Control",
    "diagnose",
    "Diagnosis",
    "Shift",
    "compare",
    "cross_validate",
    "Comparison",
]


def _entries(body: str) -> str:
    """Turn `name : type` lines, each with an indented description, into a list."""
    items = []
    for entry in re.split(r"\n(?=\S)", body.strip()):
        head, _, description = entry.partition("\n")
        name, _, kind = head.partition(" : ")
        label = f"- `{name}`" + (f" ({kind})" if kind else "")
        items.append(label + (f": {' '.join(description.split())}" if description else ""))
    return "\n".join(items)


def _markdown(item: Any) -> str:
    lead, *sections = _SECTION.split((inspect.getdoc(item) or "").replace("``", "`"))
    parts = [lead.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        example = f"```pycon\n{body.strip()}\n```"
        parts += [f"**{title}**", example if title == "Examples" else _entries(body)]
    return "\n\n".join(parts)


def _call(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    bare = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    text = name + str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return f"```pycon\n{textwrap.fill(text, 96, subsequent_indent='    ')}\n```"


def _members(name: str, kind: type) -> Iterator[str]:
    ours = [base for base in kind.__mro__ if base.__module__.startswith("calibqr")]
    for member in dict.fromkeys(key for base in ours for key in vars(base)):
        value = getattr(kind, member, None)
        is_call = inspect.isroutine(value) and value.__module__.startswith("calibqr")
        if not member.startswith("_") and (is_call or isinstance(value, property)):
            yield f"### {name}.{member}"
            yield from [_call(member, value)] if is_call else []
            yield _markdown(value)


def reference_page() -> str:
    """Return the page as Markdown."""
    public = {name: getattr(calibqr, name) for name in dict.fromkeys(_ORDER + calibqr.__all__)}
    public["sklearn.CGQRegressor"] = CGQRegressor
    links = (f"[`{name}`](#{name.lower().replace('.', '')})" for name in public)
    parts = ["# Reference", "Taken from the docstrings by `make docs`.", " · ".join(links)]
    for name, item in public.items():
        parts.append(f"## {name}")
        if inspect.isfunction(item) or item in (calibqr.Control, CGQRegressor):
            parts.append(_call(name, item))
        parts.append(_markdown(item))
        if inspect.isclass(item):
            parts += _members(item.__name__, item)
    return "\n\n".join(parts) + "\n"
