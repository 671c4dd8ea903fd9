"""The coefficients of a linear fit."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from calibqr.errors import CalibqrError, counted, suggestion
from calibqr.phrases import listed, number, p_value
from calibqr.render.blocks import Block, Folded, Panels, Table
from calibqr.render.methods.view import View

if TYPE_CHECKING:
    from calibqr.render.charts.chart import Chart

_MOST_COEFFICIENTS, _MOST_PANELS = 40, 6


class Coefficients(View):
    """A row per level and term, with its estimate, standard error, test and limits."""

    method = "linear"

    @property
    def _terms(self) -> list[str]:
        return sorted(self.table["term"].unique(), key=lambda term: term.strip("()") == "Intercept")

    def chart(self, term: str | None = None) -> "Chart":
        """Chart one coefficient across the levels, by default the first slope."""
        from calibqr.render.charts.terms import coefficient

        known = self._terms
        term = known[0] if term is None else term
        if term not in known:
            raise CalibqrError(
                f"There is no coefficient {term!r}.{suggestion(term, known)} See params.index."
            )
        rows = counted(self.overview.rows["train"], "training row")
        return coefficient(self.table[self.table["term"] == term], rows)

    def printed(self) -> list[Table]:
        """Return the coefficients at up to five levels."""
        return self._tables(most_levels=5)

    def opening_sections(self) -> dict[str, list[Block]]:
        """Return the coefficients, which are what a linear fit is made for."""
        terms = self._terms
        shown = terms[:_MOST_PANELS]
        note = f"The first {len(shown)} of {len(terms):,} coefficients." if shown != terms else ""
        blocks: list[Block] = [
            Panels([self.chart(term) for term in shown], note),
            Folded("Coefficients at each level", self._tables(most_levels=21)),
        ]
        return {"Coefficients": blocks}

    def _tables(self, most_levels: int) -> list[Table]:
        """Return R's table for each level; if they are many, for those nearest 0.1, 0.5 and 0.9."""
        by_level = dict(list(self.table.groupby("level")))
        levels = np.array(list(by_level))
        if len(levels) > most_levels:
            levels = np.unique(
                levels[np.abs(levels - np.array([[0.1], [0.5], [0.9]])).argmin(axis=1)]
            )
        header = ["", "Estimate", "Std. Error", "t value", "Pr(>|t|)"]
        tables = []
        for level in levels:
            rows = list(map(_cells, by_level[level].head(_MOST_COEFFICIENTS).itertuples()))
            hidden = []
            if len(rows) < len(by_level[level]):
                hidden.append(counted(len(by_level[level]) - len(rows), "more coefficient"))
            if level == levels[-1] and len(levels) < len(by_level):
                hidden.append(counted(len(by_level) - len(levels), "more level"))
            note = f"See params and conf_int() for {listed(hidden)}." if hidden else ""
            tables.append(Table(f"Coefficients at tau = {level:g}", header, rows, "lrrrr", note))
        return tables


def _cells(row: pd.Series) -> list[str]:
    t = "NA" if math.isnan(row.t) else f"{row.t:z.2f}"
    return [row.term, number(row.estimate, 5), number(row.std_error, 4), t, p_value(row.p)]
