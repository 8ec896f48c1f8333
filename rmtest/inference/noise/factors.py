"""A low-rank signal in weighted and scaled cells, and the least-squares steps that improve it.

Only the residuals are winsorised and everything else is linear, so k factors stay k factors.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rmtest.inference.margins import winsorise
from rmtest.inference.noise import constants
from rmtest.inference.shuffles import single
from rmtest.simulate.ensembles import gaussian_entries
from rmtest.tools.blocks import Block, BlockTable, Sums
from rmtest.tools.linalg import add_product, adjoint, orthonormal, product, sum_squares


@dataclass(frozen=True, eq=False)
class Fit:
    """The residuals are ``(values - scores @ loadings*) * weights / scales``, winsorised.

    The first `n_regressors` scores are known, and so are the next `n_known` loadings. The other
    `rank` pairs are the factors. `limit` is about `level`, in units of `scales`. `tilt` holds
    each column's skewness correction, and the mean of its corrected squares. `last_step` is the
    latest change in the log variances. `skew` is each column's one-sidedness; a filter hides that,
    so `least_skew` keeps what it was before.
    """

    scores: np.ndarray
    loadings: np.ndarray
    n_regressors: int
    n_known: int
    weights: np.ndarray
    scales: np.ndarray
    level: float
    limit: np.ndarray
    tilt: np.ndarray
    weighs_rows: bool
    reliability: float = 0.0
    last_step: np.ndarray | float = 0.0
    skew: np.ndarray | float = 0.0
    least_skew: np.ndarray | float = 0.0

    @property
    def factors(self) -> slice:
        return slice(self.n_regressors + self.n_known, None)

    @property
    def rank(self) -> int:
        return self.scores[:, self.factors].shape[1]

    @property
    def winsorises(self) -> bool:
        return self.level < constants.PRECISION**-2

    @property
    def fitted_scores(self) -> np.ndarray:
        """The positions of the scores that are estimated."""
        return np.arange(self.n_regressors, self.scores.shape[1])

    @property
    def fitted_loadings(self) -> np.ndarray:
        """The positions of the loadings that are estimated."""
        return np.r_[: self.n_regressors, self.factors.start : self.scores.shape[1]]

    @property
    def row_directions(self) -> np.ndarray:
        """What the fit takes out of each column of residuals."""
        return self.scores[:, self.fitted_loadings] * self.weights[:, None]

    @property
    def column_directions(self) -> np.ndarray:
        """What the fit takes out of each row of residuals."""
        return self.loadings[:, self.fitted_scores] / self.scales[:, None]

    def released(self, rows: np.ndarray) -> Fit:
        """The fit with no factor in these `rows`. If no weights can tame them, they are emptied."""
        scores, emptied = self.scores.copy(), rows & (not self.weighs_rows)
        scores[rows, self.factors] = 0
        weights = np.where(emptied, constants.PRECISION**2, self.weights)
        return replace(self, scores=scores, weights=weights)

    def signal(self, block: Block) -> np.ndarray:
        """The fitted values, in the table's units."""
        scores, loadings = self.scores[block.rows], self.loadings[block.columns]
        return product(single(scores), single(adjoint(loadings)))

    def errors(self, block: Block) -> np.ndarray:
        """The residuals before they are winsorised."""
        errors = block.values * single(self.weights[block.rows, None])
        errors *= single(1 / self.scales[block.columns])
        scores, loadings = self._scaled(block, slice(None))
        return block.masked(add_product(errors, -scores, loadings))

    def residuals(self, block: Block) -> np.ndarray:
        return winsorise(self.errors(block), single(self.limit[block.columns]))

    def normalized(self, block: Block) -> np.ndarray:
        """The factors plus the residuals. A missing cell holds its fitted value."""
        return add_product(self.residuals(block), *self._scaled(block, self.factors))

    def factor_gram(self) -> np.ndarray:
        """The columns' Gram matrix of the factors alone, in units of the noise."""
        scores, loadings = self._scaled_factors()
        return loadings @ (adjoint(scores) @ scores) @ adjoint(loadings)

    def weakest(self) -> float:
        """The smallest squared singular value of the factors, over the edge of the noise's."""
        scores, loadings = self._scaled_factors()
        values, vectors = np.linalg.eigh(adjoint(loadings) @ loadings)
        scores = scores @ (vectors * np.sqrt(values.clip(0)))
        edge = (len(scores) ** 0.5 + len(loadings) ** 0.5) ** 2
        return float(np.linalg.eigvalsh(adjoint(scores) @ scores)[0] / edge)

    def _scaled_factors(self) -> tuple[np.ndarray, np.ndarray]:
        scores, loadings = self.row_directions, self.column_directions
        return scores[:, self.n_regressors :], loadings[:, self.n_known :]

    def _scaled(self, block: Block, part: slice) -> tuple[np.ndarray, np.ndarray]:
        """The two matrices whose product is a part of the signal, in units of the noise."""
        scores = self.scores[block.rows, part] * self.weights[block.rows, None]
        loadings = self.loadings[block.columns, part] / self.scales[block.columns, None]
        return single(scores), single(adjoint(loadings))


class Projection(NamedTuple):
    """An orthonormal `basis`, on which each row or each column is regressed.

    `inverses` are those of its Gram matrix over the observed cells of the `patchy` lines. For the
    other lines, which have all their cells or nearly, the identity will do.
    """

    basis: np.ndarray
    patchy: np.ndarray
    inverses: np.ndarray

    @classmethod
    def onto(cls, directions: np.ndarray) -> Projection:
        """The projection of lines that have all their cells."""
        basis = orthonormal(directions)
        return cls(basis, np.empty(0, int), np.empty((0, basis.shape[1], basis.shape[1])))

    def sampling_errors(self, length: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the coefficients of `length` regressions of noise on the basis."""
        basis, patchy, inverses = self
        beta = 2 if np.iscomplexobj(basis) else 1
        # Turned to face fixed random vectors, the basis gives the same draw however it came.
        turn = np.linalg.qr(adjoint(basis) @ gaussian_entries(rng, basis.shape, beta))
        rotation = turn.Q * np.sign(turn.R.diagonal().real)
        noise = gaussian_entries(rng, (length, basis.shape[1]), beta)
        if len(patchy):
            roots = np.linalg.cholesky(adjoint(rotation) @ inverses @ rotation)
            noise[patchy] = np.einsum("ij,ikj->ik", noise[patchy], roots.conj())
        return noise @ adjoint(rotation)

    def grams(self, block: Block, by_row: bool) -> np.ndarray:
        """The block's part of the Gram matrix of each patchy line that crosses it."""
        lines, across = (block.rows, block.columns) if by_row else (block.columns, block.rows)
        observed = np.asarray(block.observed) if by_row else np.asarray(block.observed).T
        observed = observed[self.patchy[self._within(lines)] - lines.start].astype(np.float32)
        basis = single(self.basis[across])
        if len(observed) < basis.shape[1]:
            return (adjoint(basis) * observed[:, None]) @ basis
        return (observed @ _pairs(basis)).reshape(-1, basis.shape[1], basis.shape[1])

    def leverage_sums(self, block: Block) -> np.ndarray:
        """For a projection of the rows: each column's sum of leverages."""
        basis, within = single(self.basis[block.columns]), self._within(block.rows)
        patchy, whole = self.patchy[within] - block.rows.start, np.ones(len(block.values))
        whole[patchy] = 0
        sums = sum_squares(basis, 1) * block.observed_sums(single(whole[:, None]), False)[:, 0]
        if not len(patchy):
            return sums
        observed = np.asarray(block.observed)[patchy].astype(np.float32)
        inverses = observed.T @ self.inverses[within].reshape(len(patchy), -1)
        return sums + np.einsum("jk,jk->j", inverses, _pairs(basis).conj()).real

    def spent(self, n_lines: int) -> np.ndarray:
        """The degrees of freedom that the projection takes from each line."""
        spent = np.full(n_lines, float(self.basis.shape[1]))
        spent[self.patchy] -= constants.PRECISION * np.einsum("ijj->i", self.inverses).real
        return spent

    def _within(self, lines: slice) -> slice:
        return slice(*np.searchsorted(self.patchy, [lines.start, lines.stop]))


def _pairs(basis: np.ndarray) -> np.ndarray:
    """Each row of `basis` times its adjoint, flattened."""
    return (basis.conj()[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)


def patchy_lines(table: BlockTable, by_row: bool) -> np.ndarray:
    """The positions of the rows, or of the columns, that lack more than a few of their cells."""
    counts, length = table.counts[not by_row], table.shape[by_row]
    return np.flatnonzero(counts < (1 - constants.FEW_MISSING) * length)


def is_patchy(table: BlockTable) -> bool:
    """Whether any row or column lacks more than a few of its cells."""
    return bool(len(patchy_lines(table, by_row=True)) or len(patchy_lines(table, by_row=False)))


def short_gram(table: BlockTable, fit: Fit) -> np.ndarray:
    """The smaller Gram matrix of the normalised table."""
    tall = table.tall

    def visit(block: Block) -> Sums:
        values = fit.normalized(block)
        return Sums(whole=[adjoint(values) @ values if tall else values @ adjoint(values)])

    return table.sums(visit).whole[0]


def with_factors(table: BlockTable, fit: Fit, vectors: np.ndarray) -> Fit:
    """Replace the factors by the normalised table's part along eigenvectors of `short_gram`."""
    tall, vectors = table.tall, single(vectors)

    def visit(block: Block) -> Sums:
        values = fit.normalized(block)
        return Sums([values @ vectors]) if tall else Sums(columns=[adjoint(values) @ vectors])

    sums, kept = table.sums(visit), slice(fit.factors.start)
    scores, loadings = (sums.rows[0], vectors) if tall else (vectors, sums.columns[0])
    return replace(
        fit,
        scores=np.hstack([fit.scores[:, kept], scores / fit.weights[:, None]]),
        loadings=np.hstack([fit.loadings[:, kept], loadings * fit.scales[:, None]]),
    )


def regress(
    table: BlockTable, fit: Fit, by_row: bool, solved: bool = False
) -> tuple[Fit, Projection, float]:
    """Regress each row of residuals on the loadings, or each column on the scores.

    If the complete lines are `solved` already, there may be nothing to do. Returns the better
    fit, the projection, and the sum of squares that it gained.
    """
    directions = fit.column_directions if by_row else fit.row_directions
    projection = Projection.onto(directions)
    basis = projection.basis
    rounded, count = single(basis), basis.shape[1]
    patchy = patchy_lines(table, by_row) if count else np.empty(0, int)
    projection = projection._replace(patchy=patchy)
    if not count or (solved and not len(patchy)):
        return fit, projection, 0.0

    def visit(block: Block) -> Sums:
        residuals, at = fit.residuals(block), block.columns if by_row else block.rows
        sums = [(residuals if by_row else adjoint(residuals)) @ rounded[at]]
        if len(patchy):
            sums.append(projection.grams(block, by_row))
        return Sums(sums) if by_row else Sums(columns=sums)

    products, *grams = table.sums(visit)[0 if by_row else 1]
    steps = products.copy()
    if grams:
        inverses = _inverses(grams[0])
        projection = projection._replace(inverses=inverses)
        steps[patchy] = np.einsum("ij,ijk->ik", products[patchy], inverses)
    gain = float(np.vdot(products, steps).real)
    # From the orthonormal basis back to the directions, whatever their units.
    lengths = np.maximum(np.sqrt(sum_squares(directions, 0)), 1e-300)
    along = adjoint(basis) @ directions / lengths
    invert = np.linalg.inv if count == len(lengths) else np.linalg.pinv
    steps = steps @ (adjoint(invert(along)) / lengths)
    scores, loadings = fit.scores.copy(), fit.loadings.copy()
    if by_row:
        scores[:, fit.fitted_scores] += steps / fit.weights[:, None]
    else:
        loadings[:, fit.fitted_loadings] += steps * fit.scales[:, None]
    return replace(fit, scores=scores, loadings=loadings), projection, gain


def _inverses(grams: np.ndarray) -> np.ndarray:
    """Lines that lack the same cells have one Gram matrix, so it is inverted once."""
    count = grams.shape[1]
    # The diagonal alone would not tell the two halves of a balanced dummy apart.
    entries = np.hstack([grams.diagonal(0, 1, 2), grams[:, 0], grams[:, -1]]).real
    keys = entries @ np.log(np.arange(3 * count) + np.pi)
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    # A nearly singular matrix would magnify the asymmetry that rounding left in it.
    hermitian = (grams[first] + adjoint(grams[first])) / 2
    return np.linalg.inv(hermitian + single(constants.PRECISION * np.eye(count)))[inverse]
