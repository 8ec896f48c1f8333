"""Fit a low-rank signal, a weight for each row and a noise scale for each column, in turn."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rmtest.inference.noise import constants
from rmtest.inference.noise.factors import Fit, Projection, regress, short_gram, with_factors
from rmtest.inference.shuffles import single
from rmtest.tools.blocks import Block, BlockTable, Sums
from rmtest.tools.linalg import (
    DENSE_SIDE,
    adjoint,
    orthonormal,
    squared,
    sum_squares,
    top_eigenpairs,
)


class Biwhitened(NamedTuple):
    """A fit, the regressions of its rows and of its columns, and each row's residual variance."""

    fit: Fit
    of_rows: Projection
    of_columns: Projection
    row_variances: np.ndarray
    settled: bool


class _ColumnSums(NamedTuple):
    """Of a column's errors x, before and after they are winsorised."""

    raw_sizes: np.ndarray
    signs: np.ndarray
    squares: np.ndarray
    signed_squares: np.ndarray
    cubes: np.ndarray
    unsigned_cubes: np.ndarray
    cells: np.ndarray
    leverage: np.ndarray


class _RowSums(NamedTuple):
    """Of a row's squares, of its tilted squares q and theirs, and of 1, E q and (E q)**2."""

    squares: np.ndarray
    tilted: np.ndarray
    tilted_squares: np.ndarray
    cells: np.ndarray
    expected: np.ndarray
    expected_squares: np.ndarray


def biwhiten(table: BlockTable, fit: Fit, rank: int, rounds: int | None = None) -> Biwhitened:
    """Improve `fit`, with `rank` factors, until it settles or for a few `rounds`."""
    n_rows, n_columns = table.shape
    freed = np.zeros(n_rows, bool)
    for done in range(rounds or constants.MOST_ROUNDS):
        previous = fit
        lone = _lone_rows(fit) & ~freed
        if lone.any():
            fit, freed = fit.released(lone), freed | lone
        solves = lone.any() or rank > fit.rank or (rank > 0 and not _refining_will_do(table, fit))
        if solves:
            fit = with_factors(table, fit, top_eigenpairs(short_gram(table, fit), rank)[1])
        solved = solves and not fit.n_known
        fit, of_rows, row_gain = regress(table, fit, by_row=True, solved=solved)
        fit, of_columns, column_gain = regress(table, fit, by_row=False)
        rows, columns = _measure(table, fit, of_rows)
        # Steps that have not settled by now are swinging.
        damping = 1 if done < constants.MOST_ROUNDS // 4 else 0.5
        fit = _with_scales(fit, columns, of_rows, of_columns, damping)

        dof = (rows.cells - of_rows.spent(n_rows)).clip(0) * one_minus_leverage(of_columns.basis)
        # A row that the filter predicts exactly is empty, and says nothing of any variance.
        empty = rows.squares < constants.PRECISION**2 * rows.squares.mean()
        dof[empty] = 0
        variances = _per_dof(rows.squares, dof) * ~empty
        if fit.weighs_rows:
            weights, reliability = _row_weights(fit.weights, rows, dof, n_columns)
            weights /= np.sqrt(np.average(variances * (weights / fit.weights) ** 2, weights=dof))
            variances *= (weights / fit.weights) ** 2
            fit = replace(fit, weights=weights, reliability=reliability)
        moves = (
            np.mean(np.log((fit.weights / previous.weights) ** 2) ** 2),
            np.mean(
                (
                    np.log((fit.scales / previous.scales) ** 2)
                    * one_minus_leverage(of_rows.basis) ** 2
                )
                ** 2
            )
            * n_rows,
            (row_gain + column_gain) / np.sqrt(n_rows * n_columns),
        )
        settled = np.isfinite(previous.limit).all() and max(moves) < constants.TOLERANCE**2
        if settled:
            break
    return Biwhitened(fit, of_rows, of_columns, variances, bool(settled))


def _lone_rows(fit: Fit) -> np.ndarray:
    """The rows that are taking a factor for themselves, as the row of a wild cell may."""
    n_rows = len(fit.weights)
    if not (fit.rank and fit.winsorises):
        return np.zeros(n_rows, bool)
    directions = fit.row_directions
    known = sum_squares(orthonormal(directions[:, : fit.n_regressors]), 1)
    leverage = sum_squares(orthonormal(directions), 1) - known
    # No row of Gaussian scores comes near the second term.
    most = constants.LONE if fit.weighs_rows else constants.LONE / 10
    return leverage > most + 5 * (fit.rank + 4) / n_rows


def _refining_will_do(table: BlockTable, fit: Fit) -> bool:
    """In a large table eigenvectors are costly, and factors far above the noise need none."""
    return min(table.shape) > DENSE_SIDE and fit.weakest() > constants.SEPARATED


def scale_step(variances: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The change in log noise variances that takes `variances` to 1 (Fisher scoring).

    They are those of residuals off `basis`, over one minus its leverage.
    """
    remaining, misfit = one_minus_leverage(basis), np.log(np.maximum(variances, 1e-30))
    if basis.shape[1] == 0:
        return misfit
    common = np.average(misfit, weights=remaining)
    step = (misfit - common) / remaining
    if len(remaining) <= constants.LIMIT_SIDE:
        information = squared(np.eye(len(remaining)) - basis @ adjoint(basis))
        information += np.diag(constants.LEAST_REMAINING * remaining)
        step = np.linalg.solve(information, remaining * (misfit - common).clip(-4))
    return common + np.maximum(step, np.log(constants.LEAST_REMAINING / remaining)).clip(-2, 2)


def _measure(table: BlockTable, fit: Fit, of_rows: Projection) -> tuple[_RowSums, _ColumnSums]:
    def visit(block: Block) -> Sums:
        errors, (tilt, expected) = fit.errors(block), single(fit.tilt[:, block.columns])
        down, across = (np.ones(length, np.float32) for length in errors.shape)
        signs = np.sign(errors.real)
        sizes = np.abs(errors, out=None if np.iscomplexobj(errors) else errors)
        by_column = [down @ sizes, down @ signs]
        np.minimum(sizes, single(fit.limit[block.columns]), out=sizes)
        squares = sizes * sizes
        signed = np.multiply(squares, signs, out=signs)
        by_column += [down @ squares, down @ signed]
        by_column += [np.einsum("ij,ij->j", part, sizes) for part in (signed, squares)]
        by_column += [block.observed_sums(down[:, None], by_row=False)[:, 0]]
        by_column += [of_rows.leverage_sums(block)]
        by_row = [squares @ across]
        squares -= np.multiply(signed, tilt, out=signed)
        powers = block.observed_sums(expected[:, None] ** np.arange(3), by_row=True)
        return Sums([*by_row, squares @ across, sum_squares(squares, 1), *powers.T], by_column)

    rows, columns, _ = (np.array(sums, float) for sums in table.sums(visit))
    if not np.isfinite(rows).all():
        raise ValueError(
            "prewhitening did not converge. If rows nearly repeat the one before, keep one row of "
            "each run; if their order means nothing, set ordered=False"
        )
    return _RowSums(*rows), _ColumnSums(*columns)


def _with_scales(
    fit: Fit, sums: _ColumnSums, of_rows: Projection, of_columns: Projection, damping: float
) -> Fit:
    """One step for each column's scale, winsorising limit and skewness correction."""
    # Thinning can leave a column no cell.
    count = np.maximum(sums.cells, 1)
    remaining = np.maximum(1 - sums.leverage / count, 1e-6)
    free = np.maximum(count - of_columns.spent(len(count)), constants.LEAST_REMAINING * count)
    dof = remaining * free
    step = damping * scale_step(sums.squares / dof, of_rows.basis)
    # A scale that turns back has overshot: by half, if it would go all the way back.
    turned = np.maximum(-step * fit.last_step, 0)
    step /= 1 + np.minimum(3 * turned / (step**2 + fit.last_step**2 + 1e-30), 1)
    scales = np.maximum(fit.scales * np.exp(step / 2), constants.PRECISION)
    # The mean deviation does not shrink with the limit, so a sparse column keeps its cells.
    spread = np.maximum(sums.raw_sizes**2 / count * np.pi / 2, sums.squares) / dof
    # In a skewed column, winsorising would shift each row's mean by an amount of its own.
    skew = np.maximum(_one_sidedness(sums, count), fit.least_skew)
    own, common = _balances(skew, count)
    limit = np.maximum(spread**0.5 * fit.scales / scales, 1)
    # At the full level, the table's skew would widen heavy tails' limits, and so grow without end.
    limit *= np.maximum(fit.level / own, 1 / common)
    if fit.winsorises:
        # No cell of a settled column comes near this, and one that did would take a factor.
        limit = np.minimum(limit, 2 * count**0.5)

    # Dividing skewed cells by their row's length would correlate them. So in that length a cell
    # counts as x**2 - tilt * x * |x|, with the tilt that makes this uncorrelated with x.
    tilt = np.zeros(len(count))
    if not np.iscomplexobj(fit.loadings):
        balance = np.minimum(own, common)
        shrinkage = balance * (constants.TILT_SHRINKAGE + constants.TILT_ROWS / count)
        tilt = sums.cubes / np.maximum(sums.unsigned_cubes, 1e-30) / (1 + shrinkage)
    expected = remaining * (1 - tilt * sums.signed_squares / np.maximum(sums.squares, 1e-30))
    tilts = np.array([tilt, expected])
    return replace(fit, scales=scales, limit=limit, tilt=tilts, skew=skew, last_step=step)


def _one_sidedness(sums: _ColumnSums, count: np.ndarray) -> np.ndarray:
    """The mean sign, less so if the commoner sign has a long tail too.

    There a wild cell has only pulled the centre aside.
    """
    side = np.sign(sums.signs)
    squares = np.maximum(sums.squares + side * sums.signed_squares, 1e-20)
    cubes = np.maximum(sums.unsigned_cubes + side * sums.cubes, 0)
    tail = cubes / squares**1.5 * np.sqrt(count + np.abs(sums.signs))
    return np.abs(sums.signs) / count / np.maximum(tail / constants.SHORT_TAIL, 1) ** 4


def _balances(skew: np.ndarray, count: np.ndarray) -> list[np.ndarray]:
    """From 1 for symmetric signs down to 0, as each column shows it and as the whole table does.

    Where the rows differ in scale a sparse column's signs may look even, but not the table's.
    """
    usual = max(np.median(skew**2 - 1 / count), 0) ** 0.5
    shared = min(constants.SHARED_SKEW * usual, constants.MOST_SKEW)
    return [np.maximum(1 - each, 1 / count) ** constants.SKEW_POWER for each in (skew, shared)]


def _row_weights(
    weights: np.ndarray, sums: _RowSums, dof: np.ndarray, n_columns: int
) -> tuple[np.ndarray, float]:
    """Shrink each row's variance by their reliability: the share of their spread that is real."""
    share, n_rows = dof / dof.sum(), len(dof)
    variances = sums.tilted / np.maximum(sums.expected * dof / sums.cells, 1e-30) * (dof > 1e-3)
    variances /= max(share @ variances, 1e-30) * weights**2
    relative = variances / max(share @ variances, 1e-30)
    # As in Cronbach's alpha, products of two different cells estimate a row's squared variance.
    agreement = 1 - sums.tilted_squares / np.maximum(sums.tilted**2, 1e-60)
    agreement = (agreement / np.maximum(1 - sums.expected_squares / sums.expected**2, 1e-6)).clip(
        0, 1
    )
    agreement *= dof / np.maximum(agreement * dof + (1 - agreement) * sums.cells, 1e-30)
    real, seen = share @ (agreement * relative**2) - 1, share @ relative**2 - 1
    reliability = float(np.clip(real / max(seen, 1e-12), 0, 1))

    trust = min(reliability, most_trust(n_rows, dof.mean()))
    trust = trust * dof / (trust * dof + (1 - trust + constants.PRECISION) * dof.mean())
    shrunk = trust * variances + (1 - trust) / (share @ weights**2)
    # A row with more variance than this could keep an eigenvalue of its own.
    weights = np.maximum(shrunk, variances / (1 + np.sqrt(n_rows / n_columns))) ** -0.5
    return np.minimum(weights, constants.MOST_WEIGHT * np.median(weights[dof > 0])), reliability


def most_trust(n_rows: int, dof: float) -> float:
    """How far a row may follow an estimate of its own, from its `dof` cells.

    The cells share that estimate's error, which correlates skewed ones; many rows would show it.
    """
    return constants.MOST_TRUST * (dof**3 / n_rows) ** 0.25


def _per_dof(squares: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """Each row's variance over the mean; 1 for a row that the fit has left nothing."""
    squares = squares * (dof.sum() / max(squares.sum(), 1e-30))
    return (squares + constants.TOLERANCE) / (dof + constants.TOLERANCE)


def one_minus_leverage(basis: np.ndarray) -> np.ndarray:
    """The share of each line's noise that projecting off `basis` leaves."""
    return np.maximum(1 - sum_squares(basis, 1), 1e-12)
