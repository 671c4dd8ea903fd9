"""Formulas as R users type them."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from calibqr.design.draft import read_formula
from calibqr.errors import CalibqrError, CalibqrWarning

pytestmark = pytest.mark.filterwarnings("error::calibqr.errors.CalibqrWarning")


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ .", "x z k g h"),
        ("log(y) ~ . - k - h", "x z g"),
        ("I(y / x) ~ .", "z k g h"),
        ("y ~ . - (x + z) + log(x)", "k g h log(x)"),
        ("y ~ x:g + z + g:x", "z x:g"),
        ("y ~ x * g", "x g x:g"),
        ("y ~ (x + z + g)^2", "x z g x:z x:g z:g"),
        ("y ~ (x + z + g)**3 - z:x", "x z g x:g z:g x:z:g"),
        ("y ~ (x + z)^99", "x z x:z"),
        ("y ~ (. - k - g - h):g", "x:g z:g"),
        ("y ~ g/h", "g g:h"),
        ("y ~ g + h %in% g", "g h:g"),
        ("y ~ x - x + x", "x"),
        ("y ~ -1 + x", "x"),
        ("y~\n\tx+I( x ** 2 )+I(x^2)", "x I(x^2)"),
        ("y ~ 1", ""),
    ],
)
def test_terms_follow_r(formula, terms, data, fit):
    assert list(fit(formula, data).terms) == terms.split()


def test_the_dot_leaves_out_columns_with_a_role(data, fit):
    assert fit("y ~ .", data, reserved=["k", "g"]).predictors == ("x", "z", "h")
    assert fit("y ~ . + g", data, reserved=["k", "g"]).predictors == ("x", "z", "h", "g")


def test_terms_list_the_columns_that_they_read(data, fit):
    terms = fit("y ~ log(x):g + I(x / k)", data).terms
    assert terms == {"I(x/k)": ("x", "k"), "log(x):g": ("x", "g")}


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("Lot Area", "`Lot Area`"),
        ("a b", 'Q("a b")'),
        ("a^2 ~ (b.", "`a^2 ~ (b.`"),
        ("it`s", r"`it\`s`"),
        ("it's `x`", """Q("it's `x`")"""),
        ("<b>&$$", "`<b>&$$`"),
        (".", "`.`"),
        (7, "`7`"),
        (" id ", "id"),
        (unicodedata.normalize("NFD", "café"), "café"),
        *[(name, name) for name in ("Solar.R", "größe", "कीमत", "1stFlr", "_x", "C", "I", "T")],
        *[(name, name) for name in ("log", "class", "lambda", "pi", "np", "Q", "c")],
    ],
)
def test_any_name_means_that_column(name, typed, data, fit, matrix):
    data = data.rename(columns={"x": name})
    design = matrix(f"y ~ {typed} + log({typed}) + C(g) + I(z)", data)
    assert design.columns[1] == str(name)
    assert_allclose(design.iloc[:, 1:3], np.c_[data[name], np.log(data[name])])
    assert str(name) not in fit(f"y ~ . - {typed}", data).predictors


def test_a_column_named_like_a_term_stays_apart_from_it(data, matrix):
    data = data.assign(**{"log(x)": data.z, "x:z": data.k, "Intercept": data.k})
    names = matrix("y ~ `log(x)` + log(x) + `x:z` + x:z + Intercept", data).columns
    assert list(names) == ["Intercept", "`log(x)`", "log(x)", "`x:z`", "`Intercept`", "x:z"]


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("log(x)", lambda d: np.log(d.x)),
        ("np.log(x)", lambda d: np.log(d.x)),
        ("log(x, base=3)", lambda d: np.log(d.x) / np.log(3)),
        ("log1p(x)", lambda d: np.log(1 + d.x)),
        ("log10(x)", lambda d: np.log10(d.x)),
        ("exp(z)", lambda d: np.exp(d.z)),
        ("sqrt(x)", lambda d: d.x**0.5),
        ("abs(z)", lambda d: d.z.abs()),
        ("I(k^2)", lambda d: d.k**2),
        ("I(-x^2)", lambda d: -(d.x**2)),
        ("I(x^-1)", lambda d: 1 / d.x),
        ("I(x^2^3)", lambda d: d.x**8),
        ("I(x - z - k * 2 / 4 + 1e-1)", lambda d: d.x - d.z - d.k / 2 + 0.1),
        ("I(-k %% 3L + k %/% 3)", lambda d: -d.k % 3 + d.k // 3),
        ("sin(2 * pi * x)", lambda d: np.sin(2 * np.pi * d.x)),
        ("pmax(z, 0)", lambda d: d.z.clip(lower=0)),
        ("round(x, 1)", lambda d: d.x.round(1)),
        ("(z > 0)", lambda d: d.z > 0),
        ("I(z > 0 & !(g == 'a') | k >= 10)", lambda d: (d.z > 0) & (d.g != "a") | (d.k >= 10)),
        ("I(g %in% c('a', 'c'))", lambda d: d.g != "b"),
        ("I(k %in% [1, 10])", lambda d: d.k != 2),
        ("I(x * (h != 'u'))", lambda d: d.x * (d.h == "v")),
        ("ifelse(z > 0, log(z), 0)", lambda d: np.log(d.z.where(d.z > 0, 1))),
        ("ifelse(z > 0, 'up', 'down')", lambda d: d.z > 0),
        ("cut(k, c(0, 2, Inf))", lambda d: d.k > 2),
        ("scale(x)", lambda d: (d.x - d.x.mean()) / d.x.std()),
        ("scale(x, scale=FALSE)", lambda d: d.x - d.x.mean()),
        ("x:z", lambda d: d.x * d.z),
    ],
)
def test_functions_and_operators(term, expected, data, matrix):
    assert_allclose(matrix(f"y ~ {term}", data).iloc[:, 1], expected(data))


@pytest.mark.parametrize("function", ["factor", "as.factor", "C"])
def test_a_factor_of_numbers_has_levels_in_numeric_order(function, data, matrix):
    design = matrix(f"y ~ {function}(k)", data)
    assert list(design)[1:] == [f"{function}(k)[T.2]", f"{function}(k)[T.10]"]
    assert_array_equal(design.iloc[:, 2], data.k == 10)


@pytest.mark.parametrize("term", ["center(x)", "I(x - x.mean())", "I(x - mean(x))"])
def test_a_mean_is_that_of_the_training_rows(term, data, matrix):
    value = matrix(f"y ~ {term}", data, new=pd.DataFrame({"x": [7.0]}), train=30).iloc[0, 1]
    assert value == pytest.approx(7 - data.x[:30].mean())


@pytest.mark.parametrize(
    ("formula", "message", "terms"),
    [
        ("y ~ x + x^2", "write I(x^2)", ["x"]),
        ("y ~ x**2", "write I(x^2)", ["x"]),
        ("y ~ x*x", "x alone", ["x"]),
        ("y ~ x/z", "use I(x/z)", ["x", "x:z"]),
        ("y ~ x - z", "removes nothing", ["x"]),
    ],
)
def test_arithmetic_outside_i_warns(formula, message, terms, data, fit):
    with pytest.warns(CalibqrWarning, match=re.escape(message)):
        assert list(fit(formula, data).terms) == terms


@pytest.mark.parametrize(
    ("left", "link"),
    [
        ("y", ("identity", 0)),
        ("log(y)", ("log", 0)),
        ("np.log(y)", ("log", 0)),
        ("log(y + 1)", ("log", 1)),
        ("log(1 + y)", ("log", 1)),
        ("log1p(y)", ("log", 1)),
        ("log(y - 0.5)", ("log", -0.5)),
        ("log10(y)", ("log10", 0)),
        ("log(y, 10)", ("log10", 0)),
        ("log2(y)", ("log2", 0)),
        ("(sqrt(y))", ("sqrt", 0)),
    ],
)
def test_a_link_leaves_the_response_on_its_own_scale(left, link, data):
    draft = read_formula(f"{left} ~ x", data)
    design = draft.fit(np.arange(40))
    assert (design.link, design.response_name) == (link, "y")
    assert_array_equal(draft.y, data.y)
    assert_array_equal(design.response(design.clean(data, response=True)).y, data.y)


@pytest.mark.parametrize(
    ("left", "expected"),
    [
        ("log(y/k)", lambda d: np.log(d.y / d.k)),
        ("log(10 - y)", lambda d: np.log(10 - d.y)),
        ("I(log(y))", lambda d: np.log(d.y)),
        ("I(y - x)", lambda d: d.y - d.x),
        ("1/y", lambda d: 1 / d.y),
        ("scale(y)", lambda d: (d.y - d.y.mean()) / d.y.std()),
    ],
)
def test_any_other_left_side_is_itself_the_response(left, expected, data, fit):
    design = fit(f"{left} ~ x", data)
    assert (design.link, design.response_name) == (("identity", 0), left)
    assert_allclose(design.response(design.clean(data[:3], response=True)).y, expected(data)[:3])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + (1 | g)", "Add it as a plain factor"),
        ("y ~ (1 + x || g)", "random slopes, which are not fitted. Write (1 | g)"),
        ("y ~ x:offset(k)", "cannot be in an interaction"),
        ("y ~ x.shift(1)", "Prepare that column"),
        ("y ~ x.rolling(7).mean()", "Prepare that column"),
        ("y ~ lag(x)", "Prepare that column"),
        ("y ~ x[1]", "subscripts"),
        ("y ~ xx", "Did you mean 'x'"),
        ("y ~ . - kk", "Did you mean 'k'"),
        ("y ~ data", "only through context="),
        ("y ~ lgo(x)", "Did you mean 'log'"),
        ("y ~ s(x)", "ns(x, df=5)"),
        ("y ~ Lot Area", "backticks"),
        ("y ~ 'x'", "backticks"),
        ("y ~ 2 * x", "inside I()"),
        ("y ~ x^0.5", "I(x^0.5)"),
        ("y ~ x + z > 0", "inside I()"),
        ("y ~ log(g)", "factor with levels 'a', 'b', 'c'"),
        ("y ~ log(.)", "The dot"),
        ("y ~ I(g == 'A')", "'A', which is not a level of column 'g'. Did you mean 'a'"),
        ("y ~ I(2)", "uses no column"),
        ("y ~ 0", "no terms"),
        ("y ~ bs(x, dof=5)", "Use bs(x, df=, knots=, degree=, intercept="),
        ("y ~ bs(x, df=2)", "from 3 to 100"),
        ("y ~ poly(k, 3)", "there are 3"),
        ("y ~ poly(x, z)", "must be a constant"),
        ("y ~ log(poly(x, 2))", "a term of its own"),
        ("y ~ hour(x)", "pd.to_datetime"),
        ("y ~ __import__('os')", "not a known function"),
        ("y ~ np.load('x')", "not a known function"),
        ("y ~ I(x.__class__)", "not a column"),
        ("poly(y, 2) ~ x", "several responses"),
        ("cbind(y, z) ~ x", "one response"),
        (None, "must be text"),
    ],
)
def test_a_refusal_names_the_fix(formula, message, data, fit):
    with pytest.raises(CalibqrError, match=re.escape(message)):
        fit(formula, data)


@pytest.mark.parametrize(
    ("formula", "message", "position"),
    [
        ("y + x", "no ~", 5),
        (" ~ x", "needs a response", 1),
        ("y ~ x ~ z", "one ~", 6),
        ("y + z ~ x", "two responses", 2),
        ("y, z ~ x", "two responses", 1),
        ("log(y) ~ x + I(y^2)", "both sides", 13),
        ("y ~ log(x + z", "never closed", 7),
        ("log(y ~ x", "never closed", 3),
        ("y ~ x + z)", "unbalanced", 9),
        ("y ~ `x + z", "never closed", 4),
        ("y ~ x +", "ends too soon", 7),
        ("y ~ data$x", "cannot hold", 8),
    ],
)
def test_an_error_shows_where(formula, message, position, data):
    with pytest.raises(CalibqrError, match=message) as caught:
        read_formula(formula, data)
    *_, shown, pointer = str(caught.value).splitlines()
    assert pointer.index("^") - shown.index(formula) == position


@pytest.mark.parametrize("spelled_out", [False, True])
def test_two_thousand_columns(spelled_out, matrix):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2001))).add_prefix("x")
    right = " + ".join(wide.columns[1:]) if spelled_out else "."
    assert_array_equal(matrix(f"x0 ~ {right}", wide).iloc[:, 1:], wide.iloc[:, 1:])


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("x + " * 60_000 + "x", "limit is 200,000"),
        ("(" * 5000 + "x" + ")" * 5000, "limit of 50"),
        ("I(" + "-" * 5000 + "x)", "limit of 50"),
        ("I(" + "x * " * 5000 + "x)", "limit of 50"),
        ("(" + " + ".join(f"I(x + {i})" for i in range(200)) + ")^5", "10,000 terms"),
        (":".join(f"I(x + {i})" for i in range(9)), "limit of 8"),
        ("I(x * 9^9^9)", "infinite"),
        ("poly(x, 9^9)", "from 1 to 20"),
        ("bs(x, df=1e9)", "from 3 to 100"),
        ("bs(x, df=50):bs(z, df=50):ns(x, df=50)", "largest term is 'bs(x, df=50):bs(z"),
    ],
    ids=lambda value: value[:20],
)
def test_limits(right, message, data, fit):
    with pytest.raises(CalibqrError, match=re.escape(message)):
        fit(f"y ~ {right}", data)


@pytest.mark.parametrize("term", ["k %in% 1:2", "(k %in% c(1, 2))"])
def test_membership_needs_no_i(term, data, matrix):
    assert_array_equal(matrix(f"y ~ x + {term}", data).iloc[:, 2], data.k < 3)


@pytest.mark.parametrize("breaks", ["2", "quantile(x, 0:2/2)"])
def test_learned_breaks_come_from_training_rows_and_take_any_value(breaks, data, matrix):
    data["x"] = np.arange(60)
    new = pd.DataFrame({"x": [-50, 15, 16, 500]})
    design = matrix(f"y ~ cut(x, {breaks})", data, new=new, train=31)
    assert design.columns[1].endswith("[T.(15, 30]]")
    assert design.iloc[:, 1].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("I(x:z)", "multiply columns with *"),
        ("I(x %in% 1:1e9)", "from 1 to 10000"),
        ("cut(x, seq(0, 1, by=0))", "from 1 to 10000"),
        ("cut(x, quantile(z))", "a statistic of x"),
        ("cut(x, quantile(x, 25))", "between 0 and 1"),
        ("cut(x, 3, labels=c('a', 'b'))", "3 intervals and 2 labels"),
        ("I(k == c(1, 2))", "use %in%"),
        ("I(x == NA)", "is.na(x)"),
        ("I(g > 'a')", "g %in%"),
        ("I(if (x > 2) 1 else 0)", "ifelse(test, yes, no)"),
        ("x.fillna(0)", "ifelse(is.na(x), 0, x)"),
        ("as.integer(g)", "as.integer(factor(g))"),
        ("dplyr::lag(x)", "Prepare that column"),
        ("qunif(x)", "known function. Prepare"),
    ],
)
def test_a_misused_idiom_names_the_fix(right, message, data, fit):
    with pytest.raises(CalibqrError, match=re.escape(message)):
        fit(f"y ~ {right}", data)
