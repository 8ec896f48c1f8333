"""What in the data should worry the reader of a count, in a clause each."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import pandas as pd

from rmtest.auditing import AuditResult
from rmtest.auditing.conclusions import DEFAULT
from rmtest.auditing.diagnostics import MISSING, SERIAL
from rmtest.auditing.verdict import counted, most_by_others
from rmtest.inference import SpikeResult
from rmtest.inference.base import NO_ROWS

_LEVELS = "The series are in levels"
# The autocorrelation at which the reader, too, takes series to be in levels.
_PERSISTENT = 0.9
# Copies, and values missing in a pattern, matter from the first share; any missing, the second.
_SOME, _MUCH = 0.01, 0.05
# What the reader and the count report only in a note, and the clause that stands for that note.
_IN_NOTES = {
    "This is in long format": "the table is in long format",
    r"(PC\d+) follows the row totals": r"\1 follows the row totals, as depth does in counts",
    re.escape(NO_ROWS): "outliers or serial dependence can make false components, and only the "
    "rows would show them",
}
_IF_ONLY_SORTED = r"Rows sorted into small groups .* the answer is (?:at least )?(\d+) (\w+)"
_ON_FEW_ROWS = r"Components that rest on three rows or fewer: PC(\d+)"


def cautions(spikes: SpikeResult, audit: AuditResult | None, notes: Sequence[str]) -> list[str]:
    """The gravest come first. What the default method allows for is not among them."""
    every_note = [*notes, *spikes.notes]
    return [
        *_of_levels(audit, notes),
        *_in_notes(every_note),
        *(_of_support(spikes, audit) if audit else ()),
        *_of_components(spikes),
        *_of_rows(spikes, audit),
        *_of_missing_values(spikes, audit),
    ]


def count_without_rows(audit: AuditResult) -> int | None:
    """How many the default detects without the influential rows, if that was tried."""
    count = audit.conclusions.loc[DEFAULT, "n_components_without"]
    return None if pd.isna(count) else int(count)


def _of_levels(audit: AuditResult | None, notes: Sequence[str]) -> Iterator[str]:
    persistent = audit is not None and audit.diagnostics.loc[SERIAL, "statistic"] >= _PERSISTENT
    if persistent or any(note.startswith(_LEVELS) for note in notes):
        yield "the series look like levels, whose trends pass for components: test their changes"


def _in_notes(notes: Sequence[str]) -> Iterator[str]:
    for pattern, clause in _IN_NOTES.items():
        for note in notes:
            if match := re.match(pattern, note):
                yield match.expand(clause)


def _of_support(spikes: SpikeResult, audit: AuditResult) -> Iterator[str]:
    without = count_without_rows(audit)
    if without is not None and without < spikes.n_major:
        yield f"PC{without + 1} is not detected without the most influential rows"
    if (most := most_by_others(audit.conclusions, audit.alpha)) < spikes.n_major:
        yield f"no other method finds PC{most + 1}"


def _of_components(spikes: SpikeResult) -> Iterator[str]:
    if not spikes.matches_pca:
        yield "ordinary PCA would mislead here"
    for note in spikes.notes:
        match = re.match(_IF_ONLY_SORTED, note)
        if match and match[2] == "detectable":
            if int(match[1]) > spikes.n_spikes:
                yield "if the rows are sorted groups and not a series, there are more components"
        elif match and int(match[1]) != spikes.n_major:
            yield f"if the rows are sorted groups and not a series, keep {match[1]}"
    if spikes.treatment and (computed := len(spikes.treatment.computed_columns)):
        yield f"{counted(computed, 'column')} can be computed from the others"


def _of_rows(spikes: SpikeResult, audit: AuditResult | None) -> Iterator[str]:
    if audit and (outlying := len(audit.outlying_rows)):
        yield f"{counted(outlying, 'row')} {'lies' if outlying == 1 else 'lie'} far from the rest"
    for note in spikes.notes:
        match = re.match(_ON_FEW_ROWS, note)
        if match and int(match[1]) <= max(spikes.n_major, 1):
            yield f"PC{match[1]} rests on three rows or fewer"
    repeats = spikes.treatment.n_repeats if spikes.treatment else 0
    if spikes.nobs and repeats >= _SOME * spikes.nobs:
        yield f"{counted(repeats, 'row')} {'repeats' if repeats == 1 else 'repeat'} an earlier one"


def _of_missing_values(spikes: SpikeResult, audit: AuditResult | None) -> Iterator[str]:
    if not (spikes.n_missing and spikes.nobs):
        return
    share = spikes.n_missing / (spikes.nobs * spikes.nvars)
    missing = f"{share:.1%} of the values are missing"
    if share >= _SOME and audit and audit.diagnostics.loc[MISSING, "pvalue"] <= audit.alpha:
        yield f"{missing}, not completely at random"
    elif share >= _MUCH:
        yield missing
