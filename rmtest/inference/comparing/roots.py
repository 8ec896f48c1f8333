"""The canonical correlations of two sets of columns, and their null distributions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import fft

from rmtest.distributions import jacobi_max
from rmtest.inference.calibration import (
    Calibrated,
    Resampling,
    approximate,
    calibrate,
    least_deviation,
)
from rmtest.inference.noise import constants
from rmtest.inference.shuffles import random_signs, single
from rmtest.tools.linalg import (
    adjoint,
    largest_eigenvalues,
    orthonormal,
    squared,
    without_rows,
)

_NEAR_TIE = 0.3
# The normalised table is in single precision, which cannot tell less than this from nothing.
_ROUNDING = 1e-5


@dataclass(frozen=True, eq=False)
class Roots:
    """The squared canonical correlations, with each set's orthonormal variates and their weights.

    Both sets are residuals on the orthonormal `basis`.
    """

    values: np.ndarray
    variates: tuple[np.ndarray, np.ndarray]
    weights: tuple[np.ndarray, np.ndarray]
    basis: np.ndarray

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray, design: np.ndarray) -> Roots:
        basis = orthonormal(design)
        (one, to_one), (two, to_two) = (_sphered(x, basis) for x in (first, second))
        left, correlations, right = np.linalg.svd(adjoint(one) @ two)
        right = adjoint(right)
        values = np.minimum(correlations**2, 1)
        return cls(values, (one @ left, two @ right), (to_one @ left, to_two @ right), basis)

    @property
    def dof(self) -> int:
        return len(self.basis) - self.basis.shape[1]

    @cached_property
    def ranks(self) -> tuple[int, int]:
        return self.variates[0].shape[1], self.variates[1].shape[1]

    def in_cosines(self) -> Roots:
        """The same roots, with each row a cosine. Those of a random walk are independent."""
        one, two, basis = (fft.dct(x, axis=0, norm="ortho") for x in (*self.variates, self.basis))
        return replace(self, variates=(one, two), basis=basis)

    def exact(self, count: int) -> Calibrated:
        """Test the root after the first `count`, by the law of Gaussian rows."""
        beta = 2 if any(map(np.iscomplexobj, self.variates)) else 1
        shape = self.ranks[0] - count, self.ranks[1] - count, self.dof - self.ranks[1], beta
        return jacobi_calibrated(float(self.values[count]), shape)

    def flipped(
        self, count: int, runs: np.ndarray, units: str, resampling: Resampling
    ) -> Calibrated:
        """The same, by giving each of the `runs` of one set's rows a random sign.

        Each row keeps its own correlations and its size, which it may share with the other set.
        """
        wide, narrow = sorted(self.variates, key=lambda variates: -variates.shape[1])
        # The variates already counted join the regressors.
        others = single(adjoint(np.hstack([wide[:, count:], wide[:, :count], self.basis])))
        narrow, n_free = single(narrow[:, count:]), wide.shape[1] - count
        labels, identity = np.unique(runs, return_inverse=True)[1], np.eye(narrow.shape[1])

        def draw(rng: np.random.Generator, size: int) -> np.ndarray:
            signs = random_signs(rng, (size, labels.max() + 1))[:, labels, None]
            products = others @ (narrow * signs)
            across, taken = products[:, :n_free], products[:, n_free:]
            left = (1 + constants.PRECISION / 10) * identity - adjoint(taken) @ taken
            across = np.linalg.solve(np.linalg.cholesky(left), adjoint(across))
            return np.minimum(largest_eigenvalues(across @ adjoint(across)), 1)

        # Signs cannot vary a statistic that rests on one row, so there a near tie counts as one.
        leverage = max(squared(variates[:, count]).max() for variates in self.variates)
        margin = 1 + _NEAR_TIE * leverage**2
        # On the scale of Fisher's z, the draws have no upper bound to bend their tail.
        outcome = calibrate(
            float(_fisher(self.values[count])),
            lambda rng, size: _fisher(draw(rng, size)) * margin,
            f"random sign flips of {units}",
            resampling,
            others.size + narrow.size,
            resolution=least_deviation(n_free, narrow.shape[1]),
        )
        outcome = outcome.with_power_tail(constants.TAIL_INDEX * self.dof)
        return outcome.on_scale(lambda z: np.tanh(np.sqrt(np.maximum(z, 0))) ** 2)


def jacobi_calibrated(root: float, shape: tuple[int, int, int, int]) -> Calibrated:
    """Test a largest root, for the shape ``(nvars, df_hypothesis, df_error, beta)``."""
    log_pvalue = float(jacobi_max.logsf(min(root, 1 - 1e-15), *shape))

    def isf(tails: np.ndarray) -> np.ndarray:
        return jacobi_max.isf(tails, *shape)

    if jacobi_max.is_exact(*shape):
        return Calibrated(root, log_pvalue, False, isf, "the exact law of the largest root")
    return approximate(root, log_pvalue, isf, "the Tracy-Widom law of the largest root")


def _fisher(roots: np.ndarray) -> np.ndarray:
    return np.arctanh(np.sqrt(np.clip(roots, 0, 1 - constants.PRECISION**2))) ** 2


def _sphered(values: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis of the residuals on `basis`, and the weights that give it."""
    lengths = np.linalg.norm(values, axis=0).clip(1e-300)
    left, sizes, right = np.linalg.svd(without_rows(values / lengths, basis), full_matrices=False)
    kept = sizes > _ROUNDING * max(sizes[0], 1)
    return left[:, kept], adjoint(right[kept]) / sizes[kept] / lengths[:, None]
