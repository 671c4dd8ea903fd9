"""Small fits of every kind, to be saved once for each format version.

After raising the version, run `python -m tests.storage.samples`. It adds that version's files
and never rewrites one that exists.
"""

import importlib
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from calibqr import Control, cgqr
from calibqr.plain import RECORDS
from calibqr.storage import tree
from calibqr.storage.migrations import FORMAT_VERSION

SAVED = Path(__file__).parent / "saved"
LEVELS = [0.001, 0.05, 0.5, 0.9, 0.999]
_CONTROL = Control(width=8, depth=2, steps=120, checkpoints=6, members=2)
_NETWORK = {"control": _CONTROL, "eps": 0.2}
_CLEAR = {"method": "clear", "control": Control(width=8, depth=2, steps=40), "bootstraps": 4}
_CLEAR |= {"effort": "quick"}
_LINEAR = {"method": "linear", "quantiles": [0.1, 0.5, 0.9]}
_PAPER = Control(width=8, depth=2, steps=60, checkpoints=3)

KINDS = {
    "checkpoint": ("y ~ x + g", _NETWORK),
    "fallback": ("y ~ x", _NETWORK | {"eps": 0.001}),
    "log-link": ("log(cost) ~ x", _NETWORK),
    "sqrt-link": ("sqrt(cost) ~ x + g", _LINEAR),
    "counts": ("log1p(visits) ~ x", _NETWORK),
    "floor": ("claim ~ x", _NETWORK),
    "missing": ("y ~ gappy + g", _NETWORK | {"missing": "keep"}),
    "dates": ("y ~ day + month(day)", _NETWORK | {"time": "day"}),
    "splines": ("y ~ bs(x, df=4) + poly(w, 2) + ns(gappy, df=2)", _LINEAR),
    "weights": ("y ~ x", _NETWORK | {"weights": "w"}),
    "groups": ("y ~ x", _LINEAR | {"groups": "site"}),
    "many-levels": ("y ~ x + site", _NETWORK),
    "pool": ("y ~ x", {"control": _PAPER, "eps": 0.2, "objective": ["pinball", "interval"]}),
    "no-holdout": ("y ~ x", _LINEAR | {"holdout": 0}),
    "clear-floor": ("claim ~ x", _CLEAR | {"weights": "w", "level": 0.9}),
    "no-rows": ("y ~ x + g", _NETWORK),
    "no-rows-clear": ("log(cost) ~ x", _CLEAR),
    "no-rows-linear": ("y ~ x + g", _LINEAR),
    "no-rows-groups": ("y ~ gappy + (1 | site)", _NETWORK | {"time": "day"}),
    "folds": ("y ~ x + g", _NETWORK | {"folds": 2, "groups": "site"}),
    "folds-clear": ("y ~ x", _CLEAR | {"folds": 2}),
    "folds-linear": ("y ~ x", _LINEAR | {"folds": 2, "time": "day"}),
    "scales": ("scaled ~ x + g", _NETWORK),
    "conformal": ("y ~ x + g", _NETWORK),
    "group-effects": ("claim ~ x + (1 | site)", _NETWORK | {"folds": 2}),
    "nested-groups": ("scaled ~ x + (1 | site/g)", _LINEAR | {"time": "day"}),
    "monotone": ("claim ~ x + day", _NETWORK | {"monotone": {"x": 1, "day": -1}}),
    "blend": ("stepped ~ x + w + g", _NETWORK),
    "censored": ("Surv(pmin(cost, 3 * w), cost < 3 * w) ~ x", _NETWORK),
    "censored-linear": ('Surv(pmax(y, -0.3), y > -0.3, type="left") ~ x + g', _LINEAR),
}


def frame(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 4, rows)
    y = np.sin(x) + (0.3 + 0.1 * x) * rng.normal(size=rows)
    frame = pd.DataFrame(
        {
            "x": x,
            "gappy": np.where(rng.random(rows) < 0.1, np.nan, x),
            "g": rng.choice(list("abc"), rows),
            "site": [f"s{i % 40}" for i in range(rows)],
            "day": pd.date_range("2021-01-01", periods=rows),
            "w": rng.uniform(0.5, 2, rows),
            "y": y,
            "cost": np.exp(y),
            "visits": rng.poisson(1 + x),
            "claim": np.maximum(y, 0),
        }
    )
    return frame.assign(
        scaled=y * np.where(frame.g == "a", 100, 1), stepped=y + 5 * (x // 1 % 2) * frame.w
    )


def new_rows():
    return pd.read_csv(SAVED / "new.csv", parse_dates=["day"])


def results(fit):
    """What a saved fit must go on giving."""
    new = new_rows()
    with warnings.catch_warnings(action="ignore"):
        found = {
            "quantiles": fit.predict(new, LEVELS),
            "interval 80%": fit.interval(new, 0.8),
            "interval 99%": fit.interval(new, 0.99, components=True),
            "cdf": fit.cdf(new, 1.0),
            "bounds": fit.bounds(0.9)[["bound", "ece", "n", "models"]],
            "candidates": fit.candidates[["step", "ece", "selected", "recalibrated"]],
        }
        if not fit._state.model.outcome.is_limited:
            found["mean"] = fit.mean(new)
    return {name: np.asarray(table, dtype=float).tolist() for name, table in found.items()}


def record_fields():
    """The fields of each record that a file may hold."""
    for module in tree.RECORD_MODULES:
        importlib.import_module(f"calibqr.models.{module}")
    return {name: list(tree.field_types(kind)) for name, kind in sorted(RECORDS.items())}


def main():
    if not (listing := SAVED / f"records-{FORMAT_VERSION}.json").exists():
        listing.write_text(json.dumps(record_fields(), indent=1))
    if not (SAVED / "new.csv").exists():
        frame(8, 1).to_csv(SAVED / "new.csv", index=False)
    for kind, (formula, arguments) in KINDS.items():
        if not (path := SAVED / f"format-{FORMAT_VERSION}-{kind}.calibqr").exists():
            with warnings.catch_warnings(action="ignore"):
                fit = cgqr(formula, frame(200, 0), **{"folds": None} | arguments)
                if kind == "conformal":
                    fit = fit.conformalize(frame(200, 2), by="g")
            fit.save(path, rows=not kind.startswith("no-rows"))
            path.with_suffix(".json").write_text(json.dumps(results(fit)))


if __name__ == "__main__":
    main()
