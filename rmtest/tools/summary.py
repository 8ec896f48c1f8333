"""A statsmodels Summary that escapes users' text in every form.

statsmodels is slow to import, so import this module inside the method that needs it.
"""

from __future__ import annotations

import csv
import html
import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from statsmodels.iolib.summary import Summary as StatsmodelsSummary
from statsmodels.iolib.table import SimpleTable

from rmtest.tools.formatting import escape_csv, escape_latex, escape_text, format_number

_TEXT_WIDTH = 78
_WRAPPED_CELL = 40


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
        width = max([_TEXT_WIDTH, *(len(line) for lines in grids.values() for line in lines)])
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
        """The summary as LaTeX, for a document that loads booktabs."""
        parts = [r"\begin{center}", rf"\textbf{{{escape_latex(self.title)}}}\par\medskip"]
        if self._facts:
            parts += _tabular(r"lp{0.62\linewidth}", [], self._facts)
        for caption, (header, *body) in self._grids.items():
            parts += [rf"{escape_latex(caption)}\par\nopagebreak\smallskip"] if caption else []
            layout = "".join(
                r"p{0.4\linewidth}" if _is_prose(column) else "r" if position else "l"
                for position, column in enumerate(zip(header, *body, strict=True))
            )
            parts += _tabular(layout, header, body)
        parts.append(r"\end{center}")
        parts += [rf"\noindent{{\small {escape_latex(note)}\par}}" for note in self.notes]
        return "\n".join(parts) + "\n"

    def as_html(self) -> str:
        """The summary as an HTML fragment."""
        facts = [f"<tr>{_tag('th', name)}{_tag('td', value)}</tr>" for name, value in self._facts]
        parts = ['<table class="simpletable facts">', _tag("caption", self.title), *facts]
        parts.append("</table>")
        for caption, (header, *body) in self._grids.items():
            parts += ['<table class="simpletable">', _tag("caption", caption) if caption else ""]
            parts.append(f"<tr>{''.join(_tag('th', cell) for cell in header)}</tr>")
            for stub, *cells in body:
                row = _tag("th", stub) + "".join(_tag("td", cell) for cell in cells)
                parts.append(f"<tr>{row}</tr>")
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


def _is_prose(column: Sequence[str]) -> bool:
    return max(map(len, column)) > _WRAPPED_CELL


def _align(grid: list[list[str]]) -> list[str]:
    columns = []
    for position, column in enumerate(zip(*grid, strict=True)):
        cells = [escape_text(cell) for cell in column]
        pad = str.ljust if position == 0 or _is_prose(cells) else str.rjust
        width = max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]


def _wrap(lead: str, text: str, width: int) -> list[str]:
    hanging = " " * len(lead)
    return textwrap.wrap(
        escape_text(lead + text), width, subsequent_indent=hanging, break_on_hyphens=False
    )


def _tabular(layout: str, header: list[str], body: list[list[str]]) -> list[str]:
    def line(row: list[str]) -> str:
        return " & ".join(map(escape_latex, row)) + r" \\"

    head = [line(header), r"\midrule"] if header else []
    opening = [rf"{{\small\begin{{tabular}}{{{layout}}}", r"\toprule"]
    return [*opening, *head, *map(line, body), r"\bottomrule", r"\end{tabular}}\par\medskip"]


def _tag(name: str, text: str) -> str:
    return f"<{name}>{html.escape(escape_text(text))}</{name}>"
