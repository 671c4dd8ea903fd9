"""The fitted rows by which an average is corrected, and the forecasts of them."""

import numpy as np
import pandas as pd

from calibqr.data.dataset import united
from calibqr.data.folds import NO_FOLD
from calibqr.design.design import Design
from calibqr.diagnostics.marginal.residuals import Checked, ModelForecaster, dispersion
from calibqr.diagnostics.marginal.sieve import MOST_LEVELS
from calibqr.errors import CalibqrError
from calibqr.fitting.state import FitState
from calibqr.models.average import Average
from calibqr.models.linear.model import LinearModel
from calibqr.models.sample import Sample
from calibqr.models.scoring import tie_draws
from calibqr.plain import Floats

MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 100_000, 10_000, 15_000_000
_SCORED_ROWS = 2_000
_CLOSELY = 1.2  # Held-out residuals are this much larger where a model follows its training rows.


def require_rows(state: FitState, results: str) -> None:
    """Refuse a fit that was saved without its rows. `results` names what needs them."""
    if not state.has_rows:
        raise CalibqrError(
            f"{results} are estimated from the fitted rows, and the fit was saved without "
            "them. Compute them before saving, or save the fit with rows=True."
        )


def is_linear(state: FitState) -> bool:
    """Tell whether the fit's quantiles follow from linear coefficients alone."""
    is_plain = state.choice.masses is None and state.design.exposure is None
    return isinstance(state.choice, LinearModel) and is_plain


def averaged_rows(
    state: FitState, most: int = MOST_ROWS, are_lines: bool = False, part: str | None = None
) -> Sample:
    """Return the rows to average over, unless they are to be those of one `part`.

    They are the training rows of lines, and otherwise all the fitted rows. But the residuals of a
    model that follows its training rows closely say little there, which leaves the held-out rows.
    """
    (data, positions), design = state.final_rows(), state.design
    if part is not None:
        data, positions = state.kept_rows().part(part)
    elif not are_lines:
        every = state.kept_rows().every_position()
        held_out = np.setdiff1d(every, positions, assume_unique=True)
        if len(held_out) and state.kept_rows().folds is None and _follows_closely(state):
            positions = held_out
        else:
            positions = united(positions, every)
    width = 10 * design.numeric_width + sum(min(n, MOST_LEVELS) for n in design.level_counts)
    most = min(most, max(_MOST_CELLS // (width + 1), _FEWEST_ROWS))
    rows = Sample.of(design, state.model.outcome, data, positions).at_most(most, state.seed)
    return rows.take(rows.features().valid)


def _scores(pairs: list[tuple[Average, Sample]], seed: int) -> Floats:
    scores: list[Floats] = [np.empty(0)]
    for model, sample in pairs:
        if len(rows := sample.at_most(_SCORED_ROWS)):
            (low, high), draws = rows.span, tie_draws(len(rows), seed)
            scores.append(model.forecast(rows.features()).pit_z(low, draws, high))
    return np.concatenate(scores)


def _held_out_scores(state: FitState) -> Floats:
    """Return normal scores of held-out rows, each by a model that did not train on it."""
    return _scores([*state.held_out("validation"), *state.held_out("holdout")], state.seed)


def _follows_closely(state: FitState) -> bool:
    own = _scores([(state.model, state.trained_on())], state.seed)
    return dispersion(_held_out_scores(state)) > _CLOSELY * dispersion(own)


def checked_rows(state: FitState, rows: Sample, design: Design, clean: pd.DataFrame) -> Checked:
    """Return the rows with their forecasts; in a cross-fit, each by the model that left it out."""
    kept, folds = state.kept_rows(), np.full(len(rows.frame), NO_FOLD)
    if kept.folds is not None and len(state.model.models) > 1 and rows.frame is kept.data.frame:
        folds[kept.positions["train"]] = kept.folds
    forecaster = ModelForecaster(state.model, design, folds[rows.positions])
    return Checked(
        forecaster, rows, clean, design.encode(clean), _held_out_scores(state), state.seed
    )
