import numpy as np
import pandas as pd
import pytest

from calibqr.design.draft import read_formula


@pytest.fixture
def data():
    """Sixty rows, labelled from 100 so that a row's label is never its position."""
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": random.uniform(1, 9, 60),
            "x": random.uniform(1, 5, 60),
            "z": random.normal(size=60),
            "k": np.tile([1, 2, 10, 2], 15),
            "g": list("abc") * 20,
            "h": list("uuvvv") * 12,
        },
        index=range(100, 160),
    )


@pytest.fixture
def fit():
    """Return a function that fixes a formula on the usable rows, or the first `train` of them."""

    def fit(formula, frame, train=None, **options):
        draft = read_formula(formula, frame, **options)
        return draft.fit(np.flatnonzero(draft.usable)[:train])

    return fit


@pytest.fixture
def matrix(fit):
    """Return a function that gives a formula's linear design, NaN in rows without features."""

    def matrix(formula, frame, new=None, **options):
        design = fit(formula, frame, **options)
        features = design.encode(design.clean(frame if new is None else new))
        values = np.where(features.valid[:, None], design.linear_matrix(features), np.nan)
        return pd.DataFrame(values, columns=design.linear_names())

    return matrix
