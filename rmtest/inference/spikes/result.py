"""The result of a count."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from rmtest.inference.noise import Treatment
from rmtest.inference.result import HypothesisResult
from rmtest.inference.spikes import summary
from rmtest.inference.spikes.jackknife import Jackknife
from rmtest.inference.spikes.rotation import ROTATIONS, RotatedLoadings, names, rotation
from rmtest.inference.spikes.scoring import Scoring
from rmtest.tools.checks import check_choice, check_count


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
        A column for each spike: the variables' correlations with it, or covariances if the matrix
        is one. On clean data they are ordinary PCA's, and otherwise those that the tested factor
        model implies. None for a list of eigenvalues.
    scores : ndarray or DataFrame
        The rows' coordinates along the components' unit vectors. None without rows.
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
    columns : pandas.Index
        The labels of the variables used, or their positions in an array.
    family : str
        "continuous", "ordinal" or "counts". For "ordinal", `loadings` and `variance` are those of
        the polychoric correlations. For "counts", everything is of the biwhitened table, and only
        the leading eigenvalues are listed.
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
    family: str
    columns: pd.Index
    _scoring: Scoring | None = None
    _jackknife: Jackknife | None = None

    def __getstate__(self) -> dict[str, Any]:
        # A result that is saved or shared must not carry the data with it.
        return vars(self) | {"_jackknife": None}

    def __repr__(self) -> str:
        return (
            f"SpikeResult(n_major={self.n_major}, n_spikes={self.n_spikes}, method={self.method!r})"
        )

    def to_frame(self) -> pd.DataFrame:
        """A copy of `table`."""
        return self.table.copy()

    def transform(self, new_rows: Any) -> Any:
        """The scores of rows, on the scale of `scores`.

        Projected as they are, new rows would have smaller scores than the rows that chose the
        directions, by much when the variables are many. They are scaled up to undo that. A row
        that was in the fit gets its fitted scores. A missing value is predicted from the rest of
        its row.

        Parameters
        ----------
        new_rows : array_like, DataFrame, sparse matrix or AnnData
            Columns are matched by label, or else by position.

        Returns
        -------
        ndarray or DataFrame
            A column for each of the `n_spikes` components.

        References
        ----------
        Lee, Zou and Wright (2010), Convergence and prediction of principal component scores in
        high-dimensional settings, Ann. Statist. 38.

        Examples
        --------
        >>> from rmtest import SpikeTest, simulate
        >>> data = simulate.spiked(120, 600, [15], rng=0)
        >>> result = SpikeTest(data[:60]).fit()
        >>> bool(0.7 < result.transform(data[60:]).std() / result.scores.std() < 1.3)
        True
        """
        scores, rows = self._scored("transform").new_scores(new_rows, np.asarray(self.scores))
        return (
            scores if rows is None else pd.DataFrame(scores, rows, component_names(self.n_spikes))
        )

    def denoised(self) -> Any:
        """The data as the components to keep give it, in its own units.

        Each singular value is shrunk to minimise the squared error. Missing cells are filled. The
        table has the rows and the variables that were used; with `exog`, it holds their residuals.

        References
        ----------
        Gavish and Donoho (2017), Optimal shrinkage of singular values, IEEE Trans. Inf. Theory 63.

        Examples
        --------
        >>> from rmtest import SpikeTest, simulate
        >>> SpikeTest(simulate.spiked(200, 20, [9], rng=0)).fit().denoised().shape
        (200, 20)
        """
        values = self._scored("denoised").denoised(np.asarray(self.scores))
        if isinstance(self.scores, pd.DataFrame):
            return pd.DataFrame(values, self.scores.index, self.loadings.index)
        return values

    def rotate(
        self,
        method: str = "varimax",
        *,
        n_components: int | None = None,
        standard_errors: bool = False,
    ) -> RotatedLoadings:
        """Rotate the loadings of the components to keep.

        Parameters
        ----------
        method : {"varimax", "oblimin", "promax"}
            The last two let the components correlate.
        n_components : int, optional
            By default `n_major`; at most `n_spikes`.
        standard_errors : bool
            Add them, as `loadings_se` does.

        Examples
        --------
        >>> from rmtest import SpikeTest, simulate
        >>> SpikeTest(simulate.spiked(200, 20, [9, 5], rng=0)).fit().rotate().loadings.shape
        (20, 2)
        """
        check_choice(method, "method", ROTATIONS)
        loadings = self._leading(n_components, "rotate")
        turn, errors, scores = rotation(loadings, method), None, None
        pattern, labels = loadings @ turn, names(len(turn))
        if standard_errors:
            errors = self._jackknifed().standard_errors(pattern, lambda x: x @ rotation(x, method))
        if self.scores is not None:
            leading = np.asarray(self.scores)[:, : len(turn)]
            scores = leading / leading.std(axis=0, ddof=1) @ np.linalg.inv(turn).T
        correlations, communalities = np.linalg.inv(turn.T @ turn), (loadings**2).sum(axis=1)
        if labelled := isinstance(self.loadings, pd.DataFrame):
            communalities = pd.Series(communalities, self.loadings.index, name="communality")
        return RotatedLoadings(
            method=method,
            loadings=_like(pattern, self.loadings, labels),
            correlations=pd.DataFrame(correlations, labels, labels) if labelled else correlations,
            communalities=communalities,
            scores=_like(scores, self.scores, labels),
            standard_errors=_like(errors, self.loadings, labels),
            matrix=summary.matrix_name(self),
        )

    def loadings_se(self, n_components: int | None = None) -> Any:
        """Standard errors of the loadings of the components to keep, or of `n_components`.

        They come from leaving out each of 40 groups of rows: declared groups, or stretches if the
        rows are serially dependent. The manual gives their measured coverage.

        Examples
        --------
        >>> from rmtest import SpikeTest, simulate
        >>> errors = SpikeTest(simulate.spiked(400, 20, [9], rng=0)).fit().loadings_se()
        >>> round(float(errors.mean()), 2)
        0.05
        """
        loadings = self._leading(n_components, "loadings_se")
        labels = component_names(loadings.shape[1])
        return _like(self._jackknifed().standard_errors(loadings), self.loadings, labels)

    def _scored(self, purpose: str) -> Scoring:
        if self._scoring is None:
            raise ValueError(
                f"{purpose} needs the rows: test the data, not its matrix or eigenvalues"
            )
        return self._scoring

    def _jackknifed(self) -> Jackknife:
        if self._jackknife is None:
            raise ValueError(
                "standard errors need continuous or ordinal rows, which a matrix, counts and a "
                "saved result do not have: count the components of the data again"
            )
        return self._jackknife

    def _leading(self, count: int | None, purpose: str) -> np.ndarray:
        if self.loadings is None or np.iscomplexobj(self.loadings):
            raise ValueError(f"{purpose} needs real loadings: test real data, or its matrix")
        if count is None and not self.n_major:
            raise ValueError(f"no component stands apart, so {purpose} has none: set n_components")
        if count is not None and check_count(count, "n_components") > self.n_spikes:
            raise ValueError(f"n_components is {count}, but {self.n_spikes} can be detected")
        return np.asarray(self.loadings)[:, : count or self.n_major]

    def methods_sentence(self) -> str:
        """Text for a paper: the counts, the hypotheses, and the procedure and whose it is."""
        counts = summary.counts_sentence(self, self._method_phrase())
        return f"{counts} {self._procedure(summary.null_sources(self))}"

    def _answer(self) -> str:
        # The gap that decides the number to keep may lie past the limit.
        if self.at_limit:
            return f"at least {self.n_spikes} detectable components"
        return summary.kept_text(self)

    def _lead(self) -> dict[str, Any]:
        return summary.headline(self)

    def _facts(self) -> dict[str, Any]:
        if (critical := summary.shared_critical_value(self)) is None:
            return {}
        return {"Critical value": f"{critical} for each statistic, at the 5% level"}

    def _tables(self) -> dict[str, pd.DataFrame]:
        return summary.tests_table(self) | summary.strengths_table(self)


def component_names(count: int) -> list[str]:
    """The labels of principal components."""
    return [f"PC{number + 1}" for number in range(count)]


def _like(values: np.ndarray | None, model: Any, columns: list[str]) -> Any:
    """`values` with the row labels of `model`, if it has any."""
    if values is None or not isinstance(model, pd.DataFrame):
        return values
    return pd.DataFrame(values, model.index, columns)
