"""The part of a table that the audit holds in memory: all of it, unless it is large."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rmtest.spectrum.sample import Sample
from rmtest.tools.lazy import load

_MOST_CELLS = 400_000
_LEAST_LENGTH = 200
_STRETCHES = 5


class UnsupportedError(ValueError):
    """The data cannot support one part of the audit, which is skipped with this reason."""


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Raw `values` at the positions `rows` and `columns`. The shorter side is always whole."""

    sample: Sample
    values: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, sample: Sample) -> Excerpt:
        """Take evenly spaced stretches of the longer side, which keep neighbours together."""
        rows, columns = np.arange(sample.nobs), np.arange(sample.nvars)
        short, long = sorted((sample.nobs, sample.nvars))
        most = max(_MOST_CELLS // short, _LEAST_LENGTH)
        if long <= most:
            return cls(sample, load(sample.values), rows, columns)
        length = most // _STRETCHES
        starts = np.linspace(0, long - length, _STRETCHES).astype(int)
        taken = (starts[:, None] + np.arange(length)).ravel()
        if sample.tall:
            return cls(sample, load(sample.values[taken]), taken, columns)
        return cls(sample, load(sample.values[:, taken]), rows, taken)

    @property
    def is_whole(self) -> bool:
        return self.values.shape == self.sample.values.shape

    def notes(self) -> list[str]:
        """What was judged on the excerpt alone."""
        if self.is_whole:
            return []
        tall = self.sample.tall
        part = f"{len(self.rows):,} rows" if tall else f"{len(self.columns):,} columns"
        return [
            "The table is large, so tails, shared scale, memory, variances"
            f"{', held-out variances' * tall} and the pattern of gaps were judged on {part}, in "
            f"{_STRETCHES} evenly spaced stretches. Outlying, duplicate and influential rows and "
            "the counts come from the whole table."
        ]


def real_columns(values: np.ndarray) -> np.ndarray:
    """Real values as they are; complex ones as their real parts and then their imaginary parts."""
    if not np.iscomplexobj(values):
        return values
    return np.hstack([values.real + 0 * values.imag, values.imag + 0 * values.real])


def varying(values: np.ndarray) -> np.ndarray:
    """Which real columns have at least two different values."""
    return np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
