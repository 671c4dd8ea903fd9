"""Average marginal effects of a fit: the rows averaged over, the terms, and the estimates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import effective_size
from calibqr.calibration.normal import normal_score
from calibqr.calibration.sampling import Sampling
from calibqr.data.cleaning import with_column
from calibqr.data.frames import listing
from calibqr.diagnostics.columns import as_numbers, is_factor, like, written
from calibqr.diagnostics.explain import predictors
from calibqr.diagnostics.explain.effects import levels_of
from calibqr.diagnostics.marginal.checked import MOST_ROWS, averaged_rows, checked_rows, is_linear
from calibqr.diagnostics.marginal.cluster_level import SieveRegression, is_cluster_level
from calibqr.diagnostics.marginal.contrasts import Contrast, contrasts_of, known_values
from calibqr.diagnostics.marginal.debiased import OneStep
from calibqr.diagnostics.marginal.delta import DeltaMethod
from calibqr.diagnostics.marginal.estimator import Estimates, Estimator
from calibqr.diagnostics.marginal.penalties import operations
from calibqr.diagnostics.marginal.residuals import Checked, Functional, Residuals, jumps
from calibqr.diagnostics.marginal.sieve import MOST_LEVELS, Sieve
from calibqr.errors import CalibqrError, counted, warn
from calibqr.fitting.follow_up import NEGLIGIBLE, unseen_chances, warn_of_restriction
from calibqr.fitting.state import FitState
from calibqr.models.linear.model import LinearModel
from calibqr.models.sample import Sample
from calibqr.plain import Flags, Floats

_SCORED_ROWS, _USUAL_LEVELS = 2_000, 30
_FEWEST_BEYOND, _ROWS_PER_COLUMN, _NOTABLE_DESIGN_EFFECT = 10, 4, 2
_CURVE_ROWS, _CURVE_POINTS = 200, 15
_MINUTE_OF_WORK = 7e11  # In multiplications, on a laptop.
COLUMNS = ["term", "contrast", "by", "quantile", "estimate", "std_error", "df"]


@dataclass(frozen=True)
class Averages:
    """The effects on a `functional`, of the predictors of `view`, over `rows`."""

    state: FitState
    rows: Sample
    view: predictors.Predictors
    clean: pd.DataFrame
    functional: Functional

    @classmethod
    def of(cls, state: FitState, functional: Functional, most: int = MOST_ROWS) -> Self:
        """Prepare the averages, treating each step function in the formula as a predictor."""
        are_lines = functional.kind == "quantile" and is_linear(state)
        design, rows = state.design, averaged_rows(state, most, are_lines)
        if not design.predictors:
            raise CalibqrError("The formula has no predictors, so there is no effect to estimate.")
        view, clean = predictors.Predictors.of(design, predictors.jumps(design), rows.table())
        return cls(state, rows, view, clean, functional)

    @property
    def taus(self) -> tuple[float, ...]:
        """The levels of the functional."""
        return self.functional.levels

    @property
    def _are_lines(self) -> bool:
        return self.functional.kind == "quantile" and is_linear(self.state)

    def following(self, term: Any) -> Self:
        """Treat a computed term such as ``log(x)`` as a predictor, so its effect is per unit."""
        design, derived = self.state.design, self.view.derived
        label = predictors.standard_spelling(term) if isinstance(term, str) else ""
        asked = predictors.single_variables(design).get(label)
        factors = {column.name for column in design.factor_columns}
        if asked is None or label in derived or factors.issuperset(asked.columns):
            return self
        view, clean = predictors.Predictors.of(design, [*derived.values(), asked], self.clean)
        if shared := [name for name in asked.columns if name in view.names]:
            raise CalibqrError(
                f"{label} cannot change alone, since other terms use {shared[0]!r} too. Ask for "
                f"the effect of {shared[0]!r}, which moves them all."
            )
        return replace(self, view=view, clean=clean)

    def predictor(self, name: Any, argument: str = "term") -> str:
        """Return the predictor that a column or a term stands for."""
        view, design = self.view, self.state.design
        raw_columns = design.terms | {name: (name,) for name in design.predictors}
        raw_columns |= {each.label: each.columns for each in predictors.cycles(design)}
        known: dict[str, tuple[str, ...]] = {name: (name,) for name in (*raw_columns, *view.names)}
        for label, read in zip(design.terms, view.design.terms.values(), strict=True):
            known[label] = tuple(name for name in read if name in view.names) or (label,)
        if (found := predictors.look_up(name, known, argument)) in view.names:
            return found
        derived = {name: view.derived[name] for name in view.names if name in view.derived}
        steps = [name for name, each in derived.items() if {*each.columns} & {*raw_columns[found]}]
        fix = f"Ask for {listing(steps)}." if steps else "See effects() for its steps."
        problem = "be differentiated" if argument == "term" else f"serve as {argument}"
        raise CalibqrError(
            f"{found!r} cannot {problem}: the formula uses it only through a step function. {fix}"
        )

    def varying(self) -> tuple[list[str], list[str]]:
        """Return the predictors that vary and are no offsets; apart, the factors of many levels."""
        design = self.view.design
        names = [name for name in self.view.names if name in design.columns_besides_offsets]
        counts = {name: len(known_values(design, self.clean[name])) for name in names}
        many = [n for n in names if is_factor(self.clean[n]) and counts[n] > _USUAL_LEVELS]
        return [name for name in names if counts[name] > 1 and name not in many], many

    def every_term(self) -> list[str]:
        """Return the predictors whose effects are given by default."""
        usual, many = self.varying()
        if many:
            warn(
                f"Factors of over {_USUAL_LEVELS} levels are left out: {listing(many)}. Name one "
                "as the term to get its contrasts."
            )
        return usual

    def reference(self, term: str) -> str | None:
        """Return the level that a predictor's others are compared with; None for a slope."""
        levels = known_values(self.view.design, column := self.clean[term])
        return written(like(column, levels))[0] if is_factor(column) or len(levels) == 2 else None

    def curve(self, term: str, level: int) -> pd.DataFrame:
        """Return the average at one level with every row set to each of a predictor's values."""
        column, some = self.clean[term], self.rows.subsample(_CURVE_ROWS)
        points = known_values(self.view.design, column)
        if not is_factor(column) and len(points) > _CURVE_POINTS:
            ends = np.nanquantile(as_numbers(column), [0.02, 0.98])
            low, high = ends if ends[0] < ends[1] else points[[0, -1]]
            aims = np.linspace(low, high, _CURVE_POINTS)
            points = np.unique(points[np.searchsorted(points, aims).clip(max=len(points) - 1)])
        values, clean = like(column, points), self.clean.take(np.tile(some, len(points)))
        clean = with_column(clean.reset_index(drop=True), term, values.array.repeat(len(some)))
        estimator = self._lines if self._are_lines else self.one_step(term, None)
        found = (
            estimator.for_rows(clean)
            if isinstance(estimator, OneStep)
            else estimator.estimates(clean)
        )
        weights = np.ones(len(some)) if self.rows.weights is None else self.rows.weights[some]
        records = []
        for own in np.eye(len(points)):
            shares = np.kron(own, weights / weights.sum())
            variance, freedom = estimator.variance(level, found.gradients(shares)[level])
            records.append(
                (shares[shares > 0] @ found.values[shares > 0, level], variance**0.5, freedom)
            )
        table = pd.DataFrame(records, columns=["estimate", "std_error", "df"])
        return table.assign(term=term, value=values.array).dropna(subset="estimate")

    def table(self, term: str, by: str | None) -> pd.DataFrame:
        """Return a row per contrast, level of `by` and quantile, with the `COLUMNS`."""
        column, is_smooth = self.clean[term], self._are_lines
        if is_factor(column) and column.nunique() > MOST_LEVELS:
            raise CalibqrError(
                f"{term!r} has {column.nunique():,} levels, and the limit for contrasts is "
                f"{MOST_LEVELS}. Join the rare levels into one."
            )
        contrasts, subsets = contrasts_of(self.view.design, column, is_smooth), self._subsets(by)
        estimator = self._lines if is_smooth else self.one_step(term, by)
        # A factor's contrasts all start from the same reference.
        low = estimator.estimates(with_column(self.clean, term, contrasts[0].low))
        records = []
        for contrast in contrasts:
            high = estimator.estimates(with_column(self.clean, term, contrast.high))
            _refuse_undefined(term, contrast, high.values - low.values)
            for level, is_inside in subsets:
                figures = self._averaged(estimator, contrast, low, high, is_inside)
                records += [(term, contrast.label, level, *each) for each in figures]
        return pd.DataFrame(records, columns=COLUMNS)

    def warn_of_far_levels(self) -> None:
        """Warn where too few rows lie beyond a quantile for a normal approximation."""
        size = replace(self.rows, groups=None).effective_size
        if far := [tau for tau in self.taus if size * min(tau, 1 - tau) < _FEWEST_BEYOND - 1e-9]:
            warn(
                f"Of {counted(len(self.rows))}, fewer than {_FEWEST_BEYOND} are expected beyond "
                f"the quantile at {listing(far)}, so the intervals there are rough. Ask for "
                "quantiles nearer the median."
            )

    def warn_of_rare_events(self) -> None:
        """Warn where too few rows lie on one side of a value for a normal approximation."""
        low, high = self.rows.span
        sides = {t: min(np.sum(low > t), np.sum(high <= t)) for t in self.taus}
        if rare := [value for value, count in sides.items() if count < _FEWEST_BEYOND]:
            warn(
                f"Of {counted(len(self.rows))}, fewer than {_FEWEST_BEYOND} are known to lie "
                f"on one side of {listing(rare)}, so the intervals there are rough."
            )

    def warn_of_jumps(self) -> None:
        """Warn where a quantile jumps off a point mass, since it has no slope at the jump."""
        if not self.state.model.has_masses:
            return
        features = self.view.design.encode(self.clean.take(self.rows.subsample(_SCORED_ROWS)))
        is_jump = jumps(self.state.model.forecast(features), normal_score(self.taus))
        if is_jump.any():
            warn(
                f"At {listing(np.array(self.taus)[is_jump].tolist())}, the quantile jumps between "
                "a point mass and the other responses. The few rows near the jump decide the "
                "effects there, so their intervals may be too narrow. Look at effects(), or ask "
                "for other quantiles."
            )

    def warn_of_horizon(self) -> None:
        """Warn if a censored fit's horizon cuts off the results of some of the rows."""
        if (outcome := self.state.model.outcome).is_limited:
            if self._are_lines:
                is_past = 1.0 * outcome.is_past(self._lines.estimates(self.clean).values)
            else:
                features = self.checked.features.take(self.rows.subsample(_SCORED_ROWS))
                is_past = unseen_chances(self.state.model.forecast(features))
            if is_past.mean(axis=0).max() > NEGLIGIBLE:
                warn_of_restriction(self.state, "effects")

    def warn_of_long_wait(self, terms: Sequence[str], by: str | None) -> None:
        """Say how to ask for less, if correcting all these terms will take minutes."""
        if len(terms) < 2 or self._are_lines:
            return
        columns = len(self._sieve(self.view.names[0], by).blocks)
        if len(terms) * operations(len(self.rows), columns, len(self.taus)) > _MINUTE_OF_WORK:
            warn(
                f"Each of these {len(terms):,} terms needs a correction of its own, so this may "
                "take some minutes. To ask for less, name the terms that you need, as in "
                f"marginal_effects({list(terms[:2])}), or fewer quantiles. importance() shows "
                "which terms matter."
            )

    def _sieve(self, term: str, by: str | None) -> Sieve:
        return self.checked.sieve(self.functional, self.view.names, term, by)

    def one_step(self, term: str, by: str | None) -> OneStep:
        """Correct the model, unless it may have learnt the clusters' noise through this term."""
        sieve, rows, clean = self._sieve(term, by), self.rows, self.clean
        # The sieve cannot stand in for the model if its unpenalised columns would fit the noise.
        has_room = len(rows.without_masses()) >= _ROWS_PER_COLUMN * np.sum(sieve.blocks == 0)
        if has_room and rows.ends is None and is_cluster_level(clean[term], rows):
            start = SieveRegression(self.state.model, self.view.design, sieve, rows, clean)
            checked = replace(self.checked, forecaster=start, unseen=np.empty(0))
            own = checked.residuals(self.functional)
            if effective_size(len(rows), rows.weights) > _NOTABLE_DESIGN_EFFECT * own.sampling.size:
                return OneStep(own, sieve)
        return OneStep(self._residuals, sieve)

    def _subsets(self, by: str | None) -> list[tuple[Any, Flags]]:
        if by is None:
            return [(None, np.ones(len(self.clean), dtype=bool))]
        levels, numbers = levels_of(self.clean[by]), as_numbers(self.clean[by])
        return [(v, numbers == code) for v, code in zip(levels, as_numbers(levels), strict=True)]

    def _averaged(
        self,
        estimator: Estimator,
        contrast: Contrast,
        low: Estimates,
        high: Estimates,
        inside: Flags,
    ) -> Iterator[tuple[float, float, float, float]]:
        """Yield each level, its estimate, its standard error and their degrees of freedom."""
        inside = inside & np.isfinite(contrast.distance)
        if not inside.any():
            yield from ((tau, np.nan, np.nan, np.nan) for tau in self.taus)
            return
        rows, shares = self.rows.take(inside), np.zeros(len(inside))
        sampling = Sampling.of_rows(rows)
        shares[inside] = 1 if rows.weights is None else rows.weights
        shares = np.where(inside, shares / shares.sum() / contrast.distance, 0)
        gradients = high.gradients(shares) - low.gradients(shares)
        effects = ((high.values - low.values) / contrast.distance[:, None])[inside]
        sampling = sampling.judged_from(effects.T)
        for level, tau in enumerate(self.taus):
            if not estimator.is_estimable(gradients[level]):
                yield tau, np.nan, np.nan, np.nan
                continue
            variance, freedom = estimator.variance(level, gradients[level])
            # Add the sampling variance of averaging over these rows, which even the true model has.
            variance += np.nan_to_num(sampling.standard_error(effects[:, level])) ** 2
            yield tau, sampling.mean(effects[:, level]), float(np.sqrt(variance)), freedom

    @cached_property
    def _lines(self) -> Estimator:
        state = self.state
        assert isinstance(state.choice, LinearModel)
        return DeltaMethod(
            state.choice, state.trained_on(), self.view.design, self.taus, state.seed
        )

    @cached_property
    def checked(self) -> Checked:
        """The rows with the model's forecasts of them."""
        return checked_rows(self.state, self.rows, self.view.design, self.clean)

    @cached_property
    def _residuals(self) -> Residuals:
        return self.checked.residuals(self.functional)


def _refuse_undefined(term: str, contrast: Contrast, changes: Floats) -> None:
    if count := np.count_nonzero(np.isnan(changes[:, 0]) & np.isfinite(contrast.distance)):
        action = "be differentiated" if contrast.label.startswith("slope") else "be changed"
        raise CalibqrError(
            f"{term!r} cannot {action} in {counted(int(count))}: the formula is undefined there "
            "once it moves, as sqrt(x) is below 0. Ask for the effect of the whole term, or use "
            "effects()."
        )
