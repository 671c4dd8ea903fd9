"""`cgqr` and `clear`, the two calls that fit a model."""

from collections.abc import Mapping, Sequence
from typing import Any

from calibqr.errors import CalibqrError, checking_keywords
from calibqr.fitting.arguments import Arguments
from calibqr.models.control import Control
from calibqr.results.fit import Fit, fit_with


@checking_keywords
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
    missing: str = "auto",
    copies: str = "auto",
    monotone: Mapping[str, int] | None = None,
    slack: float | None = 0.01,
    sharpness: str = "interval",
    objective: str | Sequence[str] = "pinball",
    recalibrate: str | bool = "auto",
    control: Control | None = None,
    level: float = 0.95,
    bootstraps: int = 100,
    models: Sequence[Any] | None = None,
    quantiles: float | Sequence[float] | None = None,
    se: str = "auto",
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
        As in R, such as ``"log(rent) ~ area + district"`` or ``"y ~ . - id"``. A censored response
        is written as in ``"Surv(time, event) ~ age"``. With a term ``(1 | g)``, a known level of
        `g` gets its own effect, and a new one the wider distribution of an unknown group.
    data : data frame
        pandas, polars, pyarrow, Dask, or a dict of arrays. It is never changed.
    eps : float
        The largest validation ECE (expected calibration error) that a candidate may have. It is
        not a miss rate: intervals take `level`.
    method : {"network", "clear", "linear"}
        A quantile network, CLEAR, or linear quantile regression.
    validation, holdout : "auto", float or data frame
        A share of the rows, or rows of your own. Validation rows choose among candidates; holdout
        rows audit the choice and size intervals. In a single split "auto" takes 15% each, up to
        10,000 and 100,000 rows, but no holdout under 127 rows. Giving either turns the default
        cross-fitting off.
    folds : "auto", int or None
        By default, data of fewer than 1,200 rows are cross-fitted in 5 folds, and so are data of
        fewer than 400 groups with `(1 | g)`. Every row then trains and is checked, but for the
        earliest under `time`. Coverage is approximate unless there is also a `holdout`. None gives
        a single split.
    refit : "auto" or bool
        Whether the chosen model is trained again on the held-out rows too, which makes the
        guarantees approximate. "auto" does so with `time`, but never on frames of your own. A refit
        that is clearly worse than the model before it is dropped.
    groups : str, optional
        A column whose groups stay whole within one part or fold. By default it is the outermost
        of any terms such as `(1 | g)`.
    time : str, optional
        A column by which the latest rows validate and hold out. Folds run forward in time.
    weights : str or array, optional
        Non-negative sampling weights.
    support : (low, high), optional
        No prediction leaves it. An end may be None, or infinite to deny a floor or cap that the
        training rows suggest. With it, a censored response gets no link but the formula's.
    discrete : "auto" or bool
        Whether the response is whole numbers. "auto" looks, except for the linear method.
    missing : {"auto", "keep", "drop", "raise"}
        What to do with a row that lacks a predictor. "keep" fits and predicts it, and "drop" leaves
        it out and predicts NaN. "auto" keeps it, except for the linear method, as in R's `rq`.
    copies : {"auto", "merge", "keep"}
        "auto" counts rows once if they repeat one observation, as after a join, even where the
        joined predictors differ. It leaves alone rows that are equal by chance, as in ratings or a
        price list. "merge" counts all equal rows once, and "keep" takes every row as an
        observation of its own.
    monotone : dict, optional
        Up to three numeric, date or ordered columns, each with 1 or -1, as in ``{"age": 1}``. Every
        quantile, mean and interval end of every row then rises, or falls, with each of them.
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
        The coverage of `interval` when it is given none. CLEAR is also tuned for it.
    bootstraps : int
        CLEAR only: the size of the ensemble.
    models : list of scikit-learn regressors, optional
        Each joins the learners that compete with the network, and `models=[]` leaves the network
        alone. CLEAR bootstraps the best of them on the validation rows, in place of networks.
    quantiles : sequence of float, optional
        The levels of `predict` when it is given none. The linear method also fits its lines at
        these, and otherwise at 0.025, 0.05, 0.1, ..., 0.95 and 0.975.
    se : {"auto", "ker", "nid", "boot"}
        Linear only: the standard errors, as in R's `summary.rq`. By default they are "ker", or
        "nid" if the weights are very uneven. They are clustered by `groups`, and by periods of
        `time` if the residuals are correlated.
    effort : {"quick", "default", "best"}
        Presets of `control`. "quick" trains the network alone, unless `models` are given.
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
    return fit_with(Arguments.of(locals()))


def clear(formula: str, data: Any, eps: float = 0.05, **arguments: Any) -> Fit:
    """Fit CLEAR, which splits an interval into noise and the model's uncertainty.

    This is `cgqr` with ``method="clear"``, and takes the same arguments.
    """
    if arguments.setdefault("method", "clear") != "clear":
        raise CalibqrError('clear() is method="clear". For another method, call cgqr().')
    return cgqr(formula, data, eps, **arguments)
