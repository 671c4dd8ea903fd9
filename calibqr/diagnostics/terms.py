"""The table of terms that a summary leads with, and the curves that a report draws for them."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import weighted_quantile
from calibqr.design.design import Design
from calibqr.design.variables import MISSING_LABEL, Factor
from calibqr.diagnostics.marginal.averages import COLUMNS, Averages
from calibqr.diagnostics.marginal.residuals import Functional
from calibqr.diagnostics.marginal.table import USUAL_QUANTILES, with_limits
from calibqr.errors import CalibqrError
from calibqr.fitting.follow_up import for_integrals
from calibqr.fitting.state import FitState

COEFFICIENT = "coefficient"
LEADING_TERMS = 6
_MOST_ROWS = {"quantile": 10_000, "above": 10_000, "mean": 5_000}
_MANY_AT_FLOOR, _CONFIDENCE = 0.2, 0.95


def functionals_of(state: FitState) -> list[Functional]:
    """Return what a summary shows effects on. Quantiles say little of zeros, or if censored."""
    rows, outcome = state.trained_on().at_most(_MOST_ROWS["quantile"]), state.model.outcome
    if outcome.horizon is not None:
        seen = rows.y[np.isfinite(np.column_stack(rows.span)).all(axis=1)]
        times = [
            float(f"{time:.2g}")
            for time in np.quantile(seen if len(seen) else rows.y, [0.25, 0.5, 0.75])
        ]
        return [Functional("above", tuple(np.unique(np.clip(times, *outcome.reach)).tolist()))]
    if weighted_quantile(rows.y, _MANY_AT_FLOOR, rows.weights) <= outcome.floor:
        return [Functional("above", (outcome.floor,)), Functional("mean")]
    return [Functional("quantile", USUAL_QUANTILES)]


class Terms:
    """The effects of a fit's leading predictors, given the table of their `importance`."""

    def __init__(self, state: FitState, importance: pd.DataFrame) -> None:
        self._state, self._importance = state.for_marginal_effects(), importance

    @cached_property
    def _averages(self) -> list[Averages]:
        state = self._state
        if not state.design.fixed_predictors:
            return []
        return [
            Averages.of(
                for_integrals(state) if each.kind == "mean" else state, each, _MOST_ROWS[each.kind]
            )
            for each in functionals_of(state)
        ]

    @cached_property
    def importances(self) -> dict[str, float]:
        """The importance of each predictor, and of each term that is not only an interaction.

        A predictor with no term of its own has the greatest importance of a term that reads it.
        """
        found = dict(zip(self._importance["term"], self._importance["loss"], strict=True))
        by_name = dict[str, float]()
        for averages in self._averages[:1]:
            terms = self._state.design.terms, averages.view.design.terms.values()
            read = dict(zip(*terms, strict=True))
            alone = {names[0] for names in read.values() if len(names) == 1}
            for label, names in read.items():
                for name in names if len(names) == 1 else set(names) - alone:
                    by_name[name] = np.fmax(by_name.get(name, np.nan), found.get(label, np.nan))
                if len(names) > 1 and alone.intersection(names):
                    found.pop(label, None)
        return {name: float(loss) for name, loss in (found | by_name).items()}

    @cached_property
    def _names(self) -> tuple[list[str], list[str]]:
        """The leading predictors in the formula's order, and the others."""
        usual, many = self._averages[0].varying() if self._averages else ([], [])
        ranked = sorted(usual, key=lambda name: -np.nan_to_num(self.importances.get(name, 0)))
        return [x for x in usual if x in ranked[:LEADING_TERMS]], many + ranked[LEADING_TERMS:]

    @property
    def _shows_coefficients(self) -> bool:
        if self._state.choice.fitted_levels is None:
            return False
        return all(each.kind != "mean" for each in functionals_of(self._state))

    @property
    def others(self) -> tuple[str, ...]:
        """The predictors that the table leaves out."""
        return () if self._shows_coefficients else tuple(self._names[1])

    @property
    def references(self) -> dict[str, str]:
        """The level with which each factor's others are compared."""
        if self._shows_coefficients:
            return dict(_references(self._state.design, set(self.table["term"])))
        found = {name: self._averages[0].reference(name) for name in self._names[0]}
        return {name: level for name, level in found.items() if level is not None}

    @property
    def subject(self) -> str:
        """What the estimates are of: the response, or for coefficients its transformation."""
        name, link = self._state.design.response_name, self._state.model.outcome.link
        return link.applied_to(name) if self._shows_coefficients else name

    @property
    def rows(self) -> int:
        """The fewest rows on which an effect in the table is estimated."""
        if self._shows_coefficients:
            return len(self._state.final_rows()[1])
        return min((len(each.rows) for each in self._averages), default=0)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The effects, with the columns of `marginal_effects`; or a linear fit's coefficients."""
        if self._shows_coefficients:
            return _coefficients(self._state.choice.tables()["coefficients"])
        tables = []
        for name in self._names[0]:
            # A formula may be undefined once a predictor moves, as sqrt(x) is below 0.
            with contextlib.suppress(CalibqrError):
                tables += [each.table(name, None) for each in self._averages]
        table = pd.concat(tables or [pd.DataFrame(columns=COLUMNS)], ignore_index=True)
        kind = self._averages[0].functional.kind if self._averages else "quantile"
        return with_limits(table, _CONFIDENCE).drop(columns="by").rename(columns={"quantile": kind})

    def curves(self) -> tuple[str, list[pd.DataFrame]]:
        """Name what is drawn along each leading predictor, and return it with confidence bands."""
        if not self._averages:
            return "", []
        averages, curves = self._averages[-1], []
        level = len(averages.taus) // 2
        for name in self._names[0]:
            with contextlib.suppress(CalibqrError):
                curves.append(with_limits(averages.curve(name, level), _CONFIDENCE))
        response, kind = self._state.design.response_name, averages.functional.kind
        names = {"quantile": f"Median {response}", "mean": f"Mean {response}"}
        return names.get(kind, f"Chance of {response} above {averages.taus[level]:g}"), curves


def _references(design: Design, coefficients: set[str]) -> Iterator[tuple[str, str]]:
    """Yield each factor whose dummies are contrasts with one level, and that level."""
    for factor in (each for each in design.variables if isinstance(each, Factor)):
        label, level = factor.expression.label, factor.levels[factor.order[0]]
        if any(name.startswith(f"{label}[T.") for name in coefficients):
            yield label, level or MISSING_LABEL


def _coefficients(table: pd.DataFrame) -> pd.DataFrame:
    """Return the coefficients at the levels nearest the usual ones, among those that have them."""
    known = table.groupby("level")["estimate"].count()
    levels = known.index[known == known.max()].to_numpy()
    if len(levels) > len(USUAL_QUANTILES) + 1:
        levels = levels[np.abs(levels - np.array(USUAL_QUANTILES)[:, None]).argmin(axis=1)]
    table = table[table["level"].isin(levels)].rename(columns={"level": "quantile"})
    order = pd.factorize(table["term"])[0]
    table = table.iloc[np.lexsort((table["quantile"], order))].assign(contrast=COEFFICIENT)
    columns = ["term", "contrast", "quantile", "estimate", "std_error", "lower", "upper"]
    return table[columns].reset_index(drop=True)


def importance_of(name: str, importances: dict[str, Any], is_coefficient: bool) -> float:
    """Return the importance of a predictor, or of the term of a coefficient such as ``g[T.b]``."""
    spellings: Sequence[str] = [name, re.sub(r"\[[^\]]*\]", "", name)][: 1 + is_coefficient]
    return next((importances[each] for each in spellings if each in importances), np.nan)
