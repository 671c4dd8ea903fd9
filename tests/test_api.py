"""`cgqr` itself: its arguments, its refusals, and what it leaves alone."""

import inspect
import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

from calibqr import CalibqrError, Control, cgqr, clear, demo
from calibqr.fitting.arguments import Arguments
from calibqr.models.ensemble.trainer import Trainer
from tests.simulate import METHODS, skewed, small_fit

DATA = skewed(300)
each_method = pytest.mark.parametrize("method", METHODS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"eps": 0}, "eps=0.05"),
        ({"eps": 5}, "For 5%, use eps=0.05"),
        ({"eps": 0.95}, r"interval\(level=0.95\)"),
        ({"eps": np.nan}, "between 0 and 1"),
        ({"epsilon": 0.1}, "no argument 'epsilon'"),
        ({"method": "lienar"}, "Did you mean 'linear'"),
        ({"level": 95}, "level=0.95"),
        ({"bootstraps": 10}, "does not use bootstraps"),
        ({"method": "linear", "slack": None}, "does not use slack"),
        ({"method": "clear", "bootstraps": 1}, "at least 2"),
        ({"method": "clear", "models": ["forest"]}, "scikit-learn regressors"),
        ({"method": "linear", "quantiles": [5, 95]}, r"\[0.05, 0.95\]"),
        ({"objective": ["pinball", "mse"]}, "objective must be one of"),
        ({"sharpness": "width"}, "'mpiw'"),
        ({"effort": "fast"}, "'quick'"),
        ({"missing": "omit"}, "'drop'"),
        ({"control": {"width": 8}}, r"Control\(width=32\)"),
        ({"slack": -1}, "zero or more"),
        ({"support": (1, 0)}, "low below high"),
        ({"validation": 0}, "validation rows"),
        ({"validation": 0.6, "holdout": 0.5}, "train"),
        ({"weights": "wieght"}, "'wieght'"),
        ({"groups": "g"}, "groups"),
        ({"device": "gpu"}, "device must be"),
        ({"device": "cuda:99"}, "not available"),
        ({"seed": -1}, "seed must be"),
        ({"formula": "y ~ xx"}, "Did you mean 'x'"),
        ({"formula": "g ~ x"}, "'g'"),
        ({"data": DATA[:19]}, "20"),
        ({"data": DATA.to_numpy()}, "data"),
    ],
)
def test_bad_input_is_refused_before_training(arguments, message, monkeypatch):
    monkeypatch.setattr(Trainer, "advance", lambda *_: pytest.fail("Training began."))
    with pytest.raises(CalibqrError, match=message):
        cgqr(**{"formula": "y ~ x", "data": DATA} | arguments)


@pytest.mark.parametrize(
    "settings", [{"width": 0}, {"steps": 5, "epochs": 5}, {"learning_rate": -1}]
)
def test_a_bad_control_is_refused(settings):
    with pytest.raises(CalibqrError, match=next(iter(settings))):
        Control(**settings)


def test_clear_takes_no_other_method():
    with pytest.raises(CalibqrError, match="call cgqr"):
        clear("y ~ x", DATA, method="linear")


@each_method
def test_the_seed_decides_and_nothing_global_is_touched(method):
    def global_state():
        generators = random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()  # noqa: NPY002
        return pickle.dumps(generators), torch.get_num_threads()

    data, before = DATA.copy(), global_state()
    first = small_fit(method, data, seed=1).interval()
    assert global_state() == before
    assert data.equals(DATA)
    assert small_fit(method, pl.from_pandas(DATA), seed=1).interval().equals(first)
    assert not small_fit(method, DATA, seed=2).interval().equals(first)


def test_a_fit_keeps_its_own_copy_of_the_rows():
    data = DATA.copy()
    fit = small_fit("linear", data)
    before = fit.predict()
    data.loc[:, "x"] = 0.0
    assert fit.predict().equals(before)


@pytest.mark.parametrize(
    ("rows", "parts"), [(20, [15, 5]), (126, [94, 32]), (1000, [700, 150, 150])]
)
def test_the_split_and_the_repr(rows, parts):
    fit = small_fit("network", skewed(rows), folds=None)
    assert fit.split.value_counts().tolist() == pytest.approx(parts, abs=1)
    assert f'"y ~ x + z + g": Calibration-guided quantile regression, {rows:,} rows' in repr(fit)
    assert fit.xlevels == {"g": ["a", "b", "c"]}


@each_method
@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x - 1", "y ~ g", "y ~ . + x:g"])
@pytest.mark.filterwarnings("ignore:Columns that are constant or collinear")
def test_odd_designs_fit(method, formula):
    data = DATA.assign(constant=1.0, copy=DATA.x, flag=DATA.z > 0, one_level="only")
    fit = small_fit(method, data, formula)
    below = fit.predict(quantiles=0.5).ge(data.y).mean()
    assert below == pytest.approx(0.5, abs=0.2)
    assert fit.predict().drop_duplicates().shape[0] <= {"y ~ 1": 1, "y ~ g": 3}.get(formula, 300)


def test_two_thousand_columns_fit():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2000))).add_prefix("x")
    assert np.isfinite(small_fit("network", wide, "x0 ~ .", folds=None, eps=0.3).predict()).all(
        axis=None
    )


@pytest.mark.filterwarnings("ignore::calibqr.CalibqrWarning")
def test_any_formula_gives_a_fit_or_our_error():
    rng, fitted = np.random.default_rng(0), 0
    terms = (
        "x z g y . 1 0 log(x) log(z) I(x^2) I(1/0) poly(x,2) C(g) C(x) exp(99*x) `x` (x+g) 'a' ( ~"
    )
    for _ in range(150):
        words = [
            word
            for term in rng.choice(terms.split(), 3)
            for word in (term, rng.choice(list("++++-*:^|/")))
        ]
        formula = f"{rng.choice(['y', 'y', 'y', 'sqrt(x)', 'log(y)', ''])} ~ {' '.join(words[:-1])}"
        try:
            fit = small_fit(rng.choice(["network", "linear"]), DATA[:80], formula, folds=2)
        except CalibqrError:
            continue
        fitted += 1
        assert np.isfinite(fit.predict()).all(axis=None), formula
    assert 10 < fitted < 140


def test_the_import_loads_nothing_heavy():
    heavy = {"torch", "matplotlib", "scipy", "statsmodels", "sklearn", "dask", "joblib"}
    script = f"import calibqr, sys; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_demo_prints_a_summary_and_writes_a_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    demo.main()
    assert "Average effects on" in capsys.readouterr().out
    assert "<svg" in (tmp_path / "demo.html").read_text(encoding="utf-8")


def test_the_arguments_are_those_of_cgqr_with_its_defaults():
    declared = inspect.signature(cgqr).parameters.values()
    assert {p.name: p.default for p in declared} == {
        p.name: p.default for p in inspect.signature(Arguments).parameters.values()
    }


def test_cgqr_hands_on_every_argument(monkeypatch):
    monkeypatch.setattr("calibqr.api.Arguments.of", dict)
    monkeypatch.setattr("calibqr.api.fit_with", lambda arguments: arguments)
    given = {name: name for name in inspect.signature(cgqr).parameters}
    assert cgqr.__wrapped__(**given) == given
