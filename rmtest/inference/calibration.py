"""From a statistic and its null distribution, simulated or known, to a p-value."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from rmtest.distributions import tracy_widom
from rmtest.tools.checks import DEFAULT_SEED, Seed, check_count
from rmtest.tools.parallel import run_seeded

LEVELS: Mapping[str, float] = {"10%": 0.10, "5%": 0.05, "1%": 0.01}
#: An approximate or fitted law vouches for no p-value below this.
SMALLEST_PVALUE = 1e-10
#: The upper-tail probabilities at which a result keeps its null distribution's quantiles.
QUANTILE_GRID = special.expit(np.linspace(7, -7, 57))

# The most draws fall from the first figure to the second, as they pass this many cells in all.
_MOST_DRAWS, _MOST_LARGE_DRAWS, _DRAWN_CELLS = 999, 99, 20_000_000
_ENOUGH_EXCEEDANCES = 20
_LEAST_DRAWS, _LEAST_FOR_A_DEVIATION = 3, 8
_BATCH = 32
_BATCH_CELLS = 320_000
# Draws are made in single precision, and a tie must count as an exceedance.
_TIE = 1e-5

Draw = Callable[[np.random.Generator, int], np.ndarray]


@dataclass(frozen=True)
class Resampling:
    """How a null distribution is simulated.

    With no `n_resamples`, drawing stops once the outcome is clear, or at `most_draws`.
    """

    n_resamples: int | None = None
    rng: Seed = DEFAULT_SEED
    n_jobs: int | None = None
    most_draws: int = _MOST_DRAWS

    def __post_init__(self) -> None:
        if self.n_resamples is not None:
            check_count(self.n_resamples, "n_resamples", 19)


@dataclass(frozen=True, eq=False)
class Calibrated:
    """A statistic against its null distribution. `isf` gives the upper quantiles.

    `scale` takes a value of the statistic as it was first computed to the scale of `statistic`.
    """

    statistic: float
    log_pvalue: float
    is_bound: bool
    isf: Callable[[np.ndarray], np.ndarray]
    source: str
    scale: Callable[[Any], Any] = np.asarray

    @property
    def pvalue(self) -> float:
        # Rounding gives back a rank's 0.05, or the bound, exactly.
        return float(f"{math.exp(self.log_pvalue):.14g}")

    def on_scale(self, transform: Callable[[Any], Any]) -> Calibrated:
        """The same outcome, with the statistic and its law passed through `transform`."""
        isf, scale = self.isf, self.scale
        return replace(
            self,
            statistic=float(transform(self.statistic)),
            isf=lambda tails: transform(isf(tails)),
            scale=lambda values: transform(scale(values)),
        )

    def with_power_tail(self, index: float) -> Calibrated:
        """The same outcome, with a p-value of at least 0.01 (statistic / median)^-index."""
        ratio = self.statistic / max(self.isf(np.array([0.5]))[0], 1e-300)
        return self.at_least(math.log(LEVELS["1%"]) - index * math.log(max(ratio, 1)))

    def at_least(self, least: float) -> Calibrated:
        """The same outcome, with a log p-value of at least `least`."""
        return replace(self, log_pvalue=least, is_bound=False) if least > self.log_pvalue else self

    def like(self, median: float, critical: float) -> Calibrated:
        """The same outcome, on the scale where the null has this median and 5% critical value."""
        middle, upper = self.isf(np.array([0.5, 0.05]))
        slope = (critical - median) / max(upper - middle, _TIE * abs(middle), 1e-300)
        return self.on_scale(lambda x: median + slope * (x - middle))


def approximate(
    statistic: float, log_pvalue: float, isf: Callable[[np.ndarray], np.ndarray], source: str
) -> Calibrated:
    """An outcome from a law that is not exact, and so stops at the smallest p-value."""
    floor = math.log(SMALLEST_PVALUE)
    log_pvalue = min(float(log_pvalue), 0.0)
    return Calibrated(float(statistic), max(log_pvalue, floor), log_pvalue <= floor, isf, source)


def edge_scale(nobs: float, nvars: float, beta: int) -> tuple[float, float]:
    """The centre and scale that take the largest eigenvalue of X*X to Tracy-Widom (Ma 2012)."""
    shift = 0.5 if beta == 1 else 0.0
    a, b = math.sqrt(nobs - shift), math.sqrt(nvars - shift)
    return (a + b) ** 2, (a + b) * (1 / a + 1 / b) ** (1 / 3)


def tracy_widom_calibrated(largest: float, centre: float, scale: float, beta: int) -> Calibrated:
    """Tracy-Widom on the eigenvalue's logarithm, whose far tail errs on the safe side."""
    spread = scale / centre
    log_pvalue = tracy_widom.logsf(math.log(max(largest, 1e-300) / centre) / spread, beta)
    return approximate(
        largest,
        log_pvalue,
        lambda q: centre * np.exp(spread * tracy_widom.isf(q, beta)),
        "the Tracy-Widom law",
    )


def chi2_calibrated(statistic: float, mean: float, variance: float, dof: float) -> Calibrated:
    """A chi-square law with `dof` degrees of freedom, moved to this mean and variance."""
    law = _GammaLaw(mean, math.sqrt(variance), math.sqrt(8 / dof))
    return approximate(statistic, law.logsf(statistic), law.isf, "a chi-square approximation")


def calibrate(
    statistic: float,
    draw: Draw,
    source: str,
    resampling: Resampling,
    cells: int,
    batch_cells: int | None = None,
    resolution: float = 0.0,
) -> Calibrated:
    """Rank `statistic` among draws from its null distribution.

    Drawing stops once the rank is known well enough (Besag and Clifford 1991). A gamma law fitted
    to the draws places the p-value within its rank, and so continues it past the last draw. That
    law's deviation is at least the share `resolution` of its mean. A draw has `cells` cells, of
    which `batch_cells` are in memory at once.
    """
    (draws,) = _draw_until_clear(
        [statistic], draw, source, resampling, cells, batch_cells, resolution
    )
    return ranked(statistic, draws, source, resolution=resolution)


def least_deviation(n_rows: int, n_columns: int) -> float:
    """A `resolution` for a statistic of such a matrix: about its relative sampling error."""
    return 0.5 / math.sqrt(n_rows * n_columns)


def calibrate_each(
    statistics: np.ndarray, draw: Draw, source: str, resampling: Resampling, cells: int
) -> list[Calibrated]:
    """The same for several statistics, when each draw gives a value for them all."""
    columns = _draw_until_clear(statistics.tolist(), draw, source, resampling, cells)
    return [ranked(float(s), draws, source) for s, draws in zip(statistics, columns, strict=True)]


def _draw_until_clear(
    statistics: list[float],
    draw: Draw,
    source: str,
    resampling: Resampling,
    cells: int,
    batch_cells: int | None = None,
    resolution: float = 0.0,
) -> list[np.ndarray]:
    affordable = min(max(_DRAWN_CELLS // cells, _MOST_LARGE_DRAWS), resampling.most_draws)
    most = resampling.n_resamples or affordable
    batch = max(1, min(_BATCH, _BATCH_CELLS // (batch_cells or cells)))
    # Where draws are costly, the first batch holds no more than may be enough.
    first = min(batch, _LEAST_DRAWS) if batch_cells else batch
    sizes = [(int(size),) for size in np.diff([0, *range(first, most, batch), most])]
    draws, unclear = [np.empty(0)] * len(statistics), list(range(len(statistics)))
    for more in run_seeded(draw, sizes, resampling.rng, resampling.n_jobs, source):
        for index in unclear:
            draws[index] = np.append(draws[index], more.reshape(len(more), -1)[:, index])
        if resampling.n_resamples is None:
            unclear = [i for i in unclear if not _is_clear(statistics[i], draws[i], resolution)]
        if not unclear:
            break
    return draws


def ranked(statistic: float, draws: np.ndarray, source: str, resolution: float = 0.0) -> Calibrated:
    """The outcome from draws that have already been made."""
    return Drawn(draws, source, resolution).rank(statistic)


@dataclass(frozen=True, eq=False)
class Drawn:
    """Draws from a null distribution, and the law fitted to them.

    With `tail_index`, they are logarithms of a statistic whose tail past 1% is at least that power.
    """

    draws: np.ndarray
    source: str
    resolution: float = 0.0
    tail_index: float | None = None

    def rank(self, statistic: float) -> Calibrated:
        law, above, count = self._law, _exceedances(statistic, self.draws), len(self.draws)
        fitted = law.logsf(statistic)
        if self.tail_index is not None and (excess := statistic - self._at_one_percent) > 0:
            fitted = max(fitted, math.log(0.01) - self.tail_index * excess)
        # Just above the rank's lower end, so that p <= alpha never takes in one rank too many.
        lowest = math.log((above + 1e-6) / (count + 1)) if above else -math.inf
        highest = math.log((above + 1) / (count + 1))
        log_pvalue = highest if law.sd == 0 else min(max(fitted, lowest), highest)
        tail = ", with a tail fitted to them" if above == 0 else ""
        return approximate(statistic, log_pvalue, self.isf, f"{count:,} {self.source}{tail}")

    def isf(self, tails: np.ndarray) -> np.ndarray:
        law, count = self._law, len(self.draws)
        if law.sd == 0:
            return np.full(np.shape(tails), law.mean)
        # Quantiles are held within their ranks as p-values are, so that the two agree.
        descending = np.r_[np.inf, np.sort(self.draws)[::-1], -np.inf]
        ranks = np.minimum((np.asarray(tails) * (count + 1)).astype(int), count)
        return np.clip(law.isf(tails), descending[ranks + 1], descending[ranks])

    @cached_property
    def _law(self) -> _GammaLaw:
        return _GammaLaw.fit(self.draws, self.resolution)

    @cached_property
    def _at_one_percent(self) -> float:
        return float(np.quantile(self.draws, 0.99))


def _exceedances(statistic: float, draws: np.ndarray) -> int:
    return int((draws >= statistic - _TIE * abs(statistic)).sum())


def _is_clear(statistic: float, draws: np.ndarray, resolution: float) -> bool:
    # With no floor under their deviation, a few draws may agree by chance.
    if len(draws) < (_LEAST_DRAWS if resolution else _LEAST_FOR_A_DEVIATION):
        return False
    above = _exceedances(statistic, draws)
    if above:
        return above >= _ENOUGH_EXCEEDANCES or above - 2.5 * math.sqrt(above) > 0.1 * len(draws)
    law = _GammaLaw.fit(draws, resolution)
    dof = len(draws) - 1
    doubtful = replace(law, sd=law.sd * math.sqrt(dof / special.chdtri(dof, 0.99)))
    # Once the tail is fitted well, more draws are of use only if one of them may exceed.
    clear = 1 / (_MOST_DRAWS + 1) if len(draws) >= _MOST_LARGE_DRAWS else SMALLEST_PVALUE
    return law.sd > 0 and doubtful.logsf(statistic) < math.log(clear)


@dataclass(frozen=True)
class _GammaLaw:
    """A shifted gamma law, which follows Tracy-Widom closely (Chiani 2014) and is chi-square's."""

    mean: float
    sd: float
    skewness: float

    @classmethod
    def fit(cls, draws: np.ndarray, resolution: float) -> _GammaLaw:
        mean, sd = float(draws.mean()), float(draws.std(ddof=1))
        if sd <= _TIE * abs(mean) / 10:
            return cls(mean, 0.0, 1.0)
        # One standard error more skewness keeps the fitted tail on the safe side.
        skewness = float(np.mean(((draws - mean) / sd) ** 3)) + math.sqrt(6 / len(draws))
        return cls(mean, max(sd, resolution * abs(mean)), max(skewness, 0.3))

    def logsf(self, value: float) -> float:
        shape = 4 / self.skewness**2
        point = shape + math.sqrt(shape) * (value - self.mean) / max(self.sd, 1e-300)
        return math.log(max(special.gammaincc(shape, max(point, 0)), 1e-300))

    def isf(self, tails: np.ndarray) -> np.ndarray:
        shape = 4 / self.skewness**2
        return self.mean + self.sd * (special.gammainccinv(shape, tails) - shape) / math.sqrt(shape)
