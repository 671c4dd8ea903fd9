"""A fitted CLEAR: Q(x, τ) = f + γ₁(a(x, τ) + λe(x, τ))."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from calibqr.calibration import selection
from calibqr.calibration.normal import outer_z
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.selection import Candidate
from calibqr.calibration.tails import Tails
from calibqr.design.features import Features
from calibqr.errors import CalibqrError
from calibqr.models.clear.components import Decomposition
from calibqr.models.clear.search import LAMBDAS, Widths
from calibqr.models.ensemble.ensemble import Ensemble
from calibqr.models.model import Description, Model
from calibqr.models.training import network_forecast
from calibqr.plain import Floats, stored

_DOMINANT_SHARE = 0.6


@stored("clear setting")
@dataclass(frozen=True)
class Setting:
    """One λ, with its γ₁, quantile loss, epistemic share of the mean width, and other scores."""

    weight: float
    gamma: float
    loss: float
    epistemic_share: float
    candidate: Candidate


@stored("clear model")
@dataclass(frozen=True, kw_only=True)
class ClearModel(Model):
    """The two components, the candidate λ, and a `direct` quantile network for plain CQR.

    `stops` are the checkpoints chosen for the bag, the residuals' network and the direct one.
    `search_level` is where λ and γ₁ were chosen, if the validation rows were too few for `level`.
    """

    title = "CLEAR: calibrated aleatoric and epistemic uncertainty"
    splits_width = True
    scales_intervals = True

    decomposition: Decomposition
    direct: Ensemble
    settings: tuple[Setting, ...]
    chosen: int
    fitted_tails: Tails | None
    stops: tuple[int, ...] | None
    search_level: float | None = None

    @property
    def _setting(self) -> Setting:
        return self.settings[self.chosen]

    @property
    def candidates(self) -> Sequence[Candidate]:
        """A thinned grid of λ, and the best; `step` is the position in the whole grid."""
        return [setting.candidate for setting in self.settings]

    @property
    def selected(self) -> int:
        """The position of the chosen λ."""
        return self.chosen

    @property
    def tails(self) -> Tails | None:
        """The tails. Their shapes are the same for every λ."""
        return self.fitted_tails

    def continuous_forecast(self, features: Features) -> QuantileFunction:
        """Return the quantile function at the chosen λ and its γ₁."""
        components, setting = self.decomposition.components(features), self._setting
        return components.function(setting.weight, setting.gamma, self.outcome, self.tails)

    def choices(self) -> list[tuple[float, int]]:
        """Return the feasible λ of least quantile loss at each tolerance."""
        eces = {i: candidate.ece for i, candidate in enumerate(self.candidates)}
        return selection.cheapest_by_eps(eces, [setting.loss for setting in self.settings])

    def select(self, eps: float) -> Self:
        """Return the model at the feasible λ of least quantile loss."""
        chosen = selection.choose(self.choices(), eps)
        if chosen is None:
            raise CalibqrError(
                f"No lambda has a validation ECE of at most eps={eps:g}. Use {super().remedy()}."
            )
        return replace(self, eps=eps, chosen=chosen)

    def remedy(self) -> str:
        """Name the eps at which the chosen λ is feasible."""
        return f"eps={selection.rounded_up(self._setting.candidate.ece)} or more"

    def widths(self, features: Features, coverage: float) -> Widths:
        """Return the centre, and the aleatoric and epistemic widths on each side of it."""
        return self.decomposition.components(features).widths(outer_z(coverage))

    def direct_forecast(self, features: Features) -> QuantileFunction:
        """Return the quantile function of the plain network, which CQR widens."""
        function = network_forecast(self.direct, self.outcome, self.decomposition.device, features)
        return replace(function, masses=self.masses.predict(features) if self.masses else None)

    def epistemic_share(self, features: Features, coverage: float) -> Floats:
        """Return λe / (a + λe), with each width summed over both sides of the centre."""
        _, aleatoric, epistemic = self.widths(features, coverage)
        weighted = self._setting.weight * epistemic.sum(axis=0)
        return np.asarray(weighted / (aleatoric.sum(axis=0) + weighted))

    def check_storable(self) -> None:
        """Refuse to save a bag that is not plain data."""
        self.decomposition.bag.check_storable()

    def parameters(self) -> dict[str, float]:
        """Return λ, γ₁ and γ₂ = λγ₁."""
        weight, gamma = self._setting.weight, self._setting.gamma
        return {"lambda": weight, "gamma1": gamma, "gamma2": weight * gamma}

    def candidate_names(self) -> tuple[str, ...]:
        """Name each candidate by its λ."""
        return tuple(f"lambda = {setting.weight:.3g}" for setting in self.settings)

    def candidate_settings(self) -> dict[str, Floats]:
        """Return each candidate's λ and γ₁."""
        weights, gammas = np.array([(s.weight, s.gamma) for s in self.settings]).T
        return {"lambda": weights, "gamma1": gammas}

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the quantile loss along λ."""
        table = pd.DataFrame(self.candidate_settings())
        losses = [setting.loss for setting in self.settings]
        return {"lambda": table.assign(loss=losses, selected=table.index == self.chosen)}

    def describe(self) -> Description:
        """Say which λ was chosen, and which source of uncertainty dominates."""
        setting, share = self._setting, self._setting.epistemic_share
        is_best = setting.loss == min(other.loss for other in self.settings)
        at = f"{100 * self.level:g}%"
        if self.search_level is not None:
            at = f"{100 * self.search_level:.3g}% (the validation rows are too few for {at})"
        choice = f"lambda = {setting.weight:.3g}, the least quantile loss at {at}"
        if least := self.settings[0].weight:
            choice += f" of any from {least:.3g} up"
        choice += "" if is_best else " among the feasible candidates"
        if not setting.candidate.is_feasible(self.eps):
            choice += f"; it is not feasible, with a validation ECE of {setting.candidate.ece:.3f}"
        if share > _DOMINANT_SHARE:
            source = f"Epistemic (model) uncertainty dominates, at {share:.0%} of the width"
            source += ": more rows should narrow the intervals."
        elif 1 - share > _DOMINANT_SHARE:
            source = f"Aleatoric uncertainty (noise) dominates, at {1 - share:.0%} of the width"
            source += ": better predictors would help more than more rows."
        else:
            source = f"Neither source dominates: aleatoric (noise) is {1 - share:.0%} of the width"
            source += f", and epistemic (the model) {share:.0%}."
        notes = []
        if setting.weight in (LAMBDAS[0], LAMBDAS[-1]):
            unused = "aleatoric" if setting.weight else "epistemic"
            notes.append(
                f"Warning: lambda = {setting.weight:g} is at the end of its grid. The validation "
                f"rows found no use for the {unused} part, so do not rely on the split between the "
                "two."
            )
        ensemble = f"The centre is the median of {self.decomposition.bag.name}."
        brief = (
            f"lambda = {setting.weight:.3g}; the model's uncertainty is {share:.0%} of the width"
        )
        lines = choice, source, ensemble
        return Description(brief, lines, "select() raises an error", tuple(notes))
