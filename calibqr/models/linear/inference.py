"""Coefficients with their uncertainty, in the shapes that `rq` and statsmodels users expect."""

import numpy as np
import pandas as pd

from calibqr.calibration.normal import t_margin
from calibqr.data.frames import listing
from calibqr.errors import CalibqrError, check_share, checked_confidence, counted
from calibqr.models.linear.bootstrap import DRAWS
from calibqr.models.linear.covariance import check_joint_size
from calibqr.models.linear.estimation import fitted_covariance
from calibqr.models.linear.lines import Lines
from calibqr.models.sample import Sample

_DESCRIPTIONS = {
    "ker": 'Powell\'s kernel sandwich (se="ker" in R)',
    "nid": 'Hendricks and Koenker\'s sandwich (se="nid" in R)',
    "boot": f'from {DRAWS} draws of the weighted bootstrap (se="boot", bsmethod="wxy" in R)',
    "censored": f"from {DRAWS} draws of a linearised bootstrap that allows for the censoring",
}


def _wide(table: pd.DataFrame, values: pd.Series) -> pd.DataFrame:
    terms, levels = table["term"].unique(), table["level"].unique()
    return pd.DataFrame(values.to_numpy().reshape(len(levels), -1).T, terms, levels, copy=True)


def estimates(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row per term and a column per level."""
    return _wide(table, table["estimate"])


def intervals(table: pd.DataFrame, level: float, alpha: float | None) -> pd.DataFrame:
    """Return a row per term, and `lower` and `upper` columns under each level."""
    level = check_share("level", level, 0.95)
    if alpha is not None and level != 0.95:
        raise CalibqrError("level and alpha both set the confidence. Give one.")
    if level < 0.5:
        raise CalibqrError(
            f"level={level} is the confidence, as in R. For statsmodels' spelling, use "
            f"conf_int(alpha={level})."
        )
    confidence = level if alpha is None else 1 - check_share("alpha", alpha, 0.05)
    margin = t_margin(table["std_error"], table["df"], confidence)
    ends = {"lower": table["estimate"] - margin, "upper": table["estimate"] + margin}
    joined = pd.concat({name: _wide(table, end) for name, end in ends.items()}, axis=1)
    return joined.swaplevel(axis=1)[pd.MultiIndex.from_product([table["level"].unique(), ends])]


def coefficient_table(lines: Lines, count: int, freedom: int) -> pd.DataFrame:
    """Return R's coefficient table for each of the first `count` levels."""
    from scipy.special import stdtr

    names, shown = lines.design.linear_names(), slice(count)
    estimate = lines.coefficients[:, shown].T.ravel()
    if lines.unidentified is not None:
        estimate = np.where(lines.unidentified[:, shown].T.ravel(), np.nan, estimate)
    error = lines.errors[:, shown].T.ravel()
    t = np.divide(estimate, error, out=np.full_like(error, np.nan), where=error > 0)
    margin = t_margin(error, freedom)
    table = {
        "level": np.repeat(lines.levels[shown], len(names)),
        "term": names * count,
        "estimate": estimate,
        "std_error": error,
        "t": t,
        "p": 2 * stdtr(freedom, -np.abs(t)),
        "lower": estimate - margin,
        "upper": estimate + margin,
        "df": freedom,
    }
    return pd.DataFrame(table)


def tidy(table: pd.DataFrame, level: float) -> pd.DataFrame:
    """Return the coefficient table under broom's names, with intervals of this confidence."""
    confidence = checked_confidence(level)
    margin = t_margin(table["std_error"], table["df"], confidence)
    named = table.rename(columns={"level": "quantile", "t": "statistic", "p": "p_value"})
    return named[["term", "quantile", "estimate", "std_error", "statistic", "p_value"]].assign(
        lower=table["estimate"] - margin, upper=table["estimate"] + margin
    )


def joint_covariance(lines: Lines, count: int, rows: Sample) -> pd.DataFrame:
    """Return the covariance of the first `count` levels' coefficients, by the lines' estimator.

    `rows` are those that the lines were fitted to. Both axes are (quantile, term), in the order of
    `coefficient_table`. A coefficient with no standard error has NaN throughout.
    """
    names = lines.design.linear_names()
    check_joint_size(len(names), count)
    covariance = fitted_covariance(lines, count, rows, lines.se or "ker")
    problem, roots = covariance.problem, list(covariance.roots())
    back = np.full((len(names), len(problem.back)), np.nan)
    back[lines.kept] = problem.scale * problem.back
    joint = covariance.joint(roots, back)
    unknown = np.ones((count, len(names)), bool)
    unknown[:, lines.kept] = np.isnan(covariance.errors(roots)).T
    joint[unknown.ravel()] = joint[:, unknown.ravel()] = np.nan
    labels = pd.MultiIndex.from_product([lines.levels[:count], names], names=["quantile", "term"])
    return pd.DataFrame(joint, labels, labels.copy())


def _period_note(period: int) -> str:
    if not period:
        return "The residuals show no dependence over time, so time plays no part in those errors."
    if period == 1:
        return "Residuals that share a time are correlated, so the errors are clustered by time."
    return (
        "Residuals at neighbouring times are correlated, so the errors are clustered by periods of "
        f"about {period:,} distinct times."
    )


def inference_notes(lines: Lines) -> list[str]:
    """Say how the standard errors are made, where they fail, and which columns are left out."""
    notes = []
    if lines.se is not None:
        source = _DESCRIPTIONS[lines.se if lines.unidentified is None else "censored"]
        notes.append(
            f"Standard errors are {source}, clustered by any groups. They are approximate, more so "
            "in the tails and with ties."
        )
    if lines.period is not None:
        notes.append(_period_note(lines.period))
    if lines.unidentified is not None and lines.unidentified.any():
        lost = np.array(lines.levels)[lines.unidentified.any(axis=0)]
        where = f"{lost.min():g}" if len(lost) == 1 else f"from {lost.min():g} to {lost.max():g}"
        notes.append(
            "Coefficients that the censored rows do not identify are NA, at "
            f"{counted(len(lost), 'level')} ({where}). Predictions there follow the nearest line."
        )
    notes += lines.caveats
    if aliased := lines.aliased:
        notes.append(
            f"Left out, as constant or determined by earlier columns: {listing(aliased, 20)}."
        )
    return notes
