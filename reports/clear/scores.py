"""The CLEAR paper's scores of an interval."""

import numpy as np
import pandas as pd


def interval_scores(y: pd.Series, ends: pd.DataFrame, level: float) -> dict[str, float]:
    """Score a frame of `fit`, `lower` and `upper`.

    NCIW is the mean width, once scaled around `fit` to cover exactly, over the range of y.
    """
    y, (centre, lower, upper) = y.to_numpy(float), ends[["fit", "lower", "upper"]].to_numpy().T
    width, miss = upper - lower, np.abs(y - np.clip(y, lower, upper))
    distance, side = np.abs(y - centre), np.where(y < centre, centre - lower, upper - centre)
    needed = np.divide(distance, side, out=np.where(distance > 0, np.inf, 0), where=side > 0)
    factor = np.sort(needed)[int(np.ceil(round(len(y) * level, 9))) - 1]
    return {
        "width": width.mean(),
        "QL": np.mean((1 - level) / 4 * width + miss / 2),
        "NCIW": factor * width.mean() / np.ptp(y),
        "coverage": np.mean(miss == 0),
    }
