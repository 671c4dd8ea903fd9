"""The Danish fire losses: calibqr beside the data and a plain generalised Pareto fit."""

from pathlib import Path

import pandas as pd
from scipy import stats

from calibqr import cgqr

THRESHOLD, SEEDS = 10, 5
METHODS = {
    "calibqr": {},
    "folds=5": {"folds": 5},
    "linear": {"method": "linear"},
    "CLEAR": {"method": "clear"},
}
FIGURES = ["0.99", "0.999", "shortfall at 0.995", "losses over 100, per 1,000", "mean"]


def fitted(losses: pd.DataFrame, method: str) -> list[list[float]]:
    """Return the figures for each seed."""
    fits = (cgqr("loss ~ 1", losses, seed=s, **METHODS[method]) for s in range(SEEDS))
    row = losses[:1]
    return [
        [
            *fit.predict(row, [0.99, 0.999]).iloc[0],
            fit.expected_shortfall(row, 0.995).item(),
            1000 * (1 - fit.cdf(row, 100).item()),
            fit.mean(row).item(),
        ]
        for fit in fits
    ]


def references(y: pd.Series) -> dict[str, list[float]]:
    """Return the data's own figures, and those of maximum likelihood above the threshold."""
    shape, _, scale = stats.genpareto.fit(y[y > THRESHOLD] - THRESHOLD, floc=0)
    tail, share = stats.genpareto(shape, THRESHOLD, scale), (y > THRESHOLD).mean()
    start = tail.isf(0.005 / share)
    return {
        "the data": [
            *y.quantile([0.99, 0.999]),
            y[y > y.quantile(0.995)].mean(),
            1000 * (y > 100).mean(),
            y.mean(),
        ],
        f"generalised Pareto, ξ = {shape:.2f}": [
            tail.isf(0.01 / share),
            tail.isf(0.001 / share),
            start + (scale + shape * (start - THRESHOLD)) / (1 - shape),
            1000 * share * tail.sf(100),
            (1 - share) * y[y <= THRESHOLD].mean() + share * tail.mean(),
        ],
    }


def load(folder: Path) -> pd.DataFrame:
    """Read the losses."""
    return pd.read_csv(folder / "danish.csv.gz")[["loss"]]
