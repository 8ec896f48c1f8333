"""The test for a change in the matrix at an unknown row."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from rmtest.inference.base import GAUSSIAN_ROWS, DataTest, require_rows
from rmtest.inference.calibration import Calibrated, calibrate
from rmtest.inference.comparing.location import first_row_after, level_shift
from rmtest.inference.comparing.parts import combined, parts_table
from rmtest.inference.comparing.rows import Rows, given_mean_squares, normalised_rows, plain_rows
from rmtest.inference.comparing.scale import scale_outcome
from rmtest.inference.comparing.scan import Scan, candidate_splits
from rmtest.inference.determinant import box_moments
from rmtest.inference.margins import unit_columns
from rmtest.inference.noise import Treatment, constants
from rmtest.inference.result import OWN, HypothesisResult, calibrated_fields, spectrum_fields
from rmtest.spectrum.sample import Sample
from rmtest.tools.checks import check_flag
from rmtest.tools.linalg import adjoint, sum_squares
from rmtest.tools.matrix import label_text, read_only

SHAPE, SCALE = "shape", "overall variance"
_SHARES = {SHAPE: 0.85, SCALE: 0.15}
_LEAST_ROWS, _LEAST_BLOCKS, _MOST_BLOCKS, _BLOCK_ROWS = 14, 12, 48, 5
_GAUSSIAN_BLOCKS = 24
_SUSPECTED = 0.02


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ChangePointResult(HypothesisResult):
    """The result of `ChangePointTest`.

    For covariances the robust method has two parts, and its statistic is -2 log p.

    Attributes
    ----------
    location : label
        The first row after the most likely change; its position, if the rows have no labels. It
        means little unless the p-value is small.
    position : int
        That row's place among those used, from 0.
    path : Series
        The evidence for a change of shape at each row that was tried.
    path_positions : ndarray
        Those rows' places.
    path_critical_value : float
        The 5% point of the path's peak.
    mean_correlation, mean_variance : tuple of float
        The ordinary averages over the variables, before the change and after it.
    parts : dict or None
        For covariances, the robust method's p-values for "shape" and "overall variance".
    matrix : {"covariance", "correlation"}
    treatment : Treatment or None
        What the robust method found and did.
    """

    title: ClassVar[str] = "Change-point test"

    location: Any
    position: int
    path: pd.Series
    path_positions: np.ndarray
    path_critical_value: float
    mean_correlation: tuple[float, float]
    mean_variance: tuple[float, float]
    parts: dict[str, float] | None
    matrix: str
    treatment: Treatment | None = None

    @property
    def location_text(self) -> str:
        """The label, with no time of day if that is midnight."""
        return label_text(self.location)

    def to_frame(self) -> pd.DataFrame:
        """The result as one row."""
        return super().to_frame().assign(location=[self.location])

    def methods_sentence(self) -> str:
        """Text for a paper: the hypothesis, the procedure and whose it is, and the outcome."""
        place = f" The first row after the change was {self.location_text}."
        return super().methods_sentence() + (place if self.pvalue <= 0.05 else "")

    def _facts(self) -> dict[str, Any]:
        facts = {"Most likely change": f"before row {self.location_text}"}
        facts["Mean correlation"] = "{:.3f} before, {:.3f} after".format(*self.mean_correlation)
        if self.matrix == "covariance":
            facts["Mean variance"] = "{:.4g} before, {:.4g} after".format(*self.mean_variance)
        return super()._facts() | facts

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {} if self.parts is None else {"Its two parts": parts_table(self.parts)}


class _Search(NamedTuple):
    """A test of the peak of `path`, which is at the rows `starts`; and the row after the change."""

    peak: Calibrated
    path: np.ndarray
    starts: np.ndarray
    position: int
    parts: dict[str, float] | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ChangePointTest(DataTest):
    """Did the correlation matrix change, and where?

    The null hypothesis is that the matrix is the same in all the rows, and the alternative is that
    it changes at some row, with at least a tenth of them on each side. The p-value allows for the
    search. The mean is taken to be constant, given `exog`.

    Parameters
    ----------
    data : array_like, DataFrame, Dask array, Spectrum or fitted model
        Rows are observations, in time order.
    standardize : bool
        Test the correlation matrix, so that a change in volatility alone is no change. False
        tests the covariance matrix.
    method : {"robust", "gaussian"}
        "robust" allows heavy tails, common volatility, serial dependence and p > n. "gaussian" is
        the largest likelihood ratio, which needs more rows than variables on each side.
    {shared options}

    References
    ----------
    Box (1949), A general distribution theory for a class of likelihood criteria, Biometrika 36,
    for the likelihood ratio. The default procedure is rmtest's own.

    Examples
    --------
    >>> import numpy as np
    >>> from rmtest import ChangePointTest
    >>> rng = np.random.default_rng(0)
    >>> data = rng.standard_t(5, size=(400, 20))
    >>> data[250:] += rng.normal(size=(150, 1))
    >>> result = ChangePointTest(data).fit()
    >>> result.pvalue < 0.001, abs(result.location - 250) < 5
    (True, True)
    """

    standardize: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag(self.standardize, "standardize")

    def fit(self) -> ChangePointResult:
        """Run the test."""
        spectrum = self._spectrum()
        sample = require_rows(spectrum, self.method)
        values = sample.loaded("this test")
        if self.method == "robust":
            rows = normalised_rows(
                values, sample.design, sample.groups, self.ordered, stationary=True
            )
            rows = rows.exchangeable()[0].in_order()
        else:
            rows = plain_rows(values, sample.design)
        if len(rows.values) < _LEAST_ROWS:
            raise ValueError(
                f"a search for a change needs at least {_LEAST_ROWS} rows that neither repeat nor "
                f"overlap, and there are {len(rows.values)}"
            )
        treatment = rows.treatment if self.method == "robust" else None
        search = self._robust(rows, values) if treatment else self._gaussian(rows)
        outcome, position = search.peak, int(rows.positions[search.position])
        if search.parts is not None:
            source = f"the Simes test over its parts; for the shape, {outcome.source}"
            outcome = combined(search.parts, _SHARES, source)
        matrix = "correlation" if self.standardize else "covariance"
        before, after = _averages(sample, values[:position]), _averages(sample, values[position:])
        return ChangePointResult(
            method=self.method,
            reference=OWN,
            null_hypothesis=f"the {matrix} matrix is the same throughout",
            alternative="it changes at some row",
            location=sample.rows[[position]].tolist()[0],
            position=position,
            path=pd.Series(search.path, sample.rows[rows.positions[search.starts]], name="path"),
            path_positions=read_only(rows.positions[search.starts]),
            path_critical_value=float(search.peak.isf(np.array([0.05]))[0]),
            mean_correlation=(before[0], after[0]),
            mean_variance=(before[1], after[1]),
            parts=search.parts,
            matrix=matrix,
            treatment=treatment,
            **calibrated_fields(outcome),
            **spectrum_fields(spectrum, [] if treatment else [GAUSSIAN_ROWS], treatment),
        )

    def _robust(self, rows: Rows, given: np.ndarray) -> _Search:
        n_rows = len(rows.values)
        dependent = rows.groups is not None or (
            self.ordered and (rows.serial or rows.clusters(_SUSPECTED))
        )
        count = min(n_rows // _BLOCK_ROWS, round(3 * math.cbrt(n_rows)) if dependent else n_rows)
        count = min(max(count, _LEAST_BLOCKS), _MOST_BLOCKS, n_rows // 2)
        blocks = np.arange(n_rows) * count // n_rows
        scan = Scan.of(rows, blocks, self.standardize, dependent)
        peak = scan.flipped(self._resampling())
        starts, values = np.searchsorted(blocks, scan.splits), rows.filled()
        search = _Search(peak, scan.path, starts, _placed(values, starts, scan.best))
        if self.standardize:
            return search
        squares, given = rows.mean_squares(), given_mean_squares(given)[rows.positions]
        given = given if rows.treatment.serially_dependent else squares
        splits = (np.arange(count) >= scan.splits[:, None]).astype(int)
        scale = scale_outcome(squares, given, blocks, splits, dependent, self._resampling())
        search = search._replace(parts={SHAPE: peak.pvalue, SCALE: scale.pvalue})
        if scale.pvalue < peak.pvalue:
            return search._replace(position=level_shift(np.cbrt(squares), starts[0], starts[-1]))
        return search

    def _gaussian(self, rows: Rows) -> _Search:
        """Box's M at each split, on its own null scale, against permutations of the rows."""
        values, (n_rows, nvars) = rows.values, rows.values.shape
        count = min(_GAUSSIAN_BLOCKS, n_rows)
        starts = -(-candidate_splits(count) * n_rows // count)
        starts = starts[np.minimum(starts, n_rows - starts) > nvars + rows.design.shape[1]]
        if not len(starts) or np.linalg.matrix_rank(values) < nvars:
            raise ValueError(
                'method="gaussian" needs more rows than variables on each side of a change, and no '
                f"variable that follows from the others; here n = {n_rows:,} and p = {nvars:,}. "
                'Use method="robust"'
            )
        sizes = np.column_stack([starts, n_rows - starts])
        beta = 2 if np.iscomplexobj(values) else 1
        means, deviations = np.array([box_moments(each, nvars, beta) for each in sizes]).T

        def path(order: np.ndarray) -> np.ndarray:
            grams = np.cumsum([adjoint(x) @ x for x in np.split(values[order], starts)], axis=0)
            sides = np.stack([grams[:-1], grams[-1] - grams[:-1]], axis=1) / sizes[..., None, None]
            if self.standardize:
                lengths = np.sqrt(sides.diagonal(0, 2, 3).real + 1e-300)
                sides = sides / lengths[..., None] / lengths[..., None, :]
            pooled = (sides * sizes[..., None, None]).sum(axis=1) / n_rows
            losses = n_rows * _log_determinant(pooled) - (sizes * _log_determinant(sides)).sum(1)
            return (beta * (losses / 2) - means + self.standardize * nvars / 2) / deviations

        def draw(rng: np.random.Generator, size: int) -> np.ndarray:
            return np.array([path(rng.permutation(n_rows)).max() for _ in range(size)])

        found = path(np.arange(n_rows))
        resampling = replace(self._resampling(), most_draws=constants.LATER_DRAWS)
        peak = calibrate(found.max(), draw, "permutations of the rows", resampling, values.size)
        return _Search(peak, found, starts, _placed(values, starts, int(found.argmax())))


def _placed(values: np.ndarray, starts: np.ndarray, best: int) -> int:
    """The row after the change, within two blocks of the `best` split."""
    return first_row_after(values, starts[best], 2 * np.diff(starts).max(initial=1))


def _log_determinant(matrices: np.ndarray) -> np.ndarray:
    return np.linalg.slogdet(matrices + 1e-12 * np.eye(matrices.shape[-1]))[1]


def _averages(sample: Sample, values: np.ndarray) -> tuple[float, float]:
    """The mean correlation and the mean variance of some rows."""
    frame = pd.DataFrame(values / sample.sd)
    centred = (frame - frame.mean()).fillna(0).to_numpy()
    standard, counts = unit_columns(centred), frame.count().to_numpy()
    varying = max(int(standard.any(axis=0).sum()), 2)
    correlation = (np.linalg.norm(standard.sum(axis=1)) ** 2 - varying) / (varying * (varying - 1))
    variances = (sum_squares(centred, 0) * sample.sd**2)[counts > 1] / (counts[counts > 1] - 1)
    return float(correlation), float(variances.mean()) if len(variances) else math.nan
