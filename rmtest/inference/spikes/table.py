"""The table of a count, and what to say about its components."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rmtest.inference.calibration import Calibrated
from rmtest.inference.spikes.components import Found
from rmtest.inference.spikes.gaps import effective_number
from rmtest.tools.linalg import squared
from rmtest.tools.matrix import name_some

# A component rests on a few variables or rows below this effective number, and a quarter of all.
_FEW = 3.5
_MOST_NAMED = 5


def count_table(
    outcomes: Sequence[Calibrated],
    gap_pvalues: np.ndarray,
    values: np.ndarray,
    nvars: int,
    found: Found,
    unit: float,
) -> pd.DataFrame:
    """A row for each step. `values` are ordinary PCA's, over their mean, which is `unit`."""
    strength, vectors, scores = found.strength, found.components.vectors, found.scores

    def padded(column: np.ndarray) -> np.ndarray:
        return np.r_[column, np.full(len(outcomes) - len(column), np.nan)]

    def breadths(columns: np.ndarray | None) -> np.ndarray:
        return padded(np.empty(0) if columns is None else effective_number(squared(columns)))

    columns = {
        "eigenvalue": values[: len(outcomes)] * unit,
        "variance_share": values[: len(outcomes)] / nvars,
        "statistic": [outcome.statistic for outcome in outcomes],
        "pvalue": [outcome.pvalue for outcome in outcomes],
        "population_eigenvalue": padded(strength.estimate * unit),
        "lower": padded(strength.lower * unit),
        "upper": padded(strength.upper * unit),
        "overlap": padded(found.overlap),
        "log_pvalue": [outcome.log_pvalue for outcome in outcomes],
        "pvalue_is_bound": [outcome.is_bound for outcome in outcomes],
        "critical_value": [float(outcome.isf(np.array([0.05]))[0]) for outcome in outcomes],
        "variance": padded(found.components.values * unit),
        "gap_pvalue": gap_pvalues,
        "effective_variables": breadths(vectors),
        "effective_rows": breadths(scores),
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(outcomes) + 1, name="component"))


def narrow_notes(found: Found, columns: pd.Index, rows: pd.Index | None) -> list[str]:
    """Name the few variables, or rows, that carry a component."""
    sides: list[tuple[str, Any, Any]] = [("variable", found.components.vectors, columns)]
    notes = []
    for kind, vectors, labels in [*sides, ("row", found.scores, rows)]:
        if vectors is None:
            continue
        weights = squared(vectors)
        breadths = effective_number(weights)
        narrow = np.flatnonzero(breadths < min(_FEW, len(weights) / 4))
        named = [
            f"PC{at + 1} on {name_some(_heaviest(weights[:, at], labels, breadths[at]))}"
            for at in narrow[:_MOST_NAMED]
        ]
        if len(narrow) > _MOST_NAMED:
            named.append(f"and {len(narrow) - _MOST_NAMED} more")
        if named:
            notes.append(f"Components that rest on three {kind}s or fewer: {'; '.join(named)}.")
    return notes


def pca_notes(found: Found) -> list[str]:
    """Where the tested components part from those of ordinary PCA."""
    if not len(found.components.values):
        return [] if found.matches_pca else ["The leading components of ordinary PCA are not real."]
    notes = []
    if not found.matches_pca:
        notes.append(
            "The leading components of ordinary PCA are not the real ones. Its eigenvalues are "
            "shown for comparison; the variances, loadings and scores are the tested components'."
        )
    if found.n_outlying:
        notes.append(f"The variances and loadings leave out {found.n_outlying:,} outlying row(s).")
    return notes


def _heaviest(weights: np.ndarray, labels: pd.Index, breadth: float) -> list[Any]:
    heaviest = np.argsort(-weights, kind="stable")[: round(breadth)]
    heaviest = heaviest[weights[heaviest] > weights.max() / 4]
    names = labels.astype(str) if isinstance(labels, pd.DatetimeIndex) else labels
    return list(names[heaviest].tolist())
