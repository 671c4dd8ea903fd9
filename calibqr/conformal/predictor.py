"""A calibrated predictor: a model's distributions, and intervals whose coverage is proven.

Why an interval covers, by split conformal prediction:

1. The `design`, the `model` and the `family` are fixed without the held-out rows. Together they
   give every row a nested set of intervals, which grows with a threshold.
2. A row's score is the least threshold at which its interval holds its response, or a larger
   number. `scores` has those of n held-out rows.
3. If a new row and those rows are exchangeable, its score is equally likely to take any rank among
   the n + 1. So it is at most the k-th smallest held-out score with chance at least k / (n + 1).
4. `intervals.thresholds` takes k = ⌈(n + 1)·level⌉. Every later step only widens the interval.

With `maps` by a column, the same holds within each level that has scores enough. Where k would
exceed n there is no guarantee, and a caveat says so. `FitState.has_proven_coverage` says when a
fit's scores break step 1 or step 3, which makes its coverage approximate. A censored response
meets step 2 for one side only, which `intervals.proven_side` names.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from calibqr.calibration.distributions import Distributions, Stitched
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.conformal.families import Family
from calibqr.conformal.intervals import Request, caveats, thresholds
from calibqr.conformal.quantiles import Conformalization
from calibqr.conformal.scores import HeldOutScores
from calibqr.data.chunks import per_row
from calibqr.data.cleaning import Values, sliced
from calibqr.design.design import Design
from calibqr.design.features import Features
from calibqr.models.groups.intercepts import Case
from calibqr.models.model import Model
from calibqr.plain import Floats, Integers


@dataclass(frozen=True)
class Predictor:
    """All that it takes to predict the rows of a clean frame.

    `maps` come from `conformalize`. They recalibrate the quantiles, and name the strata.

    With group effects, `cases` has a predictor for the rows whose levels are all known, one for
    those whose levels are all new, and so on. They differ only in their scores and maps.
    """

    design: Design
    model: Model
    family: Family
    scores: HeldOutScores
    maps: Conformalization | None = None
    cases: Mapping[Case, "Predictor"] = field(default_factory=dict)

    def _case_codes(self, clean: pd.DataFrame, values: Values | None) -> Integers:
        """Return each row's position among the `cases`."""
        effects = self.model.members[-1].groups
        assert effects is not None
        is_known = effects.are_known(self.design.read_levels(clean, values))
        return np.asarray((is_known[:, None] == np.array([*self.cases])).all(axis=2).argmax(axis=1))

    def raw_forecast(self, clean: pd.DataFrame, values: Values | None = None) -> QuantileFunction:
        """Return the model's own distributions for one chunk of rows, NaN where there are none."""
        features = self.design.encode(clean, values)
        return self.model.forecast(features).only(features.valid)

    def forecast(self, clean: pd.DataFrame, values: Values | None = None) -> Distributions:
        """Return the predicted distributions for one chunk of rows, NaN where there are none."""
        function = self.raw_forecast(clean, values)
        if self.maps and self.cases and len(clean):
            maps = [each.maps or self.maps for each in self.cases.values()]
            return Stitched.of(
                self._case_codes(clean, values),
                lambda code, rows: maps[code].apply(function.rows(rows), clean.iloc[rows]),
            )
        return self.maps.apply(function, clean) if self.maps else function

    def interval(
        self,
        clean: pd.DataFrame,
        request: Request,
        components: bool = False,
        values: Values | None = None,
    ) -> tuple[pd.DataFrame, list[str]]:
        """Return `fit`, `lower` and `upper` for each row, and a sentence on each weakness.

        With `components`, two more columns split the width into noise and model uncertainty.
        """
        if self.cases and len(clean):
            return self._interval_by_case(clean, request, components, values)
        family, scores, maps = self.family, self.scores, self.maps
        if maps is None:
            family, scores = family.for_request(scores, request)
            ends = thresholds(scores, request)
            z, found = np.array([ends.lower, 0.0, ends.upper]), caveats(scores, request, ends)
        else:
            family = family.of_signed_scores()
            z, found = maps.thresholds(scores, request, np.unique(maps.strata(clean)))
        has_guarantee = request.is_met_by(scores)

        def columns(chunk: pd.DataFrame, rows: slice) -> Floats:
            function = self.raw_forecast(chunk, sliced(values, rows))
            own = z[maps.strata(chunk)] if maps else z
            lower, median, upper = family.read(function, own).T
            if maps is not None:  # The median is the one that `predict` gives.
                median = function.at_z(own[:, 1:2])[:, 0]
                if request.side == "both":
                    lower, upper = np.minimum(lower, median), np.maximum(upper, median)
            if not has_guarantee:  # The fitted tails reach further than so few scores can see.
                nominal = np.array(thresholds(HeldOutScores.none(), request))
                low, high = Family().read(self.forecast(chunk), nominal).T
                lower, upper = np.minimum(lower, low), np.maximum(upper, high)
            lower, upper = self.with_open_end(request.side, lower, upper)
            parts = self._split(chunk, request, upper - lower, median) if components else []
            return np.column_stack([median, lower, upper, *parts])

        names = ["fit", "lower", "upper", *["aleatoric", "epistemic"] * components]
        table = per_row(clean, self.design.width, len(names), columns)
        return pd.DataFrame(table, columns=names, copy=False), found

    def with_open_end(self, side: str, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Move the open end of a one-sided bound in to the model's floor or cap.

        It stays at the end of the support if a held-out response lay beyond that limit.
        """
        if side == "upper" and not np.isneginf(self.scores.last).any():
            return np.maximum(lower, self.model.outcome.floor), upper
        if side == "lower" and not np.isposinf(self.scores.first).any():
            return lower, np.minimum(upper, self.model.outcome.cap)
        return lower, upper

    def _interval_by_case(
        self, clean: pd.DataFrame, request: Request, components: bool, values: Values | None
    ) -> tuple[pd.DataFrame, list[str]]:
        codes, tables, found = self._case_codes(clean, values), [], list[str]()
        for code, (case, predictor) in enumerate(self.cases.items()):
            if len(rows := np.flatnonzero(codes == code)):
                table, said = predictor.interval(clean.iloc[rows], request, components)
                tables.append(table.set_axis(rows))
                found += [f"For rows of {self.design.case_name(case)}: {each}" for each in said]
        return pd.concat(tables).sort_index().reset_index(drop=True), found

    def try_out(self) -> None:
        """Predict two made-up rows, which fails if the arrays do not fit together."""
        counts = np.array(self.design.level_counts, dtype=int)
        numeric, codes = np.zeros((2, self.design.numeric_width)), np.outer([0, 1], counts - 1)
        last = np.array([len(each.levels) - 1 for each in self.design.groupings], dtype=int)
        features = Features(numeric, codes, np.ones(2, dtype=bool), np.outer([0, 1], last))
        with np.errstate(all="ignore"):
            function = self.model.forecast(features)
            for recalibration in self.maps.maps if self.maps else ():
                recalibration.to_raw(np.zeros(1))
            function.at_z([-4.0, 0.0, 4.0])

    def _split(
        self, clean: pd.DataFrame, request: Request, width: Floats, median: Floats
    ) -> list[Floats]:
        epistemic = self.model.epistemic_share(self.design.encode(clean), request.coverage)
        shares = np.where(np.isnan(median), np.nan, np.stack([1 - epistemic, epistemic]))
        return list(np.multiply(shares, width, out=shares, where=shares > 0))
