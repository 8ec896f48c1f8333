"""Gauss-Legendre rules on [0, 1]."""

from __future__ import annotations

import functools

import numpy as np
from numpy.polynomial import legendre


@functools.cache
def gauss_rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights."""
    nodes, weights = legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


@functools.cache
def running_integral(count: int) -> np.ndarray:
    """The matrix from a function's weighted values at the nodes to its integral up to each."""
    nodes = 2 * gauss_rule(count)[0] - 1
    to_coefficients = (np.arange(count) + 0.5)[:, None] * legendre.legvander(nodes, count - 1).T
    return legendre.legvander(nodes, count) @ legendre.legint(to_coefficients, lbnd=-1)
