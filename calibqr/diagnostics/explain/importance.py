"""Permutation importance: the loss that is added when one term's columns are shuffled."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from calibqr.calibration import censored_loss
from calibqr.calibration.metrics import STANDARD_LEVELS, average, pinball
from calibqr.calibration.normal import normal_score
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.data.chunks import chunks
from calibqr.diagnostics.columns import as_numbers
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import FrameForecast, distributions
from calibqr.fitting.follow_up import NEGLIGIBLE
from calibqr.plain import Floats

MOST_TERMS = 100
IMPORTANCE_COLUMNS = ["term", "loss", "centre", "spread", "n", "columns"]
_LEVELS = np.array(STANDARD_LEVELS)
_MEDIAN = [STANDARD_LEVELS.index(0.5)]
# The number of predictions per term. A wide frame gets fewer, to bound the cells that are copied.
_MOST_DRAWS, _FEWEST_DRAWS, _CELLS = 1_000, 100, 3_000_000


def importance_table(
    forecasts: Sequence[FrameForecast],
    rows: Observations,
    terms: Mapping[str, Sequence[str]],
    seed: int,
) -> pd.DataFrame:
    """Return the share by which shuffling each term raises the pinball or the censored loss.

    `centre` moves only each row's median and `spread` only the quantiles about it. A term is
    NaN if it does not vary in these rows or, beyond `MOST_TERMS`, is among the least correlated
    with the predictions.
    """
    cells_per_draw = max(min(len(terms), MOST_TERMS) * rows.frame.shape[1], 1)
    draws = int(np.clip(_CELLS // cells_per_draw, _FEWEST_DRAWS, _MOST_DRAWS))
    rows = rows.at_most(draws)
    frame = rows.table()
    function, z = distributions(forecasts, frame, rows.folds), normal_score(_LEVELS)
    own = function.linked_at(z)
    # A small sample is shuffled several times.
    targets = np.tile(np.arange(len(rows)), min(draws // len(rows), 20))
    donors = np.random.default_rng(seed).permutation(targets)
    repeated = rows.take(targets)
    varies = frame.nunique(dropna=False) > 1
    varied = {term: names for term, names in terms.items() if any(map(varies.get, names))}
    measured, records = _screened(frame, own, varied), {}
    for part in chunks(len(measured), len(targets) * max(frame.shape[1], len(_LEVELS)) * 10):
        batch = measured[part]
        if not batch:
            continue
        stacked = frame.take(np.tile(targets, len(batch))).reset_index(drop=True)
        for name in {name for term in batch for name in terms[term]}:
            picks = np.concatenate([donors if name in terms[term] else targets for term in batch])
            stacked[name] = frame[name].array.take(picks)
        folds = None if repeated.folds is None else np.tile(repeated.folds, len(batch))
        shuffled = np.split(distributions(forecasts, stacked, folds).linked_at(z), len(batch))
        for term, quantiles in zip(batch, shuffled, strict=True):
            records[term] = _added_loss(repeated, function.outcome, own[targets], quantiles)
    table = pd.DataFrame.from_dict(records, orient="index", columns=["loss", "centre", "spread"])
    table = table.astype(float).reindex(list(terms)).assign(n=len(rows))
    table["columns"] = [", ".join(names) for names in terms.values()]
    return table.sort_values("loss", ascending=False).rename_axis("term").reset_index()


def _added_loss(rows: Observations, outcome: Outcome, own: Floats, shuffled: Floats) -> list[float]:
    """Return the relative loss that a shuffle adds: in all, through the centre, and the spread.

    Centre and spread are separated on the link scale, before any rounding. They are NaN if medians
    lie past a censored response's horizon.
    """
    # A shuffle can make a row that the formula cannot evaluate, as in log(a - b).
    shuffled = np.where(np.isnan(shuffled), own, shuffled)
    move = shuffled[:, _MEDIAN] - own[:, _MEDIAN]
    if outcome.is_past(outcome.observe(own[:, _MEDIAN])).mean() > NEGLIGIBLE:
        return [
            float(_loss(rows, outcome, shuffled) / _loss(rows, outcome, own) - 1),
            np.nan,
            np.nan,
        ]
    base, *losses = (
        _loss(rows, outcome, quantiles)
        for quantiles in (own, shuffled, own + move, shuffled - move)
    )
    return [float(loss / base - 1) if base else np.nan for loss in losses]


def _loss(rows: Observations, outcome: Outcome, linked: Floats) -> float:
    if rows.ends is None:
        return average(pinball(rows.y, outcome.observe(linked), _LEVELS), rows.weights)
    function = QuantileFunction(normal_score(_LEVELS), linked, outcome)
    surprises = censored_loss.surprise_of(function, *rows.span)
    return average(censored_loss.row_losses(surprises, *rows.span, rows.weights), rows.weights)


def _screened(frame: pd.DataFrame, own: Floats, terms: Mapping[str, Sequence[str]]) -> list[str]:
    if len(terms) <= MOST_TERMS:
        return list(terms)
    numbers = pd.DataFrame({name: as_numbers(frame[name]) for name in frame}).rank()
    outputs = pd.DataFrame({"centre": own[:, _MEDIAN[0]], "width": own[:, -1] - own[:, 0]}).rank()
    inputs, outputs = (((x - x.mean()) / x.std()).fillna(0) for x in (numbers, outputs))
    association = (inputs.T @ outputs).abs().max(axis=1).to_dict()
    by_strength = sorted(terms, key=lambda term: -max(map(association.get, terms[term]), default=0))
    return by_strength[:MOST_TERMS]
