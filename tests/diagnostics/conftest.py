import numpy as np
import pandas as pd
import pytest

from calibqr.calibration.quantiles import QuantileFunction
from calibqr.diagnostics.observations import Observations


@pytest.fixture
def observed():
    """Return a function that makes rows from responses and a clean frame of predictors."""

    def observed(y, frame=None, **roles):
        index = pd.RangeIndex(len(y))
        frame = pd.DataFrame(index=index) if frame is None else frame
        y, positions = np.asarray(y, dtype=float), np.arange(len(y))
        return Observations(
            label="new",
            response="y",
            y=y,
            frame=frame,
            positions=positions,
            predictors=tuple(frame),
            index=index,
            **roles,
        )

    return observed


@pytest.fixture
def normal_model():
    """Return a function that makes a normal forecast from its mean and standard deviation."""

    def normal_model(mean, sd):
        def forecast(frame):
            centre = np.asarray(mean(frame), dtype=float)
            values = np.column_stack([centre, centre + sd(frame)])
            return QuantileFunction(np.array([0.0, 1.0]), values)

        return forecast

    return normal_model
