"""Several results side by side, as regressions are shown, with a correction for their number."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rmtest.inference import HypothesisResult, SpikeResult
from rmtest.tools.checks import check_between, check_choice
from rmtest.tools.formatting import format_number, format_pvalue

if TYPE_CHECKING:
    from rmtest.tools.summary import Summary

_STARS = (0.05, 0.01, 0.001)
_CORRECTIONS = {
    "holm": "Holm",
    "bonferroni": "Bonferroni",
    "sidak": "Sidak",
    "holm-sidak": "Holm-Sidak",
    "simes-hochberg": "Simes-Hochberg",
    "hommel": "Hommel",
    "fdr_bh": "Benjamini-Hochberg",
    "fdr_by": "Benjamini-Yekutieli",
    "fdr_tsbh": "two-stage Benjamini-Hochberg",
    "fdr_tsbky": "two-stage Benjamini-Krieger-Yekutieli",
}


@dataclass(frozen=True, eq=False, repr=False)
class ResultsTable:
    """Results with their adjusted p-values. `results_table` makes one.

    Attributes
    ----------
    table : DataFrame
        A row a result, with `adjusted_pvalue`, `adjusted_is_bound` and `reject`. A spike test
        also fills `n_major`, `n_spikes` and `matches_pca`.
    correction : str or None
        statsmodels' name for the correction.
    alpha : float
    """

    table: pd.DataFrame
    correction: str | None
    alpha: float

    def to_frame(self) -> pd.DataFrame:
        """A copy of `table`."""
        return self.table.copy()

    def summary(self, title: str = "Random-matrix tests") -> Summary:
        """A column a result, with text, LaTeX, HTML and CSV forms."""
        from rmtest.tools.summary import Summary

        table = self.table
        stars = ["*" * sum(p <= level for level in _STARS) for p in table["adjusted_pvalue"]]
        pvalues = table[["pvalue", "pvalue_is_bound", "log_pvalue"]].itertuples(index=False)
        adjusted = map(format_pvalue, table["adjusted_pvalue"], table["adjusted_is_bound"])
        rows = {
            "Test": table["test"].str.removesuffix(" test"),
            "Method": table["method"],
            "Components to keep": list(map(_count, table["n_major"])),
            "Detectable components": list(map(_count, table["n_spikes"])),
            "Statistic": table["statistic"].map(format_number) + stars,
            "p-value": [format_pvalue(*row) for row in pvalues],
            "Adjusted p-value": list(adjusted) if self.correction else [""] * len(table),
            "Observations": list(map(_count, table["nobs"])),
            "Variables": list(map(_count, table["nvars"])),
        }
        shown = {name: list(cells) for name, cells in rows.items() if any(cells)}
        frame = pd.DataFrame(shown.values(), list(shown), table.index)
        return Summary(title, {}, {"": frame}, self._notes())

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def _notes(self) -> list[str]:
        levels = ", ".join(f"{level:g} ({'*' * n})" for n, level in enumerate(_STARS, 1))
        if self.correction is None:
            notes = [f"Stars mark p-values of at most {levels}, with no correction."]
        else:
            name = _CORRECTIONS[self.correction]
            notes = [
                f"Stars mark adjusted p-values of at most {levels}. The {name} correction is "
                f"over these {len(self.table)} tests."
            ]
        if self.table["n_spikes"].notna().any():
            notes.append(
                "A spike test keeps the components that stand apart from the bulk; the other "
                "detectable ones may be correlated noise. It shows the statistic and p-value of "
                "its first component, and its counts are not corrected for the other tests."
            )
        if differing := list(self.table.index[~self.table["matches_pca"].fillna(True)]):
            notes.append(
                f"In {', '.join(differing)}, the components that were tested are not the leading "
                "ones of ordinary PCA."
            )
        return notes


def results_table(
    results: Mapping[str, HypothesisResult] | Iterable[HypothesisResult],
    *,
    correction: str | None = "holm",
    alpha: float = 0.05,
) -> ResultsTable:
    """Put several results in one table, and correct their p-values for multiple testing.

    Parameters
    ----------
    results : mapping of name to result, or sequence of results
        Unnamed results are numbered.
    correction : str or None
        A method of ``statsmodels.stats.multitest.multipletests``, such as "bonferroni" or
        "fdr_bh". Holm's holds however the tests depend on each other.
    alpha : float
        The level for `reject`.

    Returns
    -------
    ResultsTable

    References
    ----------
    Holm (1979), A simple sequentially rejective multiple test procedure, Scand. J. Statist. 6.

    Examples
    --------
    >>> from rmtest import TracyWidomTest
    >>> from rmtest.simulate import spiked
    >>> samples = {"weak": spiked(200, 20, [1.1], rng=0), "strong": spiked(200, 20, [4], rng=0)}
    >>> fits = {name: TracyWidomTest(data).fit() for name, data in samples.items()}
    >>> results_table(fits).table["reject"].to_dict()
    {'weak': False, 'strong': True}
    """
    from statsmodels.stats.multitest import multipletests

    check_between(alpha, "alpha", 0, 1)
    if correction is not None:
        check_choice(correction, "correction", _CORRECTIONS)
    if isinstance(results, HypothesisResult):
        results = [results]
    if not isinstance(results, Mapping):
        results = {f"({number})": result for number, result in enumerate(results, 1)}
    if not results:
        raise ValueError("results is empty: give at least one")
    table = pd.DataFrame(map(_row, results, results.values()), pd.Index(list(map(str, results))))
    table = table.astype(dict.fromkeys(["nobs", "n_major", "n_spikes"], "Int64"))
    table = table.astype({"matches_pca": "boolean"})

    def adjust(pvalues: pd.Series) -> np.ndarray:
        if correction is None:
            return pvalues.to_numpy()
        with np.errstate(divide="ignore"):
            return multipletests(pvalues.to_numpy(), alpha, correction)[1]

    adjusted = adjust(table["pvalue"])
    table["adjusted_pvalue"] = adjusted
    # An adjusted value is a bound if it would fall with the p-values that are bounds.
    least = adjust(table["pvalue"].mask(table["pvalue_is_bound"], 0))
    table["adjusted_is_bound"] = least < adjusted
    table["reject"] = adjusted <= alpha
    return ResultsTable(table, correction, alpha)


def _row(name: str, result: HypothesisResult) -> dict[str, object]:
    if not isinstance(result, HypothesisResult):
        raise TypeError(
            f"result {name} is a {type(result).__name__}, not the result of a test: call fit()"
        )
    names = ["method", "statistic", "pvalue", "pvalue_is_bound", "log_pvalue", "nobs", "nvars"]
    counts = {key: getattr(result, key, None) for key in ("n_major", "n_spikes", "matches_pca")}
    row = {"test": result.title, **{key: getattr(result, key) for key in names}}
    return row | (counts if isinstance(result, SpikeResult) else dict.fromkeys(counts))


def _count(value: int) -> str:
    return "" if pd.isna(value) else f"{value:,}"
