"""The linear algebra of quadratic problems, on the scale of correlations."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import linalg, optimize

from rmtest.tools.matrix import name_some

# A variable of which the others leave less than this share of variance is their combination.
_RANK_TOLERANCE = 1e-11
_NEGATIVE_TOLERANCE = 1e-8
_CONSTRAINT_TOLERANCE = 1e-12
_FEASIBILITY_TOLERANCE = 1e-9
_REMEDY = (
    "Drop the redundant columns, use more rows, or use a shrinkage estimator "
    "such as rmtest.covariance.NonlinearShrinkage"
)


class SingularMatrixError(ValueError):
    """A covariance matrix has no inverse."""


class Factor:
    """A pivoted Cholesky factor of a positive semi-definite matrix."""

    def __init__(self, matrix: np.ndarray, labels: pd.Index) -> None:
        variances = np.diagonal(matrix)
        if (variances <= 0).any():
            fault = "not positive definite" if (variances < 0).any() else "singular"
            raise SingularMatrixError(
                f"the matrix is {fault}: column(s) {name_some(labels[variances <= 0])} have no "
                "positive variance. Drop them"
            )
        self.labels = labels
        self.scale = np.sqrt(variances)
        correlation = matrix / self.scale / self.scale[:, None]
        upper, pivots, self.rank, _ = linalg.lapack.dpstrf(correlation, tol=_RANK_TOLERANCE)
        self.order = pivots - 1
        self.upper = np.triu(upper[: self.rank])
        rest, tail = self.order[self.rank :], self.upper[:, self.rank :]
        unexplained = correlation[np.ix_(rest, rest)] - tail.T @ tail
        if (np.abs(unexplained) > _NEGATIVE_TOLERANCE).any():
            raise ValueError(
                "the matrix is not positive definite: it has a negative eigenvalue, so some "
                "combination has a negative variance. Rounded entries and pairwise deletion "
                "can cause this; estimate the matrix from complete rows"
            )

    def singular(self) -> SingularMatrixError:
        """The error that describes a deficient rank."""
        return SingularMatrixError(
            f"the covariance matrix is singular: its rank is {self.rank} for {len(self.order)} "
            f"variables, and column(s) {name_some(self.labels[np.sort(self.order[self.rank :])])} "
            "are linear combinations of the others. The cause is duplicated or dependent "
            f"columns, or no more rows than variables. {_REMEDY}"
        )

    def risk(self, weights: np.ndarray) -> np.ndarray:
        """sqrt(w'Sw) for each column of `weights`."""
        return np.linalg.norm(self.upper @ (weights.T * self.scale).T[self.order], axis=0)

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """R^-T columns, where R'R is the matrix."""
        if self.rank < len(self.order):
            raise self.singular()
        scaled = (columns.T / self.scale).T
        return linalg.solve_triangular(self.upper, scaled[self.order], trans="T")

    def unwhiten(self, columns: np.ndarray) -> np.ndarray:
        """R^-1 columns."""
        solved = np.empty_like(columns)
        solved[self.order] = linalg.solve_triangular(self.upper, columns)
        return (solved.T / self.scale).T


def independent_constraints(
    rows: np.ndarray, bounds: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Equivalent constraints of full rank. `bounds` has a column for each problem."""
    lengths = np.linalg.norm(rows / scale, axis=1, keepdims=True)
    empty = lengths == 0
    lengths[empty] = 1
    left, values, right = np.linalg.svd(rows / scale / lengths, full_matrices=False)
    kept = values > _CONSTRAINT_TOLERANCE
    bounds = bounds / lengths
    reachable = left[:, kept].T @ bounds
    miss = np.abs(bounds - left[:, kept] @ reachable)
    slack = _FEASIBILITY_TOLERANCE * np.linalg.norm(bounds, axis=0)
    conflict = np.where(empty, bounds != 0, miss > slack).any(axis=1)
    if conflict.any():
        raise ValueError(
            f"the constraints are infeasible: no weights satisfy row(s) "
            f"{name_some(np.flatnonzero(conflict))} of A w = b at once. Drop or correct one"
        )
    return right[kept] * scale, reachable / values[kept, None]


def constrained_minimum(
    factor: Factor, rows: np.ndarray, bounds: np.ndarray, linear: np.ndarray
) -> np.ndarray:
    """Minimise w'Sw + linear'w under independent constraints, for each column of `bounds`."""
    free = -factor.whiten(linear)[:, None] / 2
    basis, triangle = np.linalg.qr(factor.whiten(rows.T))
    step = linalg.solve_triangular(triangle, bounds, trans="T") - basis.T @ free
    return factor.unwhiten(free + basis @ step)


def minimum_variance_weights(factor: Factor, long_only: bool) -> np.ndarray:
    """The weights of least variance that sum to one."""
    if long_only:
        direction = _long_direction(factor)
    else:
        direction = factor.unwhiten(factor.whiten(np.ones(len(factor.order))))
    return direction / direction.sum()


def _long_direction(factor: Factor) -> np.ndarray:
    # Over v >= 0, v'Sv + (1'v - 1)^2 is least at a multiple of the optimum. That is a
    # non-negative least-squares problem, which an active-set method solves exactly.
    scale = factor.scale[factor.order]
    system = np.vstack([factor.upper, scale.min() / scale])
    target = np.r_[np.zeros(factor.rank), 1.0]
    solution, residual = optimize.nnls(system, target, maxiter=30 * len(scale))
    if factor.rank < len(scale) and residual**2 < _RANK_TOLERANCE:
        raise factor.singular()
    direction = np.empty_like(solution)
    direction[factor.order] = solution / scale
    return direction
