"""Null laws for a table so large that its correlations are jointly Gaussian."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import brentq

from rmtest.inference.calibration import (
    Resampling,
    Verdict,
    chi2_verdict,
    edge_scale,
    resampled_verdict,
    tracy_widom_verdict,
)
from rmtest.inference.noise.resampled import memory_inflation
from rmtest.inference.noise.texture import SIMULATED_SIDE, Texture
from rmtest.inference.noise.treatment import Treatment
from rmtest.simulate.ensembles import wishart
from rmtest.tools.linalg import deflate, largest_eigenvalues, squared, sum_squares

_SOURCE = "simulated correlation matrices"


@dataclass(eq=False)
class AsymptoticNoise:
    """The short side's Gram matrix of residuals, from which `basis` has been removed.

    `nrows` and `ncolumns` count what the fit has left. `band` is the `band_energy` for a trace
    of 1. `directions` and `loadings` are as in `ResampledNoise`.
    """

    gram: np.ndarray
    basis: np.ndarray
    nrows: int
    ncolumns: int
    tall: bool
    texture: Texture
    directions: Callable[[int], np.ndarray]
    loadings: Callable[[], tuple[np.ndarray, np.ndarray]]
    treatment: Treatment = field(default_factory=Treatment)
    band: float = 0.0

    @property
    def beta(self) -> int:
        return 2 if np.iscomplexobj(self.gram) else 1

    def largest(self, resampling: Resampling) -> Verdict:
        """Test the largest eigenvalue's share of the trace."""
        short, long = self._sides
        correction = 1 + math.sqrt(self.ncolumns / self.nrows) * self._memory
        share = float(largest_eigenvalues(self.gram[None])[0]) / self._trace / correction
        texture, root = self.texture, math.sqrt(short / long)
        if len(self.gram) <= SIMULATED_SIDE:
            # This many Gaussian rows put the edge where the texture does, to first order.
            effective = long / max(1 + (texture.inflation - 1) * (1 + root), texture.inflation / 2)
            return self.simulate(share, largest_eigenvalues, resampling, effective, textured=True)

        energies = texture.energies / texture.energies.mean()
        shift = root * (texture.inflation - 1 - energies.var())
        shift -= (3 - self.beta) / math.sqrt(short * long)
        by_long = _edge_factors(energies, short / long)
        by_short = _edge_factors(self._variances / self._variances.mean(), long / short)
        centre, scale = np.array(edge_scale(short, long, self.beta)) * by_long * by_short
        unit = (1 + shift) / (short * long)
        return tracy_widom_verdict(share, centre * unit, scale * unit, self.beta)

    def squares(self, resampling: Resampling) -> Verdict:
        """Test the sum of the squared correlations, over the pairs of columns."""
        (short, long), side, beta = self._sides, len(self.gram), self.beta
        level, room = 1 / short, 1 - sum_squares(self.basis, 1)
        total = float(squared(self.gram).sum()) / self._trace**2 - self._memory / self.nrows
        uneven = self.gram.diagonal().real / self._trace - level * room
        # The diagonal is taken as given. What is left is a sum over the free entries.
        given = level + uneven @ uneven / np.mean(room**2)
        free = short * (short + 2 - beta) - (3 - beta) * side
        pairs = self.texture.profile[~np.eye(len(self.texture.profile), dtype=bool)]
        unevenness = np.mean(pairs**2) / max(pairs.mean(), 1e-12) ** 2
        variances = self._variances / self._variances.mean()
        mean = free * self.texture.inflation * level**2 / long * (1 - variances.var() / side)
        dof = beta * free / 2 / (unevenness * np.mean(variances**2) ** 2)
        verdict = chi2_verdict(total - given, mean, 2 * mean**2 / dof, dof)
        return verdict.on_scale(lambda x: (self.ncolumns**2 * (x + given) - self.ncolumns) / 2)

    def simulate(
        self,
        observed: float,
        statistic: Callable[[np.ndarray], np.ndarray],
        resampling: Resampling,
        length: float,
        textured: bool = False,
    ) -> Verdict:
        """Rank `observed` among Gram matrices of trace 1 from `length` Gaussian rows."""
        side, basis, beta = len(self.gram), self.basis, self.beta
        before, after = np.sqrt(self._variances), np.sqrt(self.gram.diagonal().real.clip(0))
        spread = np.outer(before, before)
        if textured:
            uneven = np.sqrt(self.texture.profile / self.texture.inflation)
            spread *= np.where(np.eye(side), 1, uneven)
        rows = max(2, round(length))

        def draw(rng: np.random.Generator, size: int) -> np.ndarray:
            grams = _with_diagonal(wishart(rows, side, beta=beta, size=size, rng=rng), 1.0) * spread
            if basis.size:
                grams = deflate(_with_diagonal(deflate(grams, basis), after), basis)
            return statistic(grams / np.trace(grams, axis1=1, axis2=2).real[:, None, None])

        return resampled_verdict(observed, draw, _SOURCE, resampling, side**2)

    @property
    def _sides(self) -> tuple[int, int]:
        return (self.ncolumns, self.nrows) if self.tall else (self.nrows, self.ncolumns)

    @property
    def _trace(self) -> float:
        return max(float(self.gram.trace().real), 1e-300)

    @property
    def _variances(self) -> np.ndarray:
        """The diagonal as it was before `basis` was removed."""
        room = np.maximum(1 - sum_squares(self.basis, 1), 1e-3)
        return self.gram.diagonal().real.clip(1e-300) / room

    @property
    def _memory(self) -> float:
        excess = np.asarray(self.band - self.texture.chance_band)
        return float(memory_inflation(excess, self.nrows, self.ncolumns))


def _with_diagonal(grams: np.ndarray, lengths: np.ndarray | float) -> np.ndarray:
    factors = lengths / np.sqrt(np.maximum(grams.diagonal(0, 1, 2).real, 1e-300))
    return grams * factors[:, :, None] * factors[:, None, :]


def _edge_factors(variances: np.ndarray, ratio: float) -> np.ndarray:
    """How unequal variances on one side move the edge and widen it (El Karoui 2007).

    `ratio` is the length of the other side over the length of this one.
    """

    def edge(values: np.ndarray) -> np.ndarray:
        def slope(point: float) -> float:
            return float(np.mean((values * point / (1 - values * point)) ** 2)) - ratio

        point = brentq(slope, 0, (1 - 1e-12) / values.max(), rtol=1e-10)
        terms = values / (1 - values * point)
        curvature = ratio / point**3 + np.mean(terms * terms * terms)
        return np.array([ratio / point + terms.mean(), np.cbrt(curvature)])

    return edge(variances) / edge(np.ones(1))
