"""Delimited text and worksheets, as numbered rows of cells."""

from __future__ import annotations

import csv
import re
import warnings
from collections.abc import Iterator, Sequence
from io import TextIOBase
from itertools import accumulate
from typing import Any

import pandas as pd
from charset_normalizer import from_bytes

from rmtest.io.cells import Cell, any_number, is_number, show

SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "bar": "|", "space": " "}
#: Rows are told apart by their first cells, so that a wide file costs no more.
LOOKED_AT = 200

# A header is too little text to tell code pages apart, so others are read only on request.
_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_SET_ENCODING = "set the encoding option (to cp1250, cp1251 or gbk, for example)"
# What other code pages look like in Windows-1252: a run of accents, or a sign inside a word.
_GARBLED = re.compile(r"\w*(?:[¡-ÿ]{3}|[^\W\d][£¥³¹¿][a-z])\w*")
_SAMPLE_ROWS = 60
_FEW_ROWS = 20
_SAMPLE_CHARACTERS = 1000
_FILLED = re.compile(r'[^\s,;|"\x1a]')
_QUOTED = re.compile(r'"(?<!\w")[^"]*+(?:""[^"]*+)*+"')
_COMMA_BEFORE_NUMBER = re.compile(r"(?:[^\W\d]|[:.]\d+),-?\d")


def spread(count: int, size: int = _SAMPLE_ROWS) -> list[int]:
    """A sample of positions: the first few, and others evenly spaced."""
    step = max(1, count // size)
    return sorted({*range(min(count, 10)), *range(0, count, step)})


def fit(cells: Sequence[Cell], width: int) -> list[Cell]:
    """Cut or pad a row."""
    return [*cells[:width], *[""] * (width - len(cells))]


class Rows:
    """The rows of a worksheet that are not empty. `lines` numbers them from 1."""

    separator: str | None = None
    notes: tuple[str, ...] = ()

    def __init__(self, records: dict[int, Any], description: str) -> None:
        self.lines, self.records = list(records), list(records.values())
        self.widths = list(map(len, self.records))
        self.description = description

    def cells(self, row: int, limit: int | None = None) -> Sequence[Cell]:
        """The cells of one row, or its first `limit`."""
        return self.records[row][:limit]

    def block(self, rows: Sequence[int], width: int, decimal: str) -> pd.DataFrame:
        """The given rows, cut or padded to `width`. Plain numbers come parsed."""
        return pd.DataFrame([fit(self.records[row], width) for row in rows])


class TextRows(Rows):
    """Lines of delimited text, which are split into cells only when asked for."""

    separator: str

    def __init__(self, content: bytes, separator: str | None, encoding: str | None) -> None:
        text, found = _decode(content, encoding)
        if encoding is None and found == "cp1252":
            self.notes = (_vouch_for_windows_1252(text),)
        records = _filled_lines(text.removeprefix("\ufeff"))
        first = min(records, default=0)
        if hint := re.fullmatch(r'"?sep=(.)"?\s*', records.get(first, "")):
            separator = separator or hint[1]
            del records[first]
        if not records:
            raise ValueError("the file is empty")
        self.lines, self.records = list(records), list(records.values())
        self.separator = separator or _find_separator(self.records)
        if self.separator == " ":
            stripped = (record.replace("\t", " ").strip() for record in self.records)
            self.records = [re.sub("^# +", "#", record) for record in stripped]
        # pandas would pad a short row in silence.
        self.widths = list(map(self._count_cells, self.lines, self.records))
        name = next((k for k, v in SEPARATORS.items() if v == self.separator), repr(self.separator))
        self.description = f"{name}-separated text in {found.replace('_', '-').upper()}"

    def cells(self, row: int, limit: int | None = None) -> Sequence[Cell]:
        return _split(self.records[row], self.separator)[:limit]

    def block(self, rows: Sequence[int], width: int, decimal: str) -> pd.DataFrame:
        widest = max(width, *(self.widths[row] for row in rows))
        padded = (self.records[row] + self.separator * (widest - self.widths[row]) for row in rows)
        sample = [self.cells(rows[at], LOOKED_AT) for at in spread(len(rows), _FEW_ROWS)]
        # Labels stay text, and a leading space keeps the ticker NA from being taken as missing.
        labels = {j for cells in sample for j, cell in enumerate(cells) if any_number(cell) is None}
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                _LineFile(padded),
                sep=self.separator,
                header=None,
                decimal=decimal if decimal != self.separator else "\x01",
                skipinitialspace=True,
                converters=dict.fromkeys(labels, " {}".format),
                keep_default_na=False,
                na_values=["", "NA", "NaN", "nan", "N/A", "n/a", "#N/A", "NULL", "null", "."],
            )
        if len(frame) != len(rows):
            raise ValueError("the quotation marks do not pair up: correct them")
        return frame.reindex(columns=range(width)) if frame.shape[1] != width else frame

    def _count_cells(self, line: int, record: str) -> int:
        bare = _QUOTED.sub("x", record) if '"' in record else record
        if '"' in bare and re.search(rf'(^|{re.escape(self.separator)}) *"', bare):
            raise ValueError(f"line {line} opens a quotation mark that is never closed")
        return len(_split(bare, " ")) if self.separator == " " else bare.count(self.separator) + 1


class _LineFile(TextIOBase):
    """Lines as a file, without the time and memory of joining them."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = (line + "\n" for line in lines)

    def read(self, size: int | None = -1) -> str:
        return next(self._lines, "")


def _decode(content: bytes, encoding: str | None) -> tuple[str, str]:
    if encoding is not None:
        try:
            return content.decode(encoding), encoding
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"the encoding option {encoding!r} does not fit: {error}") from error
    is_wide = b"\x00" in content
    match = from_bytes(content, cp_isolation=_WIDE if is_wide else _NARROW, threshold=100).best()
    # In UTF-16 every digit and line end has a NUL byte, so a few are damage.
    if is_wide and (match is None or "\x00" in str(match) or content.count(0) < content.count(10)):
        raise ValueError(
            "it has NUL bytes, so it is not text, nor a format that rmtest reads: save it as CSV"
        )
    if match is None:
        raise ValueError(f"this is not text in Unicode or Windows-1252: {_SET_ENCODING}")
    return str(match), match.encoding


def _vouch_for_windows_1252(text: str) -> str:
    """Refuse text that is plainly in another code page, and show some words of any other."""
    lines = "\n".join(line for line in text.split("\n") if not line.isascii())
    if garbled := _GARBLED.search(lines):
        raise ValueError(
            f"this is not Unicode, and Windows-1252 gives {show(garbled[0])}: {_SET_ENCODING}"
        )
    words = " ".join(re.findall(r"\w*[^\x00-\x7f]\w*", lines[:_SAMPLE_CHARACTERS]))
    return f"Windows-1252 gives {show(words)}. If that is garbled, {_SET_ENCODING}."


def _filled_lines(text: str) -> dict[int, str]:
    """By their numbers. A quoted cell may span lines, which become one."""
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if '"' in text:
        text = _QUOTED.sub(lambda cell: cell[0].replace("\n", "\v"), text)
    lines = text.split("\n")
    numbers = accumulate((1 + line.count("\v") if '"' in line else 1 for line in lines), initial=1)
    return {n: line for n, line in zip(numbers, lines, strict=False) if _FILLED.search(line)}


def _split(record: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([record], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise ValueError(f"the row that starts {record[:30]!r} is not a table row") from error


def _find_separator(records: list[str]) -> str:
    """The separator under which the most text reads as numbers."""
    sample = [records[row][:_SAMPLE_CHARACTERS] for row in spread(len(records), _FEW_ROWS)]

    def score(separator: str) -> tuple[int, bool, bool]:
        rows = [cells for line in sample if len(cells := _trial_split(line, separator)) > 1]
        digits = sum(len(c.strip()) for cells in rows for c in cells if is_number(c))
        return digits, 2 * len(rows) > len(sample), bool(rows)

    return max(SEPARATORS.values(), key=score)


def _trial_split(line: str, separator: str) -> list[str]:
    if separator != " ":
        return _split(line, separator)
    if _COMMA_BEFORE_NUMBER.search(line):
        return []
    parts = [_split(part.strip(), " ") for part in re.split(r"[\t;|]", line.strip())]
    # Between other separators, a cell such as "2 Jan 2024" is no evidence for spaces.
    plain = [cells for cells in parts if len(parts) == 1 or None not in map(any_number, cells)]
    return [cell for cells in plain for cell in cells]
