"""Names that reach a formula through `context`."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from calibqr.errors import CalibqrError


def test_constants_are_stored_and_columns_come_first(data, fit):
    context = {"power": np.int64(2), "kept": ["a"], "z": 0, "start": np.datetime64("2024", "ns")}
    data["t"] = pd.date_range("2023-12-31", periods=60)
    design = fit("y ~ I(x^power + z + (g %in% kept) + (t > start))", data, context=context)
    context["kept"].append("b")
    expected = data.x**2 + data.z + (data.g == "a") + (np.arange(60) > 1)
    assert design.context_functions == ()
    assert_allclose(design.encode(design.clean(data)).numeric[:, 0], expected)


def test_functions_give_numbers_bases_or_levels(data, matrix):
    context = {
        "shifted": lambda x, by: x + by,
        "frequencies": lambda x: np.c_[np.sin(x), np.cos(x)],
        "upper": lambda g: g.str.upper(),
        "flip": lambda flag: ~flag,
    }
    data.loc[100, "g"] = None
    design = matrix(
        "y ~ shifted(x, by=2) + frequencies(x) + upper(g) + flip(z > 0)", data, context=context
    )
    expected = np.c_[data.x + 2, np.sin(data.x), np.cos(data.x), data.g == "b", data.g == "c"]
    assert design.columns[4] == "upper(g)[T.B]"
    assert_allclose(design.iloc[1:, 1:], np.c_[expected, data.z <= 0][1:])


def test_a_design_with_a_lambda_pickles(data, fit):
    design = fit("y ~ twice(x)", data, context={"twice": lambda x: 2 * x, "unused": print})
    for clone in (pickle.loads(pickle.dumps(design)), copy.deepcopy(design)):
        assert clone.context_functions == ("twice",)
        assert_array_equal(clone.encode(clone.clean(data)).numeric[:, 0], 2 * data.x)


def test_numpys_log_is_still_a_link(data, fit):
    design = fit("log(y) ~ x", data, context={"log": np.log})
    assert (design.link, design.context_functions) == (("log", 0), ())


def test_a_function_cannot_change_the_data(data, fit):
    def doubled(x):
        x *= 2
        return x

    design = fit("y ~ doubled(x)", data, context={"doubled": doubled})
    clean = design.clean(data)
    design.encode(clean)
    assert_array_equal(clean.x, data.x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x - x.mean(), r"center\(x\)"),
        (lambda x: x.shift(1), "rows around it"),
        (lambda x: x > x.median(), "rows around it"),
        (lambda x: x.sum(), "for each row"),
        (lambda x: x.nothing, "failed: AttributeError"),
    ],
)
def test_a_function_must_work_row_by_row(function, message, data, fit):
    with pytest.raises(CalibqrError, match=message):
        fit("y ~ f(x)", data, context={"f": function})


@pytest.mark.parametrize("value", [np.arange(60.0), pd.DataFrame({"a": [1]})])
def test_values_for_each_row_belong_in_the_data(value, data, fit):
    with pytest.raises(CalibqrError, match="belong in the data"):
        fit("y ~ v", data, context={"v": value})
