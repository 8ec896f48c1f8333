"""Column names: those that mark a label, and choosing columns by name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import TypeAlias

from rmtest.tools.matrix import name_some

Selection: TypeAlias = str | int | Iterable[str | int] | None

_KINDS = {
    "identifier": (
        r"(.* )?(id|uid|identifier)|id .*|unnamed( \d+)?|(row ?names?|permno|gvkey|[fips]id)|"
        r"(subject|subj|participant|respondent|response|patient|person|student|sample|case|row|"
        r"record|user|customer|obs|observation|serial|seq|individual)( ?(id|no|nr|num|number))|"
        r"subject|subj|participant|respondent|patient|person|individual|caseid|seqn|lfd nr"
    ),
    # These also name real variables, so their values must look the part.
    "counter": r"index|idx|no|nr|n|num|number|row|obs|observation|case|record|sample|code|#",
    "date": (
        r"(.* )?(date|datum|fecha|datetime|timestamp)|date .*|dates|caldt|datadate|yyyymm(dd)?|"
        r"year ?month|日付|日期|дата"
    ),
    "year": r"year|yr|jahr|année|annee|año|ano|anno|fiscal year|fyear",
    "calendar": r"quarter|qtr|quartal|month|monat|mois|mes|week|day|tag|jour|hour",
    "time": r"time|t|period|zeit|data|dt|epoch",
}
_KIND = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()))
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\s_.:\-/()]+")


def name_kind(name: Hashable) -> str | None:
    """What a name says of its column: a key of `_KINDS`, or None."""
    match = _KIND.fullmatch(_WORD_BREAK.sub(" ", str(name)).strip().lower())
    return match.lastgroup if match else None


def is_label_name(name: str) -> bool:
    """Whether `name` could head a column of row labels."""
    others = ("name", "label", "country", "ticker", "symbol", "gene", "variable", "item")
    return name.lower() in others or (len(name) > 1 and name_kind(name) is not None)


def make_unique(names: Sequence[Hashable], notes: list[str]) -> list[Hashable]:
    """Number the repeats of a name."""
    taken = set(names)
    if len(taken) == len(names):
        return list(names)
    seen: Counter[Hashable] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    repeated = name_some(name for name, count in seen.items() if count > 1)
    notes.append(f"Numbered the columns that share a name: {repeated}.")
    return unique


def as_items(selection: Selection) -> list[str]:
    """A selection as a list of strings."""
    if selection is None:
        return []
    return [str(selection)] if isinstance(selection, str | int) else list(map(str, selection))


class Chooser:
    """Finds columns by name, number (from 1), range (``a:d``) or pattern (``item*``)."""

    def __init__(self, names: Iterable[Hashable]) -> None:
        self._names = list(map(str, names))
        self._exact = {name: position for position, name in enumerate(self._names)}
        self._folded = {name.casefold(): position for name, position in self._exact.items()}

    def find(self, item: str) -> list[int]:
        """The positions that `item` stands for; none if any part of it is unknown."""
        if (position := self._single(item)) is not None:
            return [position]
        if "," in item:
            parts = [self.find(part) for part in item.split(",")]
            return [position for part in parts for position in part] if all(parts) else []
        for colon in re.finditer(":", item):
            first, last = self._single(item[: colon.start()]), self._single(item[colon.end() :])
            if first is not None and last is not None:
                return list(range(min(first, last), max(first, last) + 1))
        return [i for i, name in enumerate(self._names) if fnmatchcase(name, item.strip())]

    def named(self, item: str) -> list[int]:
        """The positions that `item` gives one by one, and not by a range or a pattern."""
        parts = [item] if self._single(item) is not None else item.split(",")
        return [position for position in map(self._single, parts) if position is not None]

    def require(self, selection: Selection, option: str) -> list[int]:
        """The positions of every item, in the order given and without repeats."""
        positions = []
        for item in as_items(selection):
            if not (found := self.find(item)):
                raise ValueError(
                    f"the {option} option names {item!r}, but the columns are "
                    f"{name_some(self._names, 12)}"
                )
            positions += found
        return list(dict.fromkeys(positions))

    def _single(self, item: str) -> int | None:
        item = item.strip()
        position = self._exact.get(item, self._folded.get(item.casefold()))
        if position is None and item.isdecimal() and 1 <= int(item) <= len(self._names):
            return int(item) - 1
        return position


def select(
    names: Sequence[Hashable], columns: Selection, exclude: Selection, notes: list[str]
) -> list[int]:
    """The positions that the columns and exclude options leave."""
    if columns is None and exclude is None:
        return list(range(len(names)))
    chooser = Chooser(names)
    chosen = range(len(names)) if columns is None else chooser.require(columns, "columns")
    excluded = set(chooser.require(exclude, "exclude"))
    kept = [position for position in chosen if position not in excluded]
    if left := sorted(set(range(len(names))).difference(kept)):
        notes.append(f"Left out, as asked: {name_some(names[position] for position in left)}.")
    return kept
