"""Read a list of eigenvalues, as EIGENSOFT and PLINK write it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rmtest.io.cells import Cell, as_text, parse_number, show
from rmtest.io.formats import open_source
from rmtest.io.options import check_decimal
from rmtest.io.rows import Rows
from rmtest.io.source import Source, naming
from rmtest.tools.checks import check_between, check_count
from rmtest.tools.matrix import read_only

# Both programs print about six digits.
_ROUNDING = 1e-5


@dataclass(frozen=True, eq=False)
class EigenvalueList:
    """The arguments of `Spectrum.from_eigenvalues`, and an account of how they were read.

    Attributes
    ----------
    values : ndarray
        Largest first.
    nvars : int
        The side of the matrix. For genotypes it is the number of people.
    trace : float
        The sum of all the eigenvalues, listed or not.
    notes : tuple of str
    """

    values: np.ndarray
    nvars: int
    trace: float
    notes: tuple[str, ...]


def read_eigenvalues(
    source: Source,
    *,
    nvars: int | None = None,
    trace: float | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> EigenvalueList:
    """Read eigenvalues from one column or one row, such as a .eval or .eigenval file.

    A list is taken as whole if it ends in zero or has mean 1, as EIGENSOFT's do. PLINK lists
    only the largest few, so `nvars` and `trace` must then be given.

    Parameters
    ----------
    source : path, "-" or binary file object
    nvars : int, optional
        The side of the matrix: for genotypes, the number of people.
    trace : float, optional
        The sum of all its eigenvalues.
    decimal, encoding : optional
        As in `read_table`.

    Returns
    -------
    EigenvalueList

    Examples
    --------
    >>> from io import BytesIO
    >>> found = read_eigenvalues(BytesIO(b"2.25\\n0.5\\n0.25\\n-0.000000\\n"))
    >>> found.values, found.nvars, found.trace
    (array([2.25, 0.5 , 0.25, 0.  ]), 4, 3.0)
    """
    nvars = None if nvars is None else check_count(nvars, "nvars")
    trace = None if trace is None else check_between(trace, "trace")
    decimal = check_decimal(decimal) or "."
    with naming(source) as name:
        opened, _ = open_source(source, None, ";" if decimal == "," else None, encoding)
        values = np.sort(_listed_values(opened, decimal))[::-1]
        notes = [f"Read {len(values):,} eigenvalues from {name}."]
        values = np.where((values <= 0) & (values > -_ROUNDING * values[0]), 0.0, values)
        nvars, trace = _size_and_trace(values, nvars, trace, notes)
    return EigenvalueList(read_only(values), nvars, trace, tuple(notes))


def _listed_values(opened: Rows | pd.DataFrame, decimal: str) -> list[float]:
    lines: list[tuple[int, list[Cell]]]
    if isinstance(opened, pd.DataFrame):
        lines = list(enumerate(opened.astype(str).fillna("nan").to_numpy().tolist(), start=1))
    else:
        lines = [
            (line, [cell for cell in opened.cells(row) if as_text(cell)])
            for row, line in enumerate(opened.lines)
        ]
    lines = [(line, cells) for line, cells in lines if cells]
    if lines and lines[0][1][0] == "#eigvals:":  # the first line of a .evec file
        lines = [(lines[0][0], lines[0][1][1:])]
    lines = [(line, cells) for line, cells in lines if cells and str(cells[0])[0] != "#"]
    if len(lines) > 1 and all(parse_number(cell, decimal) is None for cell in lines[0][1]):
        del lines[0]
    values = []
    for line, cells in lines:
        if len(lines) > 1 and len(cells) > 1:
            raise ValueError(
                f"line {line} has {len(cells)} cells, but a list has one eigenvalue a line. For "
                'numbers such as 1,5 set the decimal option to ","'
            )
        for column, cell in enumerate(cells, start=1):
            value = parse_number(cell, decimal)
            if value is None or not math.isfinite(value):
                raise ValueError(f"line {line}, column {column}: {show(cell)} is not an eigenvalue")
            values.append(value)
    if len(values) < 2 or max(values) <= 0:
        raise ValueError("at least two eigenvalues are needed, and one above zero")
    return values


def _size_and_trace(
    values: np.ndarray, nvars: int | None, trace: float | None, notes: list[str]
) -> tuple[int, float]:
    count, total = len(values), float(values.sum())
    if nvars is not None and nvars < count:
        raise ValueError(f"there are {count:,} eigenvalues, but the nvars option is {nvars:,}")
    if trace is not None and trace < total * (1 - _ROUNDING):
        raise ValueError(f"the eigenvalues sum to {total:.6g}, above the trace option {trace:g}")
    ends_in_zero = values[-1] <= _ROUNDING * np.median(values)
    sums_up = math.isclose(total, trace or nvars or count, rel_tol=_ROUNDING)
    if nvars == count or ends_in_zero or sums_up:
        if trace is not None and not sums_up:
            raise ValueError(f"the list is whole and sums to {total:.6g}, not the trace {trace:g}")
        notes.append(f"The list is whole: its sum, {total:.6g}, is the trace.")
        return nvars or count, total
    if nvars is None or trace is None:
        needs = {
            "the nvars option to the side of the matrix (for PLINK the number of people, which "
            "is the number of lines of the .fam file)": nvars,
            "the trace option to the sum of all eigenvalues (for PLINK the sum of the diagonal "
            "of the matrix that --make-rel writes)": trace,
        }
        raise ValueError(
            f"this list of {count:,} eigenvalues seems cut short, as PLINK's are. Set "
            + ", and ".join(need for need, given in needs.items() if given is None)
            + ". Or list them all: PLINK does with --pca and the number of people, and "
            f"smartpca in its .eval file. If the list is whole, set the nvars option to {count}"
        )
    if trace - total > (nvars - count) * values[-1] + _ROUNDING * trace:
        raise ValueError(
            f"the trace option {trace:g} is too large: {nvars - count:,} more eigenvalues, none "
            f"above {values[-1]:.6g}, cannot add {trace - total:.6g}"
        )
    notes.append(f"They are the largest of {nvars:,}, and hold {total / trace:.1%} of the trace.")
    return nvars, trace
