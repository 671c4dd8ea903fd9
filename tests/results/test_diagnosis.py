import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from calibqr import CalibqrError, diagnose

N = 600
INDEX = pd.RangeIndex(1000, 1000 + N)


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    x = random.normal(size=N)
    return pd.DataFrame({"x": x, "price": x + random.normal(size=N)}, index=INDEX)


@pytest.fixture
def quantiles(data):
    return pd.DataFrame({0.1: data["x"] - 1.2816, 0.5: data["x"], 0.9: data["x"] + 1.2816})


def message(result, check):
    return result.findings.set_index("check").loc[check, "message"]


def test_metrics_of_a_worked_example():
    y, ends = [0.0, 2, 3, 7], pd.DataFrame({0.25: [1.0, 1, 1, 1], 0.75: [4.0, 4, 4, 5]})
    metrics = diagnose(y, ends).metrics
    # Losses at 0.25: .75, .25, .5, 1.5; at 0.75: 1, .5, .25, 1.5. The misses are 1 and 2.
    expected = {"n": 4, "ece": 0, "pinball": 6.25 / 8, "level": 0.5, "coverage": 0.5}
    expected |= {"width": 3.25, "interval_score": 3.25 + 4 * 3 / 4, "crossing": 0}
    assert metrics[list(expected)].to_dict() == pytest.approx(expected)


def test_every_way_of_giving_the_input_agrees(data, quantiles):
    expected = diagnose("price", quantiles, data)
    shuffled = quantiles[[0.9, 0.1, 0.5]]
    for result in (
        diagnose(data["price"], shuffled, data[["x"]]),
        diagnose(data["price"].tolist(), shuffled.rename(columns=str), data),
        diagnose(data[["price"]], quantiles.set_axis(np.float32([0.1, 0.5, 0.9]), axis=1), data),
        diagnose("price", pl.from_pandas(quantiles.rename(columns=str)), pl.from_pandas(data)),
    ):
        pd.testing.assert_series_equal(result.metrics, expected.metrics)
        pd.testing.assert_frame_equal(result.findings, expected.findings)


def test_whole_weights_score_as_repeated_rows(data, quantiles):
    counts = np.random.default_rng(1).integers(1, 4, N)
    weighted = diagnose(data["price"], quantiles, weights=counts)
    repeated = diagnose(data["price"].repeat(counts), quantiles.loc[INDEX.repeat(counts)])
    names = ["ece", "pinball", "crps", "coverage", "width", "interval_score"]
    pd.testing.assert_series_equal(weighted.metrics[names], repeated.metrics[names])
    assert "600 supplied rows, weighted" in str(weighted)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_verdicts_and_skill_do_not_depend_on_the_units(data, quantiles, unit):
    plain, scaled = (diagnose("price", k * quantiles, k * data) for k in (1, unit))
    assert scaled.metrics["crps"] == pytest.approx(unit * plain.metrics["crps"])
    assert scaled.findings["verdict"].tolist() == plain.findings["verdict"].tolist()
    pd.testing.assert_frame_equal(scaled.skill, plain.skill, atol=1e-6)


def test_level_picks_an_inner_pair(data, quantiles):
    five = quantiles.assign(**{"0.25": data["x"] - 0.5, "0.75": data["x"] + 0.5})
    assert diagnose("price", five, data, level=0.5).metrics["width"] == pytest.approx(1)
    assert diagnose("price", five, data).metrics["level"] == 0.8


def test_rows_that_are_not_finite_are_counted_and_shown(data, quantiles):
    data.loc[[1000, 1001], "price"], data.loc[1002, "price"] = np.nan, np.inf
    quantiles.loc[[1001, 1003], 0.9], quantiles.loc[1004, 0.1] = np.nan, -np.inf
    result = diagnose("price", quantiles, data)
    reasons = {"a missing response": 2, "an infinite response": 1}
    assert result.left_out == reasons | {"a missing or infinite quantile": 2}
    assert message(result, "left out").startswith("5 rows could not be scored")
    clean = diagnose("price", quantiles.iloc[5:], data.iloc[5:])
    pd.testing.assert_series_equal(result.metrics, clean.metrics)


def test_crossing_quantiles_are_counted(data, quantiles):
    sound = diagnose("price", quantiles, data)
    quantiles.iloc[:30] = quantiles.iloc[:30, ::-1].to_numpy()
    result = diagnose("price", quantiles, data)
    assert "cross in 30 rows of 600 (5.0%)" in message(result, "crossing")
    assert result.metrics.to_dict() == sound.metrics.to_dict() | {"crossing": 30}


def test_worst_misses_keep_their_labels(data, quantiles):
    data.loc[1007, "price"] = quantiles.loc[1007, 0.9] + 20
    data.loc[1003, "price"] = quantiles.loc[1003, 0.1] - 30
    result = diagnose("price", quantiles, data)
    assert result.misses["miss"].head(2).to_dict() == pytest.approx({1003: -30, 1007: 20})
    assert result.to_dict()["misses"][0]["row"] == 1003


def test_the_response_under_another_name_is_no_predictor(data, quantiles):
    result = diagnose("price", quantiles, data.assign(exp_price=np.exp(data["price"])))
    assert set(result.coverage_by["term"]) == {"x", "predicted median"}
    assert message(result, "columns").endswith("seem to restate it: exp_price.")


def test_the_response_itself_is_passed_over_without_a_word(data, quantiles):
    assert "columns" not in set(
        diagnose(data["price"].to_numpy(), quantiles, data).findings["check"]
    )


def test_a_predictor_called_y_is_checked_when_the_response_has_no_name(data, quantiles):
    result = diagnose(data["price"].to_numpy(), quantiles, data[["x"]].rename(columns={"x": "y"}))
    assert "y" in set(result.coverage_by["term"])


def test_columns_that_cannot_be_checked_are_named(data, quantiles):
    result = diagnose("price", quantiles, data.assign(tags=[[1, 2]] * N))
    assert "tags" in message(result, "columns")


def test_the_inputs_are_left_as_they_were(data, quantiles):
    quantiles.iloc[0] = [3, 2, 1]
    before = data.copy(), quantiles.copy()
    diagnose("price", quantiles, data)
    pd.testing.assert_frame_equal(data, before[0])
    pd.testing.assert_frame_equal(quantiles, before[1])


@pytest.mark.parametrize(
    ("y", "ends", "coverage"),
    [([1.0], [0, 2], 1), ([3.0] * 200, [3, 3], 1), (range(200), [-5, -5], 0)],
    ids=["one row", "a constant response", "no width"],
)
def test_degenerate_predictions_still_print_and_report(tmp_path, y, ends, coverage):
    result = diagnose(y, pd.DataFrame([ends] * len(y), columns=[0.1, 0.9]))
    assert result.metrics["coverage"] == coverage
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["metrics"]["n"] == len(y)
    assert "nan" not in str(result.summary()).split()
    assert 'id="findings"' in result.report(tmp_path / "report.html").read_text("utf-8")


BAD_INPUT = {
    "differ in length: 599 rows against 600": lambda d, q: diagnose(d["price"][1:], q),
    "y and data differ in length": lambda d, q: diagnose(d["price"], q, d.head()),
    "different index": lambda d, q: diagnose(d["price"], q.reset_index(drop=True)),
    "y and data have a different index": lambda d, q: diagnose(d["price"], q, d[::-1]),
    "between 0 and 1": lambda d, q: diagnose("price", q.set_axis([0, 0.5, 1], axis=1), d),
    r"Use columns=\[0.1, 0.5": lambda d, q: diagnose("price", q.set_axis([10, 50, 90], axis=1), d),
    "repeats a level": lambda d, q: diagnose("price", q.set_axis([0.1, 0.1, 0.9], axis=1), d),
    "must be their levels": lambda d, q: diagnose("price", q.set_axis(list("abc"), axis=1), d),
    "a column for each level": lambda d, q: diagnose("price", q[[]], d),
    "the coverage of one bound": lambda d, q: diagnose("price", q[[0.9]], d, level=0.8),
    "levels as its columns": lambda d, q: diagnose("price", q.to_numpy(), d),
    "needs the quantiles 0.025 and 0.975": lambda d, q: diagnose("price", q, d, level=0.95),
    "use level=0.8": lambda d, q: diagnose("price", q, d, level=80),
    "Did you mean 'price'": lambda d, q: diagnose("prize", q, d),
    "y='price' names a column": lambda d, q: diagnose("price", q),
    "groups='g' names a column": lambda d, q: diagnose(d["price"], q, groups="g"),
    "one value per row": lambda d, q: diagnose(d, q),
    "'y'": lambda d, q: diagnose(["cheap"] * N, q),
    "must not be negative": lambda d, q: diagnose("price", q, d, weights="x"),
    "600 with a missing or infinite quantile": lambda d, q: diagnose("price", q * np.nan, d),
    "no rows to score": lambda d, q: diagnose("price", q.head(0), d.head(0)),
}


@pytest.mark.parametrize("words", BAD_INPUT)
def test_bad_input_is_explained(data, quantiles, words):
    with pytest.raises(CalibqrError, match=words):
        BAD_INPUT[words](data, quantiles)
