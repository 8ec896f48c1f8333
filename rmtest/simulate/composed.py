"""Nulls composed at random: a shape and a value of each trait, so that no case repeats."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
from scipy import special

from rmtest.simulate.ensembles import gaussian_entries
from rmtest.simulate.nulls import Generator, Shape, autoregress, garch
from rmtest.tools.checks import Seed, check_choice, check_count

#: Each trait's values. The first is the plain one, and is drawn more often than any other.
TRAITS: Mapping[str, tuple[str, ...]] = MappingProxyType(
    {
        "columns": (
            *("gaussian", "complex", "t", "cauchy", "lognormal", "likert", "genotypes"),
            *("sparse counts", "pearson residuals", "mixture"),
        ),
        "units": ("equal", "mixed"),
        "variances": (
            *("equal", "t rows", "cauchy rows", "wild rows", "persistent rows", "sectors"),
            *("garch", "break"),
        ),
        "dependence": (
            *("none", "ar", "ar by column", "ma", "overlapping sums", "seasonal"),
            *("random walks", "a few walks", "one stretch", "linked rows"),
        ),
        "missing": ("none", "at random", "uneven by row", "late starts", "blocks"),
        "design": ("none", "regressors", "groups", "rows centred", "computed column"),
        "factors": ("none", "strong"),
    }
)
_PLAIN_SHARE = {"columns": 0.2}
_DISCRETE = ("likert", "genotypes", "sparse counts", "pearson residuals")
_UNEQUAL_COLUMNS = ("cauchy", "genotypes", "sparse counts")
_WALKS = ("random walks", "a few walks")
_BURN_IN = 60


@dataclass(frozen=True, eq=False)
class ComposedNull:
    """A table with `n_factors` common components and no other correlation between its columns.

    Attributes
    ----------
    data : ndarray
        NaN marks a missing value.
    exog, groups : ndarray or None
        What a user would know about the rows, and pass to a test.
    n_factors : int
    traits : mapping
        The value of each of `TRAITS`.
    """

    data: np.ndarray
    exog: np.ndarray | None
    groups: np.ndarray | None
    n_factors: int
    traits: Mapping[str, str]

    @property
    def spherical(self) -> bool:
        """Whether the covariance matrix is finite, and a multiple of the identity."""
        traits = self.traits
        return (
            traits["units"] == "equal"
            and traits["columns"] not in _UNEQUAL_COLUMNS
            and traits["variances"] != "cauchy rows"
            and traits["dependence"] not in _WALKS
            and traits["design"] in ("none", "regressors", "groups")
            and not self.n_factors
        )

    @property
    def independent(self) -> bool:
        """Whether the noise's rows are independent, and share no scale."""
        traits = self.traits
        return (traits["variances"], traits["dependence"]) == ("equal", "none") and (
            traits["design"] != "groups"
        )


def composed_null(
    *, rng: Seed = None, shape: Shape | None = None, max_cells: int = 1_000_000, **traits: str
) -> ComposedNull:
    """Draw a shape and, independently, each trait; then a table that has them all.

    Parameters
    ----------
    rng : int or Generator, optional
    shape : tuple of int, optional
        By default there are 20 to 10,000 rows and 4 to 3,000 columns, both log-uniform.
    max_cells : int
        The largest table that is drawn.
    **traits : str
        Fix any of `TRAITS`. Declared groups are independent of each other, so they replace the
        serial dependence. There are 1 to 5 strong factors, as far as the shape identifies them.

    Examples
    --------
    >>> from rmtest.simulate import composed_null
    >>> null = composed_null(rng=0, shape=(200, 30), dependence="ar", design="none")
    >>> null.data.shape, null.traits["dependence"]
    ((200, 30), 'ar')
    """
    rng = np.random.default_rng(rng)
    for name, value in traits.items():
        check_choice(value, name, TRAITS[check_choice(name, "trait", TRAITS)])
    shape = shape or draw_shape(rng, check_count(max_cells, "max_cells", 100))
    chosen = {name: draw_trait(rng, name) for name in TRAITS} | traits
    if chosen["design"] == "groups":
        chosen["dependence"] = "none"
    (nobs, nvars), design = shape, chosen["design"]
    groups = _groups(rng, nobs) if design == "groups" else None
    absent = missing_cells(rng, (nobs, nvars - (design == "computed column")), chosen["missing"])
    data = _noise(rng, absent, chosen, groups)

    spread = winsorised_deviation(data)
    n_factors = _n_factors(rng, data.shape, design) if chosen["factors"] == "strong" else 0
    chosen["factors"] = "strong" if n_factors else "none"
    if n_factors:
        scores = autoregress(rng.normal(size=(nobs, n_factors)), rng.choice([0, 0, 0.5]))
        data = data + scores @ rng.normal(size=(n_factors, data.shape[1])) * spread
    exog = _regressors(rng, nobs) if design == "regressors" else None
    if exog is not None:
        data = data + exog @ rng.normal(size=(exog.shape[1], data.shape[1])) * spread
    data = data + rng.normal(size=data.shape[1]) * spread
    if chosen["units"] == "mixed":
        data = data * rng.lognormal(size=data.shape[1])
    data = np.where(absent, np.nan, data)
    if design == "rows centred":
        data = data - np.nanmean(data, axis=1, keepdims=True)
    elif design == "computed column":
        data = np.insert(data, rng.integers(nvars), _computed(rng, data), axis=1)
    return ComposedNull(data, exog, groups, n_factors, chosen)


def draw_shape(rng: Generator, max_cells: int) -> Shape:
    """Both sides are log-uniform."""
    while True:
        nobs, nvars = np.exp(rng.uniform(np.log([20, 4]), np.log([10_000, 3000]))).round()
        if nobs * nvars <= max_cells:
            return int(nobs), int(nvars)


def draw_trait(rng: Generator, name: str) -> str:
    """A value of the trait, most often the plain one."""
    plain, *others = TRAITS[name]
    return plain if rng.random() < _PLAIN_SHARE.get(name, 0.5) else str(rng.choice(others))


def _noise(
    rng: Generator, absent: np.ndarray, traits: Mapping[str, str], groups: np.ndarray | None
) -> np.ndarray:
    """Discrete columns are cut from a dependent Gaussian; the others have dependent shocks."""
    kind, dependence = traits["columns"], traits["dependence"]
    unseen = np.pad(absent, ((_BURN_IN, 0), (0, 0)), constant_values=True)
    extended = unseen.shape
    scale = _scale(rng, extended, traits["variances"])
    if kind in _DISCRETE and dependence not in _WALKS:
        latent = _depend(rng, rng.normal(size=extended), dependence, groups)
        return _margins(rng, latent, kind, absent) * scale[_BURN_IN:]
    shocks = _margins(rng, rng.normal(size=extended), kind, unseen)
    if dependence in _WALKS or rng.random() < 0.5:
        return _depend(rng, shocks * scale, dependence, groups)
    return _depend(rng, shocks, dependence, groups) * scale[_BURN_IN:]


def _margins(rng: Generator, normal: np.ndarray, kind: str, absent: np.ndarray) -> np.ndarray:
    """Standard normal cells, turned into centred cells of this kind."""
    shape, nvars = normal.shape, normal.shape[1]
    if kind == "complex":
        return gaussian_entries(rng, shape, 2)
    if kind in ("t", "cauchy"):
        dof = 1 if kind == "cauchy" else rng.uniform(3, 6)
        return normal / np.sqrt(rng.chisquare(dof, shape) / dof)
    if kind == "lognormal":
        return np.exp(normal) - np.exp(0.5)
    if kind == "likert":
        shares = rng.dirichlet(np.full(5, 2.0))
        cuts = special.ndtri(np.cumsum(shares)[:-1])
        return np.searchsorted(cuts, normal) - shares @ np.arange(5)
    if kind == "genotypes":
        frequency = rng.uniform(0.03, 0.5, nvars)
        cuts = special.ndtri(np.array([(1 - frequency) ** 2, 1 - frequency**2]))
        return _some(rng, (normal > cuts[:, None]).sum(axis=0), absent) - 2 * frequency
    if kind == "sparse counts":
        mean = np.exp(rng.normal(-1.5, 0.7, nvars))
        return _some(rng, _poisson(normal, mean), absent) - mean
    if kind == "pearson residuals":
        mean = np.outer(rng.lognormal(0, 0.4, shape[0]), rng.lognormal(-2, 1, nvars))
        return (_some(rng, _poisson(normal, mean), absent) - mean) / np.sqrt(mean)
    if kind == "mixture":
        mixed, uniform = normal.copy(), special.ndtr(normal)
        mixed[:, 1::5] = (uniform[:, 1::5] - 0.5) * np.sqrt(12)
        mixed[:, 2::5] = -np.log(uniform[:, 2::5]) - 1
        mixed[:, 3::5] = np.sign(normal[:, 3::5])
        mixed[:, 4::5] = rng.standard_t(5, mixed[:, 4::5].shape) * np.sqrt(0.6)
        return mixed
    return normal


def _some(rng: Generator, counts: np.ndarray, absent: np.ndarray) -> np.ndarray:
    """Give a count to each column in which none was observed.

    Analysts drop such columns. Centred and scaled, each would be an exact copy of the rows' scale.
    """
    empty = np.flatnonzero(~(counts * ~absent).any(axis=0))
    counts[(rng.random((len(counts), len(empty))) * ~absent[:, empty]).argmax(axis=0), empty] = 1
    return counts


def _poisson(normal: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Poisson quantiles by summing the series, which is far faster than SciPy's search."""
    left, mean = special.ndtr(normal).ravel() - 1e-12, np.broadcast_to(mean, normal.shape).ravel()
    counts, cells, term = np.zeros(normal.size), np.arange(normal.size), np.exp(-mean)
    while len(cells):
        more = left > term
        cells, left, term = cells[more], (left - term)[more], term[more]
        counts[cells] += 1
        term = term * mean[cells] / counts[cells]
    return counts.reshape(normal.shape)


def _scale(rng: Generator, shape: Shape, kind: str) -> np.ndarray:
    nobs, nvars = shape
    if kind in ("t rows", "cauchy rows", "sectors"):
        dof = 1 if kind == "cauchy rows" else rng.uniform(4, 8)
        scales = np.sqrt(dof / rng.chisquare(dof, (nobs, 3)))
        return scales[:, np.arange(nvars) % 3] if kind == "sectors" else scales[:, :1]
    if kind == "persistent rows":
        return np.exp(0.5 * autoregress(rng.normal(size=(nobs, 1)), 0.95))
    if kind == "garch":
        return garch(rng, shape)[1]
    scale = np.ones((nobs, 1))
    if kind == "wild rows":
        count = 1 + rng.binomial(nobs - _BURN_IN, 0.01)
        scale[rng.integers(_BURN_IN, nobs, count)] = 10 ** rng.uniform(0.7, 2)
    elif kind == "break":
        scale[_BURN_IN + int(rng.uniform(0.2, 0.8) * (nobs - _BURN_IN)) :] = 3 ** rng.uniform(-1, 1)
    return scale


def _depend(rng: Generator, shocks: np.ndarray, kind: str, groups: np.ndarray | None) -> np.ndarray:
    """Make the rows dependent and drop the burn-in. Gaussian shocks keep their variance."""
    nobs, nvars = len(shocks) - _BURN_IN, shocks.shape[1]
    if groups is not None or kind == "linked rows":
        labels = np.arange(nobs) // rng.integers(3, 11) if groups is None else groups
        share = rng.uniform(0.1, 0.8)
        effects = gaussian_entries(rng, (labels.max() + 1, nvars), 1 + np.iscomplexobj(shocks))
        effects *= winsorised_deviation(shocks).mean()
        return np.sqrt(share) * effects[labels] + np.sqrt(1 - share) * shocks[_BURN_IN:]
    if kind == "random walks":
        return shocks[_BURN_IN:].cumsum(axis=0)
    if kind == "a few walks":
        walks = rng.permutation(nvars) < rng.integers(2, 7)
        return np.where(walks, shocks[_BURN_IN:].cumsum(axis=0), shocks[_BURN_IN:])
    if kind in ("ma", "overlapping sums"):
        from scipy import signal

        weights = np.ones(rng.integers(2, 7))
        if kind == "ma":
            weights = np.r_[1, rng.uniform(-0.4, 0.9, rng.integers(1, 3))]
        weights /= np.linalg.norm(weights)
        return signal.lfilter(weights, 1, shocks, axis=0)[_BURN_IN:]
    if kind == "ar":
        shocks = autoregress(shocks, rng.uniform(-0.3, 0.95))
    elif kind == "ar by column":
        shocks = autoregress(shocks, rng.uniform(0, 0.9, nvars))
    elif kind == "seasonal":
        shocks = autoregress(shocks, rng.uniform(0.3, 0.7), lag=int(rng.choice([4, 7, 12])))
    elif kind == "one stretch":
        start = _BURN_IN + int(rng.uniform(0, 0.6) * nobs)
        stretch = slice(start, start + int(rng.uniform(0.15, 0.4) * nobs))
        shocks[stretch] = autoregress(shocks[stretch], rng.uniform(0.5, 0.9))
    return shocks[_BURN_IN:]


def winsorised_deviation(noise: np.ndarray) -> np.ndarray:
    """Each column's spread, finite whatever the tails, and never far below the usual one."""
    sizes = np.abs(noise)
    spread = np.sqrt(np.mean(np.minimum(sizes, np.quantile(sizes, 0.99)) ** 2, axis=0))
    return np.maximum(spread, 0.3 * spread.mean())


def _n_factors(rng: Generator, shape: Shape, design: str) -> int:
    """As many as leave a factor model something to test (Ledermann's bound)."""
    ranks = np.arange(1, 6) + (design == "rows centred")
    allowed = ((shape[1] - ranks).clip(0) ** 2 > shape[1] + ranks) & (5 * ranks <= shape[0])
    return int(rng.integers(1, allowed.sum() + 1)) if allowed.any() else 0


def _groups(rng: Generator, nobs: int) -> np.ndarray:
    """At least ten groups, of about 2 to 30 rows each, in no order."""
    count = max(10, int(nobs / np.exp(rng.uniform(np.log(2), np.log(30)))))
    return rng.permutation(np.r_[np.arange(count), rng.integers(count, size=nobs - count)])


def _regressors(rng: Generator, nobs: int) -> np.ndarray:
    kinds = [rng.normal(size=nobs), np.linspace(-2, 2, nobs), rng.permutation(nobs) % 2]
    return np.column_stack(kinds)[:, rng.permutation(3)[: rng.integers(1, 4)]]


def missing_cells(rng: Generator, shape: Shape, kind: str) -> np.ndarray:
    """The missing cells. The first two columns are whole, so that no row is empty."""
    nobs, nvars = shape
    steps, absent = np.arange(nobs)[:, None] / nobs, np.zeros(shape, bool)
    if kind == "at random":
        absent = rng.random(shape) < rng.uniform(0.01, 0.3)
    elif kind == "uneven by row":
        absent = rng.random(shape) < rng.beta(0.7, 4, (nobs, 1))
    elif kind == "late starts":
        absent = (steps < rng.uniform(-0.5, 0.5, nvars)) | (steps > rng.uniform(0.8, 2, nvars))
    elif kind == "blocks":
        start, length = rng.uniform(0, 0.5), rng.uniform(0.2, 0.5)
        absent = (start <= steps) & (steps < start + length) & (rng.random(nvars) < 0.5)
    absent[:, :2] = False
    return absent


def _computed(rng: Generator, data: np.ndarray) -> np.ndarray:
    """Each row's mean or total, or the total of a few columns; exact, or to four digits."""
    column = (np.nanmean if rng.random() < 0.5 else np.nansum)(data, axis=1)
    # A part's total can only be seen where the whole rows outnumber the columns.
    if (~np.isnan(data)).all(axis=1).sum() > 2 * data.shape[1] + 10 and rng.random() < 0.5:
        column = data[:, rng.permutation(data.shape[1])[: rng.integers(2, 7)]].sum(axis=1)
    if rng.random() < 0.5:
        step = np.nanmedian(np.abs(column - np.nanmean(column))) / 1000
        column = np.round(column / step) * step if step > 0 else column
    return np.asarray(column)
