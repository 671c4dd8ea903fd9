"""Prediction by the kernel, by numpy and by torch."""

import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import calibqr
from calibqr.models.encoder.preparation import prepare
from calibqr.models.ensemble import ensemble as module
from calibqr.models.ensemble import torch_layers
from calibqr.models.ensemble.kernel import prediction
from calibqr.models.ensemble.kernel.prediction import KernelNetwork
from calibqr.models.ensemble.layers import Layers, moments
from calibqr.models.ensemble.recipe import default_recipe
from calibqr.models.ensemble.trainer import Trainer


def random_ensemble(rows, scale=0.3, **changes):
    rng, recipe = np.random.default_rng(0), replace(default_recipe(300, 6, "quick"), **changes)
    start = Trainer(prepare(rows, rng), recipe, 0, range(3), "cpu").freeze()
    head, bias = (
        rng.normal(0, scale, a.shape).astype(np.float32) for a in (start.head, start.bias)
    )
    return replace(start, head=head, bias=bias)


@pytest.fixture(scope="module")
def ensemble(rows):
    return random_ensemble(rows)


@pytest.mark.usefixtures("_each_variant")
@pytest.mark.parametrize("formula", ["y ~ .", "y ~ many", "y ~ 1"])
@pytest.mark.parametrize("changes", [{}, {"width": 43, "knots": 3}, {"depth": 1, "knots": 1}])
@pytest.mark.parametrize("count", [0, 1, 211])
def test_the_three_forward_passes_agree(sample_of, formula, changes, count):
    ensemble = random_ensemble(sample_of(formula), **changes)
    layers, x = (
        ensemble._layers,
        np.random.default_rng(1).normal(size=(ensemble.encoder.width, count)),
    )
    expected = np.vstack(torch_layers.moments(layers, x, "cpu", True, {}))
    np.testing.assert_allclose(np.vstack(moments(layers, x)), expected, atol=1e-12)
    np.testing.assert_allclose(np.vstack(KernelNetwork(layers).moments(x)), expected, atol=3e-5)


@pytest.mark.usefixtures("_each_variant")
def test_a_row_does_not_depend_on_its_batch(ensemble, monkeypatch):
    monkeypatch.setattr(prediction, "WORK_PER_CALL", 1)
    network = KernelNetwork(ensemble._layers)
    x = np.random.default_rng(0).normal(size=(ensemble.encoder.width, 1500))
    x[:, 3] = np.nan
    whole = np.vstack(network.moments(x))
    assert np.isnan(whole).any(axis=0).tolist() == [row == 3 for row in range(1500)]
    for part in [slice(start, start + size) for start in (0, 5, 1020) for size in range(1, 60)]:
        np.testing.assert_array_equal(np.vstack(network.moments(x[:, part])), whole[:, part])


def test_quantiles_cannot_cross_whatever_the_weights(rows):
    quantiles = random_ensemble(rows, scale=100).quantiles(rows.features(), "cpu")
    assert (np.diff(quantiles) >= 0).all()


def test_the_precision_is_the_ensembles_own(ensemble, rows, monkeypatch):
    features = rows.features()
    single, double = (
        replace(ensemble, single_precision=flag).quantiles(features, "cpu")
        for flag in (True, False)
    )
    assert 1e-9 < np.abs(single - double).max() < 1e-4
    monkeypatch.setattr(module, "library", lambda: None)
    assert (ensemble.quantiles(features, "cpu") == double).all()


def test_an_ensemble_pickles_after_it_has_predicted(ensemble, rows):
    expected = ensemble.quantiles(rows.features(), "cpu")
    assert (
        pickle.loads(pickle.dumps(ensemble)).quantiles(rows.features(), "cpu") == expected
    ).all()


@pytest.mark.parametrize("name", Layers._fields)
def test_shapes_that_disagree_are_refused(ensemble, name):
    array = getattr(ensemble, name)
    # The number of hidden layers is the one size that no other array repeats.
    axes = [axis for axis in range(array.ndim) if (name, axis) != ("hidden", 1)]
    for damaged in (array[0], *(np.delete(array, 0, axis) for axis in axes)):
        with pytest.raises(ValueError, match="layers of its ensemble"):
            replace(ensemble, **{name: damaged})


def test_inputs_of_another_width_never_reach_the_kernel(ensemble):
    with pytest.raises(ValueError, match="inputs"):
        KernelNetwork(ensemble._layers).moments(np.zeros((ensemble.encoder.width - 1, 5)))


def test_default_fits_train_load_and_predict_without_torch(tmp_path):
    script = """
import sys, calibqr
from tests.simulate import skewed
rows, brief = skewed(300), calibqr.Control(steps=20)
for method in ({}, {"method": "clear", "bootstraps": 4}):
    calibqr.cgqr("y ~ .", rows, control=brief, effort="quick", **method).save(sys.argv[1])
    fit = calibqr.load(sys.argv[1])
    fit.predict(rows), fit.interval(rows)
assert "torch" not in sys.modules
"""
    root = Path(calibqr.__file__).parents[1]
    subprocess.run([sys.executable, "-c", script, tmp_path / "fit.calibqr"], cwd=root, check=True)
