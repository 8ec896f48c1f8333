"""Factor models drawn at random, with noise that may be correlated across the variables."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, special

from rmtest.simulate.composed import TRAITS, composed_null, missing_cells, winsorised_deviation
from rmtest.simulate.nulls import Generator, Shape, autoregress
from rmtest.tools.checks import Seed, check_choice, check_count, check_flag

_MOST_FACTORS = 8
# Gives independent columns of variance about 1.
Shocks = Callable[[Shape], np.ndarray]


@dataclass(frozen=True, eq=False)
class FactorModel:
    """A table with `n_factors` common factors, of one `design` in a `family`.

    Attributes
    ----------
    data : ndarray
        NaN marks a missing value.
    n_factors : int
    family, design : str
    messy : bool
        Whether the tails, scales, serial dependence and missing values were drawn at random.
    """

    data: np.ndarray
    n_factors: int
    family: str
    design: str
    messy: bool


class _Drawn(NamedTuple):
    data: np.ndarray
    n_factors: int
    design: str


def factor_model(
    family: str, *, n_factors: int | None = None, messy: bool | None = None, rng: Seed = None
) -> FactorModel:
    """Draw a table whose number of factors is known, to score a way of counting them.

    Parameters
    ----------
    family : {"strict", "panels", "local", "scales", "clusters"}
        The manual's page on counting describes them.
    n_factors : int, optional
        By default 0 to 8; 1 to 6 for "scales", and 1 to 8 for "clusters".
    messy : bool, optional
        Give the noise the tails, scales, serial dependence and missing values of a
        `composed_null`. By default half of the tables get them.
    rng : int or Generator, optional

    Examples
    --------
    >>> from rmtest.simulate import factor_model
    >>> factor_model("local", n_factors=3, rng=0).n_factors
    3
    """
    generator, draw = np.random.default_rng(rng), FAMILIES[check_choice(family, "family", FAMILIES)]
    least, most = {"scales": (1, 6), "clusters": (1, 8)}.get(family, (0, _MOST_FACTORS))
    if n_factors is None:
        n_factors = int(generator.integers(least, most + 1))
    if check_count(n_factors, "n_factors", least) > most:
        raise ValueError(f"family {family!r} has at most {most} factors, not {n_factors}")
    messy = bool(generator.random() < 0.5) if messy is None else check_flag(messy, "messy")

    def shocks(shape: Shape) -> np.ndarray:
        if not messy:
            return generator.normal(size=shape)
        columns = generator.choice(["gaussian", "t", "cauchy", "lognormal", "mixture"])
        fixed: dict[str, Any] = {x: TRAITS[x][0] for x in ("units", "missing", "design", "factors")}
        noise = composed_null(rng=generator, shape=shape, columns=str(columns), **fixed).data
        noise = noise - np.median(noise, axis=0)
        return noise / winsorised_deviation(noise).mean()

    data, n_factors, design = draw(generator, n_factors, shocks)
    if messy:
        kind = generator.choice([*TRAITS["missing"], *["none"] * 3])
        data = np.where(missing_cells(generator, data.shape, kind), np.nan, data)
    return FactorModel(data, n_factors, family, design, messy)


def _between(rng: Generator, low: float, high: float) -> int:
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def _signal(rng: Generator, shape: Shape, count: int, weakest: float) -> np.ndarray:
    """A dominant factor, and others whose variances go down to `weakest`."""
    dominant = max(rng.uniform(0.1, 0.6) * shape[1], 3 * weakest)
    others = np.exp(rng.uniform(np.log(weakest), np.log(max(dominant / 3, weakest)), count))
    variances = np.r_[dominant, others][:count]
    loadings = np.linalg.qr(rng.normal(size=(shape[1], count))).Q * np.sqrt(variances)
    return rng.normal(size=(shape[0], count)) @ loadings.T


def _strict(rng: Generator, count: int, shocks: Shocks) -> _Drawn:
    shape = _between(rng, 60, 1000), _between(rng, 30, 300)
    data = shocks(shape) + _signal(rng, shape, count, 2 * np.sqrt(shape[1] / shape[0]))
    return _Drawn(data * rng.lognormal(0, 0.5, shape[1]), count, "independent noise")


def _panels(rng: Generator, count: int, shocks: Shocks) -> _Drawn:
    """Standard normal loadings, and noise that takes a share of each of `reach` neighbours."""
    n_rows, n_columns = (int(side) for side in rng.choice([70, 100, 150, 200], 2))
    design = str(rng.choice(["Bai-Ng", "Onatski", "Ahn-Horenstein"]))
    reach, factors = 10, np.ones(count)
    if design == "Bai-Ng":
        serial, share, variance = rng.choice([0, 0.5]), rng.choice([0, 0, 0.2]), max(count, 1)
    elif design == "Onatski":
        serial, share = [(0, 0), (0.3, 0.1), (0.5, 0), (0.5, 0.1)][rng.integers(4)]
        reach, variance = 8, max(count, 1) * rng.choice([0.5, 1, 2])
    else:
        serial, share = [(0, 0), (0.7, 0), (0, 0.5), (0.5, 0.2)][rng.integers(4)]
        variance, factors[:1] = 1, rng.choice([0.5, 1, 3])
    weights = np.r_[np.full(reach, share), 1, np.full(reach, share)]
    noise = ndimage.convolve1d(shocks((n_rows, n_columns)), weights, mode="wrap")
    noise = autoregress(noise / np.linalg.norm(weights), serial) * np.sqrt(variance)
    signal = rng.normal(size=(n_rows, count)) * np.sqrt(factors)
    return _Drawn(signal @ rng.normal(size=(count, n_columns)) + noise, count, design)


def _local(rng: Generator, count: int, shocks: Shocks) -> _Drawn:
    design = str(rng.choice(["pairs", "smooth", "grid", "linked markers"]))
    if design == "linked markers":
        return _Drawn(_genotypes(rng, count + 1), count, design)
    side = int(rng.integers(7, 17))
    shape = _between(rng, 100, 1000), side**2
    noise = shocks(shape)
    if design == "pairs":
        twins = rng.permutation(shape[1])[: 2 * _between(rng, 2, shape[1] // 3)].reshape(2, -1)
        alike = rng.uniform(0.8, 0.98, twins.shape[1])
        noise[:, twins[1]] = alike * noise[:, twins[0]] + np.sqrt(1 - alike**2) * noise[:, twins[1]]
        peak = 2.0
    elif design == "smooth":
        r = rng.uniform(0.2, 0.7)
        noise, peak = autoregress(noise.T, r).T, (1 + r) / (1 - r)
    else:
        r = rng.uniform(0.1, 0.4)
        grid = autoregress(noise.T.reshape(side, side, -1), r).swapaxes(0, 1)
        noise, peak = autoregress(grid, r).reshape(side**2, -1).T, ((1 + r) / (1 - r)) ** 2
    weakest = 2 * peak * (1 + np.sqrt(shape[1] / shape[0]))
    return _Drawn(noise + _signal(rng, shape, count, weakest), count, design)


def _genotypes(rng: Generator, n_groups: int) -> np.ndarray:
    """Populations that drifted apart (Balding and Nichols), with linked neighbouring markers."""
    n_people, n_markers = _between(rng, 100, 250), _between(rng, 600, 1500)
    drift = rng.uniform(0.03, 0.1, (n_groups, 1))
    ancestral = rng.uniform(0.1, 0.9, n_markers)
    frequencies = rng.beta(ancestral * (1 / drift - 1), (1 - ancestral) * (1 / drift - 1))
    cuts = special.ndtri(frequencies)[rng.permutation(n_people) % n_groups].T
    latent = autoregress(rng.normal(size=(n_markers, 2, n_people)), rng.uniform(0.6, 0.95))
    return (latent < cuts[:, None]).sum(axis=1).T.astype(float)


def _scales(rng: Generator, count: int, shocks: Shocks) -> _Drawn:
    """Correlated traits, and many minor factors (Tucker, Koopman and Linn 1969)."""
    n_people, trait = _between(rng, 200, 5000), np.arange(count).repeat(rng.integers(4, 13, count))
    loadings, overlap = rng.uniform(0.5, 0.8, len(trait)), rng.uniform(0, 0.6)
    traits = np.sqrt(1 - overlap) * rng.normal(size=(n_people, count))
    traits += np.sqrt(overlap) * rng.normal(size=(n_people, 1))
    minor = rng.normal(size=(100, len(trait))) * rng.uniform(0.9, 0.98) ** np.arange(100)[:, None]
    share = rng.uniform(0.02, 0.12)
    minor *= np.sqrt(share) / np.linalg.norm(minor, axis=0)
    data = traits[:, trait] * loadings + rng.normal(size=(n_people, 100)) @ minor
    data += shocks(data.shape) * np.sqrt(1 - loadings**2 - share)
    if rng.random() < 0.5:
        return _Drawn(data, count, "continuous")
    cuts = np.array([-1.3, -0.5, 0.5, 1.3])[:, None, None] + rng.normal(0, 0.3, len(trait))
    return _Drawn((data > cuts).sum(axis=0).astype(float), count, "five-point")


def _clusters(rng: Generator, count: int, shocks: Shocks) -> _Drawn:
    """The weakest contrast between the groups is 2 to 6 times the detection threshold."""
    shape = _between(rng, 100, 1000), _between(rng, 30, 300)
    sizes = 5 + rng.multinomial(shape[0] - 5 * (count + 1), rng.dirichlet(np.full(count + 1, 2)))
    centres = rng.normal(size=(count + 1, shape[1])) * rng.lognormal(0, 0.4, (count + 1, 1))
    means = rng.permutation(centres.repeat(sizes, axis=0))
    weakest = np.linalg.svdvals(means - means.mean(axis=0))[count - 1] ** 2 / shape[0]
    means *= np.sqrt(rng.uniform(2, 6) * np.sqrt(shape[1] / shape[0]) / weakest)
    return _Drawn(means + shocks(shape), count, "groups")


FAMILIES: Mapping[str, Callable[[Generator, int, Shocks], _Drawn]] = MappingProxyType(
    {
        "strict": _strict,
        "panels": _panels,
        "local": _local,
        "scales": _scales,
        "clusters": _clusters,
    }
)
