"""The ways in which a term for groups, and a group's label, may be written."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import calibqr
from calibqr.design.draft import read_formula
from calibqr.errors import CalibqrWarning
from tests.simulate import small_fit

RNG = np.random.default_rng(0)
A, B = RNG.integers(3, size=400), RNG.integers(8, size=400)
EFFECTS = RNG.normal(0, 3, (3, 8))
DATA = pd.DataFrame({"a a": A, "b": B, "s": [f"S{b}" for b in B], "x": RNG.normal(size=400)})
DATA["y"] = DATA.x + EFFECTS[A, B] + RNG.normal(0, 0.3, 400)


def test_a_crossing_alone_is_one_grouping(tmp_path):
    fit = small_fit("linear", DATA[:300], "y ~ x + (1 | `a a`:b)", eps=0.3)
    new = DATA[300:]
    truth = new.x + EFFECTS[A, B][300:]
    assert np.abs(fit.predict(new, 0.5) - truth).mean() < 0.2
    assert fit.folds.groupby([A[:300], B[:300]]).nunique().max() == 1
    fit.save(tmp_path / "fit", rows=True)
    loaded = calibqr.load(tmp_path / "fit")
    loaded.evaluate(pl.from_pandas(new))
    pd.testing.assert_frame_equal(loaded.update().predict(new), fit.predict(new))


@pytest.mark.parametrize("right", ["((1 | b))", "0 + (1 | b)", "(1 | b) - 1", "((0 + 1) | b)"])
def test_other_spellings_of_the_plain_term(right):
    draft = read_formula(f"y ~ {right}", DATA)
    assert (draft.intercept, draft.crossings) == (True, ())
    assert [each.expression.columns for each in draft.groupings] == [("b",)]


@pytest.mark.parametrize(
    ("name", "typed", "known"), [("s", "s5", "S5"), ("s", "S-05", "S5"), ("b", "005", "5")]
)
def test_a_new_group_that_is_almost_a_known_one_is_questioned(name, typed, known):
    design = read_formula(f"y ~ (1 | {name})", DATA).fit(np.arange(400))
    with pytest.warns(CalibqrWarning, match=f"'{typed}' for '{known}' in 2 rows"):
        design.clean(pd.DataFrame({name: [typed, typed, known, "other"]}))
    design.clean(pd.DataFrame({name: ["S50", "50", "-5", "5.5", "T5", None]}))


def test_such_twins_are_questioned_among_the_fitted_rows_too():
    with pytest.warns(CalibqrWarning, match="leading zeros: '5', '005'"):
        read_formula("y ~ (1 | b)", DATA, also=[DATA[:1].assign(b="005")])
