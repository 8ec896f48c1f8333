"""Fitting factors to rows that have missing cells."""

from __future__ import annotations

import numpy as np

from rmtest.simulate.ensembles import gaussian_entries
from rmtest.tools.linalg import adjoint, squared

_RIDGE = 1e-6


def row_fit(values: np.ndarray, observed: np.ndarray | None, basis: np.ndarray) -> np.ndarray:
    """Each row's least-squares fit on `basis`, from the cells that it has."""
    scores = values @ basis
    if observed is not None and basis.size:
        scores = np.linalg.solve(_row_grams(observed, basis).mT, scores[..., None])[..., 0]
    return scores @ adjoint(basis)


def row_residuals(values: np.ndarray, observed: np.ndarray | None, basis: np.ndarray) -> np.ndarray:
    """What `row_fit` leaves, with 0 in the missing cells."""
    if basis.shape[1] == 0:
        return values
    errors = values - row_fit(values, observed, basis)
    return errors if observed is None else errors * observed


def refill(
    errors: np.ndarray, observed: np.ndarray, basis: np.ndarray, share: np.ndarray, seed: int = 0
) -> np.ndarray:
    """Fit each incomplete row on `basis`, and give it back as much noise as that fit took.

    Rows with different gaps lose different directions, which would look like further factors.
    What is returned, in place, is exactly `basis` times scores, plus uncorrelated noise in the
    observed cells. Columns are scaled as if zeros filled their gaps, and `share` is how much of
    each is observed.
    """
    rows = np.flatnonzero(~observed.all(axis=1))
    root, rank, seen = np.sqrt(share), basis.shape[1], observed[rows]
    basis, given = basis * root[:, None], errors[rows] * root
    fitted = row_fit(given, seen, basis)
    left = (given - fitted) * seen
    level = np.sqrt(squared(left).sum() / max(seen.sum() - rank * len(rows), 1))
    beta = 2 if np.iscomplexobj(errors) else 1
    noise = gaussian_entries(np.random.default_rng(seed), (len(rows), rank, 1), beta)
    scores = np.linalg.solve(np.linalg.cholesky(_row_grams(seen, basis)).mT, noise)[..., 0]
    errors[rows] = (fitted + left + level * (scores @ adjoint(basis)) * seen) / root
    return errors


def _row_grams(observed: np.ndarray, basis: np.ndarray) -> np.ndarray:
    rank = basis.shape[1]
    products = (basis.conj()[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)
    return (observed @ products).reshape(-1, rank, rank) + _RIDGE * np.eye(rank)
