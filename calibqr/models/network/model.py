"""A pool of scored checkpoints, and the one that a tolerance selects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from calibqr.calibration import selection
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.recalibration import Recalibration
from calibqr.calibration.selection import Candidate, rounded_up
from calibqr.calibration.tails import Tails
from calibqr.design.features import Features
from calibqr.errors import CalibqrError
from calibqr.models.model import Description, Model
from calibqr.models.pool.blend import Blend, blend_name
from calibqr.models.regressors import NOT_STORABLE
from calibqr.models.training import Network, network_forecast
from calibqr.plain import stored


@stored("network model")
@dataclass(frozen=True, kw_only=True)
class NetworkModel(Model):
    """Checkpoints of one run or several.

    The selection is stored and never worked out again, so a later rule cannot change a saved fit.

    Attributes
    ----------
    choices_by_eps : tuple of (eps, position)
        The checkpoint that is selected from each tolerance up to the next.
    chosen : int or None
        The checkpoint selected at `eps`; None if it is the recalibrated `fallback`.
    fallback : int
        The checkpoint of lowest loss. `recalibration` belongs to it, and `recalibrated` scores
        the two together.
    strength : float
        How far `recalibration` moves the levels toward those of the validation rows, from 0 to 1.
    networks, fitted_tails : dict
        The weights and the tails of the checkpoints that some eps selects.
    blends : dict
        The members' weights in each of the `checkpoints` that is a blend.
    planned_rows : int or None
        The number of rows that the schedule of training was planned for.
    """

    title = "Calibration-guided quantile regression"

    checkpoints: tuple[Candidate, ...]
    networks: dict[int, Network]
    fitted_tails: dict[int, Tails | None]
    choices_by_eps: tuple[tuple[float, int], ...]
    chosen: int | None
    fallback: int
    planned_checkpoints: int
    planned_rows: int | None
    slack: float | None
    recalibrate: str | bool
    recalibration: Recalibration
    strength: float
    recalibrated: Candidate
    device: str
    notes: tuple[str, ...]
    blends: dict[int, dict[str, float]]

    def __post_init__(self) -> None:
        if self.recalibrate is False and self.chosen is None:
            raise CalibqrError(
                f"No candidate{self._within_slack} has a validation ECE of at most "
                f'eps={self.eps:g}. Use {self.remedy()}, or recalibrate="auto".'
            )

    @property
    def _within_slack(self) -> str:
        return "" if self.slack is None else f" within {100 * self.slack:g}% of the lowest loss"

    @property
    def _network(self) -> Network:
        return self.networks[self.fallback if self.chosen is None else self.chosen]

    @property
    def candidates(self) -> Sequence[Candidate]:
        """The checkpoints, and last the recalibrated one if it is in use."""
        return self.checkpoints + ((self.recalibrated,) if self.chosen is None else ())

    @property
    def selected(self) -> int:
        """The position of the chosen candidate."""
        return len(self.checkpoints) if self.chosen is None else self.chosen

    @property
    def planned(self) -> int:
        """Every checkpoint planned, over all runs."""
        return self.planned_checkpoints

    @property
    def tails(self) -> Tails | None:
        """The chosen checkpoint's tails."""
        return self.fitted_tails.get(self.selected, self.fitted_tails.get(self.fallback))

    @property
    def is_slow(self) -> bool:
        """Whether the chosen candidate runs learners beside the network."""
        return isinstance(self._network, Blend) and self._network.learners is not None

    def continuous_forecast(self, features: Features) -> QuantileFunction:
        """Return the chosen checkpoint's quantile function."""
        recalibration = self.recalibration if self.chosen is None else None
        return network_forecast(
            self._network, self.outcome, self.device, features, recalibration, self.tails
        )

    def select(self, eps: float) -> Self:
        """Return the model for another tolerance."""
        return replace(self, eps=eps, chosen=selection.choose(self.choices_by_eps, eps))

    def choices(self) -> list[tuple[float, int]]:
        """Return the sharpest qualifying checkpoint at each tolerance."""
        return list(self.choices_by_eps)

    def check_storable(self) -> None:
        """Refuse if a regressor of the user's has weight in a blend that some eps selects."""
        blends = (each for each in self.networks.values() if isinstance(each, Blend))
        if any(each.learners and each.learners.regressors for each in blends):
            raise CalibqrError(NOT_STORABLE)

    def candidate_settings(self) -> dict[str, Any]:
        """Return the column `blend`, which has the weights of each blend and is otherwise empty."""
        sources = [*range(len(self.checkpoints)), self.fallback][: len(self.candidates)]
        return {"blend": [blend_name(self.blends.get(i, {})) for i in sources]}

    def candidate_names(self) -> tuple[str, ...]:
        """Name a checkpoint by its step, and a blend by its weights."""
        pairs = zip(self.candidate_settings()["blend"], super().candidate_names(), strict=True)
        return tuple(blend or step for blend, step in pairs)

    def remedy(self) -> str:
        """Name the least eps, and the least slack, at which a checkpoint qualifies."""
        if self.recalibrate is True:
            return 'recalibrate="auto"'
        if (slack := selection.least_slack(self.checkpoints, self.eps)) is None:
            return super().remedy()
        return f"{super().remedy()}, or slack={rounded_up(slack)} or more"

    def describe(self) -> Description:
        """Say which checkpoint was chosen, and where it stands among the others."""
        chosen, marks = self.candidates[self.selected], selection.front(self.candidates)
        pooled = len({c.objective for c in self.checkpoints}) > 1
        name = f"step {chosen.step:,}"
        if pooled or chosen.objective != "pinball":
            name += f' of "{chosen.objective}"'
        if isinstance(self._network, Blend):
            name = _blend_phrase(self._network)
        feasible = [c.is_feasible(self.eps) for c in self.checkpoints]
        rivals = sum(feasible[i] for i in selection.within_slack(self.checkpoints, self.slack))
        if self.recalibrate is True:
            why = "the lowest loss, recalibrated as asked"
        elif chosen.recalibrated:
            why = (
                f"the lowest loss, recalibrated because no candidate{self._within_slack} "
                f"has an ECE of at most {self.eps:g}"
            )
        elif rivals == 1:
            why = f"the only feasible candidate{self._within_slack}"
        else:
            why = f"the sharpest of the {rivals} feasible candidates{self._within_slack}"
        standing = (
            f"({sum(feasible)} of {len(feasible)} feasible; {marks.sum()} on the Pareto front, "
            f"{'this one among them' if marks[self.selected] else 'but not this one'})"
        )
        notes = self.notes
        if chosen.recalibrated:
            notes += (_recalibration_note(self.strength),)
        if self.slack is not None and chosen.outlier_loss > 0.01 * chosen.pinball:
            notes += (
                f"A few outliers make {chosen.outlier_loss / chosen.pinball:.0%} of the "
                "validation loss, so the slack is a share of the rest. Check them for data errors.",
            )
        fallback = "the checkpoint of lowest loss is recalibrated"
        if self.recalibrate is False:
            fallback = "select() raises an error"
        choice = (
            f"a blend of {blend_name(self._network.weights)}"
            if isinstance(self._network, Blend)
            else name
        )
        among = "candidate" if self.slack is None else "one of low loss"
        choice += ", recalibrated" if chosen.recalibrated else f", the sharpest feasible {among}"
        return Description(choice, (f"{name}, {why}", standing), fallback, notes, self.notes)


def _blend_phrase(blend: Blend) -> str:
    """Name a blend, and the learners that feed its second network."""
    if blend.fed is None or blend.learners is None:
        return blend_name(blend.weights)
    return f"{blend_name(blend.weights)} (fed by {', '.join(blend.learners.names)})"


def _recalibration_note(strength: float) -> str:
    if not strength:
        return (
            "The levels of the final model are left as they are. Either it was refitted on the "
            "rows that showed the error, or no one map of levels mends that error cheaply."
        )
    note = (
        "Recalibration lowers the validation ECE by construction. Only rows that took no part in "
        "it, such as the holdout, are evidence."
    )
    if strength < 0.9:
        note += (
            f" It moves the levels only {strength:.0%} of the way, because the rest of the error "
            "is likely to be chance, or could be mended only at a much higher loss."
        )
    return note
