"""Column names as a formula spells them."""

import re
import unicodedata
from collections.abc import Iterable

# Anything but spaces and ASCII punctuation, so that names in every script need no quoting.
NAME = r"[^\s\x00-\x2d/:-@\[-^`{-\x7f]+"


def spell(name: str) -> str:
    """Return a column's name as a formula must have it."""
    if re.fullmatch(NAME, name) and not re.match(r"\.?[0-9]|\.$", name):
        return name
    return "`{}`".format(re.sub(r"([`\\])", r"\\\1", name))


def crossed_names(label: str) -> list[str]:
    """Return the columns that a label such as "a:b" crosses, or none if it is no such label."""
    spelt = re.findall(rf"{NAME}|`(?:[^`\\]|\\.)*`", label)
    if len(spelt) < 2 or ":".join(spelt) != label:
        return []
    return [re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] == "`" else name for name in spelt]


def bare(name: str) -> str:
    """Return a name with composed accents, and without a byte order mark or outer spaces."""
    return unicodedata.normalize("NFC", name).lstrip("\ufeff").strip()


def as_spelt(name: str, known: Iterable[object]) -> str:
    """Return the known name that equals `name`, exactly or else when both are `bare`.

    With no such name, or several, return `name` itself.
    """
    labels = [str(label) for label in known]
    matches = [] if name in labels else [label for label in labels if bare(label) == bare(name)]
    return matches[0] if len(matches) == 1 else name
