"""What the analyst is told of levels and of constant predictors."""

import pytest

from calibqr.errors import CalibqrWarning


def test_levels_that_differ_only_in_case_warn(data, fit):
    data["town"] = ["Zürich", "Bern", "ZÜRICH"] * 20
    with pytest.warns(CalibqrWarning, match="'town' .* only in case: 'ZÜRICH', 'Zürich'"):
        assert fit("y ~ town", data).level_counts == (3,)
    fit("y ~ . - town", data)


def test_levels_with_no_training_row_are_named(data, fit):
    data.loc[159, "g"] = "<b>Zürich</b>"
    assert fit("y ~ g + h", data, train=40).notes() == (
        "No training row has the level '<b>Zürich</b>' of g. It is predicted as an average level.",
    )


def test_constant_predictors_are_named(data, fit):
    data = data.assign(one=[1] * 59 + [2], same="a")
    [note] = fit("y ~ x + log(one) + same + I(x > 0)", data, train=40).notes()
    assert note.startswith("one, same and I(x > 0) are constant in the training rows")


def test_an_ordinary_design_has_no_notes(data, fit):
    assert fit("y ~ ns(x, 3) * g + C(k) + I(z > 0)", data).notes() == ()
