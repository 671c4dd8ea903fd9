"""The diagnostics of a fit: its assessment, importance and effects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import STANDARD_LEVELS, central_levels
from calibqr.conformal.predictor import Predictor
from calibqr.data.folds import train_and_test
from calibqr.data.rows import Rows
from calibqr.diagnostics.assessment import SHOWN_ROWS, Assessment, assess, measure, reported
from calibqr.diagnostics.baselines import trained_lines
from calibqr.diagnostics.checks import caveats
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.checks.interval import interval_finding
from calibqr.diagnostics.checks.mean import mean_finding
from calibqr.diagnostics.checks.monotone import constraint_findings
from calibqr.diagnostics.description import describe
from calibqr.diagnostics.explain import effects as fans
from calibqr.diagnostics.explain.dependence import Dependence
from calibqr.diagnostics.explain.importance import IMPORTANCE_COLUMNS, importance_table
from calibqr.diagnostics.explain.predictors import columns_by_term
from calibqr.diagnostics.findings import Finding, as_table, records
from calibqr.diagnostics.fitted_rows import (
    checks_of,
    intervals_of,
    new_rows,
    outcome_for,
    own_rows,
    predictors_for,
    unlabelled_rows,
)
from calibqr.diagnostics.groups import case_findings
from calibqr.diagnostics.influence import training_influence, width_influence
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.overview import Overview
from calibqr.diagnostics.scores import FrameForecast, quantiles_of, score_forecast
from calibqr.diagnostics.shift import ColumnProfile, profile_of, shift_finding, shift_table
from calibqr.diagnostics.skill import SKILL_ROWS, censored_skill, marginal_quantiles, skill_table
from calibqr.diagnostics.survival import survival_table
from calibqr.diagnostics.terms import Terms
from calibqr.errors import CalibqrError, check_levels
from calibqr.fitting.state import FitState
from calibqr.models.scoring import tie_draws
from calibqr.phrases import listed
from calibqr.plain import Floats, stored

if TYPE_CHECKING:
    from calibqr.diagnostics.evidence import Evidence

_LEADING_PREDICTORS = 6


@stored("predictor tables")
@dataclass(frozen=True)
class PredictorTables:
    """What a summary shows of the predictors, and `notes` on any part that is left out."""

    importance: pd.DataFrame
    effects: list[pd.DataFrame]
    ranges: pd.DataFrame
    notes: tuple[str, ...]


@stored("term table")
@dataclass(frozen=True)
class TermTable:
    """The effects that a summary leads with, as `Summary.terms`.

    It also has the `importances` of predictors and terms, each factor's level of reference, the
    `others` that are left out, the number of `rows` behind the estimates, and their `subject`.
    """

    table: pd.DataFrame
    importances: dict[str, float]
    references: dict[str, str]
    others: tuple[str, ...]
    rows: int
    subject: str = ""


def _left_out(refused: dict[str | None, CalibqrError]) -> tuple[str, ...]:
    """Say which effects could not be computed. The key None stands for the importances."""
    if not refused:
        return ()
    names = [name for name in refused if name is not None]
    effects = f"the effect{'s' * (len(names) > 1)} of {listed(names, _LEADING_PREDICTORS)}"
    parts = ["the importances"] * (None in refused) + [effects] * bool(names)
    return (
        f"This leaves out {listed(parts)}, for which the values of different rows are mixed. "
        f"On those, {next(iter(refused.values()))} To see them, put the function's result in a "
        "column and fit on that.",
    )


@dataclass(frozen=True)
class Inspection:
    """A fit and the rows to check it on: `new`, or by default its own held-out rows.

    A fit that was saved without its rows brings what was `stored` of them. The `level` of the
    intervals is by default the fit's own.
    """

    state: FitState
    new: Any = None
    stored: "Evidence | None" = None
    level: float | None = None

    @cached_property
    def profile(self) -> dict[str, ColumnProfile] | None:
        """What the fitted rows are like; None if an older file does not say."""
        return (
            self.stored.profile
            if self.stored
            else profile_of(self.state)
            if self.state.has_rows
            else None
        )

    @cached_property
    def _terms(self) -> Terms:
        own = self if self.new is None else Inspection(self.state)
        try:
            return Terms(self.state, own.importance)
        except CalibqrError:  # A function from `context` may refuse shuffled columns.
            return Terms(self.state, pd.DataFrame(columns=IMPORTANCE_COLUMNS))

    @cached_property
    def terms(self) -> TermTable:
        """The effects of the leading predictors, which do not depend on the rows checked."""
        if not self.state.has_rows:
            return self.stored.terms if self.stored else TermTable(pd.DataFrame(), {}, {}, (), 0)
        own = self._terms
        return TermTable(*(getattr(own, field.name) for field in fields(TermTable)))

    @cached_property
    def curves(self) -> tuple[str, list[pd.DataFrame]]:
        """What is drawn along each leading predictor, and a table of it for each."""
        if not self.state.has_rows:
            return self.stored.curves if self.stored else ("", [])
        return self._terms.curves()

    def shift(self) -> tuple[pd.DataFrame, Finding, int]:
        """Compare new rows that have no responses with the fitted ones, and count them."""
        if self.profile is None:
            raise CalibqrError(
                "These rows have no responses, so they can only be checked for shift, and this "
                "file is too old to say what the fitted rows were like. Fit and save it again."
            )
        if not len(rows := unlabelled_rows(self.state, self.new)):
            raise CalibqrError("There are no rows to check.")
        table = shift_table(self.state, self.profile, rows)
        return table, shift_finding(table, len(rows)), len(rows)

    def _with_shift(self, assessed: Assessment) -> Assessment:
        """Add the check for shift. Where the responses show no fault, a shift is only a note."""
        if self.new is None or not self.profile:
            return assessed
        rows: Rows = self.rows
        if any(self.rows.left_out.values()):  # Those with a new level count too.
            every = np.arange(len(rows.frame))
            rows = Rows(frame=rows.frame, positions=every, y=np.full(len(every), np.nan))
        table = shift_table(self.state, self.profile, rows)
        found, others = shift_finding(table, len(rows)), records(assessed.findings)
        if found.verdict == "fail" and all(each.verdict != "fail" for each in others):
            found = found._replace(verdict="note")
        return replace(assessed, shift=table, findings=as_table([*others, found]))

    @cached_property
    def overview(self) -> Overview:
        """The overview of the fit, which does not depend on the rows checked."""
        state, source = self.state, self.state.audit.source
        overview = describe(state, self.level or state.level)
        if source and "time" in state.setup.roles and state.has_rows:
            # The bounds take a drift for correlation, but a perfect model's errors do not drift.
            own = self if self.new is None else Inspection(state)
            floor = measure(own.checks(state.level))["noise_floor"]
            overview.scores.loc["noise_floor", state.setup.label(source)] = floor
        return overview

    @cached_property
    def rows(self) -> Observations:
        """The rows that can be scored."""
        if self.new is not None:
            return new_rows(self.state, self.new)
        rows = own_rows(self.state, self.state.audit.source or "train")
        if rows.folds is None or rows.time is None:
            return rows
        # The first folds in time trained on under half the rows, and the fit lacks their faults.
        return rows.take(rows.folds >= rows.folds.max() // 2)

    @cached_property
    def predictors(self) -> tuple[Predictor, ...]:
        """The `Predictor` for the rows, or one for each fold."""
        return predictors_for(self.state, self.rows)

    @property
    def forecasts(self) -> list[FrameForecast]:
        """The forecast function of each `Predictor`."""
        return [predictor.forecast for predictor in self.predictors]

    def checks(self, level: float) -> Checks:
        """Score the rows, and their `interval()` at this level."""
        state, rows = self.state, self.rows
        low, high = central_levels(level)
        draws = tie_draws(len(rows), state.seed)
        scores = score_forecast(
            self.forecasts, rows, draws, (low, high), state.choice.fitted_levels
        )
        if state.conformalization is not None:
            # Every level is then calibrated, whether or not it has a line.
            scores = replace(scores, fitted=None)
        return checks_of(self.predictors, rows, scores, level)

    def assessment(self, level: float, remarks: Sequence[Finding] = ()) -> Assessment:
        """Run the checks, and add the `remarks` to their findings."""
        state, rows, checks = self.state, self.rows, self.checks(level)
        findings, coverage, source = list[Finding](), math.nan, state.audit.source
        if not checks.scores.exact:
            findings += [*remarks, *constraint_findings(self.predictors, rows)]
        # The mean is judged by residuals, which censored rows do not have.
        if not checks.scores.exact and rows.ends is None and state.model.outcome.horizon is None:
            on_mean = mean_finding(checks, self.forecasts)
            if on_mean.verdict in ("fail", "note") or not rows.used.get("conformalize"):
                findings.append(on_mean)
        findings += caveats.limit_findings(rows, state.model.outcome)
        if self.new is not None and not state.has_rows:
            findings.append(caveats.UNKNOWN_REUSE)
        # Held-out rows come from the training rows' range, unless they are later in time.
        if self.new is not None or rows.time is not None:
            trained_on = state.setup.counts["train"]
            findings += caveats.range_findings(rows, self.predictors[0].design, trained_on)
        # On the rows that sized it, interval() has its nominal coverage by construction.
        if self.new is not None and not any(map(rows.used.get, (source or "", "conformalize"))):
            coverage = checks.coverage(checks.covered)
            if source is not None and not any(rows.used.values()):
                sized_on = state.audit.cards[source].effective_size
                findings.append(interval_finding(checks, sized_on))
        width = checks.sampling.mean(checks.band.upper - checks.band.lower)
        metrics = {"interval_coverage": coverage, "interval_width": width}
        assessed = assess(checks, self._skill(checks), findings, metrics)
        return self._with_shift(reported(assessed, outcome_for(state, rows)))

    @cached_property
    def checked(self) -> Assessment:
        """The diagnosis at the `level`, with the findings on its own rows."""
        state, remarks = self.state, []
        if self.new is None and "censored" not in state.setup.counts:
            remarks += training_influence(state) + width_influence(state, self.rows)
        if self.new is None:
            remarks += case_findings(state)
        return self.assessment(self.level or state.level, remarks)

    def _skill(self, checks: Checks) -> pd.DataFrame | None:
        state, levels = self.state, np.array(STANDARD_LEVELS)
        if not state.design.fixed_predictors:
            return None
        some = self.rows.at_most(SKILL_ROWS)
        known = state.part("train") if state.has_rows else self.rows
        if self.rows.ends is not None:
            return censored_skill(self.rows, checks.scores.pinball, known, state.model.outcome)
        known = known if known.ends is None else self.rows
        baselines = {"marginal": marginal_quantiles(known.y, known.weights, levels)}
        # The baseline has no effects of groups, so it is fair only where the fit uses none either.
        are_new = self.new is None and state.effects_saw(state.audit.source)
        has_line = state.choice.may_beat_a_line and (are_new or not state.design.groupings)
        has_line &= state.has_rows and state.model.outcome.horizon is None
        if has_line and (lines := self._lines(some, levels)) is not None:
            baselines["linear"] = lines
        return skill_table(some, quantiles_of(self.forecasts, some, levels), levels, baselines)

    def _lines(self, rows: Observations, levels: Floats) -> Floats | None:
        """Return each row's quantiles by lines that trained on the same rows as its model."""
        train, folds = self.state.part("train"), self.state.kept_rows().folds
        if rows.folds is None or folds is None:
            return trained_lines(train, rows, levels)
        quantiles = np.empty((len(rows), len(levels)))
        for fold, (trained, _) in enumerate(train_and_test(folds, train.time is not None)):
            own = rows.folds == fold
            if (lines := trained_lines(train.take(trained), rows.take(own), levels)) is None:
                return None
            quantiles[own] = lines
        return quantiles

    @cached_property
    def importance(self) -> pd.DataFrame:
        """The loss that shuffling each term adds."""
        state = self.state
        return importance_table(self.forecasts, self.rows, state.design.terms, state.seed)

    def leading(self) -> list[str]:
        """Return the predictors that matter most."""
        terms = columns_by_term(self.state.design)
        return fans.leading_predictors(self.importance["term"], terms, _LEADING_PREDICTORS)

    @cached_property
    def tables(self) -> PredictorTables:
        """The importances and the leading effects, without any that cannot be computed.

        They mix the values of different rows, which a function from `context` may refuse.
        """
        design, refused = self.state.design, dict[str | None, CalibqrError]()

        def attempt(name: str | None) -> pd.DataFrame | None:
            try:
                return self.importance if name is None else self.effect(name)
            except CalibqrError as error:
                if not design.context_functions:
                    raise
                refused[name] = error
                return None

        terms, importance = columns_by_term(design), attempt(None)
        ranked = design.terms if importance is None else importance["term"]
        names = fans.leading_predictors(ranked, terms, _LEADING_PREDICTORS)
        effects = [table for table in map(attempt, names) if table is not None]
        if importance is None:
            importance = pd.DataFrame(columns=IMPORTANCE_COLUMNS)
        return PredictorTables(importance, effects, fans.effect_ranges(effects), _left_out(refused))

    @cached_property
    def population(self) -> Observations:
        """The rows along which effects are drawn: unless others are given, the training rows."""
        if self.new is not None or not self.state.has_rows:
            return self.rows
        return own_rows(self.state, "train").at_most(SKILL_ROWS)

    @cached_property
    def background(self) -> Observations:
        """The sample of the `population` over which effects are averaged."""
        return fans.background_rows(self.state.final.forecast, self.population)

    def effect(
        self, term: Any, quantiles: Any = fans.FAN_LEVELS, by: Any = None, at: Any = None
    ) -> pd.DataFrame:
        """Return quantiles along a predictor, named by its column or by a term of it alone."""
        dependence = Dependence.of(self.state, self.population, self.background, term, by, at)
        return dependence.table(check_levels(quantiles))

    def survival(self, by: Any = None) -> pd.DataFrame:
        """Return the predicted and the observed survival of the rows, within each group of `by`."""
        return survival_table(self.forecasts, self.rows, by)

    @cached_property
    def widths(self) -> pd.DataFrame:
        """The two parts of the width of `interval()` for some rows, if the method splits it."""
        if not self.state.choice.splits_width:
            return pd.DataFrame()
        rows, level = self.rows.at_most(SHOWN_ROWS), self.level or self.state.level
        table = intervals_of(self.predictors, rows, level, True)
        parts = table.loc[np.isfinite(table["epistemic"]), ["aleatoric", "epistemic"]]
        return parts.sort_values("aleatoric", ignore_index=True)
