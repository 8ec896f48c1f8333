"""The rank of two sets' cross-covariance, from each pair of columns over the rows that it has.

Cells that were predicted, or left at 0, would carry one correlation into several directions.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rmtest.inference.calibration import Calibrated, Resampling, calibrate, least_deviation
from rmtest.inference.comparing.rows import Rows
from rmtest.inference.noise import constants
from rmtest.inference.shuffles import random_signs, single
from rmtest.tools.linalg import adjoint, largest_eigenvalues, short_gram

_FEW_PAIRS = 0.05


def pairwise_steps(
    rows: Rows, sets: tuple[slice, slice], runs: np.ndarray, resampling: Resampling
) -> Callable[[int], Calibrated]:
    """A test of the singular value after any count, by random signs for the `runs` of rows."""
    cells = single(rows.observed * rows.weights[:, None] / np.linalg.norm(rows.weights))
    first, second = (rows.values[:, at] for at in sets)
    in_first, in_second = (cells[:, at] for at in sets)
    shares = np.maximum(in_first.T @ in_second, _FEW_PAIRS)
    one, two = _sphering(first), _sphering(second)
    left, sizes, right = np.linalg.svd(adjoint(one) @ (adjoint(first) @ second / shares) @ two)
    from_one, from_two = adjoint(np.linalg.inv(one)), np.linalg.inv(two)
    first, second = single(first), single(second)
    labels, dof = np.unique(runs, return_inverse=True)[1], len(runs) - rows.design.shape[1]
    source = f"random sign flips of {rows.describe(runs)}"

    def step(count: int) -> Calibrated:
        counted = single(from_one @ ((left[:, :count] * sizes[:count]) @ right[:count]) @ from_two)
        rest_one = single(adjoint(one @ left[:, count:]))
        rest_two = single(two @ adjoint(right[count:]))

        def draw(rng: np.random.Generator, size: int) -> np.ndarray:
            signs = random_signs(rng, (size, labels.max() + 1))[:, labels, None]
            errors = adjoint(first) @ (second * signs)
            # A pair's share of the rows varies too, and with it its share of what was counted.
            errors -= counted * (in_first.T @ (in_second * signs))
            # The data's rows lost the regressors, and the draws' did not.
            grams = short_gram(rest_one @ (errors / shares) @ rest_two)
            return largest_eigenvalues(grams) * len(runs) / (dof - count)

        resolution = least_deviation(len(rest_one), rest_two.shape[1])
        outcome = calibrate(
            float(sizes[count] ** 2), draw, source, resampling, cells.size, resolution=resolution
        )
        return outcome.with_power_tail(constants.TAIL_INDEX * dof)

    return step


def _sphering(values: np.ndarray) -> np.ndarray:
    """With a ridge, since the pairs' errors are as large in directions that hardly vary."""
    sizes, vectors = np.linalg.eigh(adjoint(values) @ values)
    ridge = max(np.median(sizes), constants.PRECISION * sizes[-1])
    return vectors / np.sqrt(sizes + ridge * np.sqrt(values.shape[1] / len(values)))
