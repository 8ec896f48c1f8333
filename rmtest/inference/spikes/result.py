"""The result of a count."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from rmtest.inference.calibration import SMALLEST_PVALUE
from rmtest.inference.noise import Treatment
from rmtest.inference.result import HypothesisResult
from rmtest.tools.formatting import format_number, format_pvalue

# The summary shows this many components after the major ones.
_FURTHER_ROWS = 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SpikeResult(HypothesisResult):
    """The result of `SpikeTest`. `statistic` and `pvalue` are those of the first component.

    Attributes
    ----------
    n_major : int
        The number to keep: the components that stand apart from the bulk of the eigenvalues, when
        the noise may be correlated. It never exceeds `n_spikes`.
    n_spikes : int
        Every component that can be detected against uncorrelated noise.
    at_limit : bool
        Whether every component that could be tested was significant, so that there may be more.
    table : DataFrame
        A row for each component tested. `gap_pvalue` is at most `alpha` for the major ones, and
        `pvalue` for the detectable ones; it is that of `statistic`, which is significant at 5%
        above `critical_value`. `eigenvalue` and `variance_share` are those of ordinary PCA, and
        `variance` is the tested component's. `effective_variables` and `effective_rows` count the
        equal entries that would be as concentrated as its loadings and its scores; Gaussian
        entries give a third of their number.
        For the major components, `population_eigenvalue` is the variance debiased, with the 95%
        interval `lower` to `upper`, and `overlap` is the expected squared cosine between the sample
        and the true eigenvector.
    noise_variance : ndarray or Series
        Each variable's variance that the spikes do not explain, in the data's units.
    loadings : ndarray or DataFrame
        The tested components' unit vectors times the root of their variance, a column for each
        spike. On clean data they are close to ordinary PCA's. None for a list of eigenvalues.
    scores : ndarray or DataFrame
        The rows' coordinates along those vectors. None without rows.
    eigenvalues : ndarray
        The whole spectrum of ordinary PCA.
    tested_eigenvalues : ndarray
        That of the matrix that was tested, on the same scale: for "robust", the normalised table's.
    bulk_edge : float
        The major components are the `tested_eigenvalues` above this.
    matches_pca : bool
        Whether the leading components of ordinary PCA are the tested ones.
    null_laws : tuple of str
        Where each p-value comes from.
    noise_level : float
        The mean of the population eigenvalues that are not spikes, on the same scale.
    dof : int or None
        The degrees of freedom.
    matrix : str
        "correlation" or "covariance".
    alpha : float
    treatment : Treatment or None
        What the robust method found and did at the last step.
    """

    title: ClassVar[str] = "Spike test"

    n_spikes: int
    n_major: int
    at_limit: bool
    table: pd.DataFrame
    noise_variance: Any
    loadings: Any
    scores: Any
    eigenvalues: np.ndarray
    tested_eigenvalues: np.ndarray
    bulk_edge: float
    matches_pca: bool
    null_laws: tuple[str, ...]
    noise_level: float
    dof: int | None
    matrix: str
    alpha: float
    treatment: Treatment | None

    def __repr__(self) -> str:
        return (
            f"SpikeResult(n_major={self.n_major}, n_spikes={self.n_spikes}, method={self.method!r})"
        )

    def to_frame(self) -> pd.DataFrame:
        """A copy of `table`."""
        return self.table.copy()

    def methods_sentence(self) -> str:
        """Text for a paper: the counts, the hypotheses, and the procedure and whose it is."""
        gaps = self._gap_texts()
        pvalues = self._pvalue_texts()
        # The number of draws differs from step to step.
        sources = (
            re.sub(r"^[\d,]+ |, with a tail.*|, at an eff.*", "", law) for law in self.null_laws
        )
        return (
            f"We kept {self._answer()}: those that stood apart from the bulk of the eigenvalues at "
            f"the {100 * self.alpha:g}% level ({_around(gaps, self.n_major)}) in rmtest's gap "
            "test, which adapts the statistic of Onatski (2010), allows for correlated noise, and "
            "is calibrated by simulated Wishart spectra. We counted the detectable components with "
            f"{self._method_phrase()}, testing in turn that "
            f"{self.null_hypothesis.removesuffix('...')}and so on, and found "
            f"{self._count_text(self.n_spikes)} significant ({_around(pvalues, self.n_spikes)}). "
            f"{self._procedure(' or '.join(dict.fromkeys(sources)))}"
        )

    def _answer(self) -> str:
        return f"{self._count_text(self.n_major)} component{'s' * (self.n_major != 1)}"

    def _count_text(self, count: int) -> str:
        return f"at least {count}" if self.at_limit and count == self.n_spikes else str(count)

    @property
    def _critical_value(self) -> str | None:
        """The 5% critical value, if all the steps share it."""
        texts = set(self.table["critical_value"].map("{:.2f}".format))
        return texts.pop() if len(texts) == 1 else None

    def _pvalue_texts(self) -> list[str]:
        columns = self.table[["pvalue", "pvalue_is_bound", "log_pvalue"]]
        return [format_pvalue(*row) for row in columns.itertuples(index=False)]

    def _gap_texts(self) -> list[str]:
        # No gap's p-value is below its spike's, or vouched for below the smallest.
        return [
            format_pvalue(max(pvalue, SMALLEST_PVALUE), pvalue <= SMALLEST_PVALUE)
            for pvalue in self.table["gap_pvalue"]
        ]

    def _lead(self) -> dict[str, Any]:
        further, level = self.n_spikes - self.n_major, f"at the {100 * self.alpha:g}% level"
        detectable = "none"
        if further:
            detectable = (
                f"{'at least ' if self.at_limit else ''}{further}: real correlation, but too weak "
                "or too local to be told from correlated noise"
            )
        return {
            "Components to keep": f"{self._count_text(self.n_major)} (apart from the bulk {level})",
            "Further detectable": detectable,
        }

    def _facts(self) -> dict[str, Any]:
        if self._critical_value is None:
            return {}
        return {"Critical value": f"{self._critical_value} for each statistic, at the 5% level"}

    def _tables(self) -> dict[str, pd.DataFrame]:
        table, shown_rows = self.table, self.n_major + _FURTHER_ROWS
        tests = {
            "Eigenvalue": table["eigenvalue"],
            "Share": table["variance_share"].map("{:.1%}".format),
            "Gap p-value": self._gap_texts(),
            "Statistic": table["statistic"].map("{:.2f}".format),
            "5% value": table["critical_value"].map("{:.2f}".format),
            "p-value": self._pvalue_texts(),
            "Eff. vars": table["effective_variables"].map(_rounded),
            "Eff. rows": table["effective_rows"].map(_rounded),
        }
        frame = pd.DataFrame(tests).rename_axis("PC").iloc[:shown_rows]
        frame = frame.loc[:, (frame != "").any()]
        if self._critical_value is not None:
            del frame["5% value"]
        if not self.matches_pca and self.n_spikes:
            frame = frame.drop(columns="Share").rename(columns={"Eigenvalue": "PCA's"})
            frame.insert(1, "Variance", table["variance"])
        caption = f"Principal components of the {self.matrix} matrix"
        if len(table) > shown_rows:
            caption += f" (the first {shown_rows} of {len(table)} tested)"
        major = table.dropna(subset="population_eigenvalue").rename_axis("PC")
        strengths = {
            "Debiased eigenvalue": major["population_eigenvalue"],
            "95% interval": [
                "" if np.isnan(low) else f"{format_number(low)} to {format_number(high)}"
                for low, high in zip(major["lower"], major["upper"], strict=True)
            ],
            "Overlap": major["overlap"].map("{:.2f}".format),
        }
        kept = {"The components to keep": pd.DataFrame(strengths)} if len(major) else {}
        return {caption: frame} | kept


def _around(pvalues: list[str], count: int) -> str:
    """The p-values on either side of a count."""
    texts = [f"p {text}" if text[0] == "<" else f"p = {text}" for text in pvalues]
    details = [f"{texts[count - 1]} for the last of them"] if count else []
    if len(texts) > count:
        details.append(f"{texts[count]} for the {'next' if count else 'first'}")
    return "; ".join(details)


def _rounded(breadth: float) -> str:
    return "" if np.isnan(breadth) else f"{breadth:,.{int(breadth < 9.95)}f}"
