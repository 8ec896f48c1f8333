"""Rebuild a symmetric matrix from its printed rows, by how many numbers each holds."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

import numpy as np

from rmtest.io.cells import any_number, as_text, parse_number, show
from rmtest.io.marks import find_decimal
from rmtest.io.rows import Rows

_NUMBERING = re.compile(r"\(?(\d+)[.)]? +(?=\D)")
_CAPTION = re.compile(r"#(?!N/A)|table \w*\d|notes?[.:]|n ?=|[*†]+ ?p\b", re.IGNORECASE)
_MEAN = re.compile(r"m|means?", re.IGNORECASE)
_DEVIATION = re.compile(r"sd|s\.d\.|std\.?( ?dev\.?)?|standard deviations?", re.IGNORECASE)


@dataclass
class _Row:
    line: int
    texts: list[str]  # every cell that is filled
    label: str
    numbers: list[float]
    dashed: bool  # a dash or the like stands where a number could

    @property
    def name(self) -> str:
        return _unnumbered(self.label)


def _unnumbered(label: str) -> str:
    numbering = _NUMBERING.match(label)
    return label[numbering.end() :] if numbering else label


def mirror(triangle: np.ndarray) -> np.ndarray:
    """Complete a matrix whose other triangle is zero or NaN."""
    upper = np.nan_to_num(np.triu(triangle, 1)).any()
    half = np.triu(triangle, 1) if upper else np.tril(triangle, -1)
    return half + half.conj().T + np.diag(np.diagonal(triangle))


def printed_matrix(
    rows: Rows, decimal: str | None, diagonal: bool | None
) -> tuple[np.ndarray, list[str]]:
    """The matrix and its variables' names, if it has any."""
    header, body = _header_and_body(_parse_rows(rows, decimal))
    held = [position for position, row in enumerate(body) if row.numbers]
    if not held:
        raise ValueError("there are no rows of numbers")
    before, after = body[: held[0]][-1:], body[held[-1] + 1 :][:1]
    body = [body[position] for position in held]
    size, counts = len(body), [len(row.numbers) for row in body]
    shapes = {
        "whole": [size] * size,
        "lower": list(range(1, size + 1)),
        "upper": list(range(size, 0, -1)),
        "hollow": [size - 1] * size,
    }
    shape = max(shapes, key=lambda name: np.equal(shapes[name], counts).sum())
    for row, expected in zip(body, shapes[shape], strict=True):
        if len(row.numbers) != expected:
            raise ValueError(
                f"line {row.line} has {len(row.numbers):,} number(s), where a square matrix or "
                f"triangle of {size:,} rows needs {expected:,}"
            )
    filled = {"whole": np.ones((size, size), bool), "lower": np.tri(size, dtype=bool)}
    filled |= {"upper": filled["lower"].T, "hollow": ~np.eye(size, dtype=bool)}
    values = np.eye(size)
    values[filled[shape]] = np.concatenate([row.numbers for row in body])
    names = [row.name for row in body]
    if shape in ("lower", "upper") or size == 1:
        lower = shape != "upper"
        bare = before if lower else after
        if diagonal is None:
            diagonal = _has_diagonal(values, lower, header, bare, body)
        if not diagonal:
            values = _with_unit_diagonal(values, lower)
            unlisted = [name for name in header[-size - 1 :] if name not in names]
            lost = [bare[0].name] if bare else unlisted[-1:]
            names = [*(lost or [""]), *names] if lower else [*names, *(lost or [""])]
    elif names != header[-size:] and sorted(names) == sorted(header[-size:]):
        values = values[:, [header[-size:].index(name) for name in names]]
    if all(names):
        return values, names
    named = len(header) >= len(values) and not _counts_up(header[-len(values) :])
    return values, header[-len(values) :] if named else []


def _parse_rows(rows: Rows, decimal: str | None) -> list[_Row]:
    kept = [
        row
        for row in range(len(rows.lines))
        if not _CAPTION.match(" ".join(map(as_text, rows.cells(row)[:3])).strip())
    ]
    decimal = decimal or find_decimal(rows, kept)
    starts = [as_text(rows.cells(row)[0]) for row in kept]
    labelled = 2 * sum(any_number(start) is None for start in starts) >= len(starts)
    parsed = []
    for row in kept:
        cells = rows.cells(row)
        values = [
            parse_number(c.rstrip("*†‡ ") if isinstance(c, str) else c, decimal) for c in cells
        ]
        start = max((i + 1 for i, value in enumerate(values) if value is None), default=0)
        if any(value is not None and value % 1 > 0 for value in values[:start]):
            raise ValueError(
                f"line {rows.lines[row]}, column {start}: {show(cells[start - 1])} is not a number"
            )
        texts = list(map(as_text, cells))
        if labelled and texts[0].isalpha():
            start = max(start, 1)  # the ticker NA is a name here, not a missing value
        numbers = [value for value in values[start:] if value is not None and not math.isnan(value)]
        dashed = sum(map(bool, texts[start:])) > len(numbers)
        label = " ".join(filter(None, texts[:start]))
        parsed.append(_Row(rows.lines[row], list(filter(None, texts)), label, numbers, dashed))
    return parsed


def _header_and_body(rows: list[_Row]) -> tuple[list[str], list[_Row]]:
    """Take off the header, numeric row labels, and means and standard deviations."""
    held = [row for row in rows if row.numbers]
    if not held:
        return [], []
    is_square = all(len(row.numbers) == len(held) for row in held)
    top, firsts = held[0].numbers, [row.numbers[0] for row in held[1:]]
    # Names that are numbers, such as maturities, head the columns and start the rows.
    labels_repeat = len(top) > 1 and top == firsts and max(top) > 1 and not held[0].dashed
    labels_repeat = labels_repeat and not any(row.label for row in held[1:])
    header: list[str] = []
    if not is_square and (labels_repeat or (_counts_up(top) and top[0] in (0, 1))):
        header, rows, held = held[0].texts, rows[rows.index(held[0]) + 1 :], held[1:]
    else:
        for position, row in reversed(list(enumerate(rows[: rows.index(held[0])]))):
            numbered = _NUMBERING.match(row.label) and len(row.texts) < max(3, len(held))
            if len(row.texts) >= max(2, len(held) - 2) and not row.dashed and not numbered:
                header, rows = row.texts, rows[position + 1 :]
                break
    if labels_repeat or (not is_square and _counts_up([row.numbers[0] for row in held])):
        for row in held:
            row.label = f"{row.label} {as_text(row.numbers.pop(0))}".strip()
    labels = [row.label for row in held]
    moments = _moments(header)
    if moments and not _moments(labels):
        for row in held:
            row.numbers = row.numbers[2:] if moments[1] < len(header) - 1 else row.numbers[:-2]
        header = [name for position, name in enumerate(header) if position not in moments]
    elif not moments and _moments(labels[-2:]) and len(held[-1].numbers) < len(held):
        rows = rows[: rows.index(held[-2])]
    return list(map(_unnumbered, header)), rows


def _moments(names: list[str]) -> list[int]:
    """The positions of a mean followed by a standard deviation."""
    for position in range(len(names) - 1):
        if _MEAN.fullmatch(names[position]) and _DEVIATION.fullmatch(names[position + 1]):
            return [position, position + 1]
    return []


def _counts_up(items: list[float] | list[str]) -> bool:
    numbers = [parse_number(item) for item in items]
    return len(items) > 1 and any(numbers == list(range(k, k + len(items))) for k in (0, 1, 2))


def _with_unit_diagonal(triangle: np.ndarray, lower: bool) -> np.ndarray:
    return np.pad(triangle, [(1, 0), (0, 1)] if lower else [(0, 1), (1, 0)]) + np.eye(
        len(triangle) + 1
    )


def _has_diagonal(
    triangle: np.ndarray, lower: bool, header: list[str], bare: list[_Row], body: list[_Row]
) -> bool:
    """Tell covariances with their diagonal from correlations without theirs."""
    names = [row.name for row in body]
    if (np.diagonal(triangle) == 1).all() or np.abs(triangle).max() > 1:
        return True
    if all(re.search(r"\(0?[.,]\d+\)", " ".join(row.texts)) for row in body):
        return True  # reliabilities, which the caller refuses
    if any(row.dashed or row.name in header or _NUMBERING.match(row.label) for row in bare):
        return False
    if header == names:
        return True
    if not _is_valid(triangle):
        return False
    if not _is_valid(_with_unit_diagonal(triangle, lower)):
        return True
    raise ValueError(
        f"this triangle could hold the covariances of {len(triangle)} variables, or the "
        f"correlations of {len(triangle) + 1} without their diagonal: set the diagonal option "
        "to true for the first, or to false for the second"
    )


def _is_valid(triangle: np.ndarray) -> bool:
    """Whether the matrix is positive semi-definite, up to the rounding of print."""
    eigenvalues = np.linalg.eigvalsh(mirror(triangle))
    return bool(eigenvalues[0] >= -0.01 * eigenvalues[-1])
