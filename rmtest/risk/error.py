"""The price of optimising on a sample covariance matrix: q0 and its law."""

from __future__ import annotations

import bisect
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special, stats

from rmtest.tools.checks import check_between, check_count

if TYPE_CHECKING:
    from rmtest.tools.summary import Summary


class _Q0Law(stats.rv_continuous):
    """sqrt(1 + chi2(2a) / chi2(2b)), so that q0^2 - 1 is beta-prime."""

    def _pdf(self, q: Any, a: Any, b: Any) -> Any:
        return np.exp(self._logpdf(q, a, b))

    def _logpdf(self, q: Any, a: Any, b: Any) -> Any:
        return np.log(2 * q) + stats.betaprime.logpdf((q - 1) * (q + 1), a, b)

    def _cdf(self, q: Any, a: Any, b: Any) -> Any:
        return stats.betaprime.cdf((q - 1) * (q + 1), a, b)

    def _sf(self, q: Any, a: Any, b: Any) -> Any:
        return stats.betaprime.sf((q - 1) * (q + 1), a, b)

    def _ppf(self, probability: Any, a: Any, b: Any) -> Any:
        return special.betainccinv(b, a, probability) ** -0.5

    def _isf(self, probability: Any, a: Any, b: Any) -> Any:
        return special.betaincinv(b, a, probability) ** -0.5

    def _rvs(self, a: Any, b: Any, size: Any = None, random_state: Any = None) -> Any:
        return random_state.beta(b, a, size) ** -0.5

    def _munp(self, order: int, a: Any, b: Any) -> Any:
        half = order / 2
        moment = special.poch(a + b - half, half) / special.poch(np.maximum(b - half, 1e-9), half)
        return np.where(b > half, moment, np.inf)


_q0_law = _Q0Law(a=1.0, name="q0")


@dataclass(frozen=True, eq=False)
class EstimationError:
    """How much riskier than the true optimum the estimated one is.

    Attributes
    ----------
    nobs, nvars, constraints : int
    q0 : float
        The large-sample value, ``1 / sqrt(1 - nvars / nobs)``.
    q0_exact : float
        The root mean square of q0 for Gaussian rows of this very size.
    law : frozen scipy.stats law
        The exact law of q0 for Gaussian rows.
    risk_correction : float
        The factor from in-sample to out-of-sample risk: the root of the ratio of the two
        expected variances. It tends to ``1 / (1 - nvars / nobs)``.
    """

    nobs: int
    nvars: int
    constraints: int
    q0: float
    q0_exact: float
    law: Any
    risk_correction: float

    def interval(self, alpha: float = 0.05) -> tuple[float, float]:
        """The central interval that holds q0 with probability ``1 - alpha``."""
        tail = check_between(alpha, "alpha", 0, 1) / 2
        return float(self.law.ppf(tail)), float(self.law.isf(tail))

    def required_nobs(self, q0: float, *, probability: float | None = None) -> int:
        """The history that this problem needs to reach `q0`; see `required_nobs`."""
        return required_nobs(self.nvars, q0, probability=probability, constraints=self.constraints)

    def to_frame(self) -> pd.DataFrame:
        """The figures, one a row."""
        lower, upper = self.interval()
        figures = {
            "q0, asymptotic": self.q0,
            "q0, exact root mean square": self.q0_exact,
            "q0, 2.5% point": lower,
            "q0, median": float(self.law.median()),
            "q0, 97.5% point": upper,
            "out-of-sample over in-sample risk": self.risk_correction,
        }
        return pd.Series(figures, name="value").to_frame()

    def summary(self) -> Summary:
        """The figures and what they assume."""
        from rmtest.tools.summary import Summary

        facts = {
            "Observations": self.nobs,
            "Variables": self.nvars,
            "Constraints": self.constraints,
            "Rows needed for q0 = 1.1": self.required_nobs(1.1),
        }
        notes = [
            "q0 is the true risk of the estimated optimum over that of the true optimum.",
            "Assumes the sample covariance of independent Gaussian rows. Heavy tails and "
            "changing markets make the error larger.",
        ]
        return Summary("Estimation error", facts, {"": self.to_frame()}, notes)

    def plot(self, ax: Any = None) -> Any:
        """Draw q0 against the number of rows on `ax`, and return the axes. It needs matplotlib."""
        from rmtest import graphics

        return graphics.plot_result(self, ax=ax)

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def estimation_error(nobs: int, nvars: int, *, constraints: int = 1) -> EstimationError:
    """The error of a portfolio that is optimised on the sample covariance matrix.

    q0 is the true risk of the estimated optimum over that of the true optimum. With
    ``d = nvars - constraints`` and Gaussian rows, ``q0**2 = 1 + chi2(d) / chi2(nobs - d)``
    whatever the true covariance.

    Parameters
    ----------
    nobs, nvars : int
        Rows and assets. The mean is taken to be estimated from the same rows.
    constraints : int
        Independent equality constraints; the budget is one.

    Returns
    -------
    EstimationError

    References
    ----------
    Kondor and Varga-Haszonits (2008), "Divergent estimation error in portfolio optimization
    and in linear regression", European Physical Journal B 64.

    Examples
    --------
    >>> error = estimation_error(252, 64)
    >>> round(error.q0, 3), round(error.risk_correction, 3)
    (1.158, 1.336)
    """
    nobs = check_count(nobs, "nobs", 2)
    free = _free_weights(nvars, constraints)
    if nobs <= nvars:
        raise ValueError(
            f"with {nobs} rows of {nvars} variables the sample covariance matrix is singular and "
            "q0 is infinite: use more rows than variables, or shrink the matrix "
            "(see rmtest.covariance). The arguments are nobs, then nvars"
        )
    spare = nobs - free
    mean_square = (nobs - 2) / (spare - 2) if spare > 2 else math.inf
    return EstimationError(
        nobs=nobs,
        nvars=int(nvars),
        constraints=int(constraints),
        q0=math.sqrt(nobs / (nobs - nvars)),
        q0_exact=math.sqrt(mean_square),
        law=_q0_law(free / 2, spare / 2),
        risk_correction=math.sqrt(mean_square * (nobs - 1) / (spare - 1)),
    )


def required_nobs(
    nvars: int, q0: float, *, probability: float | None = None, constraints: int = 1
) -> int:
    """The shortest history that keeps the estimation error down to `q0`.

    Parameters
    ----------
    nvars : int
    q0 : float
        Above 1: 1.1 accepts 10% more risk than the true optimum has.
    probability : float, optional
        Stay below `q0` with this probability. By default the root mean square does.
    constraints : int

    Returns
    -------
    int

    See Also
    --------
    estimation_error : The law that is inverted here, and its source.

    Examples
    --------
    >>> required_nobs(100, 1.1), required_nobs(100, 1.1, probability=0.95)
    (573, 699)
    """
    free = _free_weights(nvars, constraints)
    q0 = check_between(q0, "q0", 1)
    shortest = int(nvars) + 1
    if probability is None:
        # The slack keeps a whole number from being rounded up.
        return max(shortest, free + 3, math.ceil((2 + free / (1 - q0**-2)) * (1 - 1e-14)))
    probability = check_between(probability, "probability", 0, 1)

    def suffices(nobs: int) -> bool:
        return bool(special.betainc(free / 2, (nobs - free) / 2, 1 - q0**-2) >= probability)

    return shortest + bisect.bisect_left(range(shortest, 2**62), True, key=suffices)


def _free_weights(nvars: int, constraints: int) -> int:
    free = check_count(nvars, "nvars") - check_count(constraints, "constraints", 0)
    if free < 1:
        raise ValueError(
            f"{constraints} constraint(s) on {nvars} variable(s) leave nothing to estimate: "
            "nvars must exceed constraints"
        )
    return free
