"""The Spectrum class."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from rmtest.spectrum import products
from rmtest.spectrum.models import residual_covariance
from rmtest.spectrum.sample import MISSING, Sample, as_sample
from rmtest.tools.checks import check_between, check_choice, check_count, check_flag
from rmtest.tools.limits import require_square_fits
from rmtest.tools.matrix import as_hermitian, name_some, read_only

T = TypeVar("T")

# Enough for a matrix or a list printed to two or three decimals.
_NEGATIVE_TOLERANCE = 2e-3
_TRACE_TOLERANCE = 1e-3
# PLINK works pairwise, which leaves its last eigenvalue below zero by about the share missing.
_PAIRWISE_TOLERANCE = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum:
    """The eigenvalues of a covariance or correlation matrix, with what a test needs to know.

    Build one with `from_data`, `from_covariance` or `from_eigenvalues`. Tests that are given the
    same spectrum share their passes over the data.

    Eigenvalues are in descending order. The divisor is `dof`, the number of rows less one for
    the mean, or less the number of regressors. Only the ``min(dof, nvars)`` eigenvalues that can
    differ from zero are listed.

    Attributes
    ----------
    nobs : int or None
        Rows used; None for a list of eigenvalues that came without it.
    nvars : int
        Variables used.
    dof : int or None
        Degrees of freedom.
    beta : int
        1 for real data and 2 for complex.
    columns : pandas.Index
        The variables' labels.

    Examples
    --------
    >>> import numpy as np
    >>> from rmtest import Spectrum
    >>> spectrum = Spectrum.from_data(np.random.default_rng(0).normal(size=(27, 104)))
    >>> len(spectrum.eigenvalues), round(spectrum.noise_variance, 1)
    (26, 1.0)
    """

    nobs: int | None
    nvars: int
    dof: int | None
    beta: int
    columns: pd.Index
    sample: Sample | None = None
    _correlation: np.ndarray | None = None
    _sd: np.ndarray | None = None
    _listed: np.ndarray | None = None
    _trace: float | None = None
    _constant_columns: tuple[Any, ...] = ()
    _cache: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def from_data(
        cls, data: Any, *, missing: str = "observed", exog: Any = None, groups: Any = None
    ) -> Spectrum:
        """The spectrum of a table, which keeps a copy of the rows.

        Parameters
        ----------
        data : array_like, DataFrame, Dask array or fitted model
            Rows are observations. A fitted statsmodels VAR or multivariate least-squares model
            gives its residuals.
        missing : {"observed", "drop", "raise"}
            Use every observed cell, keep complete rows only, or refuse missing cells.
        exog : array_like, optional
            Covariates to regress out of every column, besides the mean. Text and categories
            become dummies. With a DataFrame, this and `groups` may be names of its columns.
        groups : array_like, optional
            A label for each row. Rows with the same label may depend on each other.
        """
        if summary := residual_covariance(data):
            return as_spectrum(
                cls.from_covariance(*summary[:2], ddof=summary[2]), missing, exog, groups
            )
        sample = as_sample(data, missing, exog, groups)
        if isinstance(sample.values, np.ndarray):
            given = None if sample.unregressed is None else read_only(sample.unregressed)
            sample = replace(sample, values=read_only(sample.values), unregressed=given)
        return cls.of(sample)

    @classmethod
    def from_covariance(cls, matrix: Any, nobs: int, *, ddof: int = 1) -> Spectrum:
        """The spectrum of a covariance or correlation matrix.

        Parameters
        ----------
        matrix : array_like or DataFrame
            Symmetric or Hermitian, and positive semi-definite.
        nobs : int
            The number of rows that it was computed from.
        ddof : int
            Degrees of freedom spent on the mean or on regressors.
        """
        ddof = check_count(ddof, "ddof", 0)
        nobs = check_count(nobs, "nobs", ddof + 2)
        table = as_hermitian(matrix)
        variances = table.values.diagonal().real
        varies = variances > 0
        if table.values[~varies].any():
            raise ValueError(
                "matrix is not positive semi-definite: the variance of "
                f"{name_some(table.columns[~varies])} is negative, or zero beside a covariance"
            )
        if varies.sum() < 2:
            raise ValueError("matrix has fewer than 2 variables that are not constant")
        sd = np.sqrt(variances[varies])
        correlation = read_only(table.values[np.ix_(varies, varies)] / sd / sd[:, None])
        values = np.linalg.eigvalsh(correlation)
        if values[0] < -_NEGATIVE_TOLERANCE * np.sqrt(len(sd)):
            raise ValueError(
                f"matrix is not positive semi-definite: its correlations have the eigenvalue "
                f"{values[0]:.3g}. Check it for typing errors; if it was computed pairwise, "
                "pass the data with its missing cells instead"
            )
        _check_rank(values[::-1], nobs - ddof, len(sd))
        beta = 2 if np.iscomplexobj(correlation) and correlation.imag.any() else 1
        return cls(
            *(nobs, len(sd), nobs - ddof, beta, table.columns[varies]),
            _correlation=correlation if beta == 2 else correlation.real,
            _sd=sd,
            _constant_columns=tuple(table.columns[~varies]),
        )

    @classmethod
    def from_eigenvalues(
        cls,
        values: Any,
        nvars: int,
        nobs: int | None = None,
        trace: float | None = None,
        *,
        is_complex: bool = False,
    ) -> Spectrum:
        """A list of eigenvalues, in any order.

        Parameters
        ----------
        values : array_like
            All the eigenvalues, all the non-zero ones, or the largest few.
        nvars : int
            The side of the matrix.
        nobs : int, optional
            The number of rows that it was computed from.
        trace : float, optional
            The sum of all the eigenvalues, which a list that is cut short needs. It is `nvars`
            for a correlation matrix.
        is_complex : bool
            Whether the data was complex.
        """
        nvars = check_count(nvars, "nvars", 2)
        nobs = None if nobs is None else check_count(nobs, "nobs", 3)
        dof = None if nobs is None else nobs - 1
        listed = _checked_list(values, nvars)
        rank = min(nvars, dof or nvars)
        _check_rank(listed, rank, nvars)
        listed, total = np.maximum(listed[:rank], 0), float(listed.sum())
        whole = len(listed) == rank or listed[-1] <= 1e-9 * listed[0]
        if trace is None and not whole:
            raise ValueError(
                f"the list is cut short: it has {len(listed)} of {rank} eigenvalues. Give trace, "
                "the sum of them all (nvars for a correlation matrix), or the whole list"
            )
        trace = total if trace is None else check_between(trace, "trace")
        most = total + (rank - len(listed)) * listed[-1]
        if not total * (1 - _TRACE_TOLERANCE) <= trace <= most * (1 + _TRACE_TOLERANCE):
            raise ValueError(
                f"trace is {trace:.6g}, but with these as the largest of {rank} eigenvalues it "
                f"must lie between {total:.6g} and {most:.6g}"
            )
        listed = np.pad(listed, (0, rank - len(listed) if whole else 0))
        beta = 2 if check_flag(is_complex, "is_complex") else 1
        return cls(
            *(nobs, nvars, dof, beta, pd.RangeIndex(nvars)), _listed=read_only(listed), _trace=trace
        )

    @classmethod
    def of(cls, sample: Sample) -> Spectrum:
        """The spectrum of rows that have already been checked."""
        return cls(
            *(sample.nobs, sample.nvars, sample.dof, sample.beta, sample.columns, sample),
            _constant_columns=sample.constant_columns,
        )

    @property
    def eigenvalues(self) -> np.ndarray:
        """The eigenvalues of the covariance matrix, or the list as given."""
        return read_only(self.scaled_eigenvalues(standardize=False) * self.noise_variance)

    @property
    def correlation_eigenvalues(self) -> np.ndarray:
        """The eigenvalues of the correlation matrix."""
        return self.scaled_eigenvalues(standardize=True)

    @property
    def noise_variance(self) -> float:
        """The mean of all `nvars` eigenvalues: the noise variance if there is no structure."""
        if self._trace is not None:
            return self._trace / self.nvars
        return float((self.variances / self.nvars).sum())

    @property
    def variances(self) -> np.ndarray:
        """Each variable's variance."""
        with np.errstate(over="ignore"):
            return self.sd**2

    @property
    def sd(self) -> np.ndarray:
        """Each variable's standard deviation."""
        if self.sample is not None:
            return self.sample.sd * np.sqrt((self.sample.nobs - 1) / self.sample.dof)
        if self._sd is None:
            raise ValueError("a list of eigenvalues has no variances: pass the data or the matrix")
        return self._sd.copy()

    @property
    def has_matrix(self) -> bool:
        """Whether more than a list of eigenvalues is known."""
        return self._listed is None

    @property
    def is_cut_short(self) -> bool:
        """Whether only the largest eigenvalues are known."""
        return self._listed is not None and len(self._listed) < self.rank

    @property
    def is_correlation(self) -> bool:
        """Whether the input was a correlation matrix, or a list that sums as one does."""
        if self._sd is not None:
            return bool(np.allclose(self._sd, 1, rtol=0, atol=1e-6))
        return self.sample is None and abs(self.noise_variance - 1) < _TRACE_TOLERANCE

    @property
    def rank(self) -> int:
        """How many eigenvalues can differ from zero."""
        return min(self.nvars, self.dof or self.nvars)

    @property
    def constant_columns(self) -> tuple[Any, ...]:
        """The labels of the constant columns, which are left out."""
        return self._constant_columns

    def scaled_eigenvalues(self, standardize: bool) -> np.ndarray:
        """Covariance or correlation eigenvalues, over the mean of all `nvars`."""
        if self._listed is not None:
            if standardize and not self.is_correlation:
                raise ValueError(
                    "a list of covariance eigenvalues cannot be standardised: pass the data or "
                    "the matrix, or use standardize=False"
                )
            return read_only(self._listed / self.noise_variance)

        def solve() -> np.ndarray:
            gram = self.gram(standardize)
            values = np.maximum(np.linalg.eigvalsh(gram)[::-1][: self.rank], 0)
            return read_only(values * (self.nvars / gram.trace().real))

        return self.cached(("eigenvalues", standardize), solve)

    def gram(self, standardize: bool) -> np.ndarray:
        """A multiple of the covariance matrix, or the correlation matrix itself.

        For wide data it is the n x n matrix with the same non-zero eigenvalues. Missing cells
        count as the column's mean.
        """
        sample = self.sample
        if sample is not None:
            return self.cached(("gram", standardize), lambda: products.gram(sample, standardize))
        relative = self.sd / self.sd.max()
        assert self._correlation is not None
        return self._correlation * (1 if standardize else np.outer(relative, relative))

    def correlation(self, pairwise: bool = False) -> np.ndarray:
        """The p x p correlation matrix.

        Missing cells count as the mean; or in a tall table, with `pairwise`, each pair of
        columns uses the rows that it has, as in pandas and R.
        """
        sample = self.sample
        if sample is None or (sample.tall and not (pairwise and sample.n_missing)):
            return self.gram(standardize=True)
        if sample.tall:
            return self.cached("pairwise", lambda: products.pairwise_correlation(sample))
        require_square_fits(self.nvars)
        standard = sample.standardized("the correlation matrix") / np.sqrt(sample.count - 1)
        return standard.conj().T @ standard

    def subset(self, columns: pd.Index, left_out: tuple[Any, ...]) -> Spectrum:
        """The spectrum of these variables, in this order, with `left_out` counted as constant."""
        at, sample = self.columns.get_indexer(columns), self.sample
        if sample is not None:
            return self.of(replace(sample.take_columns(at), constant_columns=left_out))
        return replace(
            self,
            nvars=len(at),
            columns=columns,
            _correlation=self.correlation()[np.ix_(at, at)],
            _sd=self.sd[at],
            _constant_columns=left_out,
            _cache={},
        )

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute something from this spectrum once, however many tests ask for it."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def notes(self) -> list[str]:
        """What was done to the input, in sentences."""
        if self.sample is not None:
            return self.sample.notes()
        names = name_some(self.constant_columns)
        return [f"Variables with no variance were left out: {names}."] if names else []

    def __repr__(self) -> str:
        source = "rows" if self.sample else "matrix" if self.has_matrix else "eigenvalues"
        return f"Spectrum(from {source}, nobs={self.nobs}, nvars={self.nvars})"


def as_spectrum(
    data: Any, missing: str = "observed", exog: Any = None, groups: Any = None, name: str = "data"
) -> Spectrum:
    """`data` itself if it is a Spectrum; otherwise its spectrum, without copying the rows."""
    if residual_covariance(data):
        return Spectrum.from_data(data, exog=exog, groups=groups)
    if not isinstance(data, Spectrum):
        return Spectrum.of(as_sample(data, missing, exog, groups, name))
    sample, knows_more = data.sample, exog is not None or groups is not None
    drops = check_choice(missing, "missing", MISSING) != "observed"
    if sample is None and knows_more:
        raise ValueError(f"exog and groups describe rows, and {name} has none: pass the data")
    if sample is None or not (knows_more or (drops and sample.n_missing)):
        return data
    return Spectrum.of(sample.with_options(missing, exog, groups, name))


def _checked_list(values: Any, nvars: int) -> np.ndarray:
    listed = np.asarray(values)
    if listed.ndim != 1 or listed.dtype.kind not in "iuf" or not 0 < len(listed) <= nvars:
        raise ValueError(f"values must be a flat list of 1 to nvars = {nvars} real eigenvalues")
    if not np.isfinite(listed).all():
        raise ValueError("values holds an infinite or missing eigenvalue")
    listed = np.sort(listed.astype(float))[::-1]
    slack = np.r_[np.full(len(listed) - 1, _PAIRWISE_TOLERANCE), 0.5] * listed.mean()
    if listed[0] <= 0 or (listed < -slack).any():
        raise ValueError(
            f"the eigenvalues run from {listed[-1]:.3g} to {listed[0]:.3g}: they are not those "
            "of a positive semi-definite matrix"
        )
    return listed


def _check_rank(descending: np.ndarray, dof: int, nvars: int) -> None:
    """Refuse a sample size too small to have given these eigenvalues."""
    if len(descending) > dof + 1 and descending[dof + 1] > 0.05 * descending.sum() / nvars:
        raise ValueError(
            f"{dof} degrees of freedom give at most {dof} non-zero eigenvalues, and there are "
            "more: check nobs"
        )
