"""Printouts in the manner of R's summaries."""

import textwrap
import unicodedata

import pandas as pd

from calibqr.diagnostics.findings import passed_in_words
from calibqr.phrases import printable, shortened
from calibqr.render.blocks import COLUMNS, Prose, Table
from calibqr.render.outline import Outline

_WIDEST_CELL, _NAMES = 60, 14
_MARKS = {"fail": "!", "note": "-", "unknown": "?", "pass": "+"}
_MEANINGS = {"fail": "fails", "note": "note", "unknown": "too few rows", "pass": "passes"}


def as_text(outline: Outline) -> str:
    """Lay out an outline in a fixed-width font."""
    facts = [line for name, x in outline.facts.items() for line in _wrapped(x, f"{name}: ", 2)]
    blocks, details = (
        [_prose(b) if isinstance(b, Prose) else _table(b) for b in each]
        for each in (outline.blocks, outline.details)
    )
    verdicts = [
        line
        for name, texts in outline.verdicts.items()
        for at, text in enumerate(texts)
        for line in _wrapped(text, ("" if at else f"{name}:").ljust(_NAMES), _NAMES)
    ]
    paragraphs = [[outline.title], facts, _findings(outline.findings), *blocks, verdicts, *details]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs if lines)


def _wrapped(text: str, first: str, indent: int) -> list[str]:
    wrapper = textwrap.TextWrapper(
        max(COLUMNS, indent + 40),
        first,
        " " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return wrapper.wrap(text) or [first.rstrip()]


def _findings(findings: pd.DataFrame) -> list[str]:
    lines = []
    for row in findings[findings["verdict"] != "pass"].itertuples():
        lines += _wrapped(row.message, f"  {_MARKS[row.verdict]} ", 4)
    for sentence in passed_in_words(findings):
        lines += _wrapped(sentence, "  + ", 4)
    marks = (
        f"{mark} {_MEANINGS[key]}"
        for key, mark in _MARKS.items()
        if (findings["verdict"] == key).any()
    )
    return [f"Findings ({', '.join(marks)})", *lines] if lines else []


def _prose(prose: Prose) -> list[str]:
    return [prose.title, *(line for text in prose.sentences for line in _wrapped(text, "  ", 2))]


def _table(table: Table) -> list[str]:
    # The last cell can wrap instead.
    rows = [
        [*(shortened(cell, _WIDEST_CELL) for cell in row[:-1]), row[-1]]
        for row in ([table.header, *table.rows] if table.header else table.rows)
    ]
    widths = [max(map(display_width, column)) for column in zip(*rows, strict=True)]
    lines = _wrapped(table.title, "", 0)
    for row in rows:
        cells = [_padded(*cell) for cell in zip(row, widths, table.align, strict=True)]
        if table.align.endswith("l"):
            start = "  " + "".join(f"{cell}   " for cell in cells[:-1])
            lines += _wrapped(row[-1], start, display_width(start))
        else:
            lines.append(("  " + "   ".join(cells)).rstrip())
    return lines + (_wrapped(table.note, "  ", 2) if table.note else [])


def display_width(text: str) -> int:
    """Return the columns that text takes in a fixed-width font."""
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def _padded(text: str, width: int, side: str) -> str:
    gap = " " * (width - display_width(text))
    return text + gap if side == "l" else gap + text
