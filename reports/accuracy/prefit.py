"""Intervals around a booster that is already fitted: `offset(prediction)` beside MAPIE."""

from pathlib import Path

import numpy as np
import pandas as pd

from calibqr import cgqr
from reports import datasets, harness

_LEVEL = 0.95


def scores(name: str, directory: Path) -> dict[str, float]:
    """Fit the booster to half of the training rows, and calibrate both methods on the others."""
    import lightgbm
    from mapie.regression import SplitConformalRegressor

    frame = datasets.load(name, directory)
    train, test = datasets.standard_split(frame, 0)
    first, second = train[: len(train) // 2], train[len(train) // 2 :]
    x, response = pd.get_dummies(frame.iloc[:, :-1]).astype(float), frame.columns[-1]
    x_first, x_second, x_test = (x.loc[each.index].to_numpy() for each in (first, second, test))
    booster = lightgbm.LGBMRegressor(n_estimators=300, learning_rate=0.05, verbose=-1)
    booster.fit(x_first, first[response])
    mapie = SplitConformalRegressor(booster, _LEVEL, prefit=True)
    theirs = mapie.conformalize(x_second, second[response]).predict_interval(x_test)[1][:, :, 0]
    formula = f"{datasets.formula_for(frame)} + offset(prediction)"
    fit = cgqr(formula, second.assign(prediction=booster.predict(x_second)))
    ours = fit.interval(test.assign(prediction=booster.predict(x_test)), _LEVEL)

    def score(ends: np.ndarray) -> tuple[float, float]:
        misses = np.abs(test[response] - test[response].clip(*ends.T))
        return np.mean(np.ptp(ends, axis=1) + 2 / (1 - _LEVEL) * misses), np.mean(misses == 0)

    (own, covered), (other, their_covered) = score(ours.to_numpy()[:, 1:]), score(theirs)
    return {"interval score": own / other, "coverage": covered, "MAPIE's coverage": their_covered}


def table(folder: Path, directory: Path) -> pd.DataFrame:
    """Return a column for each benchmark set, and last their geometric mean."""
    found = {
        n: harness.resumable(folder, f"prefit-{n}", scores, n, directory) for n in datasets.MAIN
    }
    runs = pd.DataFrame(found).T
    runs.loc["all"] = runs.agg(harness.geometric_mean)
    return runs.map("{:.2f}".format)
