"""Wald tests as in R's `anova.rq`: of equal slopes across levels, and between nested fits."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from calibqr.errors import CalibqrError, counted, warn
from calibqr.models.linear.covariance import (
    Covariance,
    Root,
    bandwidth,
    check_joint_size,
    depends_on,
)
from calibqr.models.linear.estimation import fitted_covariance, fitted_problem
from calibqr.models.linear.lines import Lines
from calibqr.models.sample import Sample
from calibqr.plain import Floats

_OUTSIDE_SPAN = 1e-4
# With fewer rows than this within the bandwidth, "nid" rejects 8 to 33% of true nulls at 5%.
_LOCAL_ROWS_PER_COLUMN = 9


class Fitted(NamedTuple):
    """Some lines, how many of their levels were asked for, and the rows they were fitted to."""

    lines: Lines
    shown: int
    rows: Sample


class _Test(NamedTuple):
    df: int
    df_residual: float
    statistic: float
    p_value: float


def equal_slopes(fit: Fitted, se: str | None = None) -> pd.DataFrame:
    """Test that the slopes are the same at every level: all of them, and then each alone."""
    lines, count, rows = fit
    names = np.array(lines.design.linear_names(), dtype=object)[lines.kept][1:]
    if count < 2:
        raise CalibqrError(
            "Testing equal slopes needs two quantiles or more, and this fit has one. Fit with "
            "quantiles=[0.25, 0.5, 0.75], or pass a nested fit to compare with."
        )
    if not lines.design.intercept:
        raise CalibqrError(
            "Testing equal slopes needs an intercept, which is free to differ between quantiles. "
            'Take "- 1" or "+ 0" out of the formula.'
        )
    if not len(names):
        raise CalibqrError("This fit has no slopes to compare. Add a predictor to the formula.")
    covariance = _covariance(fit, se)
    roots, slopes = list(covariance.roots()), covariance.problem.back[1:]

    def test(combinations: Floats) -> _Test:
        variance = covariance.joint(roots, combinations).reshape((count, len(combinations)) * 2)
        differences = np.diff(covariance.lines @ combinations.T, axis=0).ravel()
        variance = np.diff(np.diff(variance, axis=0), axis=2).reshape((len(differences),) * 2)
        return _wald(differences, variance, len(rows) * count - len(differences), covariance)

    # The standardised slopes span the same combinations, and are far better conditioned.
    joint = test(_testable(np.eye(len(names) + 1)[1:], roots))
    is_unknown = depends_on(slopes, np.hstack([root.unknown for root in roots]))
    alone = [
        _Test(count - 1, np.nan, np.nan, np.nan) if unknown else test(slope[None])
        for slope, unknown in zip(slopes, is_unknown, strict=True)
    ]
    return _table([joint, *alone], pd.Index(["joint", *names], name="term"))


def nested(first: Fitted, second: Fitted, se: str | None = None) -> pd.DataFrame:
    """Test that the larger fit adds nothing to the smaller: at all levels, and then at each."""
    _check_comparable(first, second)
    small, large = sorted([first, second], key=lambda fit: np.count_nonzero(fit.lines.kept))
    covariance = _covariance(large, se)
    problem = covariance.problem
    added = _added_directions(fitted_problem(small.lines, small.rows).x, problem.x)
    roots = list(covariance.roots())
    added = _testable(added, roots)
    # The response was centred, which matters if the hypothesis involves the intercept.
    centre = added[:, 0] * problem.centre / problem.scale / problem.back[0, 0]
    estimates = covariance.lines @ added.T + centre
    variance, freedom = covariance.joint(roots, added), len(large.rows) - added.shape[1]
    tests = [_wald(estimates.ravel(), variance, freedom * large.shown, covariance)]
    labels: list[str | float] = ["joint"]
    if large.shown > 1:
        blocks = variance.reshape(estimates.shape * 2)
        tests += [
            _wald(e, blocks[at, :, at], freedom, covariance) for at, e in enumerate(estimates)
        ]
        labels += covariance.taus.tolist()
    return _table(tests, pd.Index(labels, name="quantile"))


def _covariance(fit: Fitted, se: str | None) -> Covariance:
    """Return the estimator asked for, or else the default that `Fit.anova` describes."""
    check_joint_size(int(fit.lines.kept.sum()), fit.shown)
    covariance = fitted_covariance(*fit, se or ("boot" if fit.lines.se == "boot" else "nid"))
    if se is not None or covariance.se != "nid":
        return covariance
    columns = covariance.problem.x.shape[1]
    levels = zip(covariance.effective_rows, covariance.taus, strict=True)
    local_rows, tau = min((2 * rows * bandwidth(rows, tau), tau) for rows, tau in levels)
    if local_rows >= _LOCAL_ROWS_PER_COLUMN * columns:
        return covariance
    warn(
        f"These tests may reject too often: at the quantile {tau:g}, about {local_rows:.0f} rows "
        f"estimate the density for {counted(columns, 'column')}. They use the kernel sandwich, "
        "which errs less here than R's default. Fit fewer terms, or less extreme quantiles."
    )
    return fitted_covariance(*fit, "ker")


def _offsets(rows: Sample) -> set[str]:
    return {each.label for each in rows.design.offset_terms.values()}


def _check_comparable(first: Fitted, second: Fitted) -> None:
    levels = [sorted(fit.lines.levels[: fit.shown]) for fit in (first, second)]
    if levels[0] != levels[1]:
        raise CalibqrError(
            f"The fits have different quantiles, {levels[0]} and {levels[1]}. Fit both with the "
            "same quantiles."
        )
    one, other = first.rows, second.rows
    if len(one) != len(other) or not np.array_equal(one.y, other.y):
        raise CalibqrError(
            f"The fits are not on the same rows of the same response: they trained on "
            f"{counted(len(one))} of {one.design.response_name!r} and {counted(len(other))} of "
            f"{other.design.response_name!r}. Drop the rows that lack any column of either "
            "formula, and fit both to that frame with the same seed and holdout."
        )
    if _offsets(one) != _offsets(other):
        raise CalibqrError("The fits have different offsets. Give both formulas the same ones.")
    if one.design.link != other.design.link:
        raise CalibqrError(
            "The fits transform the response differently. Give both formulas the same left side."
        )
    for role in ("weights", "groups"):
        if not np.array_equal(getattr(one, role), getattr(other, role)):
            raise CalibqrError(f"The fits have different {role}. Fit both with the same {role}.")


def _added_directions(small: Floats, large: Floats) -> Floats:
    """Return the linear restrictions (as rows) that reduce the large fit to the small one.

    Nesting is judged by what the columns span, so `x` lies within `poly(x, 3)`.
    """
    inside = np.linalg.solve(large.T @ large, large.T @ small)
    if np.abs(small - large @ inside).max() > _OUTSIDE_SPAN * np.abs(small).max():
        raise CalibqrError(
            "The fits are not nested: each has a term that the other cannot express. Give one "
            "all the terms of the other, or compare their predictions with calibqr.compare()."
        )
    if small.shape == large.shape:
        raise CalibqrError(
            "The two formulas describe the same model, so there is nothing to test. Add a term "
            "to one of them."
        )
    return np.asarray(np.linalg.svd(inside)[0][:, small.shape[1] :].T)


def _testable(combinations: Floats, roots: list[Root]) -> Floats:
    """Return the part of an orthonormal hypothesis whose variance is known at every level."""
    unknown = np.hstack([root.unknown for root in roots])
    if not depends_on(combinations, unknown).any():
        return combinations
    along = combinations @ unknown
    values, axes = np.linalg.eigh(along @ along.T)
    testable = axes[:, values < 1e-8].T @ combinations
    reason = "rest on a single row, group or period, or on too many tied responses"
    if not len(testable):
        raise CalibqrError(
            f"The coefficients to test have no standard errors: they {reason}. Merge rare levels, "
            'choose quantiles away from the ties, or pass se="boot".'
        )
    warn(
        f"The joint test leaves out {len(combinations) - len(testable)} of the "
        f"{len(combinations)} coefficients at each quantile, since they {reason}."
    )
    return np.asarray(testable)


def _wald(estimate: Floats, variance: Floats, freedom: int, covariance: Covariance) -> _Test:
    """Return the F test that `estimate` is zero; NaN if its variance is singular."""
    from scipy.special import fdtrc

    df, shrinkage = len(estimate), 1.0
    if (replicates := covariance.replicates) is not None:
        # Hotelling's T²: the variance is itself estimated, from `replicates` clusters or draws.
        if (freedom := replicates - df) < 1:
            return _Test(df, np.nan, np.nan, np.nan)
        shrinkage = freedom / (replicates - 1)
    spreads = np.sqrt(variance.diagonal().clip(np.finfo(float).tiny))
    try:
        factor = np.linalg.cholesky(variance / np.outer(spreads, spreads))
    except np.linalg.LinAlgError:
        return _Test(df, np.nan, np.nan, np.nan)
    if factor.diagonal().min() < 1e-6:
        return _Test(df, np.nan, np.nan, np.nan)
    statistic = shrinkage * np.square(np.linalg.solve(factor, estimate / spreads)).sum() / df
    return _Test(df, freedom, statistic, fdtrc(df, freedom, statistic))


def _table(tests: list[_Test], index: pd.Index) -> pd.DataFrame:
    if np.isnan(tests[0].statistic):
        warn(
            f"The joint test is missing, since the covariance of its {tests[0].df:,} restrictions "
            "is singular. It needs more groups, periods of time and bootstrap draws than "
            "restrictions. Fit fewer quantiles or terms."
        )
    return pd.DataFrame(tests, index)
