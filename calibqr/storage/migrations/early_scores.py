"""The held-out scores of formats 1 and 2, which the present code would not make.

Format 1 kept only how far each response lies from the centre, and not on which side. In formats 1
and 2, CLEAR stretched the quantiles at the very level that was asked for. A fit that holds such
scores is of these subclasses, so that it goes on giving its old intervals.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from calibqr.calibration.distributions import Distributions
from calibqr.calibration.normal import outer_z
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.recalibration import Recalibration
from calibqr.conformal.families import Family
from calibqr.conformal.intervals import Request
from calibqr.conformal.predictor import Predictor, Sizing
from calibqr.conformal.scores import HeldOutScores
from calibqr.design.design import Design
from calibqr.errors import CalibqrError
from calibqr.fitting.audit import audit_of
from calibqr.fitting.state import FitState
from calibqr.models.average import Average
from calibqr.models.groups.intercepts import Case
from calibqr.plain import Floats, stored


@stored("early scores")
@dataclass(frozen=True)
class EarlyScores(HeldOutScores):
    """Scores that may not be `signed`, or that have CLEAR's `distances`.

    Those run from each row's median to its response, and then to its quantiles at the `knots`.
    """

    signed: bool = True
    distances: Floats | None = None
    knots: Floats | None = None

    def _per_row(self) -> dict[str, np.ndarray]:
        return super()._per_row() | (
            {} if self.distances is None else {"distances": self.distances}
        )

    def require_signs(self, purpose: str) -> None:
        """Refuse a use that needs to know on which side each response lies."""
        if len(self) and not self.signed:
            raise CalibqrError(
                f"{purpose} needs signed scores. This fit was saved without its rows by an older "
                "calibqr, whose scores serve two-sided intervals only. Call calibrate(data) on "
                "fresh rows first, or fit again."
            )

    @property
    def drawn(self) -> Floats:
        """The scores from which `track` starts."""
        self.require_signs("track")
        return super().drawn

    def recalibration(self) -> Recalibration:
        """Return the map of levels for `conformalize`."""
        self.require_signs("conformalize")
        return super().recalibration()


@dataclass(frozen=True)
class _StretchAtLevel(Family):
    z: float

    def at_z(self, function: Distributions, z: Floats) -> Floats:
        return function.stretched(z.max() / self.z).at_z(np.sign(z) * self.z)


class _EarlyPredictor(Predictor):
    def interval(
        self, clean: pd.DataFrame, request: Request, *others: Any, **options: Any
    ) -> tuple[pd.DataFrame, list[str]]:
        scores, sized = self.scores, self
        if isinstance(scores, EarlyScores) and request.side != "both":
            scores.require_signs("A one-sided bound")
        elif isinstance(scores, EarlyScores) and scores.distances is not None and not self.maps:
            assert scores.knots is not None
            z, misses = outer_z(request.coverage), scores.distances[:, 0]
            side = QuantileFunction(scores.knots, scores.distances[:, 1:]).linked_at([z])[:, 0]
            factors = np.divide(misses, side, out=np.where(misses > 0, np.inf, 0), where=side > 0)
            scores = replace(scores, two_sided=z * factors)
            sized = replace(self, family=_StretchAtLevel(z), scores=scores)
        return Predictor.interval(sized, clean, request, *others, **options)


@stored("early fit")
@dataclass(frozen=True)
class EarlyFit(FitState):
    """A fit that was saved with `EarlyScores`."""

    def _predictor(
        self, design: Design, model: Average, sizing: Sizing, cases: Mapping[Case, Sizing]
    ) -> Predictor:
        return _EarlyPredictor(design, model, self.audit.family, *sizing, cases)


def with_signs(state: Any) -> Any:
    """Return a loaded fit with signed scores too, if it lacks them and has its rows."""
    if not isinstance(state, EarlyFit) or not isinstance(old := state.audit.scores, EarlyScores):
        return state
    source = state.audit.source
    if old.signed or not (source and state.rows and state.rows.holds(source)):
        return state
    new = audit_of(state, state.audit.family, state.audit if source == "holdout" else None).scores
    signed: dict[str, Any] = {field.name: getattr(new, field.name) for field in fields(new)}
    scores = replace(replace(old, **signed), two_sided=old.central(), signed=True)
    return replace(state, audit=replace(state.audit, scores=scores))
