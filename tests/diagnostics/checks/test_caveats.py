import numpy as np
import pandas as pd

from calibqr import cgqr
from calibqr.conformal.exact_bound import rows_for_bound


def extrapolations(fit, new=None):
    findings = fit.evaluate(new).findings.query("check == 'extrapolation'")
    return dict(zip(findings["term"], findings["message"], strict=True))


def test_extrapolation_is_reported_only_beyond_chance():
    columns = ["shifted", "grazing", "wild", "y"]
    data, new = (
        pd.DataFrame(each, columns=columns)
        for each in np.random.default_rng(0).random((2, 1000, 4))
    )
    fit = cgqr("y ~ .", data, method="linear", quantiles=[0.1, 0.9], folds=None)
    new = new.assign(shifted=new["shifted"] + 0.1, grazing=1.002 * new["grazing"])
    new.loc[0, "wild"] = 30
    found = extrapolations(fit, new)
    assert list(found) == ["shifted", "wild"]
    outside = (new["shifted"] > data["shifted"][fit.split == "train"].max()).sum()
    assert f"in {outside} of 1,000 new rows" in found["shifted"]


def test_a_derived_term_is_judged_by_its_own_range():
    times = pd.date_range("2024-01-01", periods=1000, freq="h")
    data = pd.DataFrame({"t": times, "y": np.random.default_rng(0).normal(size=1000)})
    for formula, expected in [("y ~ hour(t)", []), ("y ~ t", ["t"])]:
        fit = cgqr(formula, data, method="linear", quantiles=[0.1, 0.9], time="t", folds=None)
        assert list(extrapolations(fit)) == expected


def test_every_printout_gives_conformalize_the_same_need_for_rows():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["x", "y"])
    fit = cgqr("y ~ x", data, method="linear", quantiles=[0.1, 0.9], holdout=0.25)
    needed = rows_for_bound(0.05)
    assert f"about {needed} rows" in " ".join(fit.conformalize.__doc__.split())
    assert f"About {needed} independent" in " ".join(fit.summary().notes)
