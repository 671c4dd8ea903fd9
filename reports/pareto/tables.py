"""From the runs' fronts to the study's tables."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from calibqr.calibration.pareto import front_metrics, on_front
from calibqr.models.objectives import OBJECTIVES
from calibqr.plain import Floats
from reports.pareto import published
from reports.pareto.trial import MEASURES

Runs = dict[tuple[str, int, str], dict[str, Any]]
"""The result of each `trial`, by set, seed and entry."""

DEFAULT = "default"
POOLS = {"six": list(OBJECTIVES), "seven": [*OBJECTIVES, DEFAULT]}
_INDISTINCT = 0.001
_EPS = 0.05


def front_points(run: dict[str, Any], measure: str = "interval", stage: str = "raw") -> Floats:
    """Return the test (ECE, sharpness) of the checkpoints on a run's validation front."""

    def points(rows: str) -> Floats:
        return np.array([(c[rows]["ece"], c[rows][measure]) for c in run["front"]]).reshape(-1, 2)

    validation = points("validation")
    kept: list[int] = []
    for i in sorted(np.flatnonzero(on_front(validation)), key=lambda i: validation[i, 0]):
        if not kept or np.abs(validation[i] - validation[kept[-1]]).max() >= _INDISTINCT:
            kept.append(i)
    return points(stage)[kept]


def front_scores(runs: Runs) -> pd.DataFrame:
    """Return HV, GD and IGD, with a row per pool, measure, stage, set, seed and entry."""
    splits = dict.fromkeys((name, seed) for name, seed, _ in runs)
    rows = []
    for pool, measure, stage, split in product(POOLS, MEASURES, ["raw", "recalibrated"], splits):
        sets = {entry: front_points(runs[*split, entry], measure, stage) for entry in POOLS[pool]}
        for entry, scores in front_metrics(sets).items():
            rows.append((pool, measure, stage, *split, entry, len(sets[entry]), *scores.values()))
    columns = ["pool", "measure", "stage", "data", "seed", "entry", "points", "hv", "gd", "igd"]
    return pd.DataFrame(rows, columns=columns)


def _by_set(frame: pd.DataFrame, value: str, how: str = "mean") -> pd.DataFrame:
    table = frame.pivot_table(value, "data", "entry", aggfunc=how, dropna=False)
    return table.loc[frame.data.unique(), frame.entry.unique()].rename_axis(None)


def _text(table: pd.DataFrame, digits: int = 2) -> pd.DataFrame:
    return table.map(f"{{:.{digits}f}}".format)


def _overall(scores: pd.DataFrame) -> pd.DataFrame:
    """Set the means over sets beside the published ones."""
    hv, variance = _by_set(scores, "hv"), _by_set(scores, "hv", "var")
    rows = {
        "HV": hv.mean(),
        "HV, standard error over seeds": np.sqrt(variance.mean() / len(hv) / scores.seed.nunique()),
        "HV, published for such networks": published.SMALL_NETWORKS_HV,
        "HV, published at 8×256 for these sets": published.HV.reindex(hv.index).mean(),
        "HV, published for 13 sets": published.OVERALL.hv,
    }
    for name in ["gd", "igd"]:
        scaled = scores.groupby("data")[name].transform(
            lambda d: (d - d.min()) / np.ptp(d.dropna())
        )
        rows[name.upper()] = _by_set(scores, name).mean()
        rows[f"{name.upper()}, min-max scaled"] = scaled.groupby(scores.entry).mean()
        rows[f"{name.upper()}, published for 13 sets"] = published.OVERALL[name]
    return _text(pd.DataFrame(rows).T[hv.columns])


def _variants(scores: pd.DataFrame) -> pd.DataFrame:
    """Give "HV / GD / IGD" for each measure of sharpness, raw and recalibrated."""
    means = scores.groupby(["stage", "measure", "entry"], sort=False)[["hv", "gd", "igd"]].mean()
    table = _text(means).agg(" / ".join, axis=1).unstack()[scores.entry.unique()]
    return table.set_axis([f"`{measure}`, {stage}" for stage, measure in table.index])


def _selected(run: dict[str, Any]) -> dict[str, float]:
    """Return the test scores of the paper's choice at `_EPS`; none if nothing is feasible."""
    feasible = [c for c in run["front"] if c["validation"]["ece"] <= _EPS]
    return min(feasible, key=lambda c: c["validation"]["interval"])["raw"] if feasible else {}


def _choices(runs: pd.DataFrame) -> pd.DataFrame:
    """Describe each entry's choices, with width and loss relative to the pinball objective's."""
    table = runs.pivot(index=["data", "seed"], columns="entry")
    rows = {"Runs with a feasible checkpoint": table.ece.count().map(str)}
    rows["Test ECE"] = table.ece.mean().map("{:.3f}".format)
    rows["Test coverage of the 95% interval"] = table.coverage.mean().map("{:.1%}".format)
    for column, label in {"interval": "95% width", "pinball": "Pinball loss"}.items():
        ratios = table[column].div(table[column, "pinball"], axis=0)
        rows[f"{label}, relative"] = np.exp(np.log(ratios).mean()).map("{:.2f}".format)
    rows["Processor seconds a run"] = table.seconds.mean().map("{:.1f}".format)
    return pd.DataFrame(rows).T[runs.entry.unique()]


def all_tables(runs: Runs) -> dict[str, pd.DataFrame]:
    """Return the tables by the names of their places in the README."""
    scores = front_scores(runs)
    main = scores.query("measure == 'interval' and stage == 'raw'")
    six = main[main.pool == "six"]
    hv = _by_set(six, "hv")
    each_run = pd.DataFrame(
        {"data": name, "seed": seed, "entry": entry, **_selected(run)}
        | {"least_ece": run["least_ece"], "seconds": run["seconds"]}
        for (name, seed, entry), run in runs.items()
    )
    least = _by_set(each_run, "least_ece", "median")
    least.insert(0, "published", pd.Series(published.LEAST_EPS))
    return {
        "overall": _overall(six),
        "sets": _text(hv) + " (" + _text(published.HV.reindex(hv.index)) + ")",
        "eps": _text(least, 4),
        "seven": _variants(scores[scores.pool == "seven"]),
        "choices": _choices(each_run),
    }
