"""Open text, Excel, Parquet and NumPy files."""

from __future__ import annotations

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from rmtest.io.cells import Cell, is_number
from rmtest.io.rows import Rows, SheetRows, TextRows, spread
from rmtest.io.source import Source, choose_part, load, optional


def open_source(
    source: Source, sheet: str | int | None, separator: str | None, encoding: str | None
) -> tuple[Rows | pd.DataFrame, str]:
    """Rows still to be laid out, or a frame from a format that has columns; and what it is."""
    content, kind = load(source, sheet)
    if kind == "Parquet":
        optional("pyarrow", "files")
        with damaged(kind):
            return pd.read_parquet(io.BytesIO(content)), kind
    if kind == "NumPy":
        with damaged(kind):
            array = np.load(io.BytesIO(content), allow_pickle=False)
        return _array_frame(array), "a NumPy array"
    rows = _worksheet(content, sheet) if kind == "Excel" else TextRows(content, separator, encoding)
    return rows, rows.description


@contextmanager
def damaged(kind: str) -> Iterator[None]:
    """Turn the many errors of a format's library into one that names the format."""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:
        raise ValueError(f"cannot be read as {kind}: {error}") from error


def _array_frame(array: np.ndarray) -> pd.DataFrame:
    if array.ndim not in (1, 2) or (array.dtype.names and array.ndim != 1):
        raise ValueError(f"the array must be 2-D, not {array.ndim}-D with shape {array.shape}")
    return pd.DataFrame(array.astype(array.dtype.newbyteorder("="), copy=False), copy=False)


def _worksheet(content: bytes, sheet: str | int | None) -> SheetRows:
    optional("openpyxl" if content.startswith(b"PK") else "xlrd", "files")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # styles that it does not keep
        with damaged("Excel"):
            book = pd.ExcelFile(io.BytesIO(content))
        with book:
            names = list(map(str, book.sheet_names))
            if sheet is None and len(names) > 1:
                names = [name for name in names if _has_table(_sheet_rows(book, name, 200))]
            return _sheet_rows(book, choose_part(names, sheet, "sheet of numbers"), None)


def _sheet_rows(book: pd.ExcelFile, name: str, limit: int | None) -> SheetRows:
    with damaged("Excel"):
        frame = pd.read_excel(book, name, header=None, dtype=object, na_filter=False, nrows=limit)
    grid = [list(map(_sheet_cell, row)) for row in frame.to_numpy().tolist()]
    return SheetRows(grid, f"Excel sheet {name!r}")


def _sheet_cell(cell: Any) -> Cell:
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        return str(cell).strip()
    return "#ERROR!" if math.isnan(cell) else float(cell)


def _has_table(rows: SheetRows) -> bool:
    counts = [sum(map(is_number, rows.cells(row))) for row in spread(len(rows.lines))]
    return sum(count > 1 for count in counts) > 1
