"""Dates in their many spellings, read to put rows in time order."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rmtest.io.cells import Cell

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}(?:$|[ T,])|\d{4}[-/]\d\d?$|\d\d?/\d{4}$|"
    r"\d{4}[- :]?[QMW]\d\d?$|Q[1-4][- /]?\d{4}$|\d{4}年|\d\d?:\d\d|"
    rf"(?:\w{{3,9}},? )?(?:\d{{1,4}}\w{{0,2}}[-. /]*)?{_MONTH}[a-z]{{0,6}}[-., /]*\d{{1,4}}\b|"
    rf"\d{{1,4}}[- ]{_MONTH}[a-z]{{0,6}}$",
    re.IGNORECASE,
)
_CLOCK = r"(?:^|[ t,]+)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?$"
_RESPELL = {
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*": "",
    r"(?<=\d)(?:st|nd|rd|th)\b": "",
    rf"({_MONTH})[a-z]*": r" \1 ",
    r"^(\d{4})[- :]?m(\d\d?)$": r"\1 \2",
    r"[-/., 年月日]+": " ",
}
_FORMATS = [
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%Y %m", "%m %Y"),
    *("%b %Y", "%Y %b", "%d %m %y", "%m %d %y", "%y %m %d", "%d %b %y", "%b %d %y", "%b %y"),
]


@dataclass(frozen=True, eq=False)
class Timeline:
    """`key` sorts the rows oldest first. `dates` is None if only their order is certain."""

    key: np.ndarray
    dates: pd.DatetimeIndex | None = None


def looks_like_date(cell: Cell) -> bool:
    """Whether a cell is shaped like a date or a time of day."""
    return isinstance(cell, str) and bool(_DATE.match(cell.strip()))


def direction(key: np.ndarray) -> int:
    """1 if `key` never falls, -1 if it never rises, and 0 otherwise or if it is constant."""
    return int((key[1:] >= key[:-1]).all()) - int((key[1:] <= key[:-1]).all())


def read_dates(labels: Sequence[str]) -> Timeline | None:
    """Read text as dates. Of 01/02/2024's two readings, one that is in order wins."""
    if not looks_like_date(labels[0]):
        return None
    readings: list[Timeline] = []
    for dates, certain in _readings(pd.Series(labels, dtype=object)):
        key = dates.to_numpy(dtype="datetime64[us]").astype(np.int64)
        if not any(np.array_equal(key, other.key) for other in readings):
            readings.append(Timeline(key, pd.DatetimeIndex(dates.array) if certain else None))
    ordered = [reading for reading in readings if direction(reading.key)]
    if len(ordered) == 1:
        return ordered[0]
    if len({direction(reading.key) for reading in ordered}) == 1:
        return Timeline(ordered[0].key)
    return readings[0] if len(readings) == 1 and readings[0].dates is not None else None


def read_compact_dates(values: np.ndarray) -> Timeline | None:
    """Read numbers such as 20240131 and 202401 as dates."""
    for spelling, scale in [("%Y%m%d", 10_000), ("%Y%m", 100)]:
        if ((values >= 1700 * scale) & (values < 2200 * scale) & (values % 1 == 0)).all():
            text = values.astype(np.int64).astype(str)
            dates = pd.to_datetime(text, format=spelling, errors="coerce")
            # Without its zero, strptime would take 202413 for 3 January.
            if not dates.hasnans and (values % 100 <= (31 if scale > 100 else 12)).all():
                return Timeline(values, dates)
    return None


def are_serial_dates(values: np.ndarray) -> bool:
    """Whether ordered whole numbers step as a spreadsheet's day counts do, from 1954 to 2064."""
    steps = np.abs(np.diff(values))
    paces = [(1, 5), (6, 8), (27, 34), (88, 95)]  # trading days, weeks, months, quarters
    steady = any(low <= steps.min() and steps.max() <= high for low, high in paces)
    return steady and bool(values.min() > 20_000 and values.max() < 60_000)


def _readings(text: pd.Series) -> Iterator[tuple[pd.Series, bool]]:
    """Each way to read every label, and whether that way gives the century."""
    if re.match(r"\d{4}-\d\d", text[0]):
        zoned = bool(re.search(r":\d\d(\.\d+)? ?(Z|[+-]\d\d:?\d\d)$", text[0]))
        dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        if dates.notna().all():
            yield dates if zoned else dates.dt.tz_localize(None), True
            return
    text = text.str.lower().str.replace(r"^q([1-4])[- /]?(\d{4})$", r"\2q\1", regex=True)
    if re.fullmatch(r"\d{4}[- :]?[qw]\d\d?", text[0]):
        parts = text.str.extract(r"^(\d{4})[- :]?[qw](\d\d?)$").astype(float)
        quarterly = "q" in text[0]
        months, days = (3 * parts[1] - 2, 0) if quarterly else (1, 7 * (parts[1] - 1))
        if parts.notna().all(axis=None):
            dates = pd.to_datetime({"year": parts[0], "month": months, "day": 1}, errors="coerce")
            if dates.notna().all():
                yield dates + pd.to_timedelta(days, unit="D"), quarterly
        return
    clock = text.str.extract(_CLOCK)
    hour, minute, second = (clock[part].astype(float).fillna(0) for part in range(3))
    hour = hour.where(clock[3].isna(), hour % 12 + 12 * (clock[3] == "pm"))
    time = pd.to_timedelta(3600 * hour + 60 * minute + second, unit="s")
    text = text.str.replace(_CLOCK, "", regex=True)
    if (text == "").all():
        yield pd.Timestamp(0) + time, False
        return
    for pattern, replacement in _RESPELL.items():
        text = text.str.replace(pattern, replacement, regex=True)
    text = text.str.strip()
    for spelling in _FORMATS:
        if pd.notna(pd.to_datetime(text[0], format=spelling, errors="coerce")):
            dates = pd.to_datetime(text, format=spelling, errors="coerce")
            if dates.notna().all():
                yield dates + time, "%Y" in spelling
