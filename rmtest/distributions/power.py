"""Power and sample size for detecting one spike with the largest-eigenvalue test."""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special
from scipy.stats import qmc

from rmtest.distributions.wishart.laws import wishart_max, wishart_max_share
from rmtest.tools.checks import DEFAULT_SEED, check_between, check_choice, check_count, check_flag

_POINTS = 4096
_FEW_VARIABLES = (2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 64)
_MAX_SIDE, _MAX_SHORT_SIDE = 10**9, 10**6


@dataclass(frozen=True, kw_only=True)
class SpikePower:
    """Power of ``TracyWidomTest(method="gaussian")``, in the style of `statsmodels.stats.power`.

    The rows are Gaussian, with an unknown mean. One population eigenvalue is `spike` times the
    others, which are equal.

    Parameters
    ----------
    beta : {1, 2}
        Real or complex data.
    known_variance : bool
        Whether the test is given the noise variance, as `sigma2`.

    Notes
    -----
    Limiting formulas fail near the detection threshold, which is where studies are planned. So
    power is integrated over the finite-sample bidiagonal model, by a fixed quasi-Monte Carlo
    rule that is good to about a point. The smaller of `nobs` and `nvars` may be up to a
    million, and the larger up to a billion.

    References
    ----------
    Bloemendal and Virag (2013), Limits of spiked random matrices I.

    Examples
    --------
    >>> from rmtest.distributions import SpikePower
    >>> print(f"{SpikePower().power(spike=2, nobs=200, nvars=50):.2f}")
    0.84
    >>> SpikePower().solve_power(spike=2, nvars=50, power=0.9)
    228
    """

    beta: int = 1
    known_variance: bool = False

    def __post_init__(self) -> None:
        check_choice(self.beta, "beta", (1, 2))
        check_flag(self.known_variance, "known_variance")

    def power(
        self, spike: ArrayLike, nobs: ArrayLike, nvars: ArrayLike, alpha: ArrayLike = 0.05
    ) -> Any:
        """The chance of rejecting at level `alpha`. The arguments broadcast."""
        return np.vectorize(self._power, otypes=[float])(spike, nobs, nvars, alpha)[()]

    def solve_power(
        self,
        spike: float | None = None,
        nobs: int | None = None,
        nvars: int | None = None,
        alpha: float | None = 0.05,
        power: float | None = None,
    ) -> float:
        """Solve for the one argument that is None.

        `nobs` comes back as the fewest rows that reach `power`, and `nvars` as the most
        variables that do.
        """
        given: dict[str, Any] = {"spike": spike, "nobs": nobs, "nvars": nvars, "alpha": alpha}
        unknown = [name for name, value in (given | {"power": power}).items() if value is None]
        if len(unknown) != 1:
            raise ValueError(
                "exactly one of spike, nobs, nvars, alpha and power must be None, "
                f"not {' and '.join(unknown) or 'none of them'}"
            )
        if power is None:
            return self._power(**given)
        name = unknown[0]
        lowest = 0.0 if alpha is None else check_between(alpha, "alpha", 0, 1)
        target = check_between(power, "power", lowest, 1)
        if spike is not None:
            check_between(spike, "spike", 1)

        @functools.cache
        def surplus(value: Any) -> float:
            return self._power(**given | {name: value}) - target

        if name == "nobs":
            return _first_count(lambda count: surplus(count) >= 0, 3, name)
        if name == "nvars":
            # Power rises with the first few variables, which sharpen the variance's estimate.
            start = next((count for count in _FEW_VARIABLES if surplus(count) >= 0), None)
            if start is None:
                raise ValueError(f"power {target:g} is out of reach for any nvars: raise nobs")
            return _first_count(lambda count: surplus(count) < 0, start, name) - 1
        # Search on a scale that spans the real line.
        convert = special.expit if name == "alpha" else lambda z: 1 + math.exp(z)
        if surplus(convert(-30)) * surplus(convert(30)) > 0:
            raise ValueError(f"no {name} gives power {target:g} with these other arguments")
        return float(convert(optimize.brentq(lambda z: surplus(convert(z)), -30, 30, xtol=1e-5)))

    def _power(self, spike: float, nobs: int, nvars: int, alpha: float) -> float:
        if spike != 1:
            check_between(spike, "spike", 1)
        rows, nvars = check_count(nobs, "nobs", 3) - 1, check_count(nvars, "nvars", 2)
        alpha = check_between(alpha, "alpha", 0, 1)
        if min(rows, nvars) > _MAX_SHORT_SIDE or max(rows, nvars) > _MAX_SIDE:
            raise ValueError(
                f"{nobs:,} x {nvars:,} is beyond the limit of {_MAX_SHORT_SIDE:,} for the shorter "
                f"side and {_MAX_SIDE:,} for the longer: use detection_threshold"
            )
        if spike == 1:
            return alpha
        first, *others, rest = _squared_entries(rows, nvars, self.beta)
        entries = [min(spike, 1e100) * first, *others]
        if self.known_variance:
            critical = wishart_max.isf(alpha, rows, nvars, self.beta)
        else:
            critical = wishart_max_share.isf(alpha, rows, nvars, self.beta) * (sum(entries) + rest)
        # A Sturm sequence: an eigenvalue is above the critical value if any pivot is negative.
        pivot, exceeds = np.ones(_POINTS), np.zeros(_POINTS, dtype=bool)
        for entry in reversed(entries):
            pivot = 1 - entry / (critical * pivot)
            exceeds |= pivot <= 0
            pivot[exceeds] = 1
        return float(exceeds.mean())


def _first_count(holds: Callable[[int], bool], lowest: int, name: str) -> int:
    """The first whole number from `lowest` at which `holds` turns true."""
    highest = lowest
    while not holds(highest):
        if highest >= _MAX_SIDE:
            raise ValueError(f"the answer for {name} is above {_MAX_SIDE:,}")
        lowest, highest = highest + 1, min(4 * highest, _MAX_SIDE)
    return lowest + bisect.bisect_left(range(lowest, highest), True, key=holds)


@functools.lru_cache(maxsize=2)
def _squared_entries(rows: int, nvars: int, beta: int) -> np.ndarray:
    """The bidiagonal model's leading squared entries, then the sum of the rest.

    The top eigenvector fades within a few cube roots of the size, so later entries matter only
    through the trace.
    """
    short = min(rows, nvars)
    steps = np.arange(min(short, math.ceil(10 + 8 * short ** (1 / 3))))
    leading = np.column_stack([rows - steps, nvars - 1 - steps]).ravel()
    freedoms = beta * np.append(leading, rows * nvars - leading.sum())
    normals = _normal_points(max(256, 2 ** math.ceil(math.log2(len(freedoms)))))
    quantiles = [_chi_square(*pair) for pair in zip(freedoms, normals, strict=False)]
    return np.array(quantiles) / beta


def _chi_square(freedom: int, normal: np.ndarray) -> np.ndarray:
    """Chi-square quantiles at the same probabilities as these normal ones."""
    if freedom == 0:
        return np.zeros_like(normal)
    if freedom < 10:
        return special.chdtri(freedom, special.ndtr(-normal))
    # Wilson and Hilferty's cube is a hundred times faster, and within 0.001 in probability.
    variance = 2 / (9 * freedom)
    return freedom * np.maximum(1 - variance + math.sqrt(variance) * normal, 0) ** 3


@functools.lru_cache(maxsize=1)
def _normal_points(dimension: int) -> np.ndarray:
    uniform = qmc.Sobol(dimension, rng=DEFAULT_SEED).random(_POINTS)
    return special.ndtri(uniform.T.clip(1e-12, None))
