"""Design matrices against R's.

r_matrices.json is from R 4.5.3, with splines and lubridate, and with English sorting. For each
right side it holds the rows of r_rows.csv that `model.frame` drops, counted from 1, and for each
column of `model.matrix` the sum of its values times the square root of the row's number.
"""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from calibqr.errors import CalibqrError

HERE = Path(__file__).parent
ROWS = pd.read_csv(HERE / "r_rows.csv", parse_dates=["t"])
R = json.loads((HERE / "r_matrices.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore:.*dropped for missing values")

REFUSED = {
    'factor(g, levels = c("a", "b"))': "levels must list every value",
    'factor(arm, labels = c("no", "yes"))': "Give levels= too",
    "relevel(factor(g), ref = 2)": "by its value and not its position",
    "C(factor(g), contr.sum)": "treatment contrasts",
    "paste(g, h)": "interaction(a, b)",
    "cut(x, c(1, 3, 5))": "breaks must enclose every value",
    "cut(x, 3, ordered_result = TRUE)": "ordered(cut(...))",
    "poly(x, z, degree = 2)": "a term of its own",
    "wday(t)": "weekday(t), where Monday is 0",
    "cumsum(x)": "Prepare that column",
    "rank(x)": "Prepare that column",
    "cbind(x, z)": "join predictors with +",
}
# Each with the words by which the manual lists the difference.
DIFFERENT = {
    "g:h": "`g:h` without `g` or `h`",
    "x + x:g + g:h": "`x + x:g + g:h`",
    "h + g %in% h": "`b %in% a`, in another order",
    "round(x) + round(z, 1) + trunc(z)": "`round(0.15, 1)`",
    "ifelse(x > median(x), m, z)": "Statistics, knots and breaks",
    "arm": '"control" and "Drug"',
    "relevel(factor(k), ref = 5)": "`relevel(factor(k), ref=2)`",
    "as.integer(factor(garage))": "`as.integer(factor(flag))`",
    "cut(x, quantile(x))": "`cut(x, quantile(x))`",
    "bs(x, df = 4, Boundary.knots = c(1, 4))": "`bs` beyond its boundary knots",
    "bs(pmax(z, 0), df = 6)": "Tied knots",
}


def digest(design):
    dropped = design.isna().any(axis=1)
    return list(np.flatnonzero(dropped) + 1), np.sqrt(np.arange(1, 31)) @ design.fillna(0).values


@pytest.mark.parametrize("right", [x for x in R if x not in REFUSED | DIFFERENT])
def test_the_matrix_is_rs(right, matrix):
    dropped, sums = digest(matrix(f"y ~ {right}", ROWS))
    assert dropped == R[right]["dropped"]
    assert_allclose(sums, R[right]["sums"], rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("right", REFUSED)
def test_a_refusal_gives_advice_that_fits(right, fit):
    assert right in R
    with pytest.raises(CalibqrError, match=re.escape(REFUSED[right])):
        fit(f"y ~ {right}", ROWS)


@pytest.mark.parametrize("right", DIFFERENT)
def test_the_manual_lists_each_difference(right, matrix):
    dropped, sums = digest(matrix(f"y ~ {right}", ROWS))
    assert (dropped, pytest.approx(list(sums))) != (R[right]["dropped"], R[right]["sums"])
    assert DIFFERENT[right] in (HERE.parents[1] / "vignettes" / "formulas.md").read_text()


@pytest.mark.parametrize("right", [x for x in R if x not in REFUSED and "(" in x])
def test_a_row_alone_has_the_features_that_it_has_among_others(right, fit):
    design = fit(f"y ~ {right}", ROWS, missing="keep")
    together = design.encode(design.clean(ROWS))
    for row in (0, 5):
        alone = design.encode(design.clean(ROWS[row : row + 1]))
        assert alone.valid.all()
        assert_allclose(alone.numeric, together.numeric[[row]], atol=1e-12)
        assert (alone.codes == together.codes[row]).all()
