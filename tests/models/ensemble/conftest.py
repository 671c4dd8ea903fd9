import ctypes

import numpy as np
import pytest

from calibqr.calibration.outcome import Outcome
from calibqr.design.draft import read_formula
from calibqr.models.encoder.preparation import prepare
from calibqr.models.kernel import library
from calibqr.models.kernel.build import VARIANTS, library_path
from calibqr.models.sample import Sample
from tests.simulate import skewed


@pytest.fixture(scope="session")
def sample_of():
    frame = skewed(300).assign(many=[f"k{i % 60}" for i in range(300)])

    def sample(formula):
        draft, everyone = read_formula(formula, frame), np.arange(300)
        weights = 1 + frame.x.to_numpy()
        return Sample(
            design=draft.fit(everyone),
            outcome=Outcome(),
            frame=draft.clean,
            positions=everyone,
            y=draft.y,
            weights=weights,
        )

    return sample


@pytest.fixture(scope="session")
def rows(sample_of):
    return sample_of("y ~ .")


@pytest.fixture(scope="session")
def data(rows):
    return prepare(rows, np.random.default_rng(0))


@pytest.fixture(params=VARIANTS)
def _each_variant(request, monkeypatch):
    if request.param > library.library().most_lanes():
        pytest.skip("This processor's vectors are shorter.")
    variant = ctypes.CDLL(str(library_path(request.param)))
    monkeypatch.setattr(library, "library", lambda: variant)
