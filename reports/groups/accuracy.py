"""The loss and coverage of each method, on rows of known groups and of new ones."""

from pathlib import Path

import numpy as np
import pandas as pd

from calibqr import cgqr
from reports.groups import peers
from reports.groups.truth import FIXED, Simulation

# Each set's formula without its term for groups, and its column of groups.
REAL = {
    "mathachieve": ("MathAch ~ Minority + Sex + SES + MEANSES", "School"),
    "wagepan": ("lwage ~ year + educ + exper + black + hisp + married + union", "nr"),
    "txhousing": ("sales ~ year + month", "city"),
}
_TESTED = 0.2


def _split(name: str, seed: int, directory: Path) -> tuple[pd.DataFrame, ...]:
    """Hold out a fifth of the groups, and a fifth of the other groups' rows."""
    data, group = pd.read_csv(directory / f"{name}.csv.gz").dropna(), REAL[name][1]
    rng, levels = np.random.default_rng(seed), data[group].unique()
    is_new = data[group].isin(rng.permutation(levels)[: round(_TESTED * len(levels))])
    is_tested = rng.random(len(data)) < _TESTED
    return data[~is_new & ~is_tested], data[~is_new & is_tested], data[is_new]


def scores(source: Simulation | str, method: str, seed: int, directory: Path) -> dict[str, float]:
    """Return a method's pinball loss and 90% coverage in each case."""
    if isinstance(source, Simulation):
        (formula, group), (train, known, new) = (FIXED, "g"), source.draw(seed)
    else:
        (formula, group), (train, known, new) = REAL[source], _split(source, seed, directory)
    test, response = pd.concat([known, new], ignore_index=True), formula.split(" ")[0]
    if method == "calibqr":
        fit = cgqr(f"{formula} + (1 | {group})", train, seed=seed, progress=False)
        quantiles = fit.predict(test, peers.LEVELS).to_numpy()
        lower, upper = fit.interval(test, 0.9)[["lower", "upper"]].to_numpy().T
    else:
        peer, first = (
            (peers.mixed_lm, formula) if method == "MixedLM" else (peers.booster, response)
        )
        quantiles = peer(first, group, train, test)
        lower, upper = quantiles[:, [0, -1]].T
    y = test[response].to_numpy()
    residuals = y[:, None] - quantiles
    losses = np.maximum(peers.LEVELS * residuals, (peers.LEVELS - 1) * residuals).mean(axis=1)
    cases = {"known": slice(len(known)), "new": slice(len(known), None)}
    measures = {"loss": losses, "coverage": (lower <= y) & (y <= upper)}
    return {
        f"{measure} {case}": float(values[rows].mean())
        for measure, values in measures.items()
        for case, rows in cases.items()
    }
