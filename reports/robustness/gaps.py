"""Processes whose predictors have missing values, in the fitted rows, the new ones or both."""

from dataclasses import replace

import numpy as np
import pandas as pd

from reports.robustness.cases import Case
from reports.robustness.processes import Process

_KINDS = ("at random", "together", "where high", "seldom in fitting", "in new rows only")


def gappy_case(seed: int) -> Case:
    """Return a process's case with gaps in up to three of its predictors."""
    process, rng = Process(seed, most_rows=5000), np.random.default_rng([seed, 6])
    case, kind, share = process.case(), str(rng.choice(_KINDS)), rng.uniform(0.05, 0.4)
    names = rng.permutation(case.test.columns)[: rng.integers(1, 4)]

    def with_gaps(frame: pd.DataFrame, share: float) -> pd.DataFrame:
        draws = rng.random((len(frame), 1 if kind == "together" else len(names)))
        gaps = np.broadcast_to(draws < share, (len(frame), len(names)))
        if kind == "where high":
            gaps = draws < 2 * share * frame[names].rank(pct=True).to_numpy()
        return frame.assign(**{x: frame[x].mask(gaps[:, at]) for at, x in enumerate(names)})

    in_fitting = {"seldom in fitting": 4 / len(case.train), "in new rows only": 0}.get(kind, share)
    # By default the linear method drops such rows, as rq does.
    method = case.arguments["method"].replace("linear", "network")
    train, test = with_gaps(case.train, in_fitting), with_gaps(case.test, share)
    return replace(
        case,
        description=f"{kind}, {share:.0%}; {process}",
        train=train,
        test=test,
        arguments=case.arguments | {"method": method},
    ).with_seen_levels()
