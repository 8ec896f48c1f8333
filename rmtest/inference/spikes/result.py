"""The result of a count."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from rmtest.inference.noise import Treatment
from rmtest.inference.result import HypothesisResult
from rmtest.tools.formatting import format_number, format_pvalue


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SpikeResult(HypothesisResult):
    """The result of `SpikeTest`. `statistic` and `pvalue` are those of the first component.

    Attributes
    ----------
    n_spikes : int
        The significant components: the count stops at the first that is not.
    n_major : int
        Those whose debiased correlation eigenvalue also exceeds 1.
    at_limit : bool
        Whether every component that could be tested was significant, so that there may be more.
    table : DataFrame
        A row for each component tested. `eigenvalue` and `variance_share` are those of ordinary
        PCA. `population_eigenvalue` is debiased, with the 95% interval `lower` to `upper`.
        `overlap` is the expected squared cosine between the sample and the true eigenvector.
    noise_variance : ndarray or Series
        Each variable's variance that the spikes do not explain, in the data's units.
    loadings : ndarray or DataFrame
        Eigenvectors times the root of their eigenvalue, a column for each spike. None for a list
        of eigenvalues.
    scores : ndarray or DataFrame
        The rows' coordinates along the eigenvectors. None without rows.
    eigenvalues : ndarray
        The whole spectrum that `table` begins.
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
    noise_level: float
    dof: int | None
    matrix: str
    alpha: float
    treatment: Treatment | None

    def __repr__(self) -> str:
        return (
            f"SpikeResult(n_spikes={self.n_spikes}, n_major={self.n_major}, method={self.method!r})"
        )

    def to_frame(self) -> pd.DataFrame:
        """A copy of `table`."""
        return self.table.copy()

    def methods_sentence(self) -> str:
        """A sentence for a paper, with the sample size, method, p-values and citation."""
        found = (
            f"{'at least ' * self.at_limit}{self.n_spikes} component{'s' * (self.n_spikes != 1)}"
        )
        pvalues = [text if text[0] == "<" else f"= {text}" for text in self._pvalue_texts()]
        details = [f"p {pvalues[self.n_spikes - 1]} for the last of them"] * (self.n_spikes > 0)
        details += [f"p {pvalues[-1]} for the {'next' if self.n_spikes else 'first'}"] * (
            len(pvalues) > self.n_spikes
        )
        return (
            f"We counted principal components with {self._method_phrase()}, and found {found} "
            f"significant at the {100 * self.alpha:g}% level ({'; '.join(details)})."
        )

    def _pvalue_texts(self) -> list[str]:
        columns = self.table[["pvalue", "pvalue_is_bound", "log_pvalue"]]
        return [format_pvalue(*row) for row in columns.itertuples(index=False)]

    def _facts(self) -> dict[str, Any]:
        return {
            "Significant": f"{'at least ' * self.at_limit}{self.n_spikes} at the "
            f"{100 * self.alpha:g}% level",
            "Major": f"{self.n_major} (those with a debiased correlation eigenvalue above 1)",
        }

    def _tables(self) -> dict[str, pd.DataFrame]:
        table = self.table
        intervals = [
            "" if np.isnan(low) else f"{format_number(low)} to {format_number(high)}"
            for low, high in zip(table["lower"], table["upper"], strict=True)
        ]
        shown = {
            "Eigenvalue": table["eigenvalue"],
            "Share": table["variance_share"].map("{:.1%}".format),
            "Statistic": table["statistic"].map("{:.2f}".format),
            "p-value": self._pvalue_texts(),
            "Debiased": table["population_eigenvalue"],
            "95% interval": intervals,
            "Overlap": table["overlap"].map(lambda x: "" if np.isnan(x) else f"{x:.2f}"),
        }
        frame = pd.DataFrame(shown).rename_axis("PC")
        return {f"Principal components of the {self.matrix} matrix": frame}
