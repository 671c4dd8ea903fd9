"""Limits on formulas and designs, far above real use, so that a mistake is refused at once."""

from collections.abc import Mapping

from calibqr.errors import CalibqrError

FORMULA_LENGTH = 200_000
NESTING = 50
TERMS = 10_000
TERM_PAIRS = 500_000  # The pairs of terms that expanding one formula may multiply.
INTERACTION_ORDER = 8
BASIS_COLUMNS = 100
DEGREE = 20
CONSTANT_LENGTH = 10_000
COLUMNS, CELLS = 20_000, 4_000_000_000
LINEAR_COLUMNS, LINEAR_CELLS = 5_000, 400_000_000

FEWEST_ROWS = 20
FEWEST_TRAINING_ROWS = 10
FEWEST_GROUPS = 5
FEWEST_EVENTS = 5


def check_size(widths: Mapping[str, int], rows: int | None, *, linear: bool = False) -> None:
    """Refuse a design whose terms, of these widths, are too many columns or numbers."""
    columns, cells = (LINEAR_COLUMNS, LINEAR_CELLS) if linear else (COLUMNS, CELLS)
    width = sum(widths.values())
    if width <= columns and width * (rows or 0) <= cells:
        return
    largest = max(widths, key=widths.__getitem__)
    size = f"{rows:,} training rows by " if rows else ""
    fewer_rows = " set max_rows=," if width <= columns else ""
    fix = 'use method="network", which needs no dummies' if linear else "use fewer terms"
    raise CalibqrError(
        f"The design is too large: {size}{width:,} columns, where the limit is "
        f"{columns:,} columns and {cells:,} numbers. The largest term is {largest!r}, with "
        f"{widths[largest]:,} of the columns. Leave it out,{fewer_rows} or {fix}."
    )
