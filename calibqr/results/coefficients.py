"""A long table of coefficients, reshaped as `rq` and statsmodels users expect."""

import pandas as pd

from calibqr.errors import CalibqrError, check_share


def _wide(table: pd.DataFrame, values: pd.Series) -> pd.DataFrame:
    terms, levels = table["term"].unique(), table["level"].unique()
    return pd.DataFrame(values.to_numpy().reshape(len(levels), -1).T, terms, levels, copy=True)


def estimates(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row per term and a column per level."""
    return _wide(table, table["estimate"])


def intervals(table: pd.DataFrame, level: float, alpha: float | None) -> pd.DataFrame:
    """Return a row per term, and `lower` and `upper` columns under each level."""
    from scipy.special import stdtrit

    level = check_share("level", level, 0.95)
    if alpha is not None and level != 0.95:
        raise CalibqrError("level and alpha both set the confidence. Give one.")
    if level < 0.5:
        raise CalibqrError(
            f"level={level} is the confidence, as in R. For statsmodels' spelling, use "
            f"conf_int(alpha={level})."
        )
    tail = (1 - level if alpha is None else check_share("alpha", alpha, 0.05)) / 2
    margin = table["std_error"] * stdtrit(table["df"], 1 - tail)
    ends = {"lower": table["estimate"] - margin, "upper": table["estimate"] + margin}
    joined = pd.concat({name: _wide(table, end) for name, end in ends.items()}, axis=1).swaplevel(
        axis=1
    )
    return joined[pd.MultiIndex.from_product([table["level"].unique(), ends])]
