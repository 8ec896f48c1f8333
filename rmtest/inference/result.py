"""What every test returns, and the options that every test takes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from rmtest.inference.calibration import LEVELS, QUANTILE_GRID, Calibrated
from rmtest.inference.noise import Treatment
from rmtest.spectrum import Spectrum
from rmtest.tools.formatting import format_number, format_pvalue
from rmtest.tools.matrix import read_only
from rmtest.tools.version import __version__

if TYPE_CHECKING:
    from rmtest.tools.summary import Summary

OWN = "rmtest"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HypothesisResult:
    """The outcome of a test. It unpacks to ``(statistic, pvalue)``.

    Attributes
    ----------
    statistic : float
    pvalue : float
        From an exact law it is given in full. From an approximate or fitted law it stops at 1e-10.
    log_pvalue : float
        Its natural logarithm, which does not underflow.
    pvalue_is_bound : bool
        Whether `pvalue` has stopped at 1e-10, and is an upper bound.
    critical_values : dict
        The statistic's critical values at "10%", "5%" and "1%".
    method : str
        The method that ran.
    null_law : str
        Where the p-value comes from.
    null_quantiles : ndarray
        Two columns: probabilities, and the null distribution's quantiles at them.
    null_hypothesis, alternative : str
    nobs, nvars : int
        The rows and the variables used.
    n_missing, n_dropped_rows, n_constant : int
        Missing cells among those; rows left out for missing values; constant columns left out.
    notes : tuple of str
        What the method found, did and assumed.
    preparation : tuple of str
        What was done to the data, as clauses of the methods sentence.
    reference : str
        The paper that the statistic comes from; "rmtest" if the procedure is its own.
    """

    title: ClassVar[str]
    statistic_name: ClassVar[str] = "statistic"

    statistic: float
    pvalue: float
    log_pvalue: float
    pvalue_is_bound: bool
    critical_values: Mapping[str, float]
    method: str
    null_law: str
    null_quantiles: np.ndarray
    null_hypothesis: str
    alternative: str
    nobs: int | None
    nvars: int
    n_missing: int = 0
    n_dropped_rows: int = 0
    n_constant: int = 0
    notes: tuple[str, ...] = field(default=())
    preparation: tuple[str, ...] = ()
    reference: str = OWN

    def __iter__(self) -> Iterator[float]:
        return iter((self.statistic, self.pvalue))

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(statistic={format_number(self.statistic)}, "
            f"{self._pvalue_phrase('pvalue').replace(' ', '')}, method={self.method!r})"
        )

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    @property
    def pvalue_text(self) -> str:
        """The p-value as it should be printed."""
        return format_pvalue(self.pvalue, self.pvalue_is_bound, self.log_pvalue)

    def summary(self) -> Summary:
        """The result as a statsmodels Summary, with text, LaTeX, HTML and CSV forms."""
        from rmtest.tools.summary import Summary

        facts = {
            "Null hypothesis": self.null_hypothesis,
            "Alternative": self.alternative,
            "Method": self.method,
            "Observations": "not given" if self.nobs is None else self.nobs,
            "Variables": self.nvars,
        }
        return Summary(self.title, self._lead() | facts | self._facts(), self._tables(), self.notes)

    def to_frame(self) -> pd.DataFrame:
        """The result as one row."""
        names = ["method", "statistic", "pvalue", "pvalue_is_bound", "log_pvalue", "nobs", "nvars"]
        row = {name: getattr(self, name) for name in names}
        row |= {f"critical_{level}": value for level, value in self.critical_values.items()}
        return pd.DataFrame([row], pd.Index([self.title], name="test"))

    def methods_sentence(self) -> str:
        """Text for a paper: the hypothesis, the procedure and whose it is, and the outcome."""
        return (
            f"We tested the null hypothesis that {self.null_hypothesis} with "
            f"{self._method_phrase()}: {self.statistic_name} = {format_number(self.statistic)}, "
            f"{self._pvalue_phrase()}. {self._procedure(self.null_law)}"
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw the result's main figure on `ax`, and return the axes. It needs matplotlib."""
        from rmtest import graphics

        return graphics.plot_result(self, ax=ax)

    def _lead(self) -> dict[str, Any]:
        return {}

    def _facts(self) -> dict[str, Any]:
        critical = [f"{format_number(v)} ({level})" for level, v in self.critical_values.items()]
        return {
            self.statistic_name[0].upper() + self.statistic_name[1:]: self.statistic,
            "p-value": self.pvalue_text,
            "Critical values": ", ".join(critical),
            "Null distribution": self.null_law,
        }

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {}

    def _pvalue_phrase(self, name: str = "p") -> str:
        return f"{name} {'' if self.pvalue_text.startswith('<') else '= '}{self.pvalue_text}"

    def _answer(self) -> str:
        return self._pvalue_phrase()

    def _method_phrase(self) -> str:
        rows = "" if self.nobs is None else f"n = {self.nobs:,} observations of "
        title = self.title if self.title.startswith(_NAMES) else self.title.lower()
        credit = f"the statistic is from {self.reference}"
        if self.reference == OWN:
            credit = "the procedure is rmtest's own"
        return (
            f"the {title} of rmtest {__version__} ({self.method} method; {credit}), "
            f"on {rows}p = {self.nvars:,} variables"
        )

    def _procedure(self, null: str) -> str:
        text = "; ".join([*self.preparation, f"the null distribution came from {null}"])
        return f"{text[0].upper()}{text[1:]}."


_NAMES = ("Tracy", "Marchenko", "Wigner")


def calibrated_fields(outcome: Calibrated) -> dict[str, Any]:
    """The fields of a result that come from its outcome."""
    tails = np.r_[list(LEVELS.values()), QUANTILE_GRID]
    quantiles = np.asarray(outcome.isf(tails), float)
    law = quantiles[len(LEVELS) :]
    below = 1 - QUANTILE_GRID if law[-1] >= law[0] else QUANTILE_GRID
    return {
        "statistic": outcome.statistic,
        "pvalue": outcome.pvalue,
        "log_pvalue": outcome.log_pvalue,
        "pvalue_is_bound": outcome.is_bound,
        "critical_values": dict(zip(LEVELS, quantiles.tolist(), strict=False)),
        "null_law": outcome.source,
        "null_quantiles": read_only(np.column_stack([below, law])[np.argsort(below)]),
    }


def spectrum_fields(
    spectrum: Spectrum, notes: list[str], treatment: Treatment | None = None
) -> dict[str, Any]:
    """The fields of a result that describe its input, and what was done to it."""
    sample, preparation = spectrum.sample, []
    if sample is not None and sample.n_dropped_rows:
        preparation.append(f"{sample.n_dropped_rows:,} row(s) with missing values were left out")
    if sample is not None and sample.n_missing:
        rule = "were given no weight" if treatment else "were set to their column's mean"
        preparation.append(f"{sample.n_missing:,} missing value(s) {rule}")
    if sample is not None and sample.regressors is not None:
        preparation.append(f"the variables were regressed on {sample.design.shape[1]} regressors")
    if treatment is not None:
        preparation, notes = preparation + treatment.clauses(), treatment.sentences() + notes
    elif sample is not None and sample.groups is not None:
        notes = [*notes, "This method takes no account of the declared groups."]
    return {
        "preparation": tuple(preparation),
        "nobs": spectrum.nobs,
        "nvars": spectrum.nvars,
        "n_missing": sample.n_missing if sample else 0,
        "n_dropped_rows": sample.n_dropped_rows if sample else 0,
        "n_constant": len(spectrum.constant_columns),
        "notes": (*notes, *spectrum.notes()),
    }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ChiSquareResult(HypothesisResult):
    """A result that may have a textbook chi-square form.

    Attributes
    ----------
    chi2, df, chi2_pvalue : optional
        The chi-square test as R and other packages report it. It is poor when p is near n.
    """

    chi2: float | None = None
    df: int | None = None
    chi2_pvalue: float | None = None

    def _facts(self) -> dict[str, Any]:
        if self.chi2_pvalue is None or np.isnan(self.chi2_pvalue):
            return super()._facts()
        usual = f"{format_number(self.chi2)} on {self.df} degrees of freedom"
        return super()._facts() | {
            "Textbook chi-square": usual,
            "Textbook p-value": format_pvalue(self.chi2_pvalue),
        }
