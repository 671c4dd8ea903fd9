"""How the tables print a figure."""

import pandas as pd


def mean_and_error(values: pd.Series) -> str:
    """Return the mean and its standard error."""
    return f"{values.mean():.3f} ± {values.sem():.3f}"


def means(runs: pd.DataFrame, by: list[str], columns: list[str]) -> pd.DataFrame:
    """Return `mean_and_error` of some columns, with a row for each group."""
    table = {
        ", ".join(map(str, key)): {name: mean_and_error(group[name]) for name in columns}
        for key, group in runs.groupby(by, sort=False)
    }
    return pd.DataFrame(table).T.rename_axis(", ".join(by))
