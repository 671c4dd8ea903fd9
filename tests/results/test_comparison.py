import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr import CalibqrError, CalibqrWarning, cgqr, compare, diagnose

LEVELS = [0.1, 0.5, 0.9]


def simulate(n, seed):
    random = np.random.default_rng(seed)
    x, g = random.normal(size=n), random.choice(["a", "b"], n)
    frame = pd.DataFrame({"x": x, "g": g, "price": 2 * x + random.normal(size=n)})
    return frame.assign(shop=np.arange(n) // 4).set_axis(frame.index + 1000 * seed)


def normal(data, shift=0.0, sd=1.0, levels=LEVELS):
    values = 2 * data[["x"]].to_numpy() + shift + sd * stats.norm.ppf(levels)
    return pd.DataFrame(values, data.index, levels)


def fitted(formula="price ~ x + g", **options):
    return cgqr(formula, simulate(600, 0), method="linear", quantiles=LEVELS, folds=None, **options)


@pytest.fixture(scope="module")
def fit():
    return fitted()


@pytest.fixture
def data():
    return simulate(800, 1)


def loss(y, quantiles):
    residuals, levels = y.to_numpy()[:, None] - quantiles.to_numpy(), np.array(quantiles.columns)
    return np.maximum(levels * residuals, (levels - 1) * residuals).mean(axis=1)


def test_differences_and_errors_are_those_of_a_paired_t_test(data):
    models = {"wide": normal(data, sd=1.6), "true": normal(data)}
    result = compare(models, data, y="price")
    losses = [loss(data["price"], each) for each in models.values()]
    wide = result.table.loc["wide"]
    assert result.table.index.tolist() == ["wide", "true"]
    assert result.table["pinball"].tolist() == pytest.approx(np.mean(losses, axis=1))
    assert wide["pinball_diff"] == pytest.approx(np.mean(losses[0] - losses[1]))
    assert wide["pinball_diff"] / wide["pinball_se"] == pytest.approx(stats.ttest_rel(*losses)[0])
    said = " ".join(result.findings["message"])
    assert "wide predicts worse than true" in said
    assert "wide: Intervals are too wide" in said
    assert "true: No check of calibration fails" in said


def test_copies_of_rows_in_one_group_do_not_shrink_the_errors(data):
    copies = data.loc[data.index.repeat(3)]
    once, thrice = (
        compare({"a": normal(d), "b": normal(d, 0.3)}, d["price"], groups=groups).table
        for d, groups in [(data, None), (copies, copies.index.to_numpy())]
    )
    assert thrice.loc["b", "pinball_se"] == pytest.approx(once.loc["b", "pinball_se"])


def test_a_near_tie_is_called_one_and_few_rows_cannot_tell(data):
    def ranking(rows):
        models = {"a": normal(rows, 0.01), "b": normal(rows, -0.01)}
        return compare(models, rows["price"]).findings.set_index("check").loc["ranking"]

    assert "is as good as" in ranking(data)["message"]
    assert ranking(data.head(30))["verdict"] == "unknown"


def test_places_against_the_front_in_a_worked_example():
    y = pd.Series(np.arange(100.0))
    ends = {"calibrated": (9.5, 89.5), "sharp": (19.5, 79.5), "beaten": (-0.5, 79.5)}
    models = {name: pd.DataFrame([pair] * 100, columns=[0.1, 0.9]) for name, pair in ends.items()}
    table = compare(models, y).table
    # (ECE, width) is (0, 80), (0.1, 60) and (0.1, 80), or scaled (0, 1), (1, 0) and (1, 1).
    assert table["pareto"].tolist() == [True, True, False]
    assert table["hv"].tolist() == pytest.approx(np.array([0.11, 0.11, 0.01]) / 0.21)
    assert table["gd"].tolist() == pytest.approx([0, 0, 1])
    assert table["igd"].tolist() == pytest.approx([1, 1, 1])


def test_a_fit_and_its_own_predictions_score_alike(fit, data):
    table = compare({"fit": fit, "frame": fit.predict(data, [0.2, 0.8])}, data).table
    table = table.drop(columns="interval_coverage")
    pd.testing.assert_series_equal(table.loc["fit"], table.loc["frame"], check_names=False)


def test_fits_alone_are_scored_as_evaluate_scores_them(fit, data):
    result = compare({"full": fit, "blind": fitted("price ~ g")}, data, level=0.8)
    expected = fit.evaluate(data, level=0.8).metrics.drop(["interval_coverage", "interval_width"])
    assert result.table.loc["full", expected.index].to_dict() == pytest.approx(expected.to_dict())
    assert result.diagnoses["blind"].findings.loc[0, ["term", "verdict"]].tolist() == ["x", "fail"]
    assert "Response: price" in str(result.summary())
    assert json.loads(json.dumps(result.to_dict()))["table"][1]["model"] == "blind"


def test_only_shared_levels_are_scored(data):
    many = normal(data, levels=[0.05, 0.1, 0.5, 0.9])
    table = compare({"many": many, "two": normal(data, levels=[0.1, 0.9])}, data["price"]).table
    expected = diagnose(data["price"], many[[0.1, 0.9]]).metrics
    assert table.loc["many", expected.index].to_dict() == pytest.approx(expected.to_dict())


def test_a_row_that_one_model_lacks_is_left_out_for_all_and_counted(fit, data):
    outside = normal(data)
    outside.iloc[:3, 0], data.iloc[3:5, 0] = np.nan, np.nan
    result = compare({"fit": fit, "outside": outside}, data)
    clean = compare({"fit": fit, "outside": outside[5:]}, data[5:])
    pd.testing.assert_frame_equal(result.table, clean.table)
    assert "All models: 5 rows could not be scored" in " ".join(result.findings["message"])


def test_a_fit_is_not_flattered_in_silence_by_its_own_rows(fit):
    seen = simulate(600, 0)
    findings = compare({"fit": fit, "true": normal(seen)}, seen).findings.set_index("check")
    assert findings.loc["rows used", "message"].startswith("fit: These rows were used")


def test_the_parts_of_a_computed_response_are_not_predictors(data):
    fit = cgqr("I(price - shop) ~ x", simulate(600, 0), method="linear", quantiles=LEVELS)
    cells = compare({"fit": fit}, data).diagnoses["fit"].coverage_by
    assert set(cells.query("source == 'predictor'")["term"]) == {"x", "g"}


def test_the_fits_groups_carry_over_or_their_lack_is_pointed_out(data):
    fit = fitted(groups="shop", eps=0.1)
    assert compare({"fit": fit}, data).diagnoses["fit"].groups == 200
    with pytest.warns(CalibqrWarning, match="Pass groups="):
        compare({"fit": fit}, data.drop(columns="shop"))


BAD_INPUT = {
    "dict of distinct names": lambda fit, d: compare([fit], d),
    "must be a dict": lambda fit, d: compare({}, d),
    "which column is the response": lambda fit, d: compare({"a": normal(d)}, d),
    r"models\['a'\] must be a data frame": lambda fit, d: compare({"a": "fit"}, d),
    "share at least two levels": lambda fit, d: compare(
        {"a": normal(d), "b": normal(d, levels=[0.2, 0.5])}, d["price"]
    ),
    "y and short differ in length": lambda fit, d: compare({"f": fit, "short": normal(d)[1:]}, d),
    "different index": lambda fit, d: compare({"f": fit, "a": normal(d)[::-1]}, d),
    "Compare models of one response": lambda fit, d: compare({"f": fit}, d, y="x"),
    "'price'": lambda fit, d: compare({"f": fit}, d.drop(columns="price")),
    "use level=0.9": lambda fit, d: compare({"f": fit}, d, level=90),
}


@pytest.mark.parametrize("words", BAD_INPUT)
def test_bad_input_is_explained(fit, data, words):
    with pytest.raises(CalibqrError, match=words):
        BAD_INPUT[words](fit, data)


def test_models_are_called_as_good_only_if_the_rows_rule_out_a_real_gap(data):
    verdicts = []
    for shift in (0.02, 0.2, 0.3):
        rows = data.head(150)
        result = compare({"a": normal(rows, shift), "b": normal(rows)}, rows["price"])
        worse = result.table.sort_values("pinball").iloc[-1]
        most = (worse["pinball_diff"] + worse["pinball_margin"]) / result.table["pinball"].min()
        finding = result.findings.set_index("check").loc["ranking"]
        verdicts.append(finding["verdict"])
        assert (finding["verdict"] == "pass") == (most <= 0.02)
        assert (f"{most:.1%}" in finding["message"]) == (finding["verdict"] != "note")
    assert verdicts[:2] == ["pass", "unknown"]


def test_places_on_the_front_print_only_where_calibration_differs_beyond_chance(data):
    def shown(*sds):
        result = compare({f"sd {sd}": normal(data, sd=sd) for sd in sds}, data["price"])
        assert result.table[["hv", "gd", "igd"]].notna().all(axis=None)
        return [word for word in ("On front", "HV") if word in str(result)]

    assert shown(1, 1.01, 1.02) == []
    assert shown(1, 0.3) == ["On front"]
    assert shown(1, 0.6, 0.3) == ["On front", "HV"]
