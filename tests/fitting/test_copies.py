"""Equal rows, which may be copies or observations of their own."""

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, CalibqrWarning, cgqr, cross_validate, load
from calibqr.data.copies import without_copies
from calibqr.data.dataset import Dataset
from calibqr.sklearn import CGQRegressor
from reports.robustness.copies import KINDS, copied_case
from tests.simulate import skewed, small_fit

ONCE = skewed(150)
TWICE = pd.concat([ONCE] * 2, ignore_index=True)


def copies_in(fit):
    return fit.summary().rows.get("copies", 0)


@pytest.mark.parametrize(("copies", "expected"), [("auto", 150), ("merge", 150), ("keep", 0)])
def test_the_argument_decides(copies, expected):
    assert copies_in(small_fit("linear", TWICE, copies=copies)) == expected


def test_merge_takes_even_one_copy_and_rows_that_are_equal_by_chance():
    assert copies_in(small_fit("linear", TWICE[:151])) == 0
    assert copies_in(small_fit("linear", TWICE[:151], copies="merge")) == 1
    rounded = skewed(600).round()
    assert copies_in(small_fit("linear", rounded, copies="merge")) == rounded.duplicated().sum()


def test_few_distinct_rows_are_merged_or_else_prove_nothing():
    draws = np.random.default_rng(0).integers(40, size=1000)
    assert copies_in(small_fit("linear", ONCE.iloc[draws])) == 960
    with pytest.warns(CalibqrWarning, match="1,000 rows repeat only 12 distinct"):
        assert not small_fit("linear", ONCE.iloc[draws % 12]).guarantee().proven


def normal_rows(rows, seed):
    x, z, noise = np.random.default_rng(seed).normal(size=(3, rows))
    return pd.DataFrame({"x": x, "z": z, "y": x + noise})


def repeated(rows, least=5, most=15):
    return rows.loc[
        rows.index.repeat(np.random.default_rng(1).integers(least, most + 1, len(rows)))
    ]


def joined(rows):
    return rows.assign(w=np.random.default_rng(2).normal(size=len(rows)))


def merged_rows(data):
    """Count the rows that are left once copies are merged, without fitting."""
    frame = data.drop(columns="y").reset_index(drop=True)
    frame = frame.astype(
        {name: float if frame[name].dtype.kind in "if" else "category" for name in frame}
    )
    rows = Dataset(frame, frame.index, data.y.to_numpy(float), None, None, None)
    return len(without_copies(rows, np.arange(len(rows)), frame.columns, "auto")[1])


@pytest.mark.parametrize(
    ("rows", "least", "most", "join"),
    [(300, 5, 15, False), (1000, 1, 10, False), (500, 5, 5, True)],
)
def test_intervals_cover_fresh_rows(rows, least, most, join):
    data, fresh = repeated(normal_rows(rows, 0), least, most), joined(normal_rows(3000, 9))
    fit = cgqr("y ~ .", joined(data) if join else data, effort="quick")
    ends = fit.interval(fresh, 0.9)
    assert fresh.y.between(ends.lower, ends.upper).mean() >= 0.85
    assert fit.split.groupby(level=0).nunique().max() == 1
    assert not fit.guarantee().proven


@pytest.mark.parametrize("seed", range(100, 100 + 2 * len(KINDS)))
def test_the_observations_behind_every_kind_of_copy_are_found(seed):
    case = copied_case(seed)
    data = case.train.drop(columns=["low", "high", "weights"], errors="ignore")
    assert merged_rows(data) == pytest.approx(case.units, rel=0.1)


def factorial(rows, seed=0):
    rng = np.random.default_rng(seed)
    codes = pd.DataFrame(rng.integers(4, size=(rows, 3)), columns=list("abc"))
    return codes.astype(str), codes.sum(axis=1), rng


def test_copied_ratings_are_found_even_among_few_cells():
    data, signal, rng = factorial(300)
    data["y"] = (1 + signal / 2 + rng.normal(size=300)).round().clip(1, 5)
    assert 100 < merged_rows(repeated(data)) <= 330


def test_a_point_mass_is_not_taken_for_one_observation():
    data, signal, rng = factorial(400)
    data = data[["a"]].assign(y=(rng.random(400) < 0.4) * rng.gamma(2, 1 + signal))
    assert merged_rows(repeated(data)) == pytest.approx(400, rel=0.1)


@pytest.mark.parametrize(
    "kind", ["tariff", "sales", "item and store", "replicates", "bands", "logarithm"]
)
def test_strong_relations_are_not_copies(kind):
    data, signal, rng = factorial(3000)
    point, x = rng.integers(300, size=3000), rng.normal(size=300)
    age = rng.integers(18, 80, 3000)
    data = {
        "tariff": data.assign(y=(1.37**signal + 0.1 * data.a.astype(int)).round(2)),
        "sales": data.assign(item=(point % 40).astype(str), y=x[point % 40] * (1 + age % 2)),
        "item and store": data.assign(item=point.astype(str), size=x[point], y=np.cos(point)),
        "replicates": data[[]].assign(x=x[point], y=(x[point] + rng.normal(0, 0.1, 3000)).round()),
        "bands": data.assign(band=(age // 10).astype(str), y=age),
        "logarithm": data.assign(wage=np.exp(x[point]), y=x[point]),
    }[kind]
    assert merged_rows(data) == 3000


@pytest.mark.parametrize("rows", [1500, 20_000])
def test_incomes_in_bands_that_are_deflated_by_year_are_not_copies(rows):
    data, signal, rng = factorial(rows)
    year, age = rng.integers(25, size=rows), rng.integers(18, 80, rows)
    band = (signal + rng.normal(4, 3, rows)).round().clip(0, 19).astype(int)
    y = (rng.uniform(1, 2, 20).cumsum() * 1000)[band] * rng.uniform(0.5, 2, 25)[year]
    assert merged_rows(data.assign(year=year, age=age, y=y)) >= 0.97 * rows


def test_copies_are_found_among_more_rows_than_are_probed():
    once = normal_rows(30_000, 0)
    assert merged_rows(once.round(1)) == 30_000
    assert merged_rows(joined(pd.concat([once, once[:6000]]))) == 30_000


@pytest.mark.parametrize("role", [None, "groups", "time"])
def test_cross_validation_never_trains_on_a_copy_of_a_tested_row(role):
    data = joined(repeated(normal_rows(150, 0)))
    shared = {role: np.random.default_rng(0).integers(30, size=len(data))} if role else {}
    folds = cross_validate("y ~ .", data, 2, method="linear", quantiles=[0.1, 0.9], **shared).folds
    assert folds.groupby(level=0).nunique().max() == 1


def test_a_supplied_holdout_loses_its_copies_of_fitted_rows():
    data = joined(repeated(normal_rows(200, 0)))
    is_first = ~data.index.duplicated()
    train, held = data[(data.index < 150) & ~is_first], data[is_first | (data.index >= 150)]
    with pytest.warns(CalibqrWarning, match=r"150 of the .* are copies of fitted rows"):
        fit = small_fit("linear", train, "y ~ .", holdout=held)
    with pytest.warns(CalibqrWarning, match=r"150 of the .* are copies of fitted rows"):
        again = fit.calibrate(held)
    assert len(fit._state.audit.scores) == len(again._state.audit.scores) == 50
    with pytest.raises(CalibqrError, match=r"leaves 0 distinct rows.*Put all the rows in data"):
        fit.calibrate(held[held.index < 150])


def test_a_holdout_of_even_copies_proves_nothing():
    fit = small_fit("linear", ONCE).calibrate(pd.concat([skewed(100, seed=1)] * 2))
    assert not fit.guarantee().proven


@pytest.mark.parametrize(
    ("copies", "message"), [("drop", "copies must be"), ("merge", "leaves 10 distinct rows")]
)
def test_bad_uses_are_refused(copies, message):
    with pytest.raises(CalibqrError, match=message):
        small_fit("linear", pd.concat([ONCE[:10]] * 20), copies=copies)


@pytest.mark.parametrize(("copies", "size"), [("merge", 100), ("keep", 200)])
def test_the_choice_outlives_the_call(copies, size, tmp_path):
    fit = load(small_fit("linear", TWICE, copies=copies).save(tmp_path / "fit", rows=True))
    fresh = pd.concat([skewed(100, seed=1)] * 2)
    assert fit.calibrate(fresh).bounds().n["holdout"] == size
    assert copies_in(fit.update(". ~ . - z")) == copies_in(fit)


@pytest.mark.parametrize(("copies", "together"), [("merge", True), ("keep", False)])
def test_cross_validation_and_the_estimator_take_it(copies, together):
    model = {"formula": "y ~ x", "method": "linear", "quantiles": [0.1, 0.9], "copies": copies}
    folds = cross_validate({"line": model}, TWICE, folds=2).folds.to_numpy()
    assert np.array_equal(folds[:150], folds[150:]) == together
    estimator = CGQRegressor(method="linear", copies=copies).fit(TWICE[["x"]], TWICE.y)
    assert (copies_in(estimator.fit_) > 0) == together
