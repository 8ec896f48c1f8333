"""A count in words and tables."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rmtest.inference.calibration import SMALLEST_PVALUE
from rmtest.tools.formatting import format_number, format_pvalue

if TYPE_CHECKING:
    from rmtest.inference.spikes.result import SpikeResult

# The summary shows this many components after the major ones.
_FURTHER_ROWS = 3


def count_text(result: SpikeResult, count: int) -> str:
    """A count, marked as a bound if it reached the limit."""
    return f"at least {count}" if result.at_limit and count == result.n_spikes else str(count)


def kept_text(result: SpikeResult) -> str:
    """The number to keep, as in "3 components"."""
    return f"{count_text(result, result.n_major)} component{'s' * (result.n_major != 1)}"


def matrix_name(result: SpikeResult) -> str:
    """What the components are of."""
    special = {"ordinal": "polychoric correlation matrix", "counts": "biwhitened counts"}
    return special.get(result.family, f"{result.matrix} matrix")


def shared_critical_value(result: SpikeResult) -> str | None:
    """The 5% critical value, if all the steps share it."""
    texts = set(result.table["critical_value"].map("{:.2f}".format))
    return texts.pop() if len(texts) == 1 else None


def counts_sentence(result: SpikeResult, method: str) -> str:
    """Both counts and how they were made, for a paper. `method` names the spike test."""
    gaps, spikes = _pvalue_texts(result.table)
    return (
        f"We kept {kept_text(result)}: those that stood apart from the bulk of the eigenvalues at "
        f"the {100 * result.alpha:g}% level ({_around(gaps, result.n_major)}) in rmtest's gap "
        "test, which adapts the statistic of Onatski (2010), allows for correlated noise, and is "
        "calibrated by simulated Wishart spectra. We counted the detectable components with "
        f"{method}, testing in turn that {result.null_hypothesis.removesuffix('...')}and so on, "
        f"and found {count_text(result, result.n_spikes)} significant "
        f"({_around(spikes, result.n_spikes)})."
    )


def null_sources(result: SpikeResult) -> str:
    """Where the steps' p-values come from, without the draws, whose number differs by step."""
    sources = (re.sub(r"^[\d,]+ |, with a tail.*|, at an eff.*", "", x) for x in result.null_laws)
    return " or ".join(dict.fromkeys(sources))


def headline(result: SpikeResult) -> dict[str, str]:
    """The summary's first two lines."""
    further, level = result.n_spikes - result.n_major, f"at the {100 * result.alpha:g}% level"
    detectable = "none"
    if further:
        detectable = (
            f"{'at least ' if result.at_limit else ''}{further}: real correlation, but too weak or "
            "too local to be told from correlated noise"
        )
    kept = f"{count_text(result, result.n_major)} (apart from the bulk {level})"
    return {"Components to keep": kept, "Further detectable": detectable}


def tests_table(result: SpikeResult) -> dict[str, pd.DataFrame]:
    """The tests of the components to keep and of the next few, by its caption."""
    table = result.table.iloc[: result.n_major + _FURTHER_ROWS]
    gaps, spikes = _pvalue_texts(table)
    values, shares = table["eigenvalue"], table["variance_share"]
    if result.family == "ordinal":
        values = pd.Series(result.tested_eigenvalues[: len(table)], table.index)
        shares = values / result.nvars
    columns = {"Eigenvalue": values, "Share": shares.map("{:.1%}".format)}
    if result.family != "ordinal" and result.n_spikes and not result.matches_pca:
        columns = {"PCA's": values, "Variance": table["variance"]}
    critical = table["critical_value"].map("{:.2f}".format)
    columns |= {
        "Gap p-value": gaps,
        "Statistic": table["statistic"].map("{:.2f}".format),
        "5% value": "" if shared_critical_value(result) else critical,
        "p-value": spikes,
        "Eff. vars": table["effective_variables"].map(_rounded),
        "Eff. rows": table["effective_rows"].map(_rounded),
    }
    caption = f"Principal components of the {matrix_name(result)}"
    if len(table) < len(result.table):
        caption += f" ({len(table)} of {len(result.table)} tested)"
    return {caption: _filled(columns)}


def strengths_table(result: SpikeResult) -> dict[str, pd.DataFrame]:
    """The debiased eigenvalues by their caption, if there are any."""
    major = result.table.dropna(subset="population_eigenvalue")
    columns = {
        "Debiased eigenvalue": major["population_eigenvalue"],
        "95% interval": [
            "" if np.isnan(low) else f"{format_number(low)} to {format_number(high)}"
            for low, high in zip(major["lower"], major["upper"], strict=True)
        ],
        "Overlap": major["overlap"].map("{:.2f}".format),
    }
    return {"The components to keep": _filled(columns)} if len(major) else {}


def _pvalue_texts(table: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Those of the gaps, and those of the spikes."""
    gaps = [
        format_pvalue(max(p, SMALLEST_PVALUE), p <= SMALLEST_PVALUE) for p in table["gap_pvalue"]
    ]
    spikes = table[["pvalue", "pvalue_is_bound", "log_pvalue"]].itertuples(index=False)
    return gaps, [format_pvalue(*row) for row in spikes]


def _filled(columns: dict) -> pd.DataFrame:
    frame = pd.DataFrame(columns).rename_axis("PC")
    return frame.loc[:, (frame != "").any()]


def _around(pvalues: list[str], count: int) -> str:
    """The p-values on either side of a count."""
    texts = [f"p {text}" if text[0] == "<" else f"p = {text}" for text in pvalues]
    details = [f"{texts[count - 1]} for the last of them"] if count else []
    if len(texts) > count:
        details.append(f"{texts[count]} for the {'next' if count else 'first'}")
    return "; ".join(details)


def _rounded(breadth: float) -> str:
    return "" if np.isnan(breadth) else f"{breadth:,.{int(breadth < 9.95)}f}"
