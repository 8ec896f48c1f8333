"""The test that samples share a covariance or correlation matrix."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from rmtest.inference.base import GAUSSIAN_ROWS, NO_ROWS, RowsTest
from rmtest.inference.calibration import SMALLEST_PVALUE
from rmtest.inference.comparing.parts import bonferroni, combined, parts_table
from rmtest.inference.comparing.pooled import Pooled
from rmtest.inference.comparing.roots import jacobi_calibrated
from rmtest.inference.comparing.rows import given_mean_squares, normalised_rows
from rmtest.inference.comparing.scale import scale_outcome
from rmtest.inference.comparing.stacking import gaussian_rows, stacked
from rmtest.inference.comparing.tables import labelled, same_variables
from rmtest.inference.determinant import box_calibrated
from rmtest.inference.margins import unit_columns
from rmtest.inference.noise import Treatment
from rmtest.inference.result import OWN, HypothesisResult, calibrated_fields, spectrum_fields
from rmtest.inference.spikes.components import signed
from rmtest.spectrum import Spectrum
from rmtest.spectrum.known import for_each_sample
from rmtest.spectrum.spectrum import as_spectrum
from rmtest.tools.checks import DEFAULT_SEED, Seed, check_flag
from rmtest.tools.formatting import format_pvalue
from rmtest.tools.linalg import adjoint, orthonormal, squared, sum_squares
from rmtest.tools.matrix import name_some

ONE, MANY, SCALE = "one direction", "many small changes", "overall variance"
_SHARES = {ONE: 0.55, MANY: 0.3, SCALE: 0.15}
_MOST_DRAWS = 399
_SUSPECTED = 0.06
_BLOCKS, _LEAST_ROWS, _MOST_SHOWN = 48, 4, 8


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CovarianceEqualityResult(HypothesisResult):
    """The result of `CovarianceEqualityTest`. Its statistic is -2 log p.

    Attributes
    ----------
    parts : dict
        The p-values for "one direction", "many small changes" and, for covariances, the robust
        method's "overall variance".
    table : DataFrame
        A row for each direction in which a `sample`, counted from 1, has "more" or "less" variance
        than the rest. Of two samples, the second is set against the first. `variance_ratio` is
        that of the rows that were tested, and overstates the difference, since they chose the
        direction. `pvalue` allows for the number of directions.
    directions : ndarray or DataFrame
        A column for each row of `table`: the variables' correlations with that direction.
    variables : DataFrame
        Each variable's `share` of the squared differences between the matrices, in units of its
        pooled deviation, and its standard deviation in each sample. They test nothing.
    sample_sizes : tuple of int
    matrix : {"covariance", "correlation"}
    treatment : Treatment or None
        What the robust method found and did.
    """

    title: ClassVar[str] = "Covariance equality test"

    parts: dict[str, float]
    table: pd.DataFrame
    directions: Any
    variables: pd.DataFrame
    sample_sizes: tuple[int, ...]
    matrix: str
    treatment: Treatment | None = None

    def _facts(self) -> dict[str, Any]:
        return {"Samples": ", ".join(f"{n:,}" for n in self.sample_sizes)} | super()._facts()

    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = {"Its parts": parts_table(self.parts)}
        if self.pvalue > 0.05:
            return tables
        table, loadings = self.table, pd.DataFrame(self.directions).abs()
        shown = {
            "Sample": table["sample"],
            "Variance": table["variance"],
            "Ratio": table["variance_ratio"],
            "p-value": [format_pvalue(p, p <= SMALLEST_PVALUE) for p in table["pvalue"]],
            "Most in": [name_some(column.nlargest(3).index) for _, column in loadings.items()],
        }
        most = self.variables.nlargest(_MOST_SHOWN, "share")
        most.columns = ["Share", *(f"SD {number}" for number in range(1, most.shape[1]))]
        return tables | {
            "Directions that differ most": pd.DataFrame(shown).rename_axis("Direction"),
            "Variables that differ most": most.rename_axis("Variable"),
        }


class _Tested(NamedTuple):
    """The rows that were compared, the parts' p-values and the directions', and their source."""

    pooled: Pooled
    parts: dict[str, float]
    directions: list[float]
    source: str
    treatment: Treatment | None = None


@dataclass(frozen=True, eq=False, repr=False, init=False)
class CovarianceEqualityTest(RowsTest):
    """Do two or more samples share a covariance matrix?

    The null hypothesis is that their covariance matrices, or their correlation matrices, are
    equal. The means may differ. The test combines the largest root, which finds one changed
    direction, with the sum of squared differences, which finds many small changes. Give `exog` and
    `groups` as a tuple with one for each sample, or as names of columns that all have.

    Parameters
    ----------
    first, second, *more : array_like, DataFrame, Dask array, Spectrum or fitted model
        Samples of the same variables, of any sizes, with no row in common. Labelled columns are
        matched by name.
    standardize : bool
        Compare the correlation matrices.
    method : {"robust", "gaussian"}
        "robust" allows heavy tails, common volatility and serial dependence. "gaussian" combines
        Roy's exact test with Box's M. For correlations, or a sample with no more rows than
        variables, it permutes the rows instead. Without rows, "robust" gives way to it.
    {shared options}

    References
    ----------
    Johnstone (2008), Multivariate analysis and Jacobi ensembles, Ann. Statist. 36, for the largest
    root. The default procedure is rmtest's own.

    Examples
    --------
    >>> import numpy as np
    >>> from rmtest import CovarianceEqualityTest
    >>> data = np.random.default_rng(0).standard_t(5, size=(300, 20))
    >>> CovarianceEqualityTest(data[:100], data[100:]).fit().pvalue > 0.05
    True
    >>> data[100:, 3] *= 2.5
    >>> int(CovarianceEqualityTest(data[:100], data[100:]).fit().variables["share"].idxmax())
    3
    """

    samples: tuple[Any, ...] = field(default=())
    standardize: bool = False

    def __init__(
        self,
        first: Any,
        second: Any,
        *more: Any,
        standardize: bool = False,
        method: str = "robust",
        exog: Any = None,
        groups: Any = None,
        missing: str = "observed",
        ordered: bool = True,
        n_resamples: int | None = None,
        rng: Seed = DEFAULT_SEED,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        object.__setattr__(self, "samples", (first, second, *more))
        object.__setattr__(self, "standardize", check_flag(standardize, "standardize"))
        super().__init__(
            method=method,
            exog=exog,
            groups=groups,
            missing=missing,
            ordered=ordered,
            n_resamples=n_resamples,
            rng=rng,
            n_jobs=n_jobs,
            progress=progress,
        )

    def fit(self) -> CovarianceEqualityResult:
        """Run the test."""
        spectra = self._spectra()
        robust = self.method == "robust" and all(spectrum.sample for spectrum in spectra)
        tested = self._robust(spectra) if robust else self._gaussian(spectra)
        table, directions = _directions(tested.pooled, tested.directions)
        columns, matrix = spectra[0].columns, "correlation" if self.standardize else "covariance"
        variables = pd.DataFrame({"share": _shares(tested.pooled)}, columns)
        for number, spectrum in enumerate(spectra, 1):
            variables[f"sd_{number}"] = spectrum.sd
        names = [f"D{number}" for number in table.index]
        source = f"the Simes test over its parts; for the directions, {tested.source}"
        notes = [] if robust else [NO_ROWS] * (self.method == "robust") + [GAUSSIAN_ROWS]
        return CovarianceEqualityResult(
            method="robust" if robust else "gaussian",
            reference=OWN,
            null_hypothesis=f"the {matrix} matrices are equal",
            alternative="some differ",
            parts=tested.parts,
            table=table,
            directions=labelled(directions, columns, names, not isinstance(columns, pd.RangeIndex)),
            variables=variables,
            sample_sizes=tuple(spectrum.nobs or 0 for spectrum in spectra),
            matrix=matrix,
            treatment=tested.treatment,
            **calibrated_fields(combined(tested.parts, _SHARES, source)),
            **_described(spectra, notes, tested.treatment),
        )

    def _spectra(self) -> list[Spectrum]:
        count = len(self.samples)
        names = ["first", "second", *(f"sample {number}" for number in range(3, count + 1))]
        exog = for_each_sample(self.exog, "exog", count)
        groups = for_each_sample(self.groups, "groups", count)
        spectra = [
            as_spectrum(data, self.missing, exog[at], groups[at], names[at])
            for at, data in enumerate(self.samples)
        ]
        return same_variables(spectra, names)

    def _robust(self, spectra: list[Spectrum]) -> _Tested:
        stack = stacked([s.sample for s in spectra if s.sample], self.standardize)
        rows = normalised_rows(
            stack.values, stack.design, stack.groups, self.ordered, stationary=True
        )
        free, kept = rows.exchangeable()
        values = free.filled()
        sizes = np.bincount(stack.sample[free.positions], minlength=len(spectra))
        # Each draw is regressed again, which takes a row for each covariate.
        covariates = [s.sample.design.shape[1] - 1 for s in spectra if s.sample]
        _require_rows((sizes - covariates).clip(0))
        dependent = rows.groups is not None or (
            self.ordered
            and (rows.serial or rows.clusters(_SUSPECTED, stack.sample[rows.positions]))
        )
        # Unequal weights leave a variance that depends on the tails, by more than its own error.
        uneven = np.log(rows.weights).var() * np.sqrt(values.size) > 1
        shape_only = dependent or (rows.treatment.shared_scale and bool(uneven))
        basis, coverage = orthonormal(free.design), free.observed.mean(axis=0)
        pooled = Pooled(values, sizes, self.standardize, shape_only, basis, coverage)
        runs = rows.runs(dependent)
        tested = self._permuted(pooled, runs[kept], rows.describe(runs))
        if not self.standardize:
            squares = sum_squares(pooled.sphered, 1) / rows.weights[kept] ** 2
            given = given_mean_squares(stack.values)[rows.positions[kept]]
            given = given if rows.treatment.serially_dependent else squares
            tested.parts[SCALE] = self._scale(squares, given, sizes, dependent)
        return tested._replace(treatment=rows.treatment)

    def _gaussian(self, spectra: list[Spectrum]) -> _Tested:
        samples = gaussian_rows(spectra, self.standardize)
        sizes = np.array([len(rows) for rows in samples])
        _require_rows(sizes)
        pooled = Pooled(np.vstack(samples), sizes, self.standardize)
        nvars, beta = spectra[0].nvars, 2 if np.iscomplexobj(pooled.values) else 1
        grams = [adjoint(rows) @ rows for rows in samples] if sizes.min() >= nvars else []
        if self.standardize or not grams or np.linalg.cond(sum(grams)) > 1e12:
            tested = self._permuted(pooled, np.arange(sizes.sum()), "rows")
            if not self.standardize:
                squares = sum_squares(pooled.sphered, 1)
                tested.parts[SCALE] = self._scale(squares, squares, sizes, dependent=False)
            return tested
        roots = [linalg.eigvalsh(grams[at], sum(grams)) for at in pooled.compared]
        dof = [(int(sizes[at]), int(sizes.sum() - sizes[at])) for at in pooled.compared]
        outcomes = [
            jacobi_calibrated(values[-1], (nvars, own, rest, beta))
            for values, (own, rest) in zip(roots, dof, strict=True)
        ] + [
            jacobi_calibrated(1 - values[0], (nvars, rest, own, beta))
            for values, (own, rest) in zip(roots, dof, strict=True)
        ]
        directions = bonferroni(outcomes)
        parts = {ONE: min(directions), MANY: box_calibrated(grams, sizes, beta).pvalue}
        return _Tested(pooled, parts, directions, outcomes[0].source)

    def _permuted(self, pooled: Pooled, runs: np.ndarray, units: str) -> _Tested:
        resampling = replace(self._resampling(), most_draws=_MOST_DRAWS)
        squares, *roots = pooled.permuted(runs, f"permutations of {units}", resampling)
        directions = bonferroni(roots)
        source = min(roots, key=lambda outcome: outcome.pvalue).source
        return _Tested(pooled, {ONE: min(directions), MANY: squares.pvalue}, directions, source)

    def _scale(
        self, squares: np.ndarray, given: np.ndarray, sizes: np.ndarray, dependent: bool
    ) -> float:
        counts = np.minimum(sizes, np.maximum(_BLOCKS * sizes // sizes.sum(), _LEAST_ROWS))
        starts = np.cumsum(counts) - counts
        blocks = [
            at + np.arange(n) * k // n for at, n, k in zip(starts, sizes, counts, strict=True)
        ]
        split = np.arange(len(sizes)).repeat(counts)[None]
        return scale_outcome(
            squares, given, np.concatenate(blocks), split, dependent, self._resampling()
        ).pvalue


def _require_rows(sizes: np.ndarray) -> None:
    if sizes.min() < 2:
        raise ValueError(
            f"sample {sizes.argmin() + 1} has {sizes.min()} row(s) left, once its mean, its "
            "covariates and any repeated or overlapping rows are allowed for: at least 2 are needed"
        )


def _directions(pooled: Pooled, pvalues: list[float]) -> tuple[pd.DataFrame, np.ndarray]:
    """The table of the directions, most significant first, and their loadings."""
    vectors = np.linalg.eigh(pooled.differences(pooled.sphered[None])[0])[1]
    variates = pooled.sphered @ np.vstack([vectors[..., -1], vectors[..., 0]]).T
    samples = list(pooled.compared) * 2
    rows: list[tuple[int, str, float, float]] = []
    for at, variate, pvalue in zip(samples, squared(variates).T, pvalues, strict=True):
        rest = np.delete(variate, pooled.spans[at]).mean()
        variance = "more" if len(rows) < len(pooled.compared) else "less"
        rows.append((at + 1, variance, variate[pooled.spans[at]].mean() / rest, pvalue))
    table = pd.DataFrame(rows, columns=["sample", "variance", "variance_ratio", "pvalue"])
    loadings = signed(adjoint(unit_columns(pooled.given)) @ unit_columns(variates))
    order = np.argsort(pvalues, kind="stable")
    index = pd.RangeIndex(1, len(rows) + 1, name="direction")
    return table.iloc[order].set_index(index), loadings[:, order]


def _shares(pooled: Pooled) -> np.ndarray:
    """Each variable's row of the squared differences from the pooled matrix."""
    rows = unit_columns(pooled.given)
    # In a wide table, the rows' own coordinates spare the p x p matrices.
    across = rows if len(rows) >= rows.shape[1] else adjoint(np.linalg.qr(adjoint(rows)).R)
    whole, total = adjoint(across) @ rows / len(rows), np.zeros(rows.shape[1])
    for span, size in zip(pooled.spans, pooled.sizes, strict=True):
        total += size * sum_squares(adjoint(across[span]) @ rows[span] / size - whole, 0)
    return total / max(total.sum(), 1e-300)


def _described(
    spectra: list[Spectrum], notes: list[str], treatment: Treatment | None
) -> dict[str, Any]:
    """The fields that describe the input, over all the samples."""
    each = [spectrum_fields(spectrum, []) for spectrum in spectra]
    counts = {name: sum(x[name] for x in each) for name in ("nobs", "n_missing", "n_dropped_rows")}
    preparation = ["each sample was centred, or regressed on its own covariates"]
    if counts["n_dropped_rows"]:
        preparation.append(f"{counts['n_dropped_rows']:,} row(s) with missing values were left out")
    if counts["n_missing"] and treatment:
        preparation.append("each sample was given the others' pattern of missing values too")
        notes = [*notes, "Each sample was given the others' pattern of missing values too."]
    elif counts["n_missing"]:
        preparation.append(f"{counts['n_missing']:,} missing value(s) were set to their mean")
    if left_out := spectra[0].constant_columns:
        notes = [*notes, f"Left out as constant or empty in some sample: {name_some(left_out)}."]
    return counts | {
        "nvars": spectra[0].nvars,
        "n_constant": len(left_out),
        "preparation": (*preparation, *(treatment.clauses() if treatment else ())),
        "notes": (*(treatment.sentences() if treatment else ()), *notes),
    }
