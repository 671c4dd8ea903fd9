"""The members of a fit, and the predictor that turns a model and held-out scores into intervals.

`fitting/guarantee.py` has the proof that these intervals cover, and its conditions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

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
from calibqr.models.average import Average
from calibqr.models.groups.intercepts import Case
from calibqr.plain import Floats, Integers, stored

# The ways in which a member can have seen some rows.
TRAINED, IN_EFFECTS, CHOSE = "trained", "in effects", "chose"


@stored("member")
@dataclass(frozen=True)
class Member:
    """A trained model, with its design and a record of the rows that it saw.

    A fit's last member predicts. If it was refitted, the member from before that comes first.

    Attributes
    ----------
    saw : dict
        Every part of the rows that had any say in the member, and which: it `TRAINED` on them, they
        are `IN_EFFECTS` of its groups, or they only `CHOSE` among its candidates. In a cross-fit
        the part "validation" is the training rows, each held out from the model of its own fold.
    max_rows : int or None
        The size of the sample that it trained on, if those parts have more rows.
    """

    design: Design
    model: Average
    saw: dict[str, str]
    max_rows: int | None = None


def scoring_member(members: Sequence[Member], part: str | None) -> Member:
    """Return the member that scores a part: the last that did not train on it, if there is one."""
    untrained = (each for each in reversed(members) if each.saw.get(part or "") != TRAINED)
    return next(untrained, members[-1])


class Sizing(NamedTuple):
    """The scores that size some rows' intervals, and any maps of levels from `conformalize`."""

    scores: HeldOutScores
    maps: Conformalization | None


@dataclass(frozen=True)
class Predictor:
    """All that it takes to predict the rows of a clean frame.

    A row's interval is sized by the held-out scores of its *cell*. That is its stratum, if the
    `maps` have strata, within its case, if the model has effects of groups. `cases` then has the
    sizing for rows whose levels are all known, for those whose levels are all new, and so on.
    """

    design: Design
    model: Average
    family: Family
    scores: HeldOutScores
    maps: Conformalization | None = None
    cases: Mapping[Case, Sizing] = field(default_factory=dict)

    def raw_forecast(self, clean: pd.DataFrame, values: Values | None = None) -> QuantileFunction:
        """Return the model's own distributions for one chunk of rows, NaN where there are none."""
        features = self.design.encode(clean, values)
        return self.model.forecast(features).only(features.valid)

    def forecast(self, clean: pd.DataFrame, values: Values | None = None) -> Distributions:
        """Return the `raw_forecast`, with its levels recalibrated by any maps."""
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

        The ends are the family's values at the thresholds of the row's cell, and later steps only
        widen them. With `components`, two more columns split the width into its sources.
        """
        cells, z, has_few_scores, found = self._thresholds(clean, values, request)

        def columns(chunk: pd.DataFrame, rows: slice) -> Floats:
            function = self.raw_forecast(chunk, sliced(values, rows))
            own = z[cells[rows]] if len(z) > 1 else z[0]
            lower, median, upper = self.family.read(function, own).T
            if self.maps is not None:  # The median is the one that `predict` gives.
                median = function.at_z(own[..., 1:2])[:, 0]
                if request.side == "both":
                    lower, upper = np.minimum(lower, median), np.maximum(upper, median)
            # The fitted tails reach further than so few scores can see.
            if (is_unsure := has_few_scores[cells[rows]]).any():
                nominal = np.array(thresholds(HeldOutScores.none(), request))
                low, high = Family().read(self.forecast(chunk), nominal).T
                wider = np.minimum(lower, low), np.maximum(upper, high)
                lower, upper = np.where(is_unsure, wider, [lower, upper])
            lower, upper = self.with_open_end(request.side, lower, upper)
            parts = self._split(chunk, request, upper - lower, median) if components else []
            return np.column_stack([median, lower, upper, *parts])

        names = ["fit", "lower", "upper", *["aleatoric", "epistemic"] * components]
        table = per_row(clean, self.design.width, len(names), columns)
        return pd.DataFrame(table, columns=names, copy=False), found

    def _thresholds(
        self, clean: pd.DataFrame, values: Values | None, request: Request
    ) -> tuple[Integers, Floats, Floats, list[str]]:
        """Return each row's cell; each cell's thresholds, and lack of scores; and the caveats."""
        sizings, size = {"": Sizing(self.scores, self.maps)}, 1
        cells = np.broadcast_to(0, len(clean))
        if self.maps is not None:
            cells, size = self.maps.strata(clean), len(self.maps.levels) + 1
        asked = [np.unique(cells) if self.maps else cells[:1]]
        if self.cases and len(clean):
            names = (f"For rows of {self.design.case_name(case)}: " for case in self.cases)
            sizings = dict(zip(names, self.cases.values(), strict=True))
            cases = self._case_codes(clean, values)
            asked = [np.unique(cells[cases == code]) for code in range(len(sizings))]
            cells = cases * size + cells
        z, found = np.zeros((len(sizings), size, 3)), list[str]()
        for own, strata, (name, (scores, maps)) in zip(z, asked, sizings.items(), strict=True):
            if maps is not None:
                own[:], said = maps.thresholds(scores, request, strata)
            else:
                ends = thresholds(scores, request)
                own[:], said = (ends.lower, 0.0, ends.upper), caveats(scores, request, ends)
            found += [name + each for each in said if len(strata) or not name]
        has_few = np.repeat([not request.is_met_by(each.scores) for each in sizings.values()], size)
        return cells, z.reshape(-1, 3), has_few, found

    def _case_codes(self, clean: pd.DataFrame, values: Values | None) -> Integers:
        """Return each row's position among the `cases`."""
        effects = self.model.models[-1].groups
        assert effects is not None
        is_known = effects.are_known(self.design.read_levels(clean, values))
        return np.asarray((is_known[:, None] == np.array([*self.cases])).all(axis=2).argmax(axis=1))

    def with_open_end(self, side: str, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Move the open end of a one-sided bound in to the model's floor or cap.

        It stays at the end of the support if a held-out response lay beyond that limit.
        """
        if side == "upper" and not np.isneginf(self.scores.last).any():
            return np.maximum(lower, self.model.outcome.floor), upper
        if side == "lower" and not np.isposinf(self.scores.first).any():
            return lower, np.minimum(upper, self.model.outcome.cap)
        return lower, upper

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
