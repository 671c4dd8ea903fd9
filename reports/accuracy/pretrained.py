"""CRPS beside the published figures of two pretrained models, on the same rows.

The figures are those of Izbicki and Rodrigues (2026, arXiv 2603.26611), in `pretrained.csv`.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict, train_test_split

from calibqr import cgqr
from reports import datasets, harness

_LEVELS = (np.arange(200) + 0.5) / 200


def _rows(name: str, rows: int, directory: Path) -> list[pd.DataFrame]:
    """Return the training and test rows of the published study."""
    frame = datasets.load(name, directory)
    if name == "naval":
        frame = frame.drop(columns=["turbine_decay", "v9", "v12"])
        frame = frame[[*frame.columns.drop("compressor_decay"), "compressor_decay"]]
    order = np.random.RandomState(42).permutation(len(frame))[:rows]
    return train_test_split(frame.iloc[order], test_size=0.25, random_state=4)


def _crps(y: pd.Series, quantiles: np.ndarray) -> float:
    errors = y.to_numpy()[:, None] - quantiles
    return float(2 * np.mean(errors * (_LEVELS - (errors < 0))))


def _least_squares(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """Return the quantiles of the study's simplest method, which checks that the rows are its."""
    both = pd.get_dummies(pd.concat([train, test]).iloc[:, :-1]).astype(float)
    x, new = np.split(((both - both.mean()) / both.std()).fillna(0).to_numpy(), [len(train)])
    y = train.iloc[:, -1]
    spread = (y - cross_val_predict(LinearRegression(), x, y)).std()
    return LinearRegression().fit(x, y).predict(new)[:, None] + spread * stats.norm.ppf(_LEVELS)


def ratios(name: str, rows: int, published: pd.Series, directory: Path) -> dict[str, float]:
    """Return our CRPS over the better pretrained model's, with the pool and without it."""
    (train, test), best = _rows(name, rows, directory), min(published.tabpfn, published.tabicl)
    y, found = test.iloc[:, -1], {}
    for label, models in (("default", None), ("models=[]", [])):
        fit = cgqr(datasets.formula_for(train), train, models=models)
        found[label] = _crps(y, fit.predict(test, _LEVELS).to_numpy()) / best
    return found | {"check": _crps(y, _least_squares(train, test)) / published.least_squares}


def table(folder: Path, directory: Path) -> pd.DataFrame:
    """Return a row for each set and a column for each size and fit, with geometric means last."""
    published = pd.read_csv(directory / "pretrained.csv").set_index(["set", "rows"])
    found = {
        key: harness.resumable(
            folder, "pretrained-{}-{}".format(*key), ratios, *key, row, directory
        )
        for key, row in published.iterrows()
    }
    wide = pd.DataFrame(found).T.unstack().sort_index(axis=1, level=1, sort_remaining=False)
    wide.loc["all"] = wide.agg(harness.geometric_mean)
    wide.columns = [f"{rows:,} rows, {label}" for label, rows in wide.columns]
    return wide.map("{:.2f}".format)
