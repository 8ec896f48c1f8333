"""Rotated loadings, and their table for a paper."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rmtest.tools.linalg import sum_squares

if TYPE_CHECKING:
    from rmtest.tools.summary import Summary

ROTATIONS = ("varimax", "oblimin", "promax")
_PROMAX_POWER = 4


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RotatedLoadings:
    """The result of `SpikeResult.rotate`. The components are in order of their variance.

    Attributes
    ----------
    method : str
    loadings : ndarray or DataFrame
        The pattern: each variable's coefficients on rotated components of variance 1.
    correlations : ndarray or DataFrame
        Those of the rotated components; the identity for "varimax".
    communalities : ndarray or Series
        Each variable's variance that the components hold.
    scores : ndarray or DataFrame or None
        The rows along the rotated components.
    standard_errors : ndarray or DataFrame or None
        Those of `loadings`, if they were asked for.
    matrix : str
        The matrix whose components these are.
    """

    method: str
    loadings: Any
    correlations: Any
    communalities: Any
    scores: Any
    standard_errors: Any
    matrix: str

    def to_frame(self) -> pd.DataFrame:
        """The loadings, and each variable's communality."""
        loadings = pd.DataFrame(self.loadings).set_axis(names(self.loadings.shape[1]), axis=1)
        return loadings.assign(communality=np.asarray(self.communalities))

    def summary(self, *, cutoff: float = 0.3, sort: bool = True) -> Summary:
        """The table for a paper, with text, LaTeX, HTML and CSV forms.

        Parameters
        ----------
        cutoff : float
            Smaller loadings are left blank, but for each variable's largest.
        sort : bool
            Group the variables by the component on which they load most.
        """
        from rmtest.tools.summary import Summary

        frame, pattern = self.to_frame(), np.asarray(self.loadings)
        sizes, labels = np.abs(pattern), names(pattern.shape[1])
        cells = np.char.mod("%.2f", pattern)
        notes = [f"Loadings below {cutoff:g} are blank, but for a variable's largest."]
        if self.standard_errors is not None:
            cells = np.char.add(cells, np.char.mod(" (%.2f)", np.asarray(self.standard_errors)))
            notes.append("Jackknife standard errors are in parentheses.")
        shown = (sizes >= cutoff) | (sizes == sizes.max(axis=1, keepdims=True))
        table = pd.DataFrame(np.where(shown, cells, ""), frame.index.to_flat_index(), labels)
        table["Communality"] = frame["communality"].map("{:.2f}".format).to_numpy()
        if sort:
            table = table.iloc[np.lexsort((-sizes.max(axis=1), sizes.argmax(axis=1)))]
        correlations = np.asarray(self.correlations)
        about = {"Variance": np.diag(correlations @ pattern.T @ pattern)}
        if self.method != "varimax":
            about |= {f"Correlation with {n}": r for n, r in zip(labels, correlations, strict=True)}
        components = pd.DataFrame(about, labels).T.map("{:.2f}".format)
        facts = {"Rotation": self.method, "Extraction": f"principal components, {self.matrix}"}
        tables = {"Loadings": table.rename_axis("Variable"), "Components": components}
        return Summary("Rotated loadings", facts, tables, notes)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def names(count: int) -> list[str]:
    """The labels of rotated components."""
    return [f"RC{number + 1}" for number in range(count)]


def rotation(loadings: np.ndarray, method: str) -> np.ndarray:
    """The matrix T for which ``loadings @ T`` is the rotated pattern.

    As in R, varimax and promax weigh the variables equally (Kaiser), and oblimin does not.
    """
    from statsmodels.multivariate.factor_rotation import rotate_factors

    if loadings.shape[1] == 1:
        return np.ones((1, 1))
    unit = loadings / np.abs(loadings).max()
    lengths = np.sqrt(sum_squares(unit, 1)).clip(1e-12)[:, None]
    turn = rotate_factors(unit / lengths, "varimax")[1]
    start = unit @ turn
    if method == "oblimin":
        turn = turn @ np.linalg.inv(rotate_factors(start, "quartimin")[1]).T
    elif method == "promax":
        # statsmodels' promax does not scale its components to variance 1.
        fit = np.linalg.lstsq(start, start * np.abs(start) ** (_PROMAX_POWER - 1))[0]
        turn = turn @ fit * np.sqrt(np.diag(np.linalg.inv(fit.T @ fit)))
    pattern = unit @ turn
    variances = np.diag(np.linalg.inv(turn.T @ turn) @ pattern.T @ pattern)
    return (turn * np.where(pattern.sum(axis=0) < 0, -1, 1))[:, np.argsort(-variances)]
