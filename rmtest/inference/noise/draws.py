"""Ways to draw a block of noise again under the null hypothesis. Each gives a stack of draws."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import fft

from rmtest.inference.margins import unit_columns
from rmtest.inference.noise import constants
from rmtest.inference.shuffles import permutations, single
from rmtest.tools.blocks import Block, BlockTable, Sums
from rmtest.tools.linalg import squared, sum_squares


@dataclass(frozen=True, eq=False)
class SignFlips:
    """Give one random sign to the cells that share a row label and a column label.

    Each cell keeps its size and place, so any variance profile is kept. Each draw is then
    recoloured to have these pooled `autocorrelations`, if there are any. A column that is marked
    as `trending` gets a sign for each of its cosines instead, which keeps its spectrum.
    """

    row_labels: np.ndarray
    column_labels: np.ndarray
    source: str
    trending: np.ndarray
    autocorrelations: np.ndarray | None = None

    def __call__(self, block: Block, seeds: np.ndarray) -> np.ndarray:
        columns = self.column_labels[block.columns]
        stack = block.values * _signs(self.row_labels[block.rows], columns, seeds)
        trending = np.flatnonzero(self.trending[block.columns])
        if self.autocorrelations is not None:
            stack[..., trending] = 0
            stack = block.masked(_recoloured(stack, self.autocorrelations))
        if len(trending):
            stack[..., trending] = _flipped_cosines(block, trending, columns[trending], seeds)
        return stack


class Permutations:
    """Permute each column's observed cells, which also breaks any dependence among the rows."""

    source = "column permutations"

    def __call__(self, block: Block, seeds: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng([*seeds, block.rows.start, block.columns.start])
        return permutations(block.values, block.observed)(rng, len(seeds))


def left_over(table: BlockTable, order: int, trending: np.ndarray) -> np.ndarray | None:
    """The pooled autocorrelations that a filter of this `order` left, unless they are harmless."""
    n_rows, n_columns, span = table.shape[0], (~trending).sum(), table.row_spans[0]
    if not n_columns:
        return None
    lags = np.arange((span.stop - span.start) // 2)

    def visit(block: Block) -> Sums:
        values = block.values * ~trending[block.columns]
        sums = _Spectra(values, len(lags)).autocovariances()[: len(lags)]
        return Sums(whole=[sums, len(block.values) - lags])

    sums, pairs = table.sums(visit).whole
    autocorrelations = sums / max(sums[0].real, 1e-30) * pairs[0] / pairs
    chi2 = squared(autocorrelations) * pairs / pairs[0] * n_rows * n_columns
    last = lags[chi2 > np.log(n_rows * n_columns) + 2 * np.log(lags + 1)].max(initial=0)
    window = slice(1 + int(constants.RECOLOURED_REACH * max(order, last)))
    harm = np.sum(chi2[window][1:] - 1) / n_rows
    return autocorrelations[window] if abs(harm) > constants.HARM / 4 else None


class _Spectra:
    """The columns' Fourier transforms, padded so that `lags` lags do not wrap around."""

    def __init__(self, values: np.ndarray, lags: int) -> None:
        real = not np.iscomplexobj(values)
        self.forward, self.back = (fft.rfft, fft.irfft) if real else (fft.fft, fft.ifft)
        self.length = fft.next_fast_len(values.shape[-2] + 2 * lags, real=True)
        self.values = self.forward(values, self.length, axis=-2)

    def autocovariances(self) -> np.ndarray:
        return self.back(sum_squares(self.values, 1), self.length)


def _recoloured(stack: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    n_rows, lags = stack.shape[1], np.arange(1, len(wanted))
    spectra = _Spectra(stack, len(wanted))
    sums = spectra.autocovariances()
    change = np.zeros_like(sums)
    change[:, lags] = wanted[1:] - sums[:, lags] / np.maximum(sums[:, :1].real, 1e-30) / (
        1 - lags / n_rows
    )
    gains = np.sqrt(np.maximum(1 + 2 * spectra.forward(change).real, 0))
    spectra.values *= single(gains)[..., None]
    return spectra.back(spectra.values, spectra.length, axis=1, overwrite_x=True)[:, :n_rows]


def _flipped_cosines(
    block: Block, at: np.ndarray, labels: np.ndarray, seeds: np.ndarray
) -> np.ndarray:
    # A trend runs through all the blocks, so they share their signs.
    values = block.values[:, at]
    cosines = fft.dct(values, axis=0) * _signs(np.arange(len(values)), labels, seeds)
    stack = fft.idct(cosines, axis=1)
    if block.observed is None:
        return stack
    return unit_columns(stack * block.observed[:, at]) * np.sqrt(sum_squares(values, 0))


def _signs(row_labels: np.ndarray, column_labels: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    # The top bit of a product of random odd numbers is a random sign that any block can make.
    bits = _hashed(row_labels, seeds)[:, :, None] * _hashed(-1 - column_labels, seeds)[:, None, :]
    bits &= np.uint32(1 << 31)
    bits |= np.float32(1).view(np.uint32)
    return bits.view(np.float32)


def _hashed(labels: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """A random odd 32-bit number for each seed and label (the SplitMix64 generator)."""
    state = seeds[:, None] + labels.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return (state >> np.uint64(32)).astype(np.uint32) | np.uint32(1)
