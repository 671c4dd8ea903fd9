"""Coefficients with their uncertainty, in the shapes that `rq` and statsmodels users expect."""

import numpy as np
import pandas as pd

from calibqr.calibration.normal import t_margin
from calibqr.data.frames import listing
from calibqr.errors import CalibqrError, check_share
from calibqr.models.linear.lines import Lines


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
    joined = pd.concat({name: _wide(table, end) for name, end in ends.items()}, axis=1).swaplevel(
        axis=1
    )
    return joined[pd.MultiIndex.from_product([table["level"].unique(), ends])]


def coefficient_table(lines: Lines, count: int, freedom: int) -> pd.DataFrame:
    """Return R's coefficient table for each of the first `count` levels."""
    from scipy.special import stdtr

    names, shown = lines.design.linear_names(), slice(count)
    estimate = lines.coefficients[:, shown].T.ravel()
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


def inference_notes(lines: Lines) -> list[str]:
    """Say how the standard errors are made, and which columns are left out."""
    notes = [
        'Standard errors are Powell\'s kernel sandwich (se="ker" in R), clustered by any '
        "groups. They are approximate, more so in the tails and with ties."
    ]
    if aliased := lines.aliased:
        notes.append(
            f"Left out, as constant or determined by earlier columns: {listing(aliased, 20)}."
        )
    return notes
