"""Every container gives the table that pandas gives."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import deltaig as dig
from deltaig.tables.convert import as_table

POLARS_COLUMNS = {
    "floats": pl.Series([0.1, None, np.inf]),
    "short floats": pl.Series([0.1, 2.0, None], dtype=pl.Float32),
    "integers": pl.Series([2**24 + 1, -2, 3], dtype=pl.Int32),
    "long integers": pl.Series([2**40 + 1, -2, 3]),
    "unsigned": pl.Series([2**32 - 1, 0, 3], dtype=pl.UInt32),
    "integers with a gap": pl.Series([1, None, 3]),
    "huge integers": pl.Series([2**53 + 1, 2, 3]),
    "flags": pl.Series([True, False, True]),
    "text": pl.Series(["a", None, "b"]),
}


@pytest.mark.parametrize("first", POLARS_COLUMNS)
def test_polars_columns_are_read_as_through_pandas(first):
    for second in POLARS_COLUMNS.values():
        frame = pl.DataFrame({"a": POLARS_COLUMNS[first], "b": second})
        table, expected = as_table(frame), as_table(frame.to_pandas())
        assert table.columns == expected.columns and table.named
        assert_array_equal(table.values, expected.values)


@pytest.mark.parametrize(
    "container", [np.asarray, lambda a: pd.DataFrame(a, copy=False), pl.from_numpy]
)
def test_an_explanation_keeps_its_rows_when_the_callers_memory_changes(container):
    X = np.arange(4.0)[:, None]
    explanation = dig.Explainer(Ridge().fit(X, X[:, 0]), X[:1])(container(X))
    X[:] = -1
    assert explanation.data[:, 0].tolist() == [0, 1, 2, 3]


def test_a_table_too_large_to_explain_is_refused_before_it_is_copied():
    explainer = dig.Explainer(Ridge().fit(np.eye(2), [0, 1]), [0, 0])
    with pytest.raises(dig.InputError, match="Pass fewer rows"):
        explainer(np.broadcast_to(0.0, (10**13, 2)))


@pytest.mark.parametrize(
    "convert", [lambda t: t, lambda t: t.to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_arrow_categories_may_be_intervals(convert):
    X = pd.DataFrame({"band": pd.cut([1.0, 2.0, 3.0, 4.0, np.nan], 3)})
    model = make_pipeline(OneHotEncoder(), Ridge()).fit(X, np.arange(5.0))
    explainer = dig.Explainer(model, X)
    arrow = pa.concat_tables([pa.Table.from_pandas(part) for part in (X[:2], X[2:])])
    assert_allclose(explainer(convert(arrow)).values, explainer(X).values)
