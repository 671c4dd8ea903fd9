"""`cross_validate`: fit each model on each fold's other rows, and compare them out of fold."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.copies import without_copies
from calibqr.data.dataset import Dataset, censored_rows
from calibqr.data.folds import NO_FOLD, assign_folds, check_folds, time_ticks, train_and_test
from calibqr.data.frames import as_frame
from calibqr.data.roles import values_by_row
from calibqr.design.draft import Draft, read_formula
from calibqr.diagnostics.comparing.out_of_fold import FoldResult, compare_folds, score_fold
from calibqr.diagnostics.observations import Observations
from calibqr.errors import CalibqrError, check_count, check_share, checking_keywords
from calibqr.fitting.arguments import Arguments
from calibqr.fitting.pipeline import fit_state
from calibqr.models.jobs import run_jobs
from calibqr.plain import Integers
from calibqr.results.comparison import Comparison


@checking_keywords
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
    shared = {"groups": groups, "time": time, "seed": seed}
    arguments = {
        name: _arguments(name, given, shared, frame) for name, given in _named(models).items()
    }
    rows, dealt = _deal(arguments, frame, count, seed)
    is_dealt = np.zeros(len(frame), dtype=bool)
    is_dealt[rows.positions] = True
    pairs = [
        (np.flatnonzero(train & is_dealt), np.flatnonzero(test))
        for train, test in train_and_test(dealt, time is not None)
    ]
    asked = coverage, rows.ends is not None
    jobs = [(each, frame, *pair, *asked) for each in arguments.values() for pair in pairs]
    done = run_jobs(_fit_and_score, jobs, n_jobs, "folds", "auto")
    results = {name: done[at * count : (at + 1) * count] for at, name in enumerate(arguments)}
    tables, by_fold = compare_folds(results, rows, dealt)
    predictions = {
        name: pd.concat([r.quantiles for r in each])
        .reindex(range(len(frame)))
        .set_axis(frame.index)
        for name, each in results.items()
    }
    labels = pd.Series(pd.arrays.IntegerArray(dealt, dealt == NO_FOLD), frame.index, name="fold")
    return replace(Comparison.of(tables), predictions=predictions, by_fold=by_fold, folds=labels)


def _named(models: Any) -> dict[str, Any]:
    if isinstance(models, str):
        return {models: models}
    if not isinstance(models, Mapping) or not models or len(set(map(str, models))) < len(models):
        raise CalibqrError(
            'models must be a formula, or a dict of distinct names, as in {"small": "y ~ x", '
            '"line": {"formula": "y ~ x + z", "method": "linear"}}.'
        )
    return {str(name): model for name, model in models.items()}


def _arguments(name: str, model: Any, shared: dict[str, Any], frame: pd.DataFrame) -> Arguments:
    """Return all the arguments of one model's fits, with any values per row as Series."""
    given = {"formula": model} if isinstance(model, str) else model
    if not isinstance(given, Mapping) or "formula" not in given:
        raise CalibqrError(
            f'models[{name!r}] must be a formula, or a dict of arguments of cgqr with a "formula"; '
            f"got {type(model).__name__}. To compare fits that are made already, use compare()."
        )
    for key in given.keys() & {"data", "groups", "time"}:
        raise CalibqrError(
            f"models[{name!r}] has its own {key}. Pass {key}= to cross_validate itself, so that "
            "all the models have the same folds."
        )
    arguments = Arguments.of(shared | {"progress": False, "data": None} | dict(given))
    listed = {role: v for role, v in arguments.roles.items() if pd.api.types.is_list_like(v)}
    series = {role: values_by_row(values, frame, role)[1] for role, values in listed.items()}
    return replace(arguments, **series)


def _draft(arguments: Arguments, frame: pd.DataFrame) -> Draft:
    return read_formula(
        arguments.formula,
        frame,
        missing=arguments.missing,
        reserved=filter(None, (getattr(role, "name", role) for role in arguments.roles.values())),
        context=arguments.context,
    )


def _deal(
    arguments: dict[str, Arguments], frame: pd.DataFrame, folds: int, seed: int
) -> tuple[Observations, Integers]:
    """Return the rows that some model can use, and each row's fold. Copies share a fold."""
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
    positions = np.flatnonzero(usable & ~np.any(list(data.gaps().values()), axis=0))
    predictors = clean.columns.difference(draft.left.columns, sort=False)
    units = data.groups
    if units is None:
        asked = {each.copies for each in arguments.values()}
        # A model that merges copies must not be tested on them.
        copies = min(asked, key=lambda choice: (choice != "merge", choice == "keep"))
        units = without_copies(data, positions, predictors, copies)[0].copy_of
        data = replace(data, groups=units)
    ticks = None if data.time is None else time_ticks(data.time)[positions]
    dealt = np.full(len(frame), NO_FOLD)
    units = None if units is None else units[positions]
    dealt[positions] = assign_folds(
        len(positions), folds, units, ticks, np.random.default_rng(seed)
    )
    return Observations.of("out-of-fold", draft.left.name, data, predictors).take(positions), dealt


def _fit_and_score(
    job: tuple[Arguments, pd.DataFrame, Integers, Integers, float, bool],
) -> FoldResult:
    arguments, frame, train, test, coverage, is_censored = job
    own = {role: v.iloc[train] for role, v in arguments.roles.items() if isinstance(v, pd.Series)}
    left_out = frame.iloc[test]
    state = fit_state(replace(arguments, data=frame.iloc[train], **own), known_rows=[left_out])
    return score_fold(state, left_out, test, coverage, is_censored)
