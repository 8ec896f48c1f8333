"""A statsmodels Summary that escapes users' text in every form.

statsmodels is slow to import, so import this module inside the method that needs it.
"""

from __future__ import annotations

import csv
import html
import io
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import pandas as pd
from statsmodels.iolib.summary import Summary as StatsmodelsSummary
from statsmodels.iolib.table import SimpleTable

from rmtest.tools.formatting import escape_csv, escape_latex, escape_text, format_number

_TEXT_WIDTH = 78
_WRAPPED_CELL = 40
# A table wider than this many characters wraps its prose, and in LaTeX is cut into panels.
_WIDEST_TABLE = 100
# In LaTeX, a table narrower than this fits any page, and a piece this long fits one page.
_NARROW_TABLE = 50
_PAGE_LINES = 36
_LONGEST_FACT = 1000
_LEFT = ' style="text-align: left"'


class Summary(StatsmodelsSummary):
    """A title, labelled facts, captioned tables and notes, as text, LaTeX, HTML or CSV.

    Parameters
    ----------
    title : str
    facts : mapping
        Short named values, shown first.
    tables : mapping of caption to DataFrame
        Floats get four significant digits, so format p-values with `format_pvalue` first.
        The index is the first column. A caption may be empty.
    notes : sequence of str
        Sentences, shown last.
    """

    def __init__(
        self,
        title: str,
        facts: Mapping[str, Any],
        tables: Mapping[str, pd.DataFrame] | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.title = title
        self.notes = list(notes)
        self._facts = [[name, format_number(value)] for name, value in facts.items()]
        self._grids = {caption: _cells(frame) for caption, frame in (tables or {}).items()}
        self.tables = [SimpleTable(self._facts, title=title)] if facts else []
        for caption, (header, *body) in self._grids.items():
            if body:
                self.tables.append(SimpleTable(body, headers=header, title=caption))

    def add_extra_txt(self, etext: Sequence[str]) -> None:
        """Append notes."""
        self.notes.extend(etext)

    def as_text(self) -> str:
        """The summary as plain text."""
        grids = {caption: _align(grid) for caption, grid in self._grids.items()}
        width = max([_TEXT_WIDTH, *(_width(line) for lines in grids.values() for line in lines)])
        lines = [escape_text(self.title).center(width).rstrip(), "=" * width]
        indent = max((len(name) for name, _ in self._facts), default=0) + 3
        for name, value in self._facts:
            lines += _wrap(f"{name}:".ljust(indent), value, width)
        for caption, (header, *body) in grids.items():
            lines += ["=" * width] if lines[-1] != "=" * width else []
            lines += [escape_text(caption)] if caption else []
            lines += [header, "-" * width, *body]
        lines += ["=" * width] if lines[-1] != "=" * width else []
        for note in self.notes:
            lines += _wrap("* ", note, width)
        return "\n".join(lines)

    def as_latex(self) -> str:
        """The summary as LaTeX, for a document that loads booktabs.

        Long and very wide tables are cut into pieces. If the document also loads graphicx, a
        piece that is still wider than the line is scaled to fit.
        """
        title = rf"\textbf{{{escape_latex(self.title)}}}\par\nopagebreak\medskip"
        parts = [r"\begin{center}", title]
        # A cell cannot break across pages, so a long fact leads the notes instead.
        facts = [fact for fact in self._facts if _printed(fact[1]) <= _LONGEST_FACT]
        notes = [": ".join(fact) for fact in self._facts if fact not in facts] + self.notes
        if facts:
            parts += _tabular(["l", _paragraph(0.62)], [], facts)
        for caption, grid in self._grids.items():
            parts += [rf"{escape_latex(caption)}\par\nopagebreak\smallskip"] if caption else []
            for panel in _panels(grid):
                layout = [
                    _paragraph(0.36) if width >= _WRAPPED_CELL + 2 else "r" if position else "l"
                    for position, width in enumerate(_column_widths(panel))
                ]
                for rows in _pages(*panel):
                    parts += _tabular(layout, panel[0], rows)
        parts.append(r"\end{center}")
        parts += [rf"{{\small\raggedright {escape_latex(note)}\par}}" for note in notes]
        return "\n".join(parts) + "\n"

    def as_html(self) -> str:
        """The summary as an HTML fragment."""
        facts = [f"<tr>{_tag('th', name)}{_tag('td', value)}</tr>" for name, value in self._facts]
        parts = ['<table class="simpletable facts">', _tag("caption", self.title), *facts]
        parts.append("</table>")
        for caption, (header, *body) in self._grids.items():
            parts += ['<table class="simpletable">', _tag("caption", caption) if caption else ""]
            styles = [_LEFT * _is_prose(column) for column in zip(header, *body, strict=True)]
            for row in [header, *body]:
                tags = ["th", *["th" if row is header else "td"] * (len(row) - 1)]
                parts.append(f"<tr>{''.join(map(_tag, tags, row, styles))}</tr>")
            parts.append("</table>")
        if self.notes:
            parts += ["<ul>", *(_tag("li", note) for note in self.notes), "</ul>"]
        return "\n".join(parts)

    def as_csv(self) -> str:
        """The summary as CSV, with an empty line between its parts."""
        rows = [[self.title], *self._facts]
        for caption, grid in self._grids.items():
            rows += [[], *([[caption]] if caption else []), *grid]
        rows += [[], *([note] for note in self.notes)]
        buffer = io.StringIO()
        csv.writer(buffer, lineterminator="\n").writerows(map(escape_csv, row) for row in rows)
        return buffer.getvalue()

    def __repr__(self) -> str:
        return self.as_text()


def _cells(frame: pd.DataFrame) -> list[list[str]]:
    header = [str(frame.index.name or ""), *map(str, frame.columns)]
    rows = frame.itertuples(name=None)
    return [header, *([str(label), *map(format_number, row)] for label, *row in rows)]


def _width(text: str) -> int:
    """The columns that `text` takes in a terminal."""
    if text.isascii():
        return len(text)
    spacing = (character for character in text if not unicodedata.combining(character))
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in spacing)


def _printed(text: str) -> int:
    """About how many characters LaTeX prints for `text`: a code point takes eight or nine."""
    return len(text) + 8 * escape_latex(text).count("[U+")


def _is_prose(column: Sequence[str]) -> bool:
    return max(map(len, column)) > _WRAPPED_CELL


def _align(grid: list[list[str]]) -> list[str]:
    grid = [list(map(escape_text, row)) for row in grid]
    prose = list(map(_is_prose, zip(*grid, strict=True)))
    if sum(max(map(len, column)) + 2 for column in zip(*grid, strict=True)) > _WIDEST_TABLE:
        grid = [grid[0], *(line for row in grid[1:] for line in _wrap_row(row))]
    columns = []
    for position, column in enumerate(zip(*grid, strict=True)):
        pad = str.ljust if position == 0 or prose[position] else str.rjust
        width = max(map(_width, column))
        columns.append([pad(cell, width + len(cell) - _width(cell)) for cell in column])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]


def _wrap_row(row: list[str]) -> list[list[str]]:
    stub, *cells = row
    wrapped = [textwrap.wrap(cell, _WRAPPED_CELL, break_on_hyphens=False) for cell in cells]
    return list(map(list, zip_longest([stub], *wrapped, fillvalue="")))


def _wrap(lead: str, text: str, width: int) -> list[str]:
    hanging = " " * len(lead)
    return textwrap.wrap(
        escape_text(lead + text), width, subsequent_indent=hanging, break_on_hyphens=False
    )


def _column_widths(grid: list[list[str]]) -> list[int]:
    return [
        min(max(map(_printed, column)), _WRAPPED_CELL) + 2 for column in zip(*grid, strict=True)
    ]


def _panels(grid: list[list[str]]) -> list[list[list[str]]]:
    """Runs of columns that are narrow enough to read, each behind the row labels."""
    widths, runs = _column_widths(grid), [[0]]
    for position in range(1, len(widths)):
        if len(runs[-1]) > 1 and sum(widths[i] for i in [*runs[-1], position]) > _WIDEST_TABLE:
            runs.append([0])
        runs[-1].append(position)
    return [[[row[i] for i in run] for row in grid] for run in runs]


def _pages(header: list[str], *rows: list[str]) -> list[list[list[str]]]:
    """Runs of rows that fit a page, since a tabular cannot break."""
    pages: list[list[list[str]]] = [[]]
    used = _lines(header)
    for row in rows:
        if pages[-1] and used + _lines(row) > _PAGE_LINES:
            pages.append([])
            used = _lines(header)
        pages[-1].append(row)
        used += _lines(row)
    return pages


def _lines(row: list[str]) -> int:
    longest = max(map(_printed, row))
    return 1 if longest < _WRAPPED_CELL else 1 + 2 * longest // _WRAPPED_CELL


def _paragraph(share: float) -> str:
    return rf"p{{{share}\linewidth}}"


def _tabular(layout: list[str], header: list[str], body: list[list[str]]) -> list[str]:
    def line(row: list[str]) -> str:
        cells = [
            rf"\raggedright {cell}" if kind.startswith("p") else cell
            for kind, cell in zip(layout, map(escape_latex, row), strict=True)
        ]
        # \raggedright takes \\ for itself.
        return " & ".join(cells) + (r" \tabularnewline" if layout[-1].startswith("p") else r" \\")

    head = [line(header), r"\midrule"] if header else []
    opening = [rf"\begin{{tabular}}{{{''.join(layout)}}}", r"\toprule"]
    table = [*opening, *head, *map(line, body), r"\bottomrule", r"\end{tabular}%"]
    if sum(_column_widths([header, *body] if header else body)) < _NARROW_TABLE:
        return [r"{\small", *table, r"\par}\medskip"]
    return [
        r"{\small\providecommand{\resizebox}[3]{#3}\sbox0{%",
        *table,
        r"}\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi\par}\medskip",
    ]


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{html.escape(escape_text(text))}</{name}>"
