"""The data on which R's values were taken, and a fit on all of its rows."""

import numpy as np
import pandas as pd
from statsmodels.datasets import engel, grunfeld, stackloss

from calibqr import cgqr

ENGEL = engel.load_pandas().data
STACKLOSS = stackloss.load_pandas().data
GRUNFELD = grunfeld.load_pandas().data


def _survey(rows=600):
    # RandomState, whose stream numpy never changes.
    rng = np.random.RandomState(0)
    x, z, level = rng.uniform(0, 3, rows), rng.normal(size=rows), rng.randint(3, size=rows)
    y = 1 + x + 0.1 * z + 0.3 * level + (0.5 + 0.3 * x) * rng.standard_t(5, rows)
    g, w = np.array(list("abc"))[level], rng.lognormal(0, 0.6, rows)
    return pd.DataFrame({"x": x, "z": z, "g": g, "w": w, "y": y})


SURVEY = _survey()


def rq(formula="foodexp ~ income", data=ENGEL, quantiles=(0.1, 0.5, 0.9), **arguments):
    return cgqr(formula, data, method="linear", holdout=0, quantiles=quantiles, **arguments)
