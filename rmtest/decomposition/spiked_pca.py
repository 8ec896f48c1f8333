"""A scikit-learn transformer that picks its own number of components."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from rmtest.inference import SpikeTest
from rmtest.inference.margins import unit_columns
from rmtest.tools.checks import DEFAULT_SEED, check_count

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "SpikedPCA needs scikit-learn 1.6 or later, which comes with rmtest's 'sklearn' extra"
    ) from error


class SpikedPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Principal components of the correlation matrix, as many as stand apart from the bulk.

    `fit` runs `rmtest.SpikeTest`. Missing values are allowed, and the scores of new rows are on the
    scale of the fitted ones.

    Parameters
    ----------
    alpha : float
    family : {"continuous", "ordinal", "counts"}, optional
    max_spikes : int, optional
    ordered : bool
        These four are as for `rmtest.SpikeTest`.
    min_components : int
        The fewest columns to return, since later steps cannot do with none. Where too few
        components can be detected, the rest are zero.
    random_state : int, RandomState or None
        The seed of the null draws.

    Attributes
    ----------
    n_components_ : int
        The count `n_major`.
    components_ : ndarray
        A row for each of those: its loadings on the standardised features, scaled to length 1.
    explained_variance_, explained_variance_ratio_ : ndarray
    result_ : SpikeResult

    Examples
    --------
    >>> from rmtest.simulate import spiked
    >>> SpikedPCA().fit_transform(spiked(200, 30, [12, 7], rng=0)).shape
    (200, 2)
    """

    def __init__(
        self,
        *,
        alpha: float = 0.05,
        family: str | None = None,
        max_spikes: int | None = None,
        ordered: bool = True,
        min_components: int = 1,
        random_state: Any = DEFAULT_SEED,
    ) -> None:
        self.alpha = alpha
        self.family = family
        self.max_spikes = max_spikes
        self.ordered = ordered
        self.min_components = min_components
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Count and fit the components of `X`. `y` is ignored."""
        least = check_count(self.min_components, "min_components", 0)
        rows, seed = (
            self._validated(X, ensure_min_samples=3, ensure_min_features=2),
            self.random_state,
        )
        result = SpikeTest(
            rows,
            alpha=self.alpha,
            family=self.family,
            max_spikes=self.max_spikes,
            ordered=self.ordered,
            rng=seed if isinstance(seed, int) else int(check_random_state(seed).randint(2**31)),
            progress=False,
        ).fit()
        count, variances = result.n_major, result.table["variance"].to_numpy()[: result.n_major]
        self.result_, self.n_components_ = result, count
        self.components_ = np.zeros((count, self.n_features_in_))
        self.components_[:, result.columns] = unit_columns(result.loadings[:, :count]).T
        self.explained_variance_ = variances
        self.explained_variance_ratio_ = variances / result.nvars
        self._n_features_out = max(count, least)
        return self

    def transform(self, X: Any) -> Any:
        """The scores of the rows of `X`. A row with no value gets the mean score, 0."""
        check_is_fitted(self)
        scores = self.result_.transform(self._validated(X, reset=False))[:, : self._n_features_out]
        return np.pad(np.nan_to_num(scores), ((0, 0), (0, self._n_features_out - scores.shape[1])))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.family != "counts"
        return tags

    def _validated(self, X: Any, **options: Any) -> Any:
        return validate_data(
            self, X, accept_sparse="csr", dtype=float, ensure_all_finite="allow-nan", **options
        )
