"""Read tables, matrices and eigenvalue lists from files as people save them."""

from rmtest.io.eigenvalues import EigenvalueList, read_eigenvalues
from rmtest.io.macrodata import example
from rmtest.io.output import write_text
from rmtest.io.square import read_matrix
from rmtest.io.table import Table, read_table

__all__ = [
    "EigenvalueList",
    "Table",
    "example",
    "read_eigenvalues",
    "read_matrix",
    "read_table",
    "write_text",
]
