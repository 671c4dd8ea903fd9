"""`cross_validate`: fit each model on each fold's other rows, and compare them out of fold."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from itertools import islice
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from calibqr.data.copies import merged, observations_of
from calibqr.data.dataset import Dataset, censored_rows
from calibqr.data.dropped import warn_of_dropped
from calibqr.data.folds import NO_FOLD, assign_folds, check_folds, time_ticks, train_and_test
from calibqr.data.frames import as_frame
from calibqr.data.limits import FEWEST_ROWS, FEWEST_TRAINING_ROWS
from calibqr.data.roles import values_by_row
from calibqr.data.totals import without_totals
from calibqr.design.draft import Draft, read_formula
from calibqr.diagnostics.comparing.out_of_fold import FoldResult, compare_folds, score_fold
from calibqr.diagnostics.findings import Finding
from calibqr.diagnostics.observations import Observations
from calibqr.errors import CalibqrError, check_count, check_share, counted, unknown_argument
from calibqr.fitting.arguments import Arguments, unused_by
from calibqr.fitting.pipeline import fit_state
from calibqr.fitting.tracking import as_span
from calibqr.plain import Integers
from calibqr.results.comparison import Comparison, as_comparison

Gap: TypeAlias = int | pd.Timedelta
Pair = tuple[Integers, Integers]


def cross_validate(
    models: str | Mapping[str, Any],
    data: Any,
    folds: int = 5,
    *,
    groups: Any = None,
    time: Any = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    gap: Any = 0,
    repeats: int = 1,
    **arguments: Any,
) -> Comparison:
    """Compare formulas or methods by their predictions of rows that they were not fitted to.

    Each model is fitted afresh for each fold, so its own choices are checked too.

    Parameters
    ----------
    models : str or dict
        A formula; or, by name, formulas or dicts of the arguments of `cgqr`, each with its
        "formula". Scores are weighted if the models all have the same `weights`.
    data : data frame
    folds : int
    groups : str or array_like, optional
        Groups stay whole within one fold, and standard errors allow for them.
    time : str or array_like, optional
        Makes it a rolling-origin backtest. The rows are cut into `folds` + 1 periods, and each
        but the first is predicted from the rows before it.
    level : float
        The coverage of the central interval to score.
    seed : int
        It deals the folds, and is the seed of every fit that has none of its own.
    n_jobs : int, optional
        How many fits joblib runs at once. By default `joblib.parallel_config` decides, so a Dask
        cluster can take them.
    gap : int or time span
        With `time`, leave the rows of this many distinct times, or of a span such as "7D", out of
        training just before each test period. A forecast h steps ahead needs a gap of h − 1.
    repeats : int
        Deal the folds this many times, so that the scores depend less on one deal. Each row's
        scores are averaged over the repeats, and standard errors count the row once. `by_fold`
        has every repeat. `predictions`, `folds` and the checks of calibration are those of the
        first, which is the deal of ``repeats=1``. A backtest cannot be repeated.
    **arguments
        Those of `cgqr`, for every model whose method uses them. A model's own dict comes first.

    Returns
    -------
    Comparison
        With `predictions`, `by_fold` and `folds`.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> models = {"income": "foodexp ~ income", "nothing": "foodexp ~ 1"}
    >>> cross_validate(models, engel, folds=2).table["pinball"].idxmin()
    'income'
    """
    count, coverage = check_folds(folds), check_share("level", level, 0.95)
    frame, seed = as_frame(data), check_count("seed", seed, least=0)
    repeats, gap = check_count("repeats", repeats), _checked_gap(gap)
    _check_scheme(time is not None, gap, repeats)
    shared = {"groups": groups, "time": time, "seed": seed}
    fits = _all_arguments(_named(models), shared, arguments, frame)
    rows, deals = _deal(fits, frame, count, seed, repeats)
    pairs = [pair for dealt in deals for pair in _train_and_test(rows, dealt, gap)]
    asked = coverage, rows.ends is not None
    from calibqr.models.jobs import run_jobs  # Here, to keep joblib out of `import calibqr`.

    jobs = [(each, frame, *pair, *asked) for each in fits.values() for pair in pairs]
    done = iter(run_jobs(_fit_and_score, jobs, n_jobs, "folds", "auto"))
    results = {name: [list(islice(done, count)) for _ in deals] for name in fits}
    tables, by_fold = compare_folds(results, rows, deals, _remarks(time is not None, gap, repeats))
    predictions = {
        name: pd.concat([r.quantiles for r in each[0]])
        .reindex(range(len(frame)))
        .set_axis(frame.index)
        for name, each in results.items()
    }
    first = pd.arrays.IntegerArray(deals[0], deals[0] == NO_FOLD)
    labels = pd.Series(first, frame.index, name="fold")
    return replace(as_comparison(tables), predictions=predictions, by_fold=by_fold, folds=labels)


def _checked_gap(gap: Any) -> Gap:
    if isinstance(gap, Integral) and not isinstance(gap, bool | np.timedelta64) and int(gap) >= 0:
        return int(gap)
    if not (span := as_span(gap)) >= pd.Timedelta(0):
        raise CalibqrError(
            'gap must be a whole number of distinct times, from 0, or a time span such as "7D"; '
            f"got {gap!r}. Months and years have no fixed length, so count their times."
        )
    return span or 0


def _check_scheme(is_backtest: bool, gap: Gap, repeats: int) -> None:
    if gap and not is_backtest:
        raise CalibqrError(
            "gap leaves time between the training and the test rows of a backtest, so it needs "
            'time="column".'
        )
    if repeats > 1 and is_backtest:
        raise CalibqrError(
            "With time=, the folds are periods in order, so every repeat would be the same. Leave "
            "out repeats, or use more folds."
        )


def _in_words(gap: Gap) -> str:
    if isinstance(gap, int):
        return counted(gap, "distinct time")
    return counted(gap.days, "day") if gap == gap.floor("D") else str(gap).removeprefix("0 days ")


def _remarks(is_backtest: bool, gap: Gap, repeats: int) -> list[Finding]:
    """Say how the rows were tested, where that affects how to read the results."""
    if is_backtest:
        message = (
            "This is a rolling-origin backtest: each fold is predicted from the rows before it"
            f"{f', after a gap of {_in_words(gap)}' * bool(gap)}. Where errors close in time are "
            "alike, the checks and standard errors count blocks of time instead of rows."
        )
        return [Finding("backtest", None, "note", message)]
    message = (
        f"The scores are means over {repeats:,} repeats of the folds, and their standard errors "
        "count each row once. The checks of calibration are those of the first repeat."
    )
    return [Finding("repeats", None, "note", message)] * (repeats > 1)


def _train_and_test(rows: Observations, dealt: Integers, gap: Gap) -> Iterator[Pair]:
    """Yield the positions of each fold's training rows, less those in the gap, and of its own."""
    folds, time = dealt[rows.positions], rows.time
    if not isinstance(gap, int) and (time is None or time.dtype.kind not in "Mm"):
        raise CalibqrError(
            "gap is a time span, which needs a time column that holds dates. Give the gap as a "
            "count of distinct times."
        )
    for train, test in train_and_test(folds, time is not None):
        if time is not None and gap:
            clock = pd.factorize(time, sort=True)[0] if isinstance(gap, int) else time.array
            train = train & np.asarray(clock[test].min() - clock > gap)
            if (left := int(train.sum())) < FEWEST_TRAINING_ROWS:
                raise CalibqrError(
                    f"A gap of {_in_words(gap)} leaves {counted(left, 'training row')} for the "
                    f"first fold, and a fit needs at least {FEWEST_TRAINING_ROWS}. Use a shorter "
                    "gap, or fewer folds."
                )
        yield rows.positions[train], rows.positions[test]


def _named(models: Any) -> dict[str, Any]:
    if isinstance(models, str):
        return {models: models}
    if not isinstance(models, Mapping) or not models or len(set(map(str, models))) < len(models):
        raise CalibqrError(
            'models must be a formula, or a dict of distinct names, as in {"small": "y ~ x", '
            '"line": {"formula": "y ~ x + z", "method": "linear"}}.'
        )
    return {str(name): model for name, model in models.items()}


def _all_arguments(
    models: dict[str, Any], shared: dict[str, Any], further: dict[str, Any], frame: pd.DataFrame
) -> dict[str, Arguments]:
    """Return each model's arguments. A `further` one goes to every model whose method uses it."""
    known = [*inspect.signature(cross_validate).parameters, *(f.name for f in fields(Arguments))]
    for name in further.keys() - {field.name for field in fields(Arguments)}:
        raise unknown_argument(name, set(known) - {"arguments"})
    own = {name: _own_arguments(name, model, further) for name, model in models.items()}
    unused = {
        name: unused_by((further | given).get("method", Arguments.method))
        for name, given in own.items()
    }
    # An argument that no model uses is passed on, to be refused with the reason.
    by_none = set.intersection(*unused.values())
    return {
        name: _arguments(
            shared | {k: v for k, v in further.items() if k not in unused[name] - by_none} | given,
            frame,
        )
        for name, given in own.items()
    }


def _own_arguments(name: str, model: Any, further: dict[str, Any]) -> dict[str, Any]:
    given = {"formula": model} if isinstance(model, str) else model
    if not isinstance(given, Mapping) or "formula" not in {*given, *further}:
        raise CalibqrError(
            f'models[{name!r}] must be a formula, or a dict of arguments of cgqr with a "formula"; '
            f"got {type(model).__name__}. To compare fits that are made already, use compare()."
        )
    for key in given.keys() & {"data", "groups", "time", "gap", "repeats"}:
        raise CalibqrError(
            f"models[{name!r}] has its own {key}. Pass {key}= to cross_validate itself, so that "
            "all the models have the same folds."
        )
    return dict(given)


def _arguments(given: dict[str, Any], frame: pd.DataFrame) -> Arguments:
    """Return all the arguments of one model's fits, with any values per row as Series."""
    arguments = Arguments.of({"progress": False, "data": None} | given)
    listed = {role: v for role, v in arguments.roles.items() if pd.api.types.is_list_like(v)}
    series = {role: values_by_row(values, frame, role)[1] for role, values in listed.items()}
    return replace(arguments, **series)


def _draft(arguments: Arguments, frame: pd.DataFrame) -> Draft:
    return read_formula(
        arguments.formula,
        frame,
        missing=arguments.missing_policy,
        reserved=filter(None, (getattr(role, "name", role) for role in arguments.roles.values())),
        context=arguments.context,
    )


def _deal(
    arguments: dict[str, Arguments], frame: pd.DataFrame, folds: int, seed: int, repeats: int
) -> tuple[Observations, list[Integers]]:
    """Return the rows that some model can use, and each repeat's folds. Copies share a fold."""
    drafts = {name: _draft(each, frame) for name, each in arguments.items()}
    (first, draft), given = next(iter(drafts.items())), next(iter(arguments.values()))
    for name, other in drafts.items():
        both = draft.usable & other.usable
        differs = censored_rows(other.ends, len(frame)) != censored_rows(draft.ends, len(frame))
        if differs[both].any() or not np.allclose(other.y[both], draft.y[both], rtol=1e-6, atol=0):
            names = [x.left.label if x.left.censoring else x.left.name for x in (other, draft)]
            raise CalibqrError(
                f"{name!r} predicts {names[0]}, and {first!r} predicts {names[1]}. "
                "Compare models of one response."
            )
    clean = pd.concat([each.clean for each in drafts.values()], axis=1)
    clean = clean.loc[:, ~clean.columns.duplicated()]
    roles = given.roles
    if not all(np.array_equal(each.weights, given.weights) for each in arguments.values()):
        roles["weights"] = None
    data = Dataset.of(frame, clean, draft.y, draft.ends, roles)
    usable = np.any([each.usable for each in drafts.values()], axis=0)
    columns = {role: name for role, name in roles.items() if isinstance(name, str)}
    complete = np.all([each.usable for each in drafts.values()], axis=0)
    warn_of_dropped(data, complete, draft.left.columns, columns)
    predictors = clean.columns.difference(draft.left.columns, sort=False)
    usable &= ~np.any(list(data.gaps().values()), axis=0)
    kept = np.flatnonzero(without_totals(data, usable, predictors))
    asked = {each.copies for each in arguments.values()}
    # A model that merges copies must not be tested on them.
    copies = min(asked, key=lambda choice: (choice != "merge", choice == "keep"))
    data, positions = _with_copies_together(data, kept, predictors, copies)
    units = data.groups
    ticks = None if data.time is None else time_ticks(data.time)[positions]
    deals, rng = [np.full(len(frame), NO_FOLD) for _ in range(repeats)], np.random.default_rng(seed)
    units = None if units is None else units[positions]
    for dealt in deals:
        dealt[positions] = assign_folds(len(positions), folds, units, ticks, rng)
    return Observations.of("out-of-fold", draft.left.name, data, predictors).take(positions), deals


def _with_copies_together(
    data: Dataset, positions: Integers, predictors: pd.Index, copies: str
) -> tuple[Dataset, Integers]:
    """Make each row's copies a group, unless the rows have groups already.

    Copies that a join has spread over several groups or times are kept in just one of them.
    """
    observations = observations_of(data, positions, predictors, copies)
    if observations is None or len(np.unique(observations)) < FEWEST_ROWS:
        return data, positions
    copy_of = merged(data, positions, observations, predictors)[0].copy_of
    if copy_of is None:
        return data, positions
    for role in (data.groups, None if data.time is None else time_ticks(data.time)):
        if role is not None:
            positions = positions[role[positions] == role[copy_of[positions]]]
    return replace(data, groups=copy_of) if data.groups is None else data, positions


def _fit_and_score(
    job: tuple[Arguments, pd.DataFrame, Integers, Integers, float, bool],
) -> FoldResult:
    arguments, frame, train, test, coverage, is_censored = job
    own = {role: v.iloc[train] for role, v in arguments.roles.items() if isinstance(v, pd.Series)}
    left_out = frame.iloc[test]
    state = fit_state(replace(arguments, data=frame.iloc[train], **own), known_rows=[left_out])
    return score_fold(state, left_out, test, coverage, is_censored)
