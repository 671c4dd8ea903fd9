"""`cgqr` and `clear`: check the arguments, and run the stages."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any, ParamSpec

import numpy as np
import pandas as pd

from calibqr.data.dask_frames import DASK_ROWS, is_dask, sample_partitions
from calibqr.data.frames import as_frame
from calibqr.errors import CalibqrError, check_choice, unknown_argument
from calibqr.fitting.call import Call, is_frame
from calibqr.fitting.pipeline import fit_state
from calibqr.fitting.responses import Declaration
from calibqr.formula.compiler import names_in
from calibqr.models import METHODS
from calibqr.models.control import Control
from calibqr.models.options import Options
from calibqr.phrases import as_typed
from calibqr.results.fit import Fit
from calibqr.results.origin import Origin

_Arguments = ParamSpec("_Arguments")
_UNPRINTED = ("eps", "progress", "n_jobs", "context")


def _refusing_strays(function: Callable[_Arguments, Fit]) -> Callable[_Arguments, Fit]:
    """Check the names of the arguments before Python does, so that the error can give advice."""

    @functools.wraps(function)
    def checked(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Fit:
        complete_arguments(kwargs)
        return function(*args, **kwargs)

    return checked


@_refusing_strays
def cgqr(
    formula: str,
    data: Any,
    eps: float = 0.05,
    *,
    method: str = "network",
    validation: Any = "auto",
    holdout: Any = "auto",
    folds: int | str | None = "auto",
    refit: str | bool = "auto",
    groups: Any = None,
    time: Any = None,
    weights: Any = None,
    support: tuple[float | None, float | None] | None = None,
    discrete: str | bool = "auto",
    missing: str = "drop",
    copies: str = "auto",
    slack: float | None = 0.01,
    sharpness: str = "interval",
    objective: str | Sequence[str] = "pinball",
    recalibrate: str | bool = "auto",
    control: Control | None = None,
    level: float = 0.95,
    bootstraps: int = 100,
    models: Sequence[Any] | None = None,
    quantiles: float | Sequence[float] | None = None,
    se: str = "ker",
    effort: str = "default",
    max_rows: int | None = None,
    device: Any = "auto",
    seed: int = 0,
    progress: str | bool = "auto",
    n_jobs: int | None = 1,
    context: Mapping[str, Any] | None = None,
) -> Fit:
    """Fit the whole distribution of a response, and bound its calibration error.

    Parameters
    ----------
    formula : str
        As in R, such as ``"log(rent) ~ area + district"`` or ``"y ~ . - id"``.
    data : data frame
        pandas, polars, pyarrow, Dask, or a dict of arrays. It is never changed.
    eps : float
        The largest validation ECE (expected calibration error) that a candidate may have. It is
        not a miss rate: intervals take `level`.
    method : {"network", "clear", "linear"}
        A quantile network, CLEAR, or linear quantile regression.
    validation, holdout : "auto", float or data frame
        A share of the rows, or rows of your own. Validation rows choose among candidates; holdout
        rows audit the choice and size intervals. "auto" takes 15% each, up to 10,000 and 100,000
        rows; under 127 rows, or with `folds`, it holds none out.
    folds : "auto", int or None
        A number from 2 up cross-fits, so that every row trains and every row is checked. That is
        more accurate on few rows, but its guarantees are approximate unless there is also a
        `holdout`. None is a single split. "auto" is 5 under 127 rows, and otherwise None.
    refit : "auto" or bool
        Whether the chosen model is trained again on the held-out rows too, which makes the
        guarantees approximate. "auto" does so with `time`, but never on frames of your own.
    groups : str, optional
        A column whose groups stay whole within one part or fold.
    time : str, optional
        A column by which the latest rows validate and hold out. Folds run forward in time.
    weights : str or array, optional
        Non-negative sampling weights.
    support : (low, high), optional
        No prediction leaves it. An end may be None, or infinite to deny a floor or cap that the
        training rows suggest.
    discrete : "auto" or bool
        Whether the response is whole numbers. "auto" looks, except for the linear method.
    missing : {"drop", "keep", "raise"}
        "keep" imputes and flags a missing number, and makes a missing level a level.
    copies : {"auto", "merge", "keep"}
        "merge" counts equal rows once, as after a bad join, and "keep" takes every row as an
        observation of its own. "auto" merges them where chance cannot explain them, and warns
        where the rows cannot tell.
    slack : float or None
        Network only: how far above the lowest validation pinball loss the selected candidate may
        be. None is the paper's rule, the sharpest feasible candidate whatever its loss.
    sharpness : {"interval", "mpiw", "std"}
        The mean 95% width, the mean width over all central intervals, or the standard deviation.
    objective : str or list of str
        Network only: "pinball", "cali", "interval", "maqr", "calipso" or "qrt". The candidates of
        a list are pooled.
    recalibrate : "auto" or bool
        Network only: whether to recalibrate the checkpoint of lowest loss. "auto" does so when no
        checkpoint qualifies; False makes that an error.
    control : Control, optional
        Settings of the network. For CLEAR, of its bootstrap members.
    level : float
        CLEAR only: the coverage that it is tuned for.
    bootstraps : int
        CLEAR only: the size of the ensemble.
    models : list of scikit-learn regressors, optional
        CLEAR only: the best of these on validation rows is bootstrapped, in place of networks.
    quantiles : sequence of float, optional
        Linear only: the levels fitted exactly; by default 0.025, 0.05, 0.1, ..., 0.95, 0.975.
    se : {"ker", "nid", "boot"}
        Linear only: the standard errors, as in R's `summary.rq`. They are clustered by `groups`.
    effort : {"quick", "default", "best"}
        Presets of `control`.
    max_rows : int, optional
        Train on a uniform sample of this many rows. For a Dask frame the default is 1,000,000.
    device : str or torch.device
        "auto" trains on a CUDA GPU from 500,000 rows, if there is one, and predicts on the CPU.
    seed : int
        The same call gives the same fit. No global random state is read or changed.
    progress : "auto" or bool
        "auto" shows a bar on long fits in a terminal or notebook.
    n_jobs : int
        How many objectives, bootstraps or linear levels joblib fits at once.
    context : dict, optional
        Constants and functions that the formula may name.

    Returns
    -------
    Fit

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> fit = cgqr("foodexp ~ income", engel, method="linear", holdout=0)
    >>> fit.params[0.5].round(2).tolist()
    [81.48, 0.56]
    """
    return fit_with(dict(locals()))


Fit._fitter = cgqr


def clear(formula: str, data: Any, eps: float = 0.05, **arguments: Any) -> Fit:
    """Fit CLEAR, which splits an interval into noise and the model's uncertainty.

    This is `cgqr` with ``method="clear"``, and takes the same arguments.
    """
    if arguments.setdefault("method", "clear") != "clear":
        raise CalibqrError('clear() is method="clear". For another method, call cgqr().')
    return cgqr(formula, data, eps, **arguments)


def complete_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Add the defaults of `cgqr`. Refuse arguments that are unknown or are another method's."""
    defaults = {name: p.default for name, p in inspect.signature(cgqr).parameters.items()}
    method = arguments.get("method", defaults["method"])
    check_choice("method", method, METHODS)
    for name, value in arguments.items():
        if name not in defaults:
            raise unknown_argument(name, defaults)
        users = [f'"{key}"' for key, known in METHODS.items() if name in known.arguments]
        is_left_out = value is None and defaults[name] is None
        if users and f'"{method}"' not in users and not is_left_out:
            later = {"level": " or to interval()", "quantiles": " or to predict()"}.get(name, "")
            raise CalibqrError(
                f'method="{method}" does not use {name}. Leave it out: it belongs to '
                f"method={' and '.join(users)}{later}."
            )
    return defaults | dict(arguments)


def fit_with(arguments: Mapping[str, Any], known_rows: Sequence[pd.DataFrame] = ()) -> Fit:
    """Fit by all the arguments of `cgqr`. The levels of factors in `known_rows` count as seen."""
    given = {k: v.item() if isinstance(v, np.generic) else v for k, v in arguments.items()}
    options = Options(**{field.name: given[field.name] for field in fields(Options)})
    data, max_rows, source_rows = given["data"], given["max_rows"], None
    parts = {name: given[name] for name in ("validation", "holdout")}
    roles = {role: given[role] for role in ("weights", "groups", "time") if given[role] is not None}
    if is_dask(data):
        max_rows = DASK_ROWS if max_rows is None else max_rows
        shares = parts["validation"], parts["holdout"]
        data, roles, source_rows = sample_partitions(data, roles, max_rows, shares, options.seed)
    names, method = names_in(given["formula"], roles.values()), METHODS[given["method"]]
    sources = {"data": data} | {name: part for name, part in parts.items() if is_frame(part)}
    frames = {name: as_frame(source, name, names) for name, source in sources.items()}
    frame = frames.pop("data")
    call = Call(
        method=method,
        options=options,
        parts=parts | frames,
        roles=roles,
        response=Declaration(given["support"], given["discrete"], method.is_flexible),
        max_rows=max_rows,
        printed=_printed(given),
        known_rows=known_rows,
        **{
            name: given[name]
            for name in ("formula", "folds", "refit", "missing", "copies", "context")
        },
    )
    state = fit_state(call, frame)
    if source_rows is not None:
        state.setup.counts["unsampled"] += source_rows - len(frame)
    return Fit(state, origin=Origin(arguments=_changed(given)).with_sources(sources))


def _changed(given: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments after the formula and the data that differ from their defaults."""
    declared = list(inspect.signature(cgqr).parameters.values())[2:]
    return {p.name: given[p.name] for p in declared if _text(given[p.name]) != _text(p.default)}


def _printed(given: dict[str, Any]) -> dict[str, str]:
    """Return those arguments as text that shows no data."""
    return {name: _text(value) for name, value in _changed(given).items() if name not in _UNPRINTED}


def _text(value: Any) -> str:
    if isinstance(value, str):
        return as_typed(value)
    if isinstance(value, list | tuple) and len(value) < 10:
        inside = ", ".join(map(_text, value))
        return f"[{inside}]" if isinstance(value, list) else f"({inside})"
    if hasattr(value, "__len__") and not hasattr(value, "fit"):
        return f"<{type(value).__name__}>"
    return " ".join(repr(value).split())
