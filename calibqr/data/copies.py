"""Merging the copies of an observation, which hold no more information than one of them.

One row stands for all its copies, with their combined weight. So they fall in one part or fold,
no model can learn one from another, and every bound counts them by their effective size.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from calibqr.data.dataset import Dataset
from calibqr.data.limits import FEWEST_ROWS
from calibqr.data.repeats import Coded, combined, key_of_copies
from calibqr.errors import CalibqrError, check_choice, warn
from calibqr.plain import Integers

# Among n rows, a sample of 50 √n holds both rows of about 25 pairs if 1% of the rows are copies.
_FEWEST_PROBED, _PROBED_PER_ROOT = 20_000, 50


def _responses(data: Dataset, positions: Integers) -> Coded:
    """Code the responses in their order. Censored ones are equal if both their ends are."""
    y = Coded.of(pd.Series(data.y[positions]))
    if data.ends is None:
        return y
    ends = combined([Coded.of(pd.Series(end)) for end in data.ends[positions].T], len(positions))
    return replace(y, codes=pd.factorize(y.codes * len(positions) + ends, sort=True)[0])


def _key(data: Dataset, positions: Integers, columns: list[pd.Series]) -> list[pd.Series] | None:
    """Return the columns that copies share, if there are copies. Many rows are sampled first."""
    # Rows censored on one side often share a limit that the predictors fix, which is no evidence.
    if data.ends is not None and (bounded := np.isfinite(data.ends[positions]).all(axis=1)).any():
        positions = positions[bounded]
    tries, most = [positions], max(_FEWEST_PROBED, int(_PROBED_PER_ROOT * len(positions) ** 0.5))
    if len(positions) > most:
        tries.insert(0, np.sort(np.random.default_rng(0).choice(positions, most, replace=False)))
    for some in tries:
        if (y := _responses(data, some)).size == len(some):
            return None
        coded = [Coded.of(column.take(some)) for column in columns]
        if (key := key_of_copies(coded, y, is_sample=some is not positions)) is None:
            return None
    return [columns[j] for j in key or ()]


def _unbundled(x: Integers, y: Integers) -> Integers:
    """Return each row's observation, given the codes of its key and its response.

    Where separate observations are likely to be equal too, as at a point mass, their rows are cut
    into runs as long as the usual number of copies.
    """
    classes = pd.factorize(x * (int(y.max()) + 1) + y)[0]
    counts, first = np.bincount(classes), np.unique(classes, return_index=True)[1]
    x, y_counts = x[first], np.bincount(y)[y[first]]
    expected = (np.bincount(x)[x] - 1) * (y_counts - counts) / len(classes)
    divisor, is_shared = np.gcd.reduce(counts), expected > 0.5
    if divisor > 1:
        runs = np.where(is_shared, counts // divisor, 1)
    else:
        usual = np.median(counts) if is_shared.mean() > 0.5 else counts[~is_shared].mean()
        runs = np.where(is_shared, np.round(counts / usual).clip(1), 1).astype(int)
    turn = pd.Series(classes).groupby(classes).cumcount().to_numpy()
    return np.asarray((runs.cumsum() - runs)[classes] + turn * runs[classes] // counts[classes])


def observations_of(
    data: Dataset, positions: Integers, predictors: Iterable[str], copies: str
) -> Integers | None:
    """Return codes that are equal for copies, or None if there are none."""
    check_choice("copies", copies, ["auto", "merge", "keep"])
    if copies == "keep" or not len(positions):
        return None
    columns = [data.frame[name] for name in predictors]
    columns += [pd.Series(role) for role in (data.group_keys, data.time) if role is not None]
    key = _key(data, positions, columns)
    if key is None and copies == "auto":
        return None
    coded = [Coded.of(column.take(positions)) for column in (columns if key is None else key)]
    y = _responses(data, positions)
    if copies == "auto":
        return _unbundled(combined(coded, len(positions)), y.codes)
    codes = combined([y, *coded], len(positions))
    return codes if codes.max() + 1 < len(positions) else None


def merged(
    data: Dataset, positions: Integers, observations: Integers, predictors: Iterable[str]
) -> tuple[Dataset, Integers]:
    """Let one row of each observation stand for it, and return the positions of those rows."""
    codes = pd.factorize(observations)[0]
    if codes.max() + 1 == len(codes):
        return data, positions
    weights = np.ones(len(data)) if data.weights is None else data.weights.copy()
    first = positions[np.unique(codes, return_index=True)[1]]
    # After a join the copies differ, so one is drawn in proportion to its weight.
    race = np.random.default_rng(0).exponential(size=len(codes)) / weights[positions]
    drawn = positions[pd.Series(race).groupby(codes).idxmin().to_numpy()]
    columns = [data.frame[name] for name in predictors]
    columns += [pd.Series(role) for role in (data.groups, data.time) if role is not None]
    are_exact = all(each.array.take(first).equals(each.array.take(drawn)) for each in columns)
    chosen, copy_of = first if are_exact else drawn, np.arange(len(data))
    copy_of[positions] = chosen[codes]
    weights[chosen] = np.bincount(codes, weights[positions])
    return replace(data, weights=weights, copy_of=copy_of), np.sort(chosen)


def without_copies(
    data: Dataset, positions: Integers, predictors: Iterable[str], copies: str
) -> tuple[Dataset, Integers]:
    """Merge the copies among the rows of a fit. `copies` is as in `cgqr`."""
    if (observations := observations_of(data, positions, predictors, copies)) is None:
        return data, positions
    fewer, distinct = merged(data, positions, observations, predictors)
    if len(distinct) < FEWEST_ROWS <= len(positions):
        if copies == "merge":
            raise CalibqrError(
                f'copies="merge" leaves {len(distinct)} distinct rows of {len(positions):,}, and a '
                f"fit needs at least {FEWEST_ROWS}. If equal rows are separate observations, use "
                'copies="keep".'
            )
        warn(
            f"The {len(positions):,} rows repeat only {len(distinct)} distinct ones, and a fit "
            f"needs {FEWEST_ROWS} to learn about others. This fit holds only for new rows that "
            "repeat those too."
        )
        # Rows with weights, even equal ones, are never taken to prove a bound.
        return replace(
            data, weights=np.ones(len(data)) if data.weights is None else data.weights
        ), positions
    is_even = (
        data.weights is None and fewer.weights is not None and not np.ptp(fewer.weights[distinct])
    )
    return replace(fewer, weights=None) if is_even else fewer, distinct
