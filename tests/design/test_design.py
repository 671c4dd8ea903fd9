"""Properties that every design has."""

import copy
import dataclasses
import pickle
import random
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from calibqr.design.draft import read_formula
from calibqr.errors import CalibqrError
from calibqr.formula.expression import Expression, Step
from calibqr.formula.operations import OPERATIONS
from calibqr.plain import RECORDS

FORMULA = (
    "log(y) ~ bs(x, df=5) * g + poly(z, 2):scale(x) + ns(t, 3) + C(k) + C(weekday(t)) + flag"
    " + I(z > median(z)) + I(h == 'u') + ifelse(z > 0, 'up', h)"
)


@pytest.fixture
def varied(data):
    data.loc[103, "x"], data.loc[104, "g"], data.loc[159, "h"] = np.nan, None, "rare"
    return data.assign(flag=data.z > 1, t=pd.date_range("2024-03-01", periods=60, tz="UTC"))


@pytest.fixture(params=["drop", "keep"])
def design(request, varied, fit):
    return fit(FORMULA, varied, train=40, missing=request.param)


def assert_same(features, expected):
    assert_allclose(features.numeric, expected.numeric, rtol=1e-14)
    assert_array_equal(features.codes, expected.codes)
    assert_array_equal(features.valid, expected.valid)


def test_a_row_does_not_depend_on_the_other_rows(design, varied):
    clean = design.clean(varied)
    together = design.encode(clean)
    rng = np.random.default_rng(0)
    for rows in [[], [3], [4], [59], *(rng.integers(60, size=size) for size in (1, 2, 7, 200))]:
        rows = np.array(rows, int)
        assert_same(design.encode(clean.take(rows)), together.take(rows))
        new = varied.take(rows).astype(object)
        assert_same(design.encode(design.clean(new)), together.take(rows))


def test_many_rows_are_read_as_few_are(design, varied):
    rows = np.arange(45_000) % 60
    expected = design.encode(design.clean(varied)).take(rows)
    assert_same(design.encode(design.clean(varied.take(rows))), expected)


def test_the_index_and_other_columns_do_not_matter(design, varied):
    new = varied.drop(columns="y").iloc[:, ::-1].assign(extra=[[]] * 60)
    new.index = pd.MultiIndex.from_arrays([["a"] * 60, [1, 0] * 30])
    assert_frame_equal(design.clean(new), design.clean(varied))


def test_no_rows_give_empty_features_of_the_right_width(design, varied):
    features = design.encode(design.clean(pd.DataFrame(columns=varied.columns), response=True))
    assert features.numeric.shape == (0, design.numeric_width)
    assert design.linear_matrix(features).shape == (0, len(design.linear_names()))


def test_tidy_is_an_independent_copy_that_needs_no_more_tidying(design, varied):
    before = varied.copy()
    clean = design.clean(varied, response=True)
    again = design.clean(clean, response=True)
    assert_frame_equal(again, clean)
    assert clean.index.equals(pd.RangeIndex(60))
    assert {dtype.kind for dtype in clean.dtypes} == {"f", "O", "M"}
    clean.iloc[0] = clean.iloc[1]
    assert_frame_equal(varied, before)
    assert_frame_equal(again, design.clean(varied, response=True))


def test_an_edited_clean_frame_is_encoded(design, varied):
    edits = {"g": "b", "k": 10, "x": 3, "flag": True, "t": varied.t[100]}
    edited = design.encode(design.clean(varied).assign(**edits))
    assert_same(edited, design.encode(design.clean(varied.assign(**edits))))


def test_only_training_rows_shape_the_design(varied, fit):
    changed = varied.copy()
    changed.loc[150:, ["x", "z"]] *= 100
    assert fit(FORMULA, changed, 40, missing="keep") == fit(FORMULA, varied, 40, missing="keep")


def rebuilt(value):
    """Copy a value as loading does, failing on anything but plain data."""
    if type(value) in RECORDS.values():
        fields = dataclasses.fields(value)
        return type(value)(**{item.name: rebuilt(getattr(value, item.name)) for item in fields})
    if type(value) is tuple:
        return tuple(map(rebuilt, value))
    if type(value) is dict:
        return {rebuilt(key): rebuilt(item) for key, item in value.items()}
    assert value is None or type(value) in (bool, int, float, str, np.ndarray)
    return value


@pytest.mark.parametrize("clone", [rebuilt, copy.deepcopy, lambda d: pickle.loads(pickle.dumps(d))])
def test_a_design_is_plain_data(clone, design, varied):
    expected = design.encode(design.clean(varied))
    design = clone(design)
    assert_same(design.encode(design.clean(varied)), expected)


@pytest.mark.parametrize(
    "build",
    [
        lambda _: Step("eval", 1),
        lambda _: Step("log", 2),
        lambda _: Step("column"),
        lambda _: Expression("x", (Step("sqrt", 1),)),
        lambda design: dataclasses.replace(design, columns=design.columns[1:]),
        lambda design: dataclasses.replace(design, crossings=((99,),)),
        lambda design: dataclasses.replace(design.left, link="exec"),
    ],
)
def test_a_stored_design_is_checked(build, varied, fit):
    design = fit("y ~ x", varied)
    with pytest.raises(CalibqrError):
        build(design)


def test_a_stored_design_cannot_name_a_function_that_it_lacks(data, fit):
    design = fit("y ~ f(x)", data, context={"f": abs})
    with pytest.raises(CalibqrError, match="damaged"):
        dataclasses.replace(design, functions={"f": "os.system"})


def test_a_large_frame_is_copied_once():
    frame = pd.DataFrame(np.random.default_rng(0).random((150_000, 36))).add_prefix("x")
    tracemalloc.start()
    read_formula("x0 ~ .", frame).fit(np.arange(100_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * frame.memory_usage().sum()


ATOMS = [
    *"xxxzzkght.",
    "flag",
    "y",
    "0",
    "1",
    "2",
    "3",
    "1e999",
    "'a'",
    "T",
    "NULL",
    "c(1, 3)",
    "c()",
    "NA",
    "quantile(x)",
]
MARKS = ["+", "+", "-", "*", "/", ":", "^", "%in%", "%%", ">", "==", "&", "|"]
FUNCTIONS = ["I", "I", "C", "c", "f", "", *filter(str.isidentifier, OPERATIONS)]
KEYWORDS = [
    "",
    "",
    "",
    "df=",
    "knots=",
    "ref=",
    "raw=",
    "base=",
    "labels=",
    "levels=",
    "Boundary.knots=",
]


def random_term(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(ATOMS)
    if rng.random() < 0.4:
        return f"{random_term(rng, depth - 1)} {rng.choice(MARKS)} {random_term(rng, depth - 1)}"
    rest = [rng.choice(KEYWORDS) + random_term(rng, rng.choice([0, 0, depth - 1])) for _ in "ab"]
    args = [random_term(rng, depth - 1), *rest[: rng.choice([0, 0, 0, 1, 1, 2])]]
    return f"{rng.choice(FUNCTIONS)}({', '.join(args)})"


def random_formula(rng):
    formula = f"{random_term(rng, 2) if rng.random() < 0.2 else 'y'} ~ {random_term(rng, 3)}"
    if rng.random() < 0.2:
        at = rng.randrange(len(formula))
        formula = (
            formula[:at] + rng.choice("()[]`'\"\\~,=.!-\0²é ") + formula[at + rng.choice([0, 1]) :]
        )
    return formula


@pytest.mark.filterwarnings("ignore::calibqr.errors.CalibqrWarning")
def test_any_formula_gives_features_or_our_error(varied):
    rng, fitted = random.Random(0), 0
    for _ in range(2000):
        formula, missing = random_formula(rng), rng.choice(["drop", "keep"])
        try:
            draft = read_formula(formula, varied, missing=missing, context={"f": lambda x: x})
            design = draft.fit(np.flatnonzero(draft.usable)[:40])
        except CalibqrError:
            continue
        features = design.encode(draft.clean)
        assert features.valid[draft.usable].all(), formula
        assert design.linear_matrix(features).shape == (60, len(design.linear_names())), formula
        assert_same(design.encode(draft.clean[3:4]), features.take(slice(3, 4)))
        assert len(rebuilt(design.variables)) == len(design.variables)
        fitted += 1
    assert fitted > 100
