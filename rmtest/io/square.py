"""Read a correlation or covariance matrix, whole or as one triangle."""

from __future__ import annotations

import numpy as np
import pandas as pd

from rmtest.io.formats import open_source
from rmtest.io.options import check_decimal, check_separator
from rmtest.io.source import Source, naming
from rmtest.io.triangles import mirror, printed_matrix
from rmtest.tools.checks import check_flag
from rmtest.tools.matrix import as_hermitian


def read_matrix(
    source: Source,
    *,
    diagonal: bool | None = None,
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a correlation or covariance matrix, for `Spectrum.from_covariance`.

    Labels are optional. One triangle is enough, and correlations may leave out their
    diagonal. Significance stars, and the means and standard deviations that papers print
    beside the matrix, are ignored.

    Parameters
    ----------
    source : path, "-" or binary file object
    diagonal : bool, optional
        Whether a triangle includes its diagonal. Needed only if both readings are valid.
    sheet, separator, decimal, encoding : optional
        As in `read_table`.

    Returns
    -------
    DataFrame
        Symmetric, with the variables' names, or numbers from 1, on both axes.

    Examples
    --------
    >>> from io import BytesIO
    >>> read_matrix(BytesIO(b"1. Verbal -\\n2. Spatial .45** -\\n3. Speed .20 .31* -\\n"))
             Verbal  Spatial  Speed
    Verbal     1.00     0.45   0.20
    Spatial    0.45     1.00   0.31
    Speed      0.20     0.31   1.00
    """
    diagonal = None if diagonal is None else check_flag(diagonal, "diagonal")
    separator, decimal = check_separator(separator), check_decimal(decimal)
    with naming(source):
        opened, _ = open_source(source, sheet, separator, encoding)
        if isinstance(opened, pd.DataFrame):
            frame = opened.select_dtypes("number")
            values, names = frame.to_numpy(), list(frame.columns)
            names = [] if isinstance(opened.columns, pd.RangeIndex) else names
        else:
            values, names = printed_matrix(opened, decimal, diagonal)
        labels = pd.Index(names or range(1, values.shape[1] + 1))
        filled = np.nan_to_num(values) != 0
        if len(values) == len(labels) and not (
            np.triu(filled, 1).any() and np.tril(filled, -1).any()
        ):
            values = mirror(values)
        matrix = as_hermitian(pd.DataFrame(values, columns=labels), "the matrix").values
        if (negative := np.diagonal(matrix).real < 0).any():
            raise ValueError(
                f"the diagonal entry of {labels.tolist()[negative.argmax()]!r} is negative or in "
                "brackets: if the diagonal holds reliabilities, replace them by 1"
            )
    return pd.DataFrame(matrix.copy(), labels, labels)
