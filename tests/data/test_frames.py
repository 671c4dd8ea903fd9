"""Tables from other libraries."""

import io
from unittest.mock import Mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from calibqr import cgqr
from calibqr.data.frames import as_frame, column
from calibqr.errors import CalibqrError

FORMS = {
    "polars": pl.from_pandas,
    "pyarrow": lambda d: pa.Table.from_pandas(d, preserve_index=False),
    "arrow dtypes": lambda d: pa.Table.from_pandas(d).to_pandas(types_mapper=pd.ArrowDtype),
    "nullable dtypes": lambda d: d.convert_dtypes(),
    "dict of arrays": lambda d: {name: d[name].to_numpy() for name in d},
    "dict of lists": lambda d: d.to_dict("list"),
    "dict of polars": lambda d: pl.from_pandas(d).to_dict(),
    "records": lambda d: d.to_dict("records"),
}


@pytest.fixture
def varied(data):
    data.loc[103, "x"], data.loc[104, "g"] = np.nan, None
    dates = pd.date_range("2024-03-01", periods=60, freq="7h", tz="Europe/Paris")
    return data.assign(h=data.h[::-1].astype("category").array, flag=data.z > 0, t=dates)


@pytest.mark.parametrize("form", FORMS)
def test_every_table_gives_the_same_design(form, varied, matrix):
    other = as_frame(FORMS[form](varied))
    assert_frame_equal(matrix("y ~ . + hour(t)", other), matrix("y ~ . + hour(t)", varied))


def test_polars_needs_no_pyarrow(varied, matrix, monkeypatch):
    def absent(_):
        raise ModuleNotFoundError("pyarrow")

    table = pl.from_pandas(varied)
    monkeypatch.setattr(pl.DataFrame, "to_arrow", absent)
    assert_frame_equal(
        matrix("y ~ . + hour(t)", as_frame(table)), matrix("y ~ . + hour(t)", varied)
    )


def test_a_pandas_frame_is_not_copied(data):
    assert as_frame(data) is data


def test_a_dict_of_single_values_is_one_row():
    assert as_frame({"x": 1.5, "g": "ab"}).to_dict("list") == {"x": [1.5], "g": ["ab"]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("rents.csv", "pd.read_csv"),
        (None, "got NoneType"),
        (np.zeros((3, 2)), "Name its columns"),
        (pl.LazyFrame({"x": [1]}), "collect"),
        ({"x": [1, 2], "y": [1]}, "of one length"),
        ({"x": pd.Series([1], [0]), "y": pd.Series([1], [5])}, "different indexes"),
    ],
)
def test_what_is_not_a_table_is_refused(table, message):
    with pytest.raises(CalibqrError, match=f"new.*{message}"):
        as_frame(table, "new")


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame(columns=["Weight"]), "Did you mean 'Weight'"),
        (pd.DataFrame(columns=["weight", "weight"]), "more than one"),
        (pd.DataFrame(columns=["weight", "y"]).set_index("weight"), "reset_index"),
        (pd.DataFrame(columns=["y;weight"]), "sep="),
    ],
)
def test_a_column_that_cannot_be_found(frame, message):
    with pytest.raises(CalibqrError, match=f"weights names 'weight'.*{message}"):
        column(frame, "weight", "weights")


@pytest.mark.parametrize("has_pyarrow", [True, False])
def test_an_enum_keeps_its_order(has_pyarrow, data, matrix, monkeypatch):
    table = pl.from_pandas(data).with_columns(pl.col("g").cast(pl.Enum(["c", "a", "b"])))
    if not has_pyarrow:
        monkeypatch.setattr(pl.DataFrame, "to_arrow", Mock(side_effect=ModuleNotFoundError))
    assert list(matrix("y ~ g", as_frame(table)))[1:] == ["g[T.a]", "g[T.b]"]


def test_128_bit_integers_are_read(data, matrix):
    table = pl.from_pandas(data).with_columns(pl.col("k").cast(pl.Int128))
    assert_frame_equal(matrix("y ~ .", as_frame(table)), matrix("y ~ .", data))


def test_unused_columns_are_never_converted(data):
    choices = pa.UnionArray.from_sparse(pa.array([0] * 60, pa.int8()), [pa.array(range(60))])
    table = pa.Table.from_pandas(data).append_column("either", choices)
    with pytest.raises(NotImplementedError):
        table.to_pandas()
    assert_frame_equal(as_frame(table, columns=["x", "g"]), data[["x", "g"]])
    wide = pl.from_pandas(data).with_columns(key=pl.lit(2**100, pl.Int128))
    assert list(as_frame(wide, columns=["x", "g"])) == ["x", "g"]
    fit = cgqr("y ~ log(x) + I(z > pi / 9)", wide, eps=0.3, method="linear", weights="k")
    assert_frame_equal(fit.predict(wide), fit.predict())
    with pytest.raises(CalibqrError, match="Did you mean 'key'"):
        cgqr("y ~ x + keys", wide, method="linear")


@pytest.mark.parametrize(
    "top", ["Rents in 2024,,\n", "Rents in 2024\n", "sep=,\n", "Price,Flat,\n", "Price,Size,Age\n"]
)
def test_a_header_below_the_first_row_points_to_pandas_arguments(top, fit):
    frame = pd.read_csv(io.StringIO(top + "rent,area,built\n" + "1,2,3\n" * 30))
    with pytest.raises(CalibqrError, match="skiprows= or header=") as caught:
        fit("rent ~ area", frame)
    assert "context" not in str(caught.value)


def test_a_written_index_is_no_sign_of_a_misread_header(data, fit):
    with pytest.raises(CalibqrError, match="context=") as caught:
        fit("y ~ limit", pd.read_csv(io.StringIO(data.to_csv())))
    assert "skiprows" not in str(caught.value)


def test_the_order_of_a_pandas_category_survives_arrow(data, matrix):
    chosen = data.assign(g=pd.Categorical(data.g, ["b", "c", "a"]))
    table = pa.Table.from_pandas(chosen)
    for columns in (None, ["y", "g"]):
        assert list(matrix("y ~ g", as_frame(table, columns=columns)))[1:] == ["g[T.c]", "g[T.a]"]
    # Here the order is only that in which the levels appear.
    table = pa.Table.from_pandas(data[::-1])
    table = table.set_column(4, "g", table["g"].dictionary_encode())
    assert list(matrix("y ~ g", as_frame(table)))[1:] == ["g[T.b]", "g[T.c]"]
