"""The Ames case study: 90% intervals for house prices, on the authors' fixed split."""

from pathlib import Path

import numpy as np
import pandas as pd

from calibqr import cgqr, clear
from calibqr.conformal.comparators import cqr_margin
from reports.clear import published
from reports.clear.scores import interval_scores

LEVEL = 0.9
PREDICTORS = {"2": "`Overall Qual` + `Gr Liv Area`", "all": ". - Order - PID - split"}


def case_study(directory: Path, predictors: str) -> dict[str, dict[str, float]]:
    """Score CLEAR and its comparators, and with two predictors the authors' linear CQR."""
    houses = pd.read_csv(directory / "ames.csv.gz")
    # A level that only the test rows have is taken as missing, so that every house is scored.
    for name in houses.select_dtypes(exclude="number").columns.drop("split"):
        houses[name] = houses[name].where(houses[name].isin(houses[name][houses.split != "test"]))
    train, validation, test = (houses[houses.split == part] for part in ("train", "val", "test"))
    formula = f"sqrt(SalePrice) ~ {PREDICTORS[predictors]}"
    fit = clear(formula, train, validation=validation, holdout=0, level=LEVEL, missing="keep")
    kinds = {"CLEAR": None, "PCS": "pcs", "CQR": "cqr"}
    intervals = {name: fit.interval(test, kind=kind) for name, kind in kinds.items()}
    if predictors == "2":
        lines = cgqr(formula, train, method="linear", holdout=0, quantiles=[0.05, 0.95])
        ends = lines.predict(validation, [0.05, 0.95]).to_numpy()
        margin = cqr_margin(validation.SalePrice.to_numpy(), ends, LEVEL)
        widened = lines.predict(test, [0.05, 0.95]) + np.array([-margin, margin])
        intervals["CQR, linear"] = widened.set_axis(["lower", "upper"], axis=1)
    scores = {
        name: interval_scores(test.SalePrice, ends.eval("fit = (lower + upper) / 2"), LEVEL)
        for name, ends in intervals.items()
    }
    scores["CLEAR"] |= {"λ": fit.lambda_, "γ₁": fit.gamma1}
    return scores


def table(studies: dict[str, dict[str, dict[str, float]]]) -> pd.DataFrame:
    """Set our figures beside the published ones, which are in brackets."""
    formats = {"width": "{:,.0f}", "QL": "{:,.0f}", "NCIW": "{:.3f}", "coverage": "{:.3f}"}
    rows = {}
    for predictors, methods in studies.items():
        for method, ours in methods.items():
            theirs = published.AMES.T[predictors, method.split(",")[0]]
            rows[f"{predictors} predictors, {method}"] = {
                name: f"{text.format(ours[name])} ({text.format(theirs[name])})"
                for name, text in formats.items()
            } | {name: f"{ours[name]:.2f}" if name in ours else "" for name in ("λ", "γ₁")}
    return pd.DataFrame(rows).T
