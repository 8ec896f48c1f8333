"""The null distribution of any statistic of a table of noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from rmtest.inference.calibration import (
    Calibrated,
    Resampling,
    calibrate,
    edge_scale,
    least_deviation,
    tracy_widom_calibrated,
)
from rmtest.inference.noise import constants
from rmtest.inference.noise.draws import Permutations, SignFlips
from rmtest.inference.shuffles import single
from rmtest.simulate.ensembles import wishart
from rmtest.tools.blocks import Block, BlockTable, Sums
from rmtest.tools.linalg import (
    adjoint,
    deflate,
    largest_eigenvalues,
    orthonormal,
    squared,
    sum_squares,
)

#: Takes a stack of Gram matrices of trace 1, and gives a value for each.
Statistic = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Residuals:
    """The smaller Gram matrix of residuals, with trace 1, from which `basis` was projected off.

    `nrows` and `ncolumns` are the degrees of freedom that the fit left on each side, and `total`
    is the trace that the matrix had.
    """

    gram: np.ndarray
    basis: np.ndarray
    nrows: int
    ncolumns: int
    total: float = 1.0

    @property
    def beta(self) -> int:
        return 2 if np.iscomplexobj(self.gram) else 1

    def refitted(self, grams: np.ndarray) -> np.ndarray:
        """Take from Gram matrices what the fit took: `basis`, and the diagonal's freedom."""
        return self._with_diagonal(grams, self.gram.diagonal().real)

    def rescaled(self, grams: np.ndarray) -> np.ndarray:
        """The same for rows whose variances were not fitted: each moves towards the data's.

        A row that a wild cell has made long has long products too, so it is scaled as a whole.
        """
        own = self._diagonals(grams)
        own = np.maximum(own / own.sum(axis=1, keepdims=True), 1e-12)
        # Heavy tails and missing cells make the rows' variances differ more, in the draws too.
        bound = constants.UNEVEN_ROWS / len(self.gram) + 2 * own.std(axis=1, keepdims=True)
        wanted = own + (self.gram.diagonal().real - own).clip(-bound, bound)
        scales = single(np.sqrt(wanted.clip(0) / own))
        return self._with_diagonal(grams * scales[:, None] * scales[:, :, None], wanted)

    def _with_diagonal(self, grams: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        diagonals = self._diagonals(grams)
        traces = np.maximum(diagonals.sum(axis=1, keepdims=True), 1e-30)
        excess = (diagonals / traces - wanted) @ self._inverse_information
        grams = grams.copy()
        np.einsum("ijj->ij", grams)[:] -= single(excess * traces)
        return unit_trace(deflate(grams, single(self.basis)))

    def _diagonals(self, grams: np.ndarray) -> np.ndarray:
        """Those of the deflated matrices, which need not be formed twice."""
        basis = single(self.basis)
        along = grams @ basis
        inner = basis @ (adjoint(basis) @ along) - 2 * along
        return (grams.diagonal(0, 1, 2) + (inner * basis.conj()).sum(axis=2)).real

    def wishart(self, statistic: Statistic, resampling: Resampling, inflation: float) -> Calibrated:
        """Rank `statistic` among Wishart matrices whose entries' variance has this `inflation`."""
        side, length = len(self.gram), round(max(self.nrows, self.ncolumns) / inflation)

        def draw(rng: np.random.Generator, size: int) -> np.ndarray:
            return statistic(
                self.refitted(wishart(length, side, beta=self.beta, size=size, rng=rng))
            )

        observed = float(statistic(self.gram[None])[0])
        return calibrate(observed, draw, "simulated Wishart matrices", resampling, side**2)

    def tracy_widom(self, inflation: float) -> Calibrated:
        """Test the largest eigenvalue by its limit law, for entries of this `inflation`."""
        short, long = sorted((self.nrows, self.ncolumns))
        root = math.sqrt(short / long)
        diagonal = (
            self.gram.diagonal().real * short / np.maximum(1 - sum_squares(self.basis, 1), 1e-6)
        )
        shift = root * (inflation - 1) + (diagonal.var() - (3 - self.beta) / long) / root
        centre, scale = np.array(edge_scale(short, long, self.beta)) * (1 + shift) / (short * long)
        largest = float(largest_eigenvalues(self.gram[None])[0])
        return tracy_widom_calibrated(largest, centre, scale, self.beta)

    @cached_property
    def _inverse_information(self) -> np.ndarray:
        identity = np.eye(len(self.gram))
        information = squared(identity - self.basis @ adjoint(self.basis))
        return single(linalg.inv(information + constants.PRECISION * identity))


@dataclass(frozen=True, eq=False)
class Noise:
    """A table that is noise under the null hypothesis, and a way to `redraw` it.

    The table and each draw lose `row_basis` and `column_basis` before a statistic sees them.
    """

    table: BlockTable
    row_basis: np.ndarray
    column_basis: np.ndarray
    redraw: SignFlips | Permutations
    #: Whether a limit law may stand in for the draws, as far as the rows' dependence goes.
    independent: bool
    #: In a wide table, the variance of the error in the rows' fitted correlations.
    misfit: float

    @cached_property
    def coverage(self) -> np.ndarray:
        """The share of its cells that each line of the shorter side has."""
        return np.maximum(self.table.counts[self.table.tall], 1) / max(self.table.shape)

    @cached_property
    def residuals(self) -> Residuals:
        short = self.column_basis if self.table.tall else self.row_basis
        basis = orthonormal(short * np.sqrt(self.coverage)[:, None])
        gram = self._gram.astype(basis.dtype)
        gram, (n_rows, n_columns) = deflate(gram, basis), self.table.shape
        return Residuals(
            gram=unit_trace(gram),
            total=float(gram.trace().real),
            basis=basis,
            nrows=n_rows - self.row_basis.shape[1],
            ncolumns=n_columns - self.column_basis.shape[1],
        )

    def draws(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Gram matrices under the null, as `residuals.gram` is of the data."""
        seeds = rng.integers(2**63, size=size, dtype=np.uint64)
        batches, redraw = np.split(seeds, 1 if len(self.table.blocks) == 1 else size), self.redraw
        grams = self._grams(lambda block: (redraw(block, batch) for batch in batches))
        if isinstance(self.redraw, Permutations) and not self.table.tall:
            return self.residuals.rescaled(grams)
        if self.misfit and not self.table.tall:
            widening = math.sqrt(1 + self.misfit * self.table.shape[1])
            grams *= single(widening - (widening - 1) * np.eye(len(self.row_basis)))
            grams += self._shift
        return self.residuals.refitted(grams)

    def test(self, statistic: Statistic, resampling: Resampling) -> Calibrated:
        """Rank the residuals' `statistic` among those of draws."""
        short, long = sorted(self.table.shape)
        if short <= constants.LIMIT_SIDE and self._is_even(resampling):
            return self.residuals.wishart(statistic, resampling, self._products[0])
        outcome = calibrate(
            float(statistic(self.residuals.gram[None])[0]),
            lambda rng, size: statistic(self.draws(rng, size)),
            self.redraw.source,
            resampling,
            short * long,
            # On Dask each batch is a pass, so it holds as many draws as there is room for.
            batch_cells=None if len(self.table.blocks) == 1 else max(short**2 // 50, 40_000),
            # Where a few cells decide, all the draws agree, but not to more than sampling error.
            resolution=least_deviation(short, long),
        )
        return outcome.with_power_tail(constants.TAIL_INDEX * self.residuals.nrows)

    def largest(self, resampling: Resampling) -> Calibrated:
        """Test the largest eigenvalue."""
        if min(self.table.shape) > constants.LIMIT_SIDE and self._is_even(resampling):
            return self.residuals.tracy_widom(self._products[0])
        return self.test(largest_eigenvalues, resampling)

    @cached_property
    def _gram(self) -> np.ndarray:
        return self._grams(lambda block: [block.values[None]])[0]

    @cached_property
    def _shift(self) -> np.ndarray:
        """Rows that flip together keep their products. With this they do so after deflation too.

        Deflation spreads their dependence over other rows, where the flips would destroy it.
        """
        assert isinstance(self.redraw, SignFlips)
        together = self.redraw.row_labels[:, None] == self.redraw.row_labels
        basis, shift = single(self.residuals.basis), np.zeros_like(self._gram)

        def deflated(entries: np.ndarray) -> np.ndarray:
            shift[together] = entries
            return deflate(shift, basis)[together] + constants.LEAST_REMAINING * entries

        lost = deflate(self._gram * ~together, basis)[together]
        system = LinearOperator((len(lost), len(lost)), deflated, dtype=lost.dtype)
        solved, _ = cg(system, lost, rtol=constants.PRECISION, maxiter=constants.MOST_ROUNDS)
        shift[together] = solved
        return shift

    def _is_even(self, resampling: Resampling) -> bool:
        """Whether the table is so large and even that its draws are those of Gaussian noise."""
        large = math.prod(self.table.shape) > constants.LIMIT_CELLS
        if not (large and self.independent and resampling.n_resamples is None):
            return False
        return self._products[1] < constants.MOST_UNEVEN

    @cached_property
    def _products(self) -> tuple[float, float]:
        """The mean variance of the Gram entries over that of Gaussian noise, and its spread."""
        tall, (short, long) = self.table.tall, sorted(self.table.shape)
        picked = np.linspace(0, short - 1, min(short, constants.LIMIT_SIDE)).round().astype(int)
        scales = single(1 / self.coverage)

        def visit(block: Block) -> Sums:
            squares = squared(block.values if tall else block.values.T) * scales
            lines, some = squares.sum(axis=1, dtype=float), squares[:, picked]
            pairs = lines @ lines - sum_squares(squares, 1).sum(dtype=float)
            return Sums(whole=[pairs, squares.sum(axis=0, dtype=float), some.T @ some])

        pairs, totals, profile = self.table.sums(visit).whole
        profile = profile * (long / totals.mean() ** 2)
        uneven = np.sqrt(np.mean((profile[np.triu_indices(len(picked), 1)] - 1) ** 2))
        return long * pairs / (totals.sum() ** 2 - totals @ totals), float(uneven)

    def _grams(self, stacks: Callable[[Block], Iterable[np.ndarray]]) -> np.ndarray:
        """The Gram matrices of `stacks` of blocks, with the longer side's basis projected off."""
        tall = self.table.tall
        basis = single(self.row_basis if tall else self.column_basis)

        def visit(block: Block) -> Sums:
            grams, along = [], []
            for stack in stacks(block):
                stack = stack if tall else adjoint(stack)
                along.append(adjoint(basis[block.rows if tall else block.columns]) @ stack)
                grams.append(adjoint(stack) @ stack)
            return Sums(whole=[np.concatenate(grams), np.concatenate(along)])

        grams, along = self.table.sums(visit).whole
        grams -= adjoint(along) @ along
        if not self.table.complete:
            grams *= single(np.outer(self.coverage, self.coverage) ** -0.5)
        return grams


def unit_trace(grams: np.ndarray) -> np.ndarray:
    """Divide a matrix, or each of a stack, by its trace."""
    return grams / np.maximum(np.trace(grams, axis1=-2, axis2=-1).real, 1e-30)[..., None, None]
