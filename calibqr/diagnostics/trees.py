"""A check against a small forest, which finds steps and lookups that a network smooths over."""

import numpy as np
import pandas as pd

from calibqr.data.folds import NO_FOLD, train_and_test
from calibqr.diagnostics.columns import as_numbers, is_factor
from calibqr.diagnostics.findings import Finding
from calibqr.diagnostics.observations import Observations
from calibqr.phrases import percent
from calibqr.plain import Floats, Integers

_TREES, _TRIES, _LEAST_LEAF, _MOST_DEPTH = 7, 12, 2, 25
_MOST_ROWS, _MOST_CHECKED_ROWS = 4000, 2000
# To be reported, the forest must save this share of the fit's error plus this of a constant's.
_NOTABLE_GAIN, _NOTABLE_SKILL, _CONFIDENCE = 0.1, 0.01, 0.98


def forest_medians(x: Floats, y: Floats, rng: np.random.Generator) -> Floats:
    """Fit extremely randomised trees to the first len(y) rows of x, and predict the other rows.

    All the trees grow together, a level at a time. A node takes the best of a few random splits.
    """
    n, ranks = len(y), np.tile(pd.Series(y).rank().to_numpy(), _TREES)
    row = np.concatenate([np.tile(part, _TREES) for part in np.split(np.arange(len(x)), [n])])
    node = np.concatenate([np.arange(_TREES).repeat(size) for size in (n, len(x) - n)])
    for _ in range(_MOST_DEPTH):
        fitted = node[: len(ranks)]
        sizes, sums = np.bincount(fitted), np.bincount(fitted, ranks)
        members, starts = row[np.argsort(fitted, kind="stable")], np.cumsum(sizes) - sizes
        best, goes_left = np.zeros(len(sizes)), np.zeros(len(node), dtype=bool)
        for _ in range(_TRIES):
            column = rng.integers(x.shape[1], size=len(sizes))
            cut = x[members[starts + rng.integers(sizes)], column]
            is_left = x[row, column[node]] <= cut[node]
            left, left_sum = (np.bincount(fitted, is_left[: len(ranks)] * w) for w in (1.0, ranks))
            gain = (left_sum - left * sums / sizes) ** 2 / (left * (sizes - left)).clip(1)
            is_better = (gain > best + 1e-9) & (np.minimum(left, sizes - left) >= _LEAST_LEAF)
            best = np.where(is_better, gain, best)
            goes_left = np.where(is_better[node], is_left, goes_left)
        if not best.any():
            break
        node = pd.factorize(2 * node + goes_left)[0]
    leaves = pd.Series(np.tile(y, _TREES)).groupby(node[: len(ranks)]).median().to_numpy()
    return np.asarray(np.median(leaves[node[len(ranks) :]].reshape(_TREES, -1), axis=0))


def _predicted(train: Observations, test: Observations, rng: np.random.Generator) -> Floats:
    train, columns = train.at_most(_MOST_ROWS), []
    for name in train.predictors:
        values = np.concatenate([as_numbers(rows.column(name)) for rows in (train, test)])
        if is_factor(train.column(name)):  # Levels are put in the order of their responses.
            means = pd.Series(train.y).rank().groupby(values[: len(train)]).mean()
            values = means.reindex(values).fillna(means.mean()).to_numpy()
        columns.append(np.nan_to_num(values, nan=-np.inf))
    return forest_medians(np.column_stack(columns), train.y, rng)


def forest_findings(
    train: Observations, held_out: Observations, medians: Floats, folds: Integers | None
) -> list[Finding]:
    """Say so if the forest predicts the held-out rows clearly better than the fit's `medians`.

    With `folds`, the held-out rows are the training rows of those folds, in order.
    """
    rng, checked = np.random.default_rng(0), held_out.subsample(_MOST_CHECKED_ROWS)
    rows = held_out.take(checked)
    if folds is None:
        rival = _predicted(train, rows, rng)
    else:
        rival, own = np.empty(len(rows)), folds[folds != NO_FOLD][checked]
        for fold, (trained, _) in enumerate(train_and_test(folds, train.time is not None)):
            rival[own == fold] = _predicted(train.take(trained), rows.take(own == fold), rng)
    ours, theirs, flat = (
        np.abs(rows.y - each) for each in (medians[checked], rival, np.median(rows.y))
    )
    gains = (1 - _NOTABLE_GAIN) * ours - theirs - _NOTABLE_SKILL * flat
    sampling = rows.sampling.judged_from([gains])
    if not sampling.mean(gains) > sampling.margin(sampling.standard_error(gains), _CONFIDENCE):
        return []
    saved = 1 - sampling.mean(theirs) / sampling.mean(ours)
    message = (
        f"A small forest predicts better: its median's error is {percent(saved)} lower on "
        f"{held_out.sample_phrase(_MOST_CHECKED_ROWS)}. The response may move in steps, or be "
        "fixed by a number that is really a code. Write C(name) for such a column, or try "
        'method="clear" with models=[RandomForestRegressor()].'
    )
    return [Finding("skill over trees", None, "fail", message)]
