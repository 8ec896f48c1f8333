"""The test that the covariance matrix is a multiple of the identity."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import linalg, special

from rmtest.inference.base import GAUSSIAN_ROWS, NO_ROWS, DataTest, require_whole
from rmtest.inference.calibration import SMALLEST_PVALUE, Calibrated, approximate, chi2_calibrated
from rmtest.inference.determinant import determinant_calibrated, log_determinant, require_more_rows
from rmtest.inference.independence import robust_squares
from rmtest.inference.noise import Assumptions, NoiseModel, Treatment
from rmtest.inference.result import OWN, ChiSquareResult, calibrated_fields, spectrum_fields
from rmtest.inference.variances import equal_variances_log_pvalue
from rmtest.spectrum import Spectrum
from rmtest.tools.checks import check_flag
from rmtest.tools.formatting import format_pvalue

_REFERENCES = {"robust": OWN, "john": "John 1971", "mauchly": "Mauchly 1940"}
# The test of the variances is conservative, so it gets the smaller share of the level.
_SHARES = {"no correlation": 0.95, "equal variances": 0.05}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SphericityResult(ChiSquareResult):
    """The result of `SphericityTest`.

    Attributes
    ----------
    parts : dict or None
        The robust method's p-values for "no correlation" and for "equal variances".
    greenhouse_geisser, huynh_feldt : float or None
        For repeated measures: the factors for an F test's degrees of freedom. As in R, the
        second is not capped at 1.
    treatment : Treatment or None
        What the robust method found and did.
    """

    title: ClassVar[str] = "Sphericity test"

    parts: dict[str, float] | None = None
    greenhouse_geisser: float | None = None
    huynh_feldt: float | None = None
    treatment: Treatment | None = None

    def _facts(self) -> dict[str, Any]:
        corrections = {
            "Greenhouse-Geisser": self.greenhouse_geisser,
            "Huynh-Feldt": self.huynh_feldt,
        }
        return super()._facts() | (corrections if self.huynh_feldt is not None else {})

    def _tables(self) -> dict[str, pd.DataFrame]:
        if self.parts is None:
            return {}
        texts = {name: format_pvalue(p, p <= SMALLEST_PVALUE) for name, p in self.parts.items()}
        return {"Its two parts": pd.DataFrame({"p-value": texts})}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SphericityTest(DataTest):
    """Are the variables uncorrelated, with equal variances?

    The null hypothesis is that the covariance matrix is a multiple of the identity. The
    alternative is a correlation or unequal variances. For correlation alone, which
    psychometricians also call sphericity, see `IndependenceTest`.

    Parameters
    ----------
    data : array_like, DataFrame, Dask array, Spectrum or fitted model
        Rows are observations.
    method : str
        "robust" combines a test of the correlations with one of the variances, and its statistic
        is -2 log p. "john" is John's U, and works for p > n too. "mauchly" is Mauchly's W, which
        rejects when small and needs p < n; R's p-value for it is `chi2_pvalue`.
    repeated_measures : bool
        For "mauchly": test the p - 1 orthonormal contrasts, as repeated-measures ANOVA needs.
    {shared options}

    References
    ----------
    John (1971), Some optimal multivariate tests, Biometrika 58.

    Examples
    --------
    >>> import numpy as np
    >>> from rmtest import SphericityTest
    >>> data = np.random.default_rng(0).normal(size=(40, 4)) * [1, 1, 1, 3]
    >>> round(SphericityTest(data, method="mauchly").fit().statistic, 6)
    0.054805
    """

    methods: ClassVar[tuple[str, ...]] = tuple(_REFERENCES)

    repeated_measures: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if check_flag(self.repeated_measures, "repeated_measures") and self.method != "mauchly":
            raise ValueError('repeated_measures=True needs method="mauchly"')

    def fit(self) -> SphericityResult:
        """Run the test."""
        spectrum, method, notes = self._spectrum(), self.method, [GAUSSIAN_ROWS]
        fields: dict[str, Any] = {}
        if method == "robust" and spectrum.sample is None:
            method, notes = "john", [NO_ROWS, *notes]
        if method == "robust":
            outcome, fields = self._robust(spectrum)
            notes = self._if_only_sorted(spectrum, fields["treatment"])
            notes.append("The variances were compared in the data's own units.")
        elif method == "john":
            outcome = _john(spectrum)
        else:
            outcome, fields = _mauchly(spectrum, self.repeated_measures)
        if spectrum.is_correlation:
            notes.append("A correlation matrix has equal variances by construction.")
        subject = "contrasts' covariance" if self.repeated_measures else "covariance"
        return SphericityResult(
            method=method,
            reference=_REFERENCES[method],
            null_hypothesis=f"the {subject} matrix is a multiple of the identity",
            alternative="a correlation, or unequal variances",
            **fields,
            **calibrated_fields(outcome),
            **spectrum_fields(spectrum, notes, fields.get("treatment")),
        )

    def _robust(self, spectrum: Spectrum) -> tuple[Calibrated, dict[str, Any]]:
        squares, treatment = robust_squares(spectrum, self.ordered, self._resampling())
        variances = equal_variances_log_pvalue(NoiseModel.of(spectrum, Assumptions(self.ordered)))
        logs = dict(zip(_SHARES, (squares.log_pvalue, variances), strict=True))
        combined = min(0.0, *(logs[name] - math.log(share) for name, share in _SHARES.items()))
        combined = min(combined, squares.log_pvalue) if squares.is_bound else combined
        outcome = approximate(
            -2 * combined,
            combined,
            lambda tails: -2 * np.log(tails),
            f"weighted Bonferroni over two parts; for the correlations, {squares.source}",
        )
        parts = {name: max(math.exp(log), SMALLEST_PVALUE) for name, log in logs.items()}
        return outcome, {
            "parts": parts | {"no correlation": squares.pvalue},
            "treatment": treatment,
        }


def _john(spectrum: Spectrum) -> Calibrated:
    n, p, beta = require_whole(spectrum, 'method="john"'), spectrum.nvars, spectrum.beta
    values = spectrum.scaled_eigenvalues(standardize=False)
    statistic = float(np.sum((values - 1) ** 2) + p - len(values)) / p
    # tr W^2 / (tr W)^2 is independent of tr W, which gives its exact moments.
    step, base = 2 // beta, 2 * n**2 + 5 * n * p + 2 * p**2
    first = n * p * (n + p + 2 - beta)
    second = first**2 + 2 * step * n * p * (base + (5 * (n + p + 1) if beta == 1 else 1))
    traces = [n * p + step * order for order in range(4)]
    mean = Fraction(first, math.prod(traces[:2]))
    variance = Fraction(second, math.prod(traces)) - mean**2
    free = _free_entries(spectrum.rank, beta)
    return chi2_calibrated(statistic, float(p * mean - 1), float(p**2 * variance), free)


def _mauchly(spectrum: Spectrum, contrasts: bool) -> tuple[Calibrated, dict[str, Any]]:
    require_whole(spectrum, 'method="mauchly"')
    p, beta = spectrum.nvars, spectrum.beta
    side = p - contrasts
    if side < 2:
        raise ValueError("repeated measures need at least 3 conditions: 2 are always spherical")
    n = require_more_rows(spectrum, side, "mauchly", "john")
    fields: dict[str, Any] = {}
    if contrasts:
        values, vectors = np.linalg.eigh(spectrum.correlation())
        root = (
            np.sqrt(values.clip(0))[:, None] * vectors.conj().T * (spectrum.sd / spectrum.sd.max())
        )
        values = linalg.svdvals(root @ linalg.helmert(p).T) ** 2
        values /= values.mean()
        loss = -float(np.log(np.maximum(values, 1e-300)).sum())
        epsilon = float(1 / np.mean(values**2))
        adjusted = ((n + 1) * side * epsilon - 2) / (side * (n - side * epsilon))
        fields = {"greenhouse_geisser": epsilon, "huynh_feldt": adjusted}
    elif spectrum.has_matrix:
        # Through the correlations, mixed units cost no accuracy.
        logs = 2 * np.log(spectrum.sd)
        loss = p * (special.logsumexp(logs) - math.log(p)) - logs.sum()
        loss -= log_determinant(spectrum.correlation_eigenvalues)
    else:
        loss = -log_determinant(spectrum.scaled_eigenvalues(standardize=False))

    df = _free_entries(side, beta)
    correction = (2 * side**2 + side + 2 if beta == 1 else 2 * side**2 + 1) / (6 * side)
    chi2 = beta * (n - correction) * float(loss)
    # R's second-order weight, which has 3p where the derivation has three times the side.
    weight: float = (side + 2) * (side - 1) * (side - 2) * (2 * side**3 + 6 * side**2 + 3 * p + 2)
    weight = weight / (288 * (side * (n - correction)) ** 2) if beta == 1 else 0
    first, second = special.chdtrc([df, df + 4], chi2)
    fields |= {
        "chi2": chi2,
        "df": df,
        "chi2_pvalue": float(min(first + weight * (second - first), 1)),
    }
    outcome = determinant_calibrated(float(loss), n, side, beta, spherical=True)
    return outcome.on_scale(lambda x: np.exp(-x)), fields


def _free_entries(side: int, beta: int) -> int:
    return side + beta * side * (side - 1) // 2 - 1
