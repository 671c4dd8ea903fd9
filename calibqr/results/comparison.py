"""The comparison of fits and outside predictions on the same rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from calibqr.diagnostics.comparing.shared_rows import compare_models
from calibqr.diagnostics.comparing.tables import ComparisonTables
from calibqr.errors import CalibqrError
from calibqr.files import PathLike
from calibqr.render import outline
from calibqr.results.diagnosis import Diagnosis
from calibqr.results.display import Printable, chart_of, field_values
from calibqr.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printable, ComparisonTables):
    """Several models on the same rows: what `compare` and `cross_validate` return.

    Attributes
    ----------
    table : DataFrame
        A row per model. It has the metrics of a `Diagnosis`; `pinball_diff` and
        `interval_score_diff` against the model of lowest pinball loss, with their paired
        standard errors `pinball_se` and `interval_score_se`; `pinball_margin`, beyond which a
        difference is significant; and the model's place by ECE and width
        against the front of them all: `pareto`, `hv`, `gd` and `igd`. Those four print only if
        the ECEs differ by more than chance, and the last three only for three models or more.
        `interval_coverage` is that of a fit's `interval()`. With `repeats`, the scores are means
        over the repeats.
    findings : DataFrame
        First any shortfall in the coverage of `interval()`. Then which models are worse than the
        best, and each one's failures of calibration.
    diagnoses : dict
        Each model's `Diagnosis` on these rows and levels, without the skill scores.
    predictions : dict or None
        From `cross_validate`: each model's out-of-fold quantiles, with a row for each row of the
        data and a column for each level. Like `folds` and `diagnoses`, they are the first repeat's.
    by_fold : DataFrame or None
        From `cross_validate`: the scores of each `model` on each `fold`, and of each `repeat` if
        there are several.
    folds : Series or None
        From `cross_validate`: each row's fold, from 0; missing for a row in none.
    """

    predictions: dict[str, pd.DataFrame] | None = None
    by_fold: pd.DataFrame | None = None
    folds: pd.Series | None = None

    def _outline(self) -> outline.Outline:
        return outline.of_comparison(self)

    def summary(self) -> Self:
        """Return the comparison itself, which prints its findings and tables and has `to_dict`."""
        return self

    def plot(self, kind: str = "calibration", ax: "Axes | None" = None) -> "Axes":
        """Draw one of the report's figures.

        Parameters
        ----------
        kind : str
            `calibration`, `coverage`, `pareto` or `loss`.
        ax : Axes, optional
            By default a new figure's.

        Returns
        -------
        Axes
        """
        from calibqr.render.charts.comparison import KINDS

        return chart_of(KINDS, kind, self, {}).on(ax)

    def report(self, path: PathLike) -> Path:
        """Write one HTML file that opens offline, and return its path."""
        from calibqr.render.page import write_comparison

        return write_comparison(path, self)


def as_comparison(tables: ComparisonTables) -> Comparison:
    """Give the tables of a comparison their methods."""
    diagnoses = {name: Diagnosis(**field_values(each)) for name, each in tables.diagnoses.items()}
    return Comparison(**field_values(tables) | {"diagnoses": diagnoses})


def compare(
    models: Mapping[str, Any],
    data: Any,
    *,
    y: Any = None,
    level: float | None = None,
    weights: Any = None,
    groups: Any = None,
    time: Any = None,
) -> Comparison:
    """Compare fits and outside predictions, on the rows and at the levels that all share.

    A fit is judged by its raw quantiles, as `predict` gives them. The table adds
    `interval_coverage`, that of its `interval()`.

    Parameters
    ----------
    models : dict
        By name, a `Fit` or a data frame of quantiles with a row for each row of `data` and
        columns named by their levels.
    data : DataFrame or Series
        Rows that no model has seen, checked along every column as in `diagnose`. Without a fit
        among the models, the responses alone will do.
    y : str or array_like, optional
        The response, or its column. By default it is the fits' own.
    level : float, optional
        The central interval to score: by default the outermost shared pair of levels, or 0.95
        among fits alone.
    weights, groups, time : str or array_like, optional
        As in `diagnose`. Each defaults to the column that the fits used, if `data` has it.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> y = pd.Series(np.random.default_rng(0).normal(size=1000))
    >>> right = pd.DataFrame({0.1: -1.28, 0.9: 1.28}, index=y.index)
    >>> compare({"right": right, "wide": 2 * right}, y).table["coverage"].round(2).to_dict()
    {'right': 0.81, 'wide': 0.99}
    """
    if not isinstance(models, Mapping) or not models or len(set(map(str, models))) < len(models):
        raise CalibqrError(
            'models must be a dict of distinct names, as in {"ours": fit, "theirs": quantiles}.'
        )
    named = {str(name): m._state if isinstance(m, Fit) else m for name, m in models.items()}
    roles = {"weights": weights, "groups": groups, "time": time}
    return as_comparison(compare_models(named, data, y, level, roles))
