"""Series that wander, which look related to any others that do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rmtest.inference.comparing.rows import Rows, normalised_rows, plain_rows
from rmtest.inference.noise import constants
from rmtest.tools.linalg import adjoint, orthonormal, sum_squares, top_singular_vectors

_LEADING, _ROWS_PER_COMPONENT = 10, 10
_LEAST_KEPT = 1 / 3
_LONGEST_BRIDGE = 3
_UNIT_ROOT = 0.9
# By chance alone, the most persistent combination of a few series has about 0.45.
_SLOW = 0.7


def need_differences(values: np.ndarray, design: np.ndarray, sets: Sequence[slice]) -> bool:
    """Whether each set has a unit root, and no column has too few neighbouring cells."""
    observed = ~np.isnan(values)
    changes = (observed[1:] & observed[:-1]).sum(axis=0)
    if (changes < _LEAST_KEPT * observed.sum(axis=0)).any():
        return False
    return all(_persistence(values[:, part], design) > _UNIT_ROOT for part in sets)


def differenced_rows(values: np.ndarray, design: np.ndarray, sets: Sequence[slice]) -> Rows:
    """Normalise each row's change. A filter would partly undo that, so none is fitted."""
    changes = np.hstack([np.ones((len(design) - 1, 1)), np.diff(design, axis=0)])
    sizes = np.linalg.norm(changes, axis=0)
    changes = orthonormal(changes[:, sizes > constants.PRECISION**2])
    rows = normalised_rows(np.diff(values, axis=0), changes, None, False, sets)
    treatment = replace(rows.treatment, differenced=True)
    return replace(rows, positions=rows.positions + 1, treatment=treatment, serial=True)


def need_cosines(rows: Rows, predictors: np.ndarray) -> bool:
    """Whether the predictors, and what they leave of the responses, move too slowly for any runs.

    Differences would not do, since they cannot show a trend.
    """
    pairs = (predictors, rows.design), (rows.filled(), np.hstack([rows.design, predictors]))
    return all(_persistence(values, design) > _SLOW for values, design in pairs)


def _persistence(values: np.ndarray, design: np.ndarray) -> float:
    """The largest first autocorrelation of a column, or of a combination of leading components.

    A pooled filter would not do: beside a stationary factor it leaves part of the trend in.
    """
    bridged = values.copy()
    for _ in range(_LONGEST_BRIDGE):
        bridged[1:] = np.where(np.isnan(bridged[1:]), bridged[:-1], bridged[1:])
    residuals = plain_rows(bridged, design).values
    count = min(_LEADING, max(len(values) // _ROWS_PER_COMPONENT, 1), values.shape[1])
    components = orthonormal(residuals @ top_singular_vectors(residuals, count)[1])
    changes = np.diff(components, axis=0)
    least = np.linalg.eigvalsh(adjoint(changes) @ changes).min(initial=2)
    steps = sum_squares(np.diff(residuals, axis=0), 0)[residuals.any(axis=0)] / len(values)
    return float(1 - steps.min(initial=least) / 2)
