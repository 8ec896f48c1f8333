"""NERCOME: eigenvalues cleaned by splitting the rows."""

from __future__ import annotations

import numpy as np

from rmtest.covariance.eigensystem import Estimate
from rmtest.covariance.sample import eigensystem
from rmtest.covariance.shrinker import Shrinker
from rmtest.covariance.splitting import Span
from rmtest.spectrum.sample import Sample
from rmtest.tools.checks import DEFAULT_SEED, Seed, check_count


class Nercome(Shrinker):
    """Eigenvectors from some rows, variances along them from the others, averaged over splits.

    It assumes only that the rows are independent, and takes one eigenproblem for each split
    and candidate size.

    Parameters
    ----------
    split : int, optional
        How many rows give the eigenvectors. By default, the best in Frobenius distance of
        2 sqrt(n), 0.2 n, 0.4 n, 0.6 n, 0.8 n, n - 2.5 sqrt(n) and n - 1.5 sqrt(n).
    n_splits : int, default 50
        How many random splits to average.
    standardize : bool, default False
        Clean the correlation matrix, and keep the sample variances.
    rng : int or Generator, default 0
    half_life, missing
        As in `WeightedEstimator`.

    Attributes
    ----------
    split_ : int

    References
    ----------
    Lam (2016), "Nonparametric eigenvalue-regularized precision or covariance matrix
    estimator", Annals of Statistics 44.

    Examples
    --------
    >>> noise = np.random.default_rng(0).normal(size=(30, 60))
    >>> bool(np.linalg.cond(Nercome().fit(noise).covariance_) < 2)
    True
    """

    _takes_dask = False

    def __init__(
        self,
        *,
        split: int | None = None,
        n_splits: int = 50,
        standardize: bool = False,
        rng: Seed = DEFAULT_SEED,
        half_life: float | None = None,
        missing: str = "observed",
    ) -> None:
        self.split = split
        self.n_splits = n_splits
        self.rng = rng
        super().__init__(standardize=standardize, half_life=half_life, missing=missing)

    def _clean(self, sample: Sample) -> Estimate:
        sizes = self._candidates(self._used_rows)
        n_splits, rng = check_count(self.n_splits, "n_splits"), np.random.default_rng(self.rng)
        span = Span(eigensystem(sample), sample.divisor)
        unit = sample.variances.mean()
        # Weighted rows are scaled so that each part's plain covariance has the right size.
        scale = np.sqrt((self._used_rows - 1) / sample.divisor / unit)
        scores, appended = np.split(scale * sample.values @ span.basis, [self._used_rows])
        unexplained = appended.T @ appended / (self._used_rows - 1)
        estimates, held_out = np.zeros((2, len(sizes), span.rank, span.rank))
        rests = np.zeros(len(sizes))
        for _ in range(n_splits):
            rows = rng.permutation(scores)
            for i, size in enumerate(sizes):
                second = _covariance(rows[size:]) + unexplained
                (system,) = span.cross(_covariance(rows[:size]) + unexplained, second)
                estimates[i] += system.dense()
                held_out[i] += second
                rests[i] += system.rest
        distances = np.square(estimates - held_out).sum(axis=(1, 2)) + span.unexplored * rests**2
        best = int(distances.argmin())
        self.split_ = sizes[best]
        return span.expand(estimates[best] * (unit / n_splits), rests[best] * unit / n_splits)

    def _candidates(self, nobs: int) -> list[int]:
        split = 2 if self.split is None else check_count(self.split, "split", minimum=2)
        if nobs < split + 2:
            raise ValueError(
                f"Nercome needs at least {split + 2} rows, {split} for the eigenvectors and 2 "
                f"for the variances; X has {nobs}"
            )
        if self.split is not None:
            return [split]
        root = np.sqrt(nobs)
        sizes = [2 * root, *np.arange(1, 5) * nobs / 5, nobs - 2.5 * root, nobs - 1.5 * root]
        return sorted({min(max(round(size), 2), nobs - 2) for size in sizes})


def _covariance(rows: np.ndarray) -> np.ndarray:
    # Each part has its own centre, which keeps the parts independent.
    centred = rows - rows.mean(axis=0)
    return centred.T @ centred / (len(rows) - 1)
