"""How often the least loss is at λ = 0, by the kind of residual and the rows that choose."""

from collections.abc import Iterator
from unittest import mock

import numpy as np
import pandas as pd

from calibqr import clear
from calibqr.calibration.metrics import interval_score
from calibqr.models.clear import method
from calibqr.models.clear.components import Bagged
from calibqr.models.clear.search import LAMBDAS, Widths, least_loss, search
from calibqr.models.sample import Sample
from reports import datasets, harness
from reports.clear.run import LEVEL, split

SETS, SEEDS, DRAWS = ("airfoil", "concrete", "energy", "insurance"), 5, 40
GRID = np.concatenate([LAMBDAS[:10], LAMBDAS[10::40]])


def in_sample_centres(bagged: Bagged, _: Sample, rows: Sample) -> np.ndarray:
    """Return the median of all the members, from which the authors take their residuals."""
    return np.median(bagged.bag.predict(rows.features(), exact=False), axis=0)


RESIDUALS = {"out of bag": method.out_of_bag_centres, "in sample": in_sample_centres}


def choices(frame: pd.DataFrame, seed: int, residuals: str) -> Iterator[dict[str, object]]:
    """Fit once, then choose λ on many draws of the unseen rows and score it on others."""
    train, validation, test = split(frame, seed)
    stopping, unseen = validation[: len(validation) // 2], pd.concat([validation, test])
    with mock.patch.object(method, "out_of_bag_centres", RESIDUALS[residuals]):
        fit = clear(datasets.formula_for(frame), train, validation=stopping, holdout=0, seed=seed)
    design, y = fit._state.design, unseen.iloc[:, -1].to_numpy(float)
    widths = fit._state.choice.widths(design.encode(design.clean(unseen)), LEVEL)
    rng = np.random.default_rng(seed)
    for share, divisor in (("10%", 4), ("20%", 2)):
        for order in (rng.permutation(len(y)) for _ in range(DRAWS)):
            chosen, scored = order[: len(y) // divisor], order[len(y) // 2 :]
            own = Widths(*(each[..., chosen] for each in widths))
            gammas, losses = search(y[chosen], own, LEVEL, lambdas=GRID)
            best = least_loss(losses)
            scores = interval_score(y, *widths.ends(GRID[best], gammas[best]), LEVEL)
            facts = {"residuals": residuals, "validation rows": share}
            yield facts | {"is_zero": best == 0, "loss": scores[scored].mean()}


def main() -> None:
    """Print the share of choices that are 0, and the loss over that of our default."""
    directory = harness.parser(__doc__).parse_args().data
    runs = pd.DataFrame(
        choice
        for frame in (datasets.load(name, directory) for name in SETS)
        for seed in range(SEEDS)
        for residuals in RESIDUALS
        for choice in choices(frame, seed, residuals)
    )
    table = runs.groupby(["residuals", "validation rows"], sort=False).agg(
        zero=("is_zero", "mean"), loss=("loss", harness.geometric_mean)
    )
    print(table.assign(loss=table.loss / table.loss.iloc[0]).round(3))


if __name__ == "__main__":
    main()
