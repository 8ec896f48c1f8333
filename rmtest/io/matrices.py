"""Matrix Market and AnnData files, whose counts stay sparse."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import io, sparse

from rmtest.io.formats import damaged
from rmtest.io.known import Origin
from rmtest.io.names import select
from rmtest.io.options import Shaping
from rmtest.io.source import choose_part, optional
from rmtest.spectrum.counts import holds_counts
from rmtest.tools.matrix import LabelledMatrix, as_labelled


def is_sparse_file(path: Path) -> bool:
    """Whether `path` is named as a Matrix Market or an AnnData file is."""
    return path.name.lower().endswith((".mtx", ".mtx.gz", ".h5ad"))


def read_sparse(
    path: Path, sheet: str | int | None, options: Shaping, notes: list[str]
) -> tuple[pd.DataFrame | LabelledMatrix, Origin, str]:
    """Counts as a sparse LabelledMatrix, or other numbers as a DataFrame; and what the file is."""
    if options.prices or options.order or options.na_values:
        raise ValueError("the prices, order and na_values options do not apply to this format")
    if options.exog is not None or options.groups is not None:
        raise ValueError(
            "only its matrix is read: set the covariates option to a file that has the columns for "
            "the exog option or the groups option"
        )
    path.stat()  # a missing file is not a damaged one
    is_anndata = path.suffix.lower() == ".h5ad"
    table = _read_anndata(path, sheet) if is_anndata else _read_market(path, notes)
    values, rows, columns = table.values, table.rows, table.columns
    if options.transpose:
        values, rows, columns = values.T, columns, rows
        notes.append("Transposed: each row of the file is a variable.")
    kept = select(columns.tolist(), options.columns, options.exclude, notes)
    values = sparse.csr_array(values)
    if len(kept) < len(columns):
        values, columns = values[:, kept], columns[kept]
    data = LabelledMatrix(values, rows, columns, True)
    origin = Origin(np.arange(len(rows)), len(rows), rows if table.labelled else None)
    kind = "AnnData" if is_anndata else "Matrix Market"
    if holds_counts(data):
        return data, origin, f"{kind}, of counts"
    return pd.DataFrame(values.toarray(), rows, columns), origin, kind


def _read_anndata(path: Path, sheet: str | int | None) -> LabelledMatrix:
    anndata = optional("anndata", "anndata")
    with damaged("AnnData"):
        adata = anndata.read_h5ad(path)
    layers = [name for name in adata.layers if name is not None]
    layer = None if sheet is None else choose_part(layers, sheet, "layer")
    table = as_labelled(adata, layer)
    assert table is not None
    return table


def _read_market(path: Path, notes: list[str]) -> LabelledMatrix:
    """Cell Ranger writes a row a gene, and names the genes and the cells in two files beside it."""
    with damaged("Matrix Market"):
        values = io.mmread(path)
    prefix = path.name[: max(path.name.lower().rfind("matrix.mtx"), 0)]
    cells, genes = (
        _names_beside(path, [prefix + stem for stem in stems])
        for stems in (["barcodes"], ["features", "genes"])
    )
    if cells is None or genes is None:
        notes.append("Its rows are taken as the observations. For a row a gene, transpose it.")
        rows, columns = (pd.RangeIndex(1, side + 1) for side in values.shape)
        return LabelledMatrix(values, rows, columns, False)
    if values.shape not in ((len(genes), len(cells)), (len(cells), len(genes))):
        raise ValueError(
            f"it is {values.shape[0]:,} x {values.shape[1]:,}, but the files beside it name "
            f"{len(genes):,} genes and {len(cells):,} cells: they belong to another matrix"
        )
    notes.append("Rows are the cells and columns the genes, as the files beside it name them.")
    return LabelledMatrix(values.T if values.shape[0] == len(genes) else values, cells, genes, True)


def _names_beside(path: Path, stems: list[str]) -> pd.Index | None:
    """The symbols in the second column, if they are unique; or else the first column."""
    for file in (path.with_name(stem + end) for stem in stems for end in (".tsv", ".tsv.gz")):
        if file.exists():
            names = pd.read_csv(file, sep="\t", header=None, dtype=str, keep_default_na=False)
            return pd.Index(names[int(names.shape[1] > 1 and names[1].is_unique)], name=None)
    return None
