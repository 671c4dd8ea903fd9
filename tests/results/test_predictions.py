"""What holds for the per-row results of every method."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from calibqr import CalibqrError, CalibqrWarning
from calibqr.data import chunks
from tests.simulate import METHODS, coverage, skewed, small_fit

DATA, NEW = skewed(600), skewed(40, seed=1).drop(columns="y")
CALLS = {
    "predict": lambda fit, new: fit.predict(new),
    "interval": lambda fit, new: fit.interval(new, components=hasattr(fit, "lambda_")),
    "mean": lambda fit, new: fit.mean(new).to_frame(),
    "cdf": lambda fit, new: fit.cdf(new, 1).to_frame(),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.fixture(scope="module", params=METHODS)
def method(request):
    return request.param


@pytest.fixture(scope="module")
def fit(method):
    return small_fit(method, DATA)


def assert_same(found, expected):
    assert_frame_equal(found, expected, rtol=1e-9, atol=1e-9)


@each_call
def test_a_row_does_not_depend_on_the_others_or_their_order(fit, call, monkeypatch):
    whole, rng = call(fit, NEW), np.random.default_rng(0)
    for size in (0, 1, 7, 90):
        rows = rng.integers(len(NEW), size=size)
        assert_same(call(fit, NEW.iloc[rows]), whole.iloc[rows])
    monkeypatch.setattr(chunks, "_CHUNK_ROWS", 7)
    assert_same(call(fit, NEW), whole)


@pytest.mark.parametrize(
    "retype",
    [
        lambda new: new.astype(object),
        lambda new: new.astype(str),
        lambda new: new.astype({"g": pd.CategoricalDtype(list("dcba"))}),
        lambda new: new.convert_dtypes(),
        lambda new: new.convert_dtypes(dtype_backend="pyarrow"),
        lambda new: new[["g", "z", "x"]].assign(extra="?"),
        lambda new: new.to_dict("list"),
        pl.from_pandas,
        pa.Table.from_pandas,
    ],
)
def test_types_and_other_columns_do_not_matter(fit, retype):
    assert_same(fit.predict(retype(NEW)), fit.predict(NEW))


@each_call
def test_rows_that_cannot_be_predicted_are_nan_in_place(fit, call):
    index = pd.MultiIndex.from_tuples([("k", 1)] * 4, names=["outer", "inner"])
    new = NEW[:4].assign(x=[1, np.nan, 2, 3], g=["a", "a", "strange", "b"]).set_axis(index)
    is_dropped = hasattr(fit, "params")  # Only the linear method cannot predict without x.
    with pytest.warns(CalibqrWarning, match="'g' has 'strange'|value of 'x'") as caught:
        result = call(fit, new)
    assert len(caught) == 1 + is_dropped
    assert result.index.equals(index)
    assert result.isna().all(axis=1).tolist() == [False, is_dropped, True, False]
    assert result.iloc[[0, 3]].notna().all(axis=None)


@pytest.mark.filterwarnings("ignore:Some rows are well outside")
@pytest.mark.filterwarnings("ignore:The .* fitted rows say nothing directly")
def test_quantiles_are_finite_and_never_cross_even_far_outside_the_data(fit):
    rng = np.random.default_rng(0)
    new = pd.DataFrame(rng.standard_cauchy((500, 2)) ** 5, columns=["x", "z"]).assign(g="a")
    quantiles = fit.predict(new, np.sort([1e-12, *rng.random(60), 1 - 1e-12])).to_numpy()
    assert np.isfinite(quantiles).all()
    assert (np.diff(quantiles) >= 0).all()


def test_levels_are_the_columns_in_the_order_asked(fit):
    table = fit.predict(NEW, [0.9, 0.1])
    assert table.columns.tolist() == [0.9, 0.1]
    pd.testing.assert_series_equal(fit.predict(NEW, 0.1), table[0.1])
    assert_same(fit.predict(), fit.predict(DATA))


@pytest.mark.filterwarnings("ignore:The .* fitted rows say nothing directly")
def test_cdf_mean_and_sample_come_from_the_same_function(fit):
    assert fit.cdf(NEW, fit.predict(NEW, 0.3)).to_numpy() == pytest.approx(0.3)
    integral = fit.predict(NEW, (np.arange(4000) + 0.5) / 4000).mean(axis=1)
    assert fit.mean(NEW).to_numpy() == pytest.approx(integral.to_numpy(), abs=0.005)
    draws = fit.sample(NEW, 500, seed=3)
    assert draws.le(fit.predict(NEW, 0.8), axis=0).mean(axis=None) == pytest.approx(0.8, abs=0.012)
    assert draws.equals(fit.sample(NEW, 500, seed=3))
    assert not draws.equals(fit.sample(NEW, 500, seed=4))


def test_an_interval_holds_the_conformal_rank_of_the_holdout_rows(fit):
    rows = DATA[fit.split == "holdout"]
    assert len(rows) == 90
    assert coverage(rows.y, fit.interval(rows, 0.8)) == pytest.approx(73 / 90)


def test_components_sum_to_the_width_for_clear_and_are_otherwise_nan(method, fit):
    if method == "clear":
        table = fit.interval(NEW, 0.9, components=True)
        assert np.allclose(table.aleatoric + table.epistemic, table.upper - table.lower)
        assert (table[["aleatoric", "epistemic"]] >= 0).all(axis=None)
    else:
        with pytest.warns(CalibqrWarning, match='Only method="clear"'):
            table = fit.interval(NEW, 0.9, components=True)
        assert table[["aleatoric", "epistemic"]].isna().all(axis=None)
    assert table.columns.tolist() == ["fit", "lower", "upper", "aleatoric", "epistemic"]
    assert_same(table[["fit", "lower", "upper"]], fit.interval(NEW, 0.9))
    assert np.allclose(table["fit"], fit.predict(NEW, 0.5))


@pytest.mark.filterwarnings("ignore:The .* fitted rows say nothing directly")
def test_a_level_beyond_the_holdout_warns_and_is_no_narrower_than_the_models(fit):
    with pytest.warns(CalibqrWarning, match="at least 999 holdout rows, and this fit has 90"):
        ends = fit.interval(NEW, 0.999)
    assert (ends.upper >= fit.predict(NEW, 0.9995) - 1e-9).all()


def test_rows_beyond_a_floor_give_the_whole_support():
    fit = small_fit("network", DATA.assign(y=DATA.y.clip(lower=0)), support=(-50, None))
    with pytest.warns(CalibqrWarning, match="whole support"):
        ends = fit.calibrate(skewed(200, seed=2)).interval(NEW)
    assert (ends[["lower", "upper"]] == [-50, np.inf]).all(axis=None)


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_predictions_follow_the_units(method, fit, factor, shift):
    def rescaled(frame):
        return frame.assign(**{name: frame[name] * factor + shift for name in frame if name != "g"})

    found = small_fit(method, rescaled(DATA)).predict(rescaled(NEW))
    assert ((found - shift) / factor - fit.predict(NEW)).abs().mean(axis=None) < 0.02


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.predict(NEW, [5, 95]), r"quantiles=\[0.05, 0.95\]"),
        (lambda fit: fit.predict(NEW, np.nan), "between 0 and 1"),
        (lambda fit: fit.interval(NEW, 95), "level=0.95"),
        (lambda fit: fit.predict(NEW.rename(columns={"x": "X"})), "Did you mean 'X'"),
        (lambda fit: fit.cdf(NEW, [1, 2]), "each of the 40 rows"),
        (lambda fit: fit.sample(NEW, 0), "size must be"),
        (lambda fit: fit.select(5), "eps=0.05"),
        (lambda fit: fit.bounds(95), "confidence=0.95"),
    ],
)
def test_a_refusal_shows_the_right_spelling(fit, call, message):
    with pytest.raises(CalibqrError, match=message):
        call(fit)
