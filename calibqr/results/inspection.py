"""A fit's diagnosis, summary, plots and report: the way from its state to those layers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import STANDARD_LEVELS, central_levels
from calibqr.diagnostics import caveats
from calibqr.diagnostics import effects as fans
from calibqr.diagnostics.assessment import SHOWN_ROWS, assess
from calibqr.diagnostics.checks import Checks
from calibqr.diagnostics.conformal import interval_finding
from calibqr.diagnostics.findings import Finding
from calibqr.diagnostics.importance import importance_table
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.overview import Overview
from calibqr.diagnostics.scores import quantiles_of, score_forecast
from calibqr.diagnostics.skill import SKILL_ROWS, marginal_quantiles, skill_table
from calibqr.errors import CalibqrError, check_choice, check_levels, check_share, suggestion
from calibqr.files import PathLike, destination
from calibqr.results.diagnosis import Diagnosis
from calibqr.results.display import chart_of, field_values
from calibqr.results.state import FitState
from calibqr.results.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from calibqr.render.chart import Chart

_LEADING_PREDICTORS = 6


@dataclass(frozen=True)
class Inspection:
    """A fit and the rows to look at it on: `new`, or by default its own held-out rows."""

    state: FitState
    new: Any = None

    @cached_property
    def overview(self) -> Overview:
        """The facts that need no rows."""
        return self.state.overview()

    @cached_property
    def rows(self) -> Observations:
        """The rows that can be scored."""
        scored, design = self.state.scored(self.new), self.state.design
        sample = scored.sample
        rows = Observations(
            scored.label, design.response_name, sample.y, sample.frame, sample.positions,
            design.predictors, scored.index, sample.weights, sample.groups, scored.time,
            scored.left_out, scored.used,
        )  # fmt: skip
        rows.refuse_none()
        return rows

    def checks(self, level: float) -> Checks:
        """Score the rows, with the central interval at this level."""
        state, rows = self.state, self.rows
        low, high = central_levels(level)
        draws = state.tie_draws(len(rows))
        return Checks(rows, score_forecast(state.forecast, rows, draws, (low, high)))

    def diagnosis(self, level: float, remarks: Sequence[Finding] = ()) -> Diagnosis:
        """Run the checks, and add these findings to theirs."""
        state, rows, checks = self.state, self.rows, self.checks(level)
        findings, coverage, source = list(remarks), math.nan, state.audit.source
        # Held-out rows come from the training rows' range, unless they are later in time.
        if self.new is not None or rows.time is not None:
            trained_on = state.setup.counts["train"]
            findings += caveats.range_findings(rows, state.design.ranges, trained_on)
        if self.new is not None and not rows.used.get(source or ""):
            ends = state.intervals(rows.frame.take(rows.positions), level, warn=False)
            covered = ((ends["lower"] <= rows.y) & (rows.y <= ends["upper"])).to_numpy()
            coverage = checks.sampling.mean(covered)
            if source is not None and not any(rows.used.values()):
                sized_on = state.audit.cards[source].effective_size
                findings.append(interval_finding(checks, covered, sized_on))
        assessment = assess(checks, self._skill(), findings, {"interval_coverage": coverage})
        return Diagnosis(**field_values(assessment))

    def full_diagnosis(self) -> Diagnosis:
        """Return the diagnosis at the fit's own level, with the findings on its bounds."""
        plain = not self.state.setup.roles.keys() & {"weights", "groups"}
        remarks = caveats.bound_findings(self.overview.bounds, self.overview.eps, plain)
        return self.diagnosis(self.state.level, remarks)

    def _skill(self) -> pd.DataFrame | None:
        state, levels = self.state, np.array(STANDARD_LEVELS)
        if not state.design.predictors:
            return None
        some = self.rows.take(self.rows.subsample(SKILL_ROWS))
        known = state.part("train") if state.has_rows else self.rows
        baselines = {"marginal": marginal_quantiles(known.y, known.weights, levels)}
        if (line := state.linear_baseline()) is not None:
            baselines["linear"] = quantiles_of(line, some, levels)
        return skill_table(some, quantiles_of(state.forecast, some, levels), levels, baselines)

    @cached_property
    def importance(self) -> pd.DataFrame:
        """The loss that shuffling each term adds."""
        state = self.state
        return importance_table(state.forecast, self.rows, state.design.terms, state.seed)

    def leading(self) -> list[str]:
        """Return the predictors that matter most."""
        terms = self.state.design.terms
        return fans.leading_predictors(self.importance, terms, _LEADING_PREDICTORS)

    @cached_property
    def population(self) -> Observations:
        """The rows along which effects are drawn: unless others are given, the training rows."""
        if self.new is not None:
            return self.rows
        sample, design = self.state.part("train").at_most(SKILL_ROWS), self.state.design
        return Observations(
            "training", design.response_name, sample.y, sample.frame, sample.positions,
            design.predictors, pd.RangeIndex(len(sample)), sample.weights,
        )  # fmt: skip

    @cached_property
    def background(self) -> Observations:
        """The few of those rows over which effects are averaged."""
        return fans.background_rows(self.state.forecast, self.population)

    def effect(self, term: Any, quantiles: Any = fans.FAN_LEVELS) -> pd.DataFrame:
        """Return quantiles along a predictor, named by its column or by a term of it alone."""
        design = self.state.design
        known = design.terms | {name: (name,) for name in design.predictors}
        if not isinstance(term, str) or term not in known:
            raise CalibqrError(
                f"{term!r} is not a predictor of the formula.{suggestion(term, known)}"
            )
        if len(known[term]) != 1:
            raise CalibqrError(f"{term!r} is not one predictor. Ask for one of {known[term]}.")
        levels, column = check_levels(quantiles), self.population.column(known[term][0])
        return fans.effect_table(self.state.forecast, column, self.background, levels)

    def effect_chart(self, table: pd.DataFrame) -> "Chart":
        """Chart one effect."""
        from calibqr.render.term_charts import effect

        rows = self.population
        return effect(table, rows.response, rows.sample_phrase(fans.BACKGROUND_ROWS))

    @cached_property
    def widths(self) -> pd.DataFrame:
        """The two parts of the width of `interval()`, for a sample of the rows."""
        tidy = self.rows.frame.take(self.rows.positions[self.rows.subsample(SHOWN_ROWS)])
        return self.state.intervals(tidy, self.state.level, components=True, warn=False)

    def components_chart(self) -> "Chart":
        """Chart the two parts of the width."""
        from calibqr.render.term_charts import components

        return components(self.widths, self.state.level, self.rows.sample_phrase(SHOWN_ROWS))


def evaluate(state: FitState, new: Any, level: float) -> Diagnosis:
    """Check a fit on `new`, or on its own held-out rows."""
    return Inspection(state, new).diagnosis(check_share("level", level, 0.95))


def summarise(state: FitState) -> Summary:
    """Return a fit's summary."""
    looking = Inspection(state)
    checked = looking.full_diagnosis()
    return Summary(
        **field_values(looking.overview),
        checked_on=checked.label,
        findings=checked.findings,
        metrics={name: float(value) for name, value in checked.metrics.items()},
        skill=checked.skill,
        importance=looking.importance,
        effects=fans.effect_ranges([looking.effect(name) for name in looking.leading()]),
    )


def effects(state: FitState, term: Any, quantiles: Any) -> pd.DataFrame:
    """Return `term`, `value`, `level` and `quantile` along one predictor."""
    return Inspection(state).effect(term, quantiles)


def importance(state: FitState) -> pd.DataFrame:
    """Return `term`, and the share of `loss` added in all, by the `centre` and by the `spread`."""
    return Inspection(state).importance


def _effect_chart(
    looking: Inspection, term: Any = None, quantiles: Any = fans.FAN_LEVELS
) -> "Chart":
    if not looking.state.design.predictors:
        raise CalibqrError("The formula has no predictors, so there is no effect to plot.")
    name = looking.leading()[0] if term is None else term
    return looking.effect_chart(looking.effect(name, quantiles))


def plot(state: FitState, kind: str, ax: "Axes | None", **options: Any) -> "Axes":
    """Draw one of the report's figures."""
    from calibqr.render import calibration_charts, selection_charts, term_charts

    looking = Inspection(state)

    of_overview: dict[str, Callable[..., Chart]] = {
        "pareto": selection_charts.pareto,
        "training": selection_charts.training,
        "lambda": selection_charts.loss_along_lambda,
        "coefficients": term_charts.coefficient,
    }
    of_rows: dict[str, Callable[..., Chart]] = {
        "effects": _effect_chart,
        "importance": lambda looking, part="both": term_charts.importance(
            looking.importance, looking.rows.label, part
        ),
        "components": Inspection.components_chart,
    }
    kinds = calibration_charts.KINDS | of_overview | of_rows
    check_choice("kind", kind, kinds)
    subject: Any = looking
    if kind not in of_rows:
        subject = looking.overview if kind in of_overview else assess(looking.checks(state.level))
    return chart_of(kinds, kind, subject, options).on(ax)


def report(state: FitState, path: PathLike, data: Any) -> Path:
    """Write a fit's report, with the checks on `data` or on its own held-out rows."""
    from calibqr.render.page import write_fit
    from calibqr.render.sections import Drivers

    target, looking = destination(path), Inspection(state, data)
    tables = [looking.effect(name) for name in looking.leading()]
    has_two_parts = (looking.widths["epistemic"] > 0).any() or "lambda" in looking.overview.tables
    drivers = Drivers(
        looking.importance,
        fans.effect_ranges(tables),
        [looking.effect_chart(table) for table in tables if len(table)],
        [looking.components_chart()] if has_two_parts else [],
    )
    return write_fit(target, looking.overview, looking.full_diagnosis(), drivers)
