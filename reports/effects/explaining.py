"""The time that `explain` takes, against that of a default fit."""

import time

import numpy as np
import pandas as pd

from calibqr import cgqr

ROWS, PREDICTORS, EXPLAINED = 10_000, 10, 100


def explain_cost() -> pd.DataFrame:
    """Return the process time to explain 100 rows of 10 predictors, and to fit 10,000 of them.

    There is a row for each shape of data and each `of`. The target is a `cost in fits` of at most
    1. Training stops soonest on the straight data, which makes that the harder case.
    """
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(ROWS + EXPLAINED, PREDICTORS))).add_prefix("x")
    noise = rng.normal(size=len(x))
    responses = {
        "straight": x.x0 + x.x1 + noise,
        "curved": np.sin(x.x0) + x.x1 * x.x2 + x.x3 + np.exp(0.4 * x.x4) * noise,
    }
    cgqr("y ~ .", x.assign(y=noise)[:300], effort="quick")  # So that no timing includes an import.
    records = []
    for shape, y in responses.items():
        started = time.process_time()
        fit = cgqr("y ~ .", x.assign(y=y)[:ROWS])
        fitting = time.process_time() - started
        for of in (0.5, "mean", "width"):
            started = time.process_time()
            fit.explain(x[ROWS:], of)
            seconds = time.process_time() - started
            records.append((f"{shape} data, of={of!r}", seconds, fitting, seconds / fitting))
    columns = ["case", "seconds", "seconds to fit", "cost in fits"]
    return pd.DataFrame(records, columns=columns).set_index("case").round(2)
