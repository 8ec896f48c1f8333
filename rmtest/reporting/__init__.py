"""Reports of several tests, tables for papers, and results as JSON."""

from rmtest.reporting.document import Report
from rmtest.reporting.records import to_dict
from rmtest.reporting.sections import report
from rmtest.reporting.table import ResultsTable, results_table

__all__ = ["Report", "ResultsTable", "report", "results_table", "to_dict"]
