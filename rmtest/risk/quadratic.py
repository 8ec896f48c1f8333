"""Quadratic problems under equality constraints."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rmtest.risk.error import EstimationError, estimation_error
from rmtest.risk.inputs import (
    as_covariance,
    as_finite,
    as_rows,
    as_symmetric,
    as_vector,
    label_weights,
)
from rmtest.risk.solvers import Factor, constrained_minimum, independent_constraints
from rmtest.tools.matrix import LabelledMatrix, read_only

if TYPE_CHECKING:
    from rmtest.tools.summary import Summary


@dataclass(frozen=True, eq=False)
class QuadraticSolution:
    """The minimum of ``w' matrix w + linear' w + constant`` subject to ``A w = b``.

    Attributes
    ----------
    weights : ndarray or Series
    cost : float
        The objective at `weights`. For an estimated matrix it is too low.
    constraints : int
        The number of independent constraints.
    matrix, linear, constant, A, b
        The problem.
    """

    weights: Any
    cost: float
    constraints: int
    matrix: LabelledMatrix = field(repr=False)
    linear: np.ndarray = field(repr=False)
    constant: float = field(repr=False)
    A: np.ndarray = field(repr=False)
    b: np.ndarray = field(repr=False)

    def q0(self, matrix: Any, linear: Any = None, constant: float | None = None) -> float:
        """The root of the true cost of these weights over that of the true optimum.

        The arguments are the true terms; `linear` and `constant` default to this problem's.
        """
        values = as_covariance(matrix, "matrix", self.matrix)
        linear = self.linear if linear is None else as_vector(linear, "linear", self.matrix)
        constant = self.constant if constant is None else constant
        best = solve_quadratic(values, linear, constant, A=self.A, b=self.b)
        if best.cost <= 0:
            raise ValueError(
                f"q0 is a ratio of costs, so the true optimum must cost more than 0, "
                f"not {best.cost:.4g}: give the constant term of the objective"
            )
        gap = np.asarray(self.weights) - best.weights
        return math.sqrt(1 + gap @ values @ gap / best.cost)

    def estimation_error(self, nobs: int) -> EstimationError:
        """The law of q0, if the objective is a sample variance over `nobs` Gaussian rows.

        That covers minimum variance under any fixed constraints, index tracking and the
        slopes of a regression. It does not cover a linear term that is known, not estimated.
        """
        return estimation_error(nobs, len(self.weights), constraints=self.constraints)

    def to_frame(self) -> pd.DataFrame:
        """The weights, a row a variable."""
        return pd.DataFrame({"weight": np.asarray(self.weights)}, self.matrix.columns)

    def summary(self) -> Summary:
        """The cost and the weights."""
        from rmtest.tools.summary import Summary

        facts = {"Variables": len(self.weights), "Constraints": self.constraints, "Cost": self.cost}
        note = "If the matrix is an estimate, the true cost of these weights tends to be higher."
        return Summary("Quadratic problem", facts, {"": self.to_frame()}, [note])

    def plot(self, ax: Any = None) -> Any:
        """Draw the weights on `ax`, and return the axes. It needs matplotlib."""
        from rmtest import graphics

        return graphics.plot_result(self, ax=ax)

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def solve_quadratic(
    matrix: Any, linear: Any = None, constant: float = 0.0, *, A: Any = None, b: Any = None
) -> QuadraticSolution:
    """Minimise ``w' matrix w + linear' w + constant`` subject to ``A w = b``.

    Minimum variance has a row of ones in `A`. Regression has ``linear = -2 cov(x, y)`` and
    ``constant = var(y)``.

    Parameters
    ----------
    matrix : array or DataFrame
        Symmetric and positive definite.
    linear : array or Series, optional
    constant : float
    A : array, Series or DataFrame, optional
        A row a constraint. Redundant rows are allowed; contradictory ones are refused.
    b : float or array, optional
        A value for each row of `A`.

    Returns
    -------
    QuadraticSolution

    See Also
    --------
    estimation_error : The law of q0, and its source.

    Examples
    --------
    >>> solution = solve_quadratic([[1, 0], [0, 4]], A=[1, 1], b=1)
    >>> solution.weights
    array([0.8, 0.2])
    >>> round(solution.q0([[1, 0], [0, 1]]), 3)
    1.166
    """
    table = as_symmetric(matrix, "matrix")
    nvars = len(table.columns)
    linear = np.zeros(nvars) if linear is None else as_vector(linear, "linear", table)
    if as_finite(constant, "constant").ndim:
        raise ValueError("constant must be one number; pass constraints as A= and b=")
    if (A is None) != (b is None):
        raise ValueError("A and b go together: give both for the constraints A w = b, or neither")
    if isinstance(A, pd.DataFrame) and isinstance(b, pd.Series) and not A.index.equals(b.index):
        b = b.reindex(A.index)
    rows = np.empty((0, nvars)) if A is None else as_rows(A, "A", table)
    bounds = np.empty(0) if b is None else as_finite(b, "b").ravel()
    if len(bounds) != len(rows):
        raise ValueError(f"A has {len(rows)} row(s) but b has {len(bounds)} value(s)")
    factor = Factor(table.values, table.columns)
    independent, targets = independent_constraints(rows, bounds[:, None], factor.scale)
    weights = constrained_minimum(factor, independent, targets, linear)[:, 0]
    return QuadraticSolution(
        weights=label_weights(weights, table),
        cost=float(weights @ table.values @ weights + linear @ weights + constant),
        constraints=len(independent),
        matrix=table,
        linear=read_only(linear),
        constant=float(constant),
        A=read_only(rows),
        b=read_only(bounds),
    )
