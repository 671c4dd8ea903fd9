"""Training one objective on every fold in step, and scoring its checkpoints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from calibqr.calibration import selection
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.selection import Candidate
from calibqr.design.features import Features
from calibqr.errors import CalibqrError, warn
from calibqr.models.jobs import with_progress
from calibqr.models.objectives import OBJECTIVES
from calibqr.models.scoring import Scorecard, Scorer
from calibqr.models.stopping import EarlyStopping, has_levelled_off
from calibqr.models.training import Network, Task

_PENALTY_ROWS = 15  # As in AIC, the relative gain must be this over the rows: 5% on 300.
DIVERGED = "Try a lower rate, as in control=Control(learning_rate=0.001)."


@dataclass
class History:
    """Each checkpoint's scores and, for those that may be chosen, every fold's weights."""

    planned: int
    candidates: list[Candidate] = field(default_factory=list)
    networks: dict[int, tuple[Network, ...]] = field(default_factory=dict)
    cards: list[Scorecard] = field(default_factory=list)
    diverged_at: int | None = None

    def copy(self) -> "History":
        """Return the history as it is now."""
        return History(self.planned, [*self.candidates], dict(self.networks), [*self.cards])

    def add(self, candidate: Candidate, networks: tuple[Network, ...], slack: float | None) -> None:
        """Take the next checkpoint, and drop the weights of those that it rules out."""
        self.networks[len(self.candidates)] = networks
        self.candidates.append(candidate)
        # A checkpoint that is ruled out stays so, which keeps this comparison small.
        kept = list(self.networks)
        still = selection.may_be_chosen([self.candidates[i] for i in kept], slack)
        self.networks = {kept[i]: self.networks[kept[i]] for i in sorted(still)}


def quick_forecast(task: Task, network: Network, features: Features) -> QuantileFunction:
    """Return a checkpoint's quantile function, in single precision."""
    values = network.quantiles(features, task.device, exact=False)
    return QuantileFunction(network.knots, values, task.rows.outcome)


def train_and_score(
    objective: str,
    tasks: Sequence[Task],
    scorer: Scorer,
    slack: float | None,
    progress: str | bool = False,
    more_to_find: Callable[[Sequence[Network]], bool] | None = None,
) -> History:
    """Train one objective. The validation rows may stop it, but change no checkpoint.

    The checkpoints after a restart are more flexible, so they are kept only if the best of them
    beats the best before it by a margin. Otherwise few noisy rows would often choose a wiggly fit.
    A loss may be on a plateau, so the last run goes on while there is `more_to_find` than the
    folds' best checkpoints have found.
    """
    runs = [OBJECTIVES[objective](task) for task in tasks]
    plan, history, early = runs[0], History(runs[0].planned), None
    stopping = EarlyStopping(plan.patience)
    for number, legs in enumerate(zip(*(run.legs for run in runs), strict=True)):
        is_last, first = number == len(plan.legs) - 1, len(history.candidates)
        if first:
            early = history.copy()
        stopping.restart = first + plan.probes if is_last else plan.planned
        together = zip(*legs, strict=False)
        for checkpoints in with_progress(together, plan.planned - first, objective, progress):
            (step, *_), networks = zip(*checkpoints, strict=True)
            pairs = zip(tasks, networks, strict=True)
            functions = scorer.functions([partial(quick_forecast, *pair) for pair in pairs])
            if not all(np.isfinite(function.values).all() for function in functions):
                return History(history.planned, diverged_at=step)
            card = scorer.score(functions)
            history.add(replace(card.candidate(step, objective), run=number), networks, slack)
            history.cards.append(card)
            stopping.improves(card.pinball)
            losses = {c.step: c.usual_loss for c in history.candidates[first:]}
            is_level = has_levelled_off(losses, card.effective_size)
            if stopping.should_stop or (plan.stops_when_level and is_level):
                best = history.networks[selection.lowest_loss(history.candidates)]
                if not (is_last and more_to_find and plan.stops_when_level and more_to_find(best)):
                    break
    control = tasks[0].control
    is_our_schedule = slack is not None and control.checkpoints is None and control.patience is None
    if early and is_our_schedule:
        before, overall = (min(h.candidates, key=lambda c: c.pinball) for h in (early, history))
        margin = before.usual_loss * _PENALTY_ROWS / tasks[0].rows.events
        if overall.pinball >= before.pinball - margin:
            return early
    return history


def join_histories(histories: dict[str, History]) -> tuple[History, tuple[str, ...]]:
    """Join the histories of several objectives, with a note on each that diverged."""
    pooled = History(sum(history.planned for history in histories.values()))
    for history in histories.values():
        pooled.networks |= {len(pooled.candidates) + i: n for i, n in history.networks.items()}
        pooled.candidates += history.candidates
        pooled.cards += history.cards
    failures = tuple(
        f'The objective "{name}" diverged by step {history.diverged_at:,}'
        for name, history in histories.items()
        if history.diverged_at is not None
    )
    if not pooled.candidates:
        raise CalibqrError(f"{'. '.join(failures)}, so there is nothing to select. {DIVERGED}")
    notes = tuple(f"{failure} and is left out. {DIVERGED}" for failure in failures)
    for note in notes:
        warn(note)
    return pooled, notes
