"""The diagnosis of any model's predicted quantiles."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from calibqr.diagnostics.assessment import Assessment
from calibqr.diagnostics.external.diagnose import assess_external
from calibqr.errors import check_choice
from calibqr.files import PathLike
from calibqr.render import outline
from calibqr.results.display import Printable, chart_of, field_values

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Printable, Assessment):
    """Whether to trust a set of predictions: what `diagnose` and `Fit.evaluate` return.

    In each table of shares, a correct model keeps `observed` between `low` and `high` in all
    the rows at once. These bands allow for weights, groups and ties. Each row's `verdict` comes
    from the same test as the findings.

    Attributes
    ----------
    findings : DataFrame
        `check`, `term`, `verdict` and `message`. The verdict is `fail` for a statistically
        significant miscalibration, `note` for other advice, `pass`, or `unknown` for too few rows.
    metrics : Series
        `n`, and the `effective_size` that is left after weights, dependence and censoring;
        `ece` and its `noise_floor`, `pinball`, `crps`, `level`, the raw quantiles'
        `coverage`, `width` and `interval_score` at that level, and the count of rows with
        `crossing` quantiles. A fit adds `interval_coverage`, that of `interval()`, which is NaN
        on the rows that sized it, and `interval_width`. One tail has no CRPS, width or interval
        score, and its `level` and `coverage` are those of its outermost bound.
    skill : DataFrame
        The share of the `marginal` and `linear` baselines' pinball loss that is saved, with its
        standard error and 95% limits, on `n` rows, at most 10,000. It is measured at the standard
        21 levels for a fit, and at up to seven of their own for outside predictions.
    calibration : DataFrame
        The share of responses at or below the quantile at each `level`.
    pit : DataFrame
        The density of the responses' PIT values between `start` and `end`.
    coverage : DataFrame
        The coverage of the central interval at each `level`.
    exceedances : DataFrame
        For each `level` of one tail, or else each level from 0.01 and 0.99 outwards: the `side`,
        the counts of responses `expected` and `observed` beyond the quantile and `tied` with it,
        the exact binomial `p_value` and, with `time`, a `clustering_p_value`.
    coverage_by, inner_coverage_by, bias_by : DataFrame
        The interval's coverage, that of an inner one, and the share at or below the median, in
        each `cell` of each `term`: the predictors, time, the width and the predicted median.
        Terms that a finding has `named` come first, then the most uneven. `is_group` marks the
        levels of a column, `width` is the cell's mean width, and `departure` is its distance from
        the stated `level` in standard errors.
    intervals, misses, forecast : DataFrame
        A sample of 200 rows, the ten that lie furthest outside their intervals, and with a time
        the latest 300. Of a panel, those are of the one `series` that this text names.
    rolling, periods : DataFrame
        With a time, the coverage in a moving window of `n` rows, and in the periods tested.
    conformal : bool
        Whether the tables by cell, by row and by time describe a fit's `interval()`.
    side : str
        "both", or "upper" or "lower" for levels in one tail, which give a bound.
    label, response : str
        Which rows these are, and the name of their response.
    levels : tuple of float
        The levels judged.
    raw : bool
        Whether these are a fit's own quantiles, which `interval()` adjusts.
    tied : bool
        Whether responses often equal their quantiles, as counts do. Ends count as covered.
    weighted, groups : bool, int or None
        Whether the rows have weights, and in how many groups they fall.
    dependence : str
        The groups or blocks of time that limit the precision, in words; empty if there are none.
    floor_from_ties : float
        The part of the `noise_floor` that is due to ties.
    censored : bool
        Whether the response is censored. `metrics` then has the share `censored`, its `pinball`
        is the censored loss, and it has no CRPS or interval score. Every share is an estimate.
    left_out : dict
        How many rows could not be scored, by reason.
    shift : DataFrame
        For a fit on new rows, how those differ from the fitted ones, as in `Shift`.
    """

    def _outline(self) -> outline.Outline:
        return outline.of_assessment(self)

    def summary(self) -> Self:
        """Return the diagnosis itself, which prints its findings and scores and has `to_dict`."""
        return self

    def plot(self, kind: str = "calibration", ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw one of the report's figures.

        Parameters
        ----------
        kind : str
            `calibration`, `pit`, `coverage`, `bias`, `exceedances` or `intervals`; with a
            time, also `forecast` and `rolling`.
        ax : Axes, optional
            By default a new figure's.
        **options
            For `coverage` and `bias`, the `term` to draw along.

        Returns
        -------
        Axes
        """
        from calibqr.render.charts.kinds import KINDS

        return chart_of(KINDS, kind, self, options).on(ax)

    def report(self, path: PathLike, *, rows: bool = False) -> Path:
        """Write one HTML file that opens offline. Only with `rows` does it show single rows."""
        from calibqr.render.page import write_assessment

        check_choice("rows", rows, [True, False])
        return write_assessment(path, self if rows else self.without_rows())


@dataclass(frozen=True, eq=False, repr=False)
class Shift(Printable):
    """Whether new rows are like the fitted ones: what `Fit.evaluate` returns without responses.

    Attributes
    ----------
    findings : DataFrame
        The finding `shift`. It fails where a change is both beyond chance and large enough to
        matter. On rows like the fitted ones, that happens in at most 5% of samples.
    shift : DataFrame
        A row for each predictor as the `term`, and for the predicted median and width. `measure`
        names a figure that shows its change, from `fitted` to `new`. `size` is Cohen's h for the
        share that changed most, and is about 0.4 for a move of half a standard deviation.
    rows : int
        The number of new rows.
    """

    findings: pd.DataFrame
    shift: pd.DataFrame
    rows: int

    def _outline(self) -> outline.Outline:
        return outline.of_shift(self.findings, self.shift, self.rows)


def diagnose(
    y: Any,
    quantiles: Any,
    data: Any = None,
    *,
    level: float | None = None,
    weights: Any = None,
    groups: Any = None,
    time: Any = None,
    event: Any = None,
) -> Diagnosis:
    """Check any model's predicted quantiles, and say where they fail.

    They are judged at their own levels; only the CRPS interpolates between them. Quantiles that
    cross are counted and sorted. Rows that are not finite are counted and left out.

    One level, or levels on one side of the median, get a value-at-risk backtest: the exceedances
    of each level are counted and tested, and with `time` so is their clustering.

    Parameters
    ----------
    y : array_like or str
        The responses, on rows that the model has not seen, or their column in `data`.
    quantiles : DataFrame
        A row per response, and one or more columns named by their levels.
    data : DataFrame, optional
        Columns along which to check. Each must be known before the response is: even a correct
        model misses at the extremes of its own residuals. The response itself is passed over.
    level : float, optional
        The central interval to check. By default it is that of the outermost pair of levels.
        In one tail, it is the coverage of the bound to check along the columns.
    weights, groups, time : str or array_like, optional
        Sampling weights; labels of rows that are not independent; times, to check for drift.
    event : str or array_like, optional
        For right-censored responses, whether each was seen, coded as in ``Surv(y, event)``.
        It needs two levels or more, between which the censoring times are interpolated.

    Returns
    -------
    Diagnosis

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> y = np.random.default_rng(0).normal(size=2000)
    >>> too_narrow = pd.DataFrame({0.05: -1.2, 0.95: 1.2}, index=range(2000))
    >>> print(diagnose(y, too_narrow).findings["message"][0].split(". ")[0])
    Intervals are too narrow: the 90% intervals cover 76.5% of 2,000 supplied rows
    """
    roles = {"weights": weights, "groups": groups, "time": time}
    return Diagnosis(**field_values(assess_external(y, quantiles, data, level, roles, event)))
