"""Find the table among a file's rows: titles, header, data, totals and footnotes."""

from __future__ import annotations

from dataclasses import dataclass

from rmtest.io.cells import show
from rmtest.io.judge import RowJudge
from rmtest.io.rows import Rows
from rmtest.tools.matrix import name_some


@dataclass(frozen=True)
class Layout:
    """The column names, if there are any, and the rows that hold data."""

    names: list[str] | None
    body: list[int]
    width: int


def find_layout(rows: Rows, header: bool | int | None, notes: list[str]) -> Layout:
    """`header` is None to find it, True or False if there is one, or its line number."""
    judge = RowJudge(rows)
    if header is None or isinstance(header, bool):
        start = judge.first_data_row()
        named = None if header is False else judge.header_above(start)
        if header is not False and named is None and (header or judge.is_header(start)):
            named = start
        if header is False and start and judge.names_columns(start - 1):
            start -= 1  # its words are then reported like any others
    elif header in rows.lines:
        named = start = rows.lines.index(header)
    else:
        raise ValueError(f"the header option names line {header}, which is empty or past the end")
    if named is not None:
        start = named + 1
        while start < len(rows.lines) and judge.is_subheading(start):
            start += 1
    stop = len(rows.lines)
    while stop > start and judge.is_footer(stop - 1):
        stop -= 1
    if stop == start:
        raise ValueError("there are no rows of numbers below the header")
    names = None if named is None else judge.names(named)
    body, comments = judge.checked_body(range(start, stop))
    above = [row for row in range(start) if row != named]
    below = range(stop, len(rows.lines))
    for aside, what in [(above, "above"), (comments, "of comment within"), (below, "below")]:
        if aside:
            first = next(cell for cell in [*rows.cells(aside[0]), " "] if cell != "")
            numbers = name_some(rows.lines[row] for row in aside)
            notes.append(f"Set aside line(s) {numbers} {what} the data, starting {show(first)}.")
    if empty := rows.lines[stop - 1] - rows.lines[start] + 1 - (stop - start):
        notes.append(f"Skipped {empty:,} line(s) that start no row of data.")
    notes.append(
        "There is no header, so columns are numbered from 1."
        if named is None
        else f"Column names are from line {rows.lines[named]}."
    )
    return Layout(names, body, judge.width)
