"""Each leading component's variance on rows that did not choose its direction."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from rmtest.auditing.excerpt import Excerpt, UnsupportedError
from rmtest.robust import EllipsoidBody, SlabBody
from rmtest.spectrum import Spectrum, products
from rmtest.tools.linalg import top_eigenpairs

FOLDS = 5
#: The fewest rows that give each set enough blocks for a 95% interval.
LEAST_ROWS = 56
_BODIES = {"slab": SlabBody, "median_of_means": EllipsoidBody}
COLUMNS = (
    *("eigenvalue", "held_out"),
    *(name + end for name in _BODIES for end in ("", "_lower", "_upper")),
)


def component_variances(
    spectrum: Spectrum, excerpt: Excerpt, count: int, alpha: float, seed: int
) -> pd.DataFrame:
    """The correlation eigenvalues, beside three estimates from held-out scores."""
    if spectrum.beta == 2:
        raise UnsupportedError("the slab and median-of-means sets need real data")
    if len(excerpt.rows) < LEAST_ROWS:
        raise UnsupportedError(
            f"the blocks need at least {LEAST_ROWS} rows; there are {len(excerpt.rows)}"
        )
    eigenvalues = spectrum.correlation_eigenvalues
    count = min(count, int((eigenvalues > 1e-9).sum()))
    scores = held_out_scores(spectrum, excerpt, count, seed)
    columns = [eigenvalues[:count], scores.var(axis=0, ddof=1)]
    axes = np.eye(count)
    for kind in _BODIES.values():
        with warnings.catch_warnings(action="error", category=UserWarning):
            try:
                body = kind(confidence=1 - alpha, rng=seed).fit(scores)
            except (UserWarning, ValueError) as error:
                raise UnsupportedError("the scores are constant in too many blocks") from error
        columns += [body.norm(axes) ** 2, *body.interval(axes)]
    index = pd.RangeIndex(1, count + 1, name="component")
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)), index)


def held_out_scores(spectrum: Spectrum, excerpt: Excerpt, count: int, seed: int) -> np.ndarray:
    """Each row of the excerpt along the leading eigenvectors of the rows outside its fold."""
    sample, gram = excerpt.sample, spectrum.gram(standardize=True)
    project: Callable[[np.ndarray, int], np.ndarray] = partial(_project_wide, gram)
    if sample.tall:
        rows = np.nan_to_num((excerpt.values - sample.mean) / sample.sd)
        rows *= products.column_factors(sample, standardize=True)
        project = partial(_project_tall, gram, rows, sample.nobs)
    folds = np.random.default_rng(seed).permutation(len(excerpt.rows)) % FOLDS
    scores, first = np.empty((len(folds), count)), None
    for fold in range(FOLDS):
        held = folds == fold
        along = project(held, count)
        # One centre and one sign for all folds, or their differences would count as variance.
        along -= np.median(along[~held], axis=0)
        first = along if first is None else first
        scores[held] = along[held] * np.where((along * first).sum(axis=0) < 0, -1, 1)
    return scores * np.sqrt(sample.nobs - 1)


def _project_tall(
    gram: np.ndarray, rows: np.ndarray, nobs: int, held: np.ndarray, count: int
) -> np.ndarray:
    # The last row moves the centre to the mean of the rows that remain.
    removed = np.vstack([rows[held], rows[held].sum(axis=0) / np.sqrt(nobs - held.sum())])
    return rows @ top_eigenpairs(gram - removed.T @ removed, count)[1]


def _project_wide(gram: np.ndarray, held: np.ndarray, count: int) -> np.ndarray:
    across = gram[:, ~held]
    across = across - across.mean(axis=1, keepdims=True)
    across -= across[~held].mean(axis=0)
    values, vectors = top_eigenpairs(across[~held], count)
    return across @ vectors / np.sqrt(np.maximum(values, 1e-12))
