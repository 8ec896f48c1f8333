"""What is particular to rating items and to counts: their views and their components."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rmtest.inference.margins import unit_columns
from rmtest.inference.noise import NoiseModel, Treatment, constants
from rmtest.inference.spikes.components import (
    Components,
    Found,
    Projection,
    Strength,
    debias,
    overlaps,
    principal_components,
    signed,
    strength_from_errors,
)
from rmtest.inference.spikes.count_noise import CountSteps
from rmtest.inference.spikes.gaps import View
from rmtest.inference.spikes.strength import standard_error
from rmtest.inference.spikes.views import leading_breadth
from rmtest.spectrum import Spectrum, products
from rmtest.spectrum.counts import Counts
from rmtest.spectrum.items import MOST_ITEMS, item_levels, latent_correlation
from rmtest.spectrum.sample import Sample
from rmtest.tools.lazy import Parts, spaced_rows
from rmtest.tools.linalg import sum_squares

FAMILIES = ("continuous", "ordinal", "counts")
LATENT = (
    "the columns were taken as ordinal items, and the components to keep were counted and "
    "extracted on their polychoric correlations"
)
BIWHITENED = (
    "the counts were scaled by row and column for their depth and overdispersion (biwhitening), "
    "with extreme values winsorised"
)
# With more levels than this, an item is as good as continuous.
_FEW_LEVELS = 7
# A table with this share of zeros may hold counts, and a component this correlated with the rows'
# totals follows them.
_ZEROS, _FOLLOWS = 0.05, 0.85


class Latent(NamedTuple):
    """The eigenvalues and vectors of the items' polychoric correlations."""

    values: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, sample: Sample, levels: list[np.ndarray]) -> Latent:
        values, vectors = np.linalg.eigh(latent_correlation(sample, levels))
        return cls(values[::-1], signed(vectors[:, ::-1]))

    def view(self, sample: Sample) -> View:
        """The steps also detect what items of like difficulty share, which is gone from here."""
        breadth = leading_breadth(lambda count: self.vectors[:, :count])
        floor = (1 + np.sqrt(sample.nvars / sample.dof)) ** 2
        return View(self.values[: sample.dof], sample.dof, sample.nvars, 1, breadth, floor=floor)

    def components(
        self, spectrum: Spectrum, count: int, n_major: int, treatment: Treatment
    ) -> Found:
        """The latent loadings, and the standardised answers along them."""
        sample, vectors = spectrum.sample, self.vectors[:, :count]
        assert sample is not None
        values = self.values[:count].clip(1e-12)
        ordinary = np.asarray(principal_components(spectrum, n_major, True).vectors)
        # Answers are taken back from the scores by least squares.
        along = spectrum.correlation() @ vectors[:, :n_major]
        patterns = along @ np.linalg.inv(vectors[:, :n_major].T @ along)
        return Found(
            components=Components(values, vectors),
            scores=products.times_columns(sample, vectors),
            variances=spectrum.variances,
            noise_share=(1 - vectors**2 @ values).clip(0),
            matches_pca=bool((sum_squares(vectors.T @ ordinary, 0) > 0.5).all()),
            treatment=treatment,
            projection=Projection(
                sample.mean, sample.sd, vectors, np.hstack([patterns, vectors[:, n_major:]])
            ),
            rows=sample,
            strength=self._strength(spectrum, n_major, treatment.serially_dependent),
            overlap=overlaps(spectrum, self.values, n_major),
        )

    def _strength(self, spectrum: Spectrum, count: int, ordered: bool) -> Strength:
        """Latent correlations err as the plain ones do, times the slope of one on the other."""
        plain, vectors = spectrum.correlation(), self.vectors[:, :count]
        assert spectrum.sample is not None
        within, own = vectors.T @ plain @ vectors, spectrum.nvars
        latent = np.sum(self.values**2) - own
        slope = np.sqrt(latent / max(np.sum(plain**2) - own, 1e-12))
        errors = slope * standard_error(spectrum.sample, vectors, within.diagonal(), ordered)
        return strength_from_errors(spectrum, self.values, errors)


def rating_levels(model: NoiseModel) -> list[np.ndarray] | None:
    """The columns' levels, if they are items whose latent correlations can be trusted."""
    sample, first = model.sample, model.step(0)
    treatment, serial = first.treatment, first.normalized.found
    if treatment.n_groups or treatment.linked_markers or treatment.computed_columns:
        return None
    if sample.regressors is not None or sample.nvars > min(sample.nobs, MOST_ITEMS):
        return None
    # Latent correlations are of the rows as they are, which persistence would correlate.
    if treatment.stride > 1 or (
        serial is not None and abs(serial.first_lag) > constants.PERSISTENT
    ):
        return None
    return item_levels(sample, _FEW_LEVELS)


def count_components(spectrum: Spectrum, steps: CountSteps, count: int, n_major: int) -> Found:
    """The components of biwhitened counts. The scores are of each row's profile, at any depth."""
    counts, values = steps.counts, spectrum.scaled_eigenvalues(False)
    vectors, levels = signed(steps.right[:, :count]), counts.levels
    signs = np.sign((vectors * steps.right[:, :count]).sum(axis=0))
    along = steps.left[:, :count] * np.sqrt(steps.squares[:count]) * signs
    usual = np.sqrt(np.mean(levels**2))
    means = counts.cells.T @ levels / (levels @ levels) * counts.scale.scales
    return Found(
        components=Components(values[:count], vectors),
        scores=along * (usual / levels)[:, None],
        variances=np.ones(len(vectors)),
        noise_share=(1 - vectors**2 @ values[:count]).clip(0),
        projection=Projection(means, counts.scale.scales, vectors * usual, vectors / usual),
        # No interval is known to hold for counts.
        strength=Strength(debias(spectrum, values, n_major)[0], *np.empty((3, 0))),
        overlap=overlaps(spectrum, values, n_major),
    )


def count_notes(counts: Counts) -> list[str]:
    """What was left out of a table of counts, or regressed out."""
    given, notes = counts.given, []
    if n_rows := len(given.rows) - len(counts.rows):
        notes.append(f"{n_rows:,} row(s) with no count, or with exog missing, were left out")
    if n_columns := len(given.columns) - len(counts.columns):
        notes.append(f"{n_columns:,} column(s) with no count were left out")
    if counts.row_basis.shape[1] > 1:
        notes.append(f"the profiles were regressed on {counts.row_basis.shape[1]} regressors")
    return [*notes, BIWHITENED]


def depth_notes(sample: Sample, scores: np.ndarray) -> list[str]:
    """Say so if the table looks like counts, or their logarithms, and a component like depth."""
    some = spaced_rows(sample.given, 100)
    if sample.beta == 2 or not scores.size or (some < 0).any() or (some == 0).mean() < _ZEROS:
        return []

    def visit(block: np.ndarray, span: slice) -> Parts:
        sums = [np.column_stack([np.nansum(block, axis=1), (block > 0).sum(axis=1)])]
        return ([], sums) if sample.tall else (sums, [])

    depths = sample.sweep(visit)[int(sample.tall)][0]
    first, second = (unit_columns(x - x.mean(axis=0)) for x in (depths, scores))
    correlations = np.abs(first.T @ second).max(axis=0)
    if correlations.max() < _FOLLOWS:
        return []
    return [
        f"PC{correlations.argmax() + 1} follows the row totals (correlation "
        f"{correlations.max():.2f}). In counts or their logarithms that is depth, not structure: "
        'pass the raw counts, with family="counts".'
    ]
