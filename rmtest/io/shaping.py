"""From a grid of cells to the variables, with labelled rows in time order."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from rmtest.io.codes import blank_codes, refuse_odd_numbers
from rmtest.io.grid import Grid
from rmtest.io.known import Origin, find_known, read_known
from rmtest.io.names import Chooser, as_items, make_unique, select
from rmtest.io.options import Shaping
from rmtest.io.panels import check_long_format, note_levels
from rmtest.io.prices import (
    closing_prices,
    refuse_stacked_assets,
    require_positive,
    time_order,
    to_returns,
)
from rmtest.io.roles import (
    DATES,
    EMPTY,
    IDENTIFIERS,
    describe_roles,
    find_dating,
    find_roles,
    require_numbers,
    row_labels,
)
from rmtest.io.summaries import without_summaries
from rmtest.tools.matrix import name_some


def shape(grid: Grid, options: Shaping, notes: list[str]) -> tuple[pd.DataFrame, Origin]:
    """Set aside what is not a variable, check what is, and apply the options."""
    grid = blank_codes(grid, options.na_values)
    if options.transpose:
        grid, options = _transpose(grid, options, notes)
        grid = without_summaries(grid, notes)
    roles = find_roles(grid)
    names, kept = choose_variables(grid, roles, options, notes)
    require_numbers(grid, kept)
    roles = {column: roles[column] for column in sorted(roles.keys() - set(kept))}
    lines = grid.lines
    grid, values = _drop_empty_rows(grid, kept, notes)
    refuse_odd_numbers(values, options.na_values, grid.placing(kept))
    if options.prices:
        require_positive(values, grid.placing(kept))
    known = find_known(names, options, grid.flipped)
    rows, index, origin = arrange_rows(grid, names, roles, kept, known, options, notes)
    positions = np.searchsorted(lines, grid.lines)[origin.positions]
    values, origin = values[rows], origin._replace(positions=positions, total=len(lines))
    if options.prices:
        values, index = to_returns(values, options.prices, notes), index[1:]
        origin = origin.take(slice(1, None))
    else:
        note_levels(values, notes)
    return pd.DataFrame(values, index, [names[column] for column in kept], copy=False), origin


def arrange_rows(
    grid: Grid,
    names: list[Hashable],
    roles: dict[int, str],
    kept: list[int],
    known: tuple[list[int], list[int]],
    options: Shaping,
    notes: list[str],
) -> tuple[np.ndarray | slice, pd.Index, Origin]:
    """The rows in time order; and in that order, their index and what else is known of them."""
    chooser = Chooser(names)
    settled = {j for item in as_items(options.exclude) for j in chooser.find(item)}
    labels = {j: role for j, role in roles.items() if j not in settled.union(*known)}
    if options.columns is None:
        check_long_format(grid, names, labels, kept, notes)
    dating = find_dating(grid, roles)
    rows = time_order(grid, roles, dating, options.order, options.prices, notes)
    if options.prices:
        refuse_stacked_assets(grid, labels, dating)
    index = row_labels(grid, roles, dating)
    described = read_known(grid, names, roles, known, options, notes)
    origin = Origin(
        np.arange(len(index)), len(index), _matching_labels(grid, roles, index), described
    )
    return rows, index[rows], origin.take(rows)


def _matching_labels(grid: Grid, roles: dict[int, str], index: pd.Index) -> pd.Index | None:
    """The labels by which a second file is matched. Unlike an index, they may repeat."""
    if not isinstance(index, pd.RangeIndex):
        return index
    column = next((j for j, role in roles.items() if role in (IDENTIFIERS, DATES)), None)
    return None if column is None else pd.Index(grid.labels(column), name=grid.names[column])


def choose_variables(
    grid: Grid, roles: dict[int, str], options: Shaping, notes: list[str]
) -> tuple[list[Hashable], list[int]]:
    """Every column's name, and the positions of the variables."""
    skip = int(grid.flipped)  # a transposed grid starts with the old header
    names = column_names(grid, notes)
    fields = _name_by_asset(names, options, notes) if options.prices else set()
    kept = [j + skip for j in select(names[skip:], options.columns, options.exclude, notes)]
    exog, groups = find_known(names, options, skip)
    taken = fields.union(exog, groups)
    kept = [column for column in kept if column not in taken]
    # A column that is asked for by name is a variable, whatever it looks like.
    chooser = Chooser(names[skip:] if options.columns is not None else [])
    named = {j + skip for item in as_items(options.columns) for j in chooser.named(item)}
    aside = {j: roles[j] for j in kept if j in roles and (j not in named or roles[j] == EMPTY)}
    shown = {j: role for j, role in aside.items() if role != EMPTY or grid.names[j] != ""}
    notes += describe_roles(shown, names)
    kept = [column for column in kept if column not in aside]
    if not kept:
        found = " ".join(describe_roles(aside, names))
        raise ValueError(f"no column of numbers is left to use. {found}".strip())
    return names, kept


def _name_by_asset(names: list[Hashable], options: Shaping, notes: list[str]) -> set[int]:
    """Rename the closing prices in a table of quotes, and give the columns of its other fields."""
    assets, chooser = closing_prices(names), Chooser(names)
    fields = {column for column, asset in assets.items() if asset is None}
    if not fields or any(map(chooser.find, as_items(options.columns))):
        return set()
    closes = [column for column in assets if column not in fields]
    notes.append(
        f"Took the closing prices, {name_some(names[j] for j in closes)}, and set aside the "
        "other fields. To take others, name them in the columns option."
    )
    for column in closes:
        names[column] = assets[column]
    return fields


def column_names(grid: Grid, notes: list[str]) -> list[Hashable]:
    """A different name for each column: its number, if it has none."""
    numbers = range(1 - grid.flipped, len(grid.names) + 1)
    return make_unique(
        [j if name == "" else name for j, name in zip(numbers, grid.names, strict=False)], notes
    )


def _transpose(grid: Grid, options: Shaping, notes: list[str]) -> tuple[Grid, Shaping]:
    roles = find_roles(grid)
    heads = column_names(grid, [])
    # Annotations, such as a marker's position, are columns of the file: exclude takes those too.
    chooser = Chooser(grid.names)
    items = {item: chooser.find(item) for item in as_items(options.exclude)}
    items = {item: [] if item.isdecimal() else found for item, found in items.items()}
    dropped = {column for found in items.values() for column in found}
    options = replace(options, exclude=[item for item, found in items.items() if not found])
    if dropped:
        notes.append(f"Left out, as asked: {name_some(heads[j] for j in sorted(dropped))}.")
    notes += describe_roles({j: role for j, role in roles.items() if j not in dropped}, heads)
    label = next((column for column, role in roles.items() if role != EMPTY), None)
    names: list[Hashable] = [""] * len(grid.values) if label is None else [*grid.labels(label)]
    columns = [j for j in range(len(heads)) if j not in roles and j not in dropped]
    if not columns:
        raise ValueError("no column of numbers is left to use")
    notes.append("Transposed: each row of the file is a variable, called a column from here on.")
    return grid.transposed(columns, names), options


def _drop_empty_rows(grid: Grid, kept: list[int], notes: list[str]) -> tuple[Grid, np.ndarray]:
    """The variables' values without the empty rows, and a note of the other missing cells."""
    # Neighbouring columns need no copy.
    is_run = kept == list(range(kept[0], kept[-1] + 1))
    values = grid.values[:, slice(kept[0], kept[-1] + 1) if is_run else kept]
    keep = ~np.isnan(values).all(axis=1)
    if not keep.any():
        raise ValueError("every value is missing")
    if not keep.all():
        unit = "column" if grid.flipped else grid.unit
        notes.append(f"Set aside {unit}(s) {name_some(grid.lines[~keep])}, with no values.")
        grid, values = grid.take_rows(keep), values[keep]
    if (missing := np.isnan(values)).any():
        row, column = divmod(int(missing.argmax()), len(kept))
        place = grid.place(row, kept[column])
        notes.append(f"{missing.sum():,} cell(s) are missing, the first at {place}.")
    return grid, values
