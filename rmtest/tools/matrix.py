"""Turn what users pass into a labelled matrix of floats."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

# Loose enough for a matrix printed to six digits or stored in single precision.
_SYMMETRY_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class LabelledMatrix:
    """A read-only float64 or complex128 matrix with its labels. NaN marks a missing cell.

    `values` may be a view of the caller's array, a Dask array of any numeric type, or sparse
    counts. `labelled` says whether the labels came from the caller; otherwise they count from 0.
    """

    values: Any
    rows: pd.Index
    columns: pd.Index
    labelled: bool


def label_text(label: Any) -> str:
    """A label as it is printed. A date has no time of day unless it needs one."""
    return str(label).removesuffix(" 00:00:00")


def name_some(labels: Iterable[Any], limit: int = 5) -> str:
    """List the first few labels for a message."""
    names = [repr(label) if isinstance(label, str) else label_text(label) for label in labels]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def read_only(values: Any) -> np.ndarray:
    """A copy that cannot be written to, for storing in a result."""
    copy = np.array(values)
    copy.flags.writeable = False
    return copy


def is_dask(data: Any) -> bool:
    """Whether `data` is a Dask collection or an xarray around one, without importing Dask."""
    if is_xarray(data):
        return is_dask(getattr(data, "data", None))
    return hasattr(type(data), "__dask_graph__")


def is_xarray(data: Any) -> bool:
    """Whether `data` is a DataArray or a Dataset, without importing xarray."""
    return hasattr(type(data), "coords") and hasattr(type(data), "to_pandas")


def as_pandas(data: Any) -> Any:
    """Another library's frame, series or labelled array as pandas' own. Dask input is loaded."""
    if is_xarray(data):
        return data.to_pandas() if len(data.dims) in (1, 2) else data
    data = data.compute() if is_dask(data) else data
    if isinstance(data, pd.DataFrame | pd.Series | np.ndarray):
        return data
    frame = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.Series):
        return pd.Series(frame.to_numpy(), name=frame.name)
    if isinstance(frame, nw.DataFrame):
        columns = {name: frame.get_column(name).to_numpy() for name in frame.columns}
        return pd.DataFrame(columns, index=nw.maybe_get_index(frame))
    return data


def unmasked(values: Any) -> Any:
    """A masked array with NaN in its masked cells. Any other is unchanged."""
    if np.ma.isMaskedArray(values):
        return np.where(np.ma.getmaskarray(values), np.nan, np.ma.getdata(values))
    return values


def as_labelled(data: Any, layer: str | None = None) -> LabelledMatrix | None:
    """`data` if it is a LabelledMatrix, or an AnnData's `X` or `layer` as one; otherwise None."""
    if hasattr(data, "obs_names") and hasattr(data, "var_names"):
        data = data.to_memory() if data.isbacked else data
        values = data.X if layer is None else data.layers[layer]
        if values is None:
            raise ValueError("this AnnData has no X: pass one of its layers")
        return LabelledMatrix(values, data.obs_names, data.var_names, True)
    return data if isinstance(data, LabelledMatrix) else None


def as_numbers(
    data: Any, name: str = "data", min_columns: int = 2, min_rows: int = 2
) -> LabelledMatrix:
    """Check that `data` is a table of numbers, finite or not."""
    if (table := as_labelled(data)) is not None:
        return replace(table, values=as_numbers(table.values, name, min_columns, min_rows).values)
    if isinstance(data, str | bytes) or hasattr(data, "__fspath__"):
        raise TypeError(f"{name} must be a table of numbers, not a path: read it with rmtest.io")
    data = as_pandas(data)
    if isinstance(data, pd.Series):
        data = data.to_frame()
    labelled = isinstance(data, pd.DataFrame)
    frame = data if labelled else pd.DataFrame(_as_2d(data, name, min_columns), copy=False)
    nrows, ncolumns = frame.shape
    if nrows < min_rows or ncolumns < min_columns:
        raise ValueError(
            f"{name} has {nrows} row(s) and {ncolumns} column(s); at least {min_rows} rows "
            f"(observations) and {min_columns} column(s) (variables) are needed"
        )
    values = _numeric_values(frame, name).view()
    values.flags.writeable = False
    return LabelledMatrix(values, frame.index, frame.columns, labelled)


def as_matrix(
    data: Any,
    name: str = "data",
    *,
    allow_nan: bool = False,
    min_columns: int = 2,
    min_rows: int = 2,
) -> LabelledMatrix:
    """Check that `data` is a table of finite numbers."""
    table = as_numbers(data, name, min_columns, min_rows)
    values = table.values
    with np.errstate(over="ignore", invalid="ignore"):
        # One sum clears the common case; it can overflow, so the cells decide.
        finite = np.isfinite(values.sum()) or np.isfinite(values).all()
    if not finite:
        refuse_infinite(table.columns[np.isinf(values).any(axis=0)], name)
        if not allow_nan:
            incomplete = table.columns[np.isnan(values).any(axis=0)]
            raise ValueError(
                f"{name} has missing values (NaN) in column(s) {name_some(incomplete)}: "
                "drop those rows or columns, or fill them in"
            )
    return table


def refuse_infinite(columns: pd.Index, name: str) -> None:
    """Raise if there are any `columns`, which hold infinite values."""
    if len(columns):
        raise ValueError(
            f"{name} has infinite values in column(s) {name_some(columns)}: "
            "correct them, or mark them as missing (NaN)"
        )


def as_hermitian(matrix: Any, name: str = "matrix") -> LabelledMatrix:
    """Check that `matrix` is square and symmetric (Hermitian if complex) up to rounding."""
    table = as_matrix(matrix, name)
    values = table.values
    if values.shape[0] != values.shape[1]:
        raise ValueError(f"{name} must be square, not {values.shape[0]} x {values.shape[1]}")
    # Each entry is judged on its own variables' scale, so mixed units hide nothing.
    root = np.sqrt(np.abs(np.diagonal(values)))
    size = np.maximum(np.outer(root, root), np.abs(values))
    slack = _SYMMETRY_TOLERANCE * np.where(np.outer(root > 0, root > 0), size, size.max())
    excess = np.abs(values - values.conj().T) - slack
    if (excess > 0).any():
        i, j = np.unravel_index(excess.argmax(), excess.shape)
        kind = "Hermitian" if np.iscomplexobj(values) else "symmetric"
        raise ValueError(
            f"{name} is not {kind}: entry ({i}, {j}) is {values[i, j]:.6g} but entry "
            f"({j}, {i}) is {values[j, i]:.6g}. Pass the full matrix, with both triangles"
        )
    symmetric = read_only(values / 2 + values.conj().T / 2)
    return LabelledMatrix(symmetric, table.columns, table.columns, table.labelled)


def _as_2d(data: Any, name: str, min_columns: int) -> np.ndarray:
    if hasattr(data, "toarray"):
        data = data.toarray()
    try:
        array = np.asarray(unmasked(data))
    except ValueError as error:
        raise ValueError(f"the rows of {name} must all have the same length") from error
    if array.dtype.kind in "US":
        array = np.asarray(data, dtype=object)  # or one word would turn every number into text
    if array.ndim == 1 and min_columns == 1:
        return array[:, None]
    if array.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D (rows are observations, columns are variables), "
            f"not {array.ndim}-D with shape {array.shape}"
        )
    return array


def _numeric_values(frame: pd.DataFrame, name: str) -> np.ndarray:
    dtypes = set(frame.dtypes)
    if not all(map(pd.api.types.is_numeric_dtype, dtypes)):
        columns = [_numeric_column(column, name) for _, column in frame.items()]
        frame = pd.concat(columns, axis=1)
        dtypes = set(frame.dtypes)
    target = complex if any(map(pd.api.types.is_complex_dtype, dtypes)) else float
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy(dtype=target)
    return frame.to_numpy(dtype=target, na_value=np.nan)


def _numeric_column(column: pd.Series, name: str) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column.dtype):
        return column
    cells = column.astype(object)
    text = cells.map(lambda cell: isinstance(cell, str | bytes)).astype(bool)
    numbers = pd.to_numeric(cells.mask(text), errors="coerce")
    unread = cells.notna() & numbers.isna()
    if column.dtype.kind in "mM":
        unread = cells.notna()
    if unread.any():
        words = unread & pd.to_numeric(cells, errors="coerce").isna()
        row = int(np.argmax((words if words.any() else unread).to_numpy()))
        raise ValueError(
            f"column {name_some([column.name])} of {name} is not numeric: row "
            f"{name_some([column.index[row]])} holds the text or date {cells.iloc[row]!r}. "
            "Convert the column to numbers, drop it, or make it the index"
        )
    return numbers
