"""How many rows and blocks a wanted accuracy needs."""

from __future__ import annotations

import math
from dataclasses import dataclass

from rmtest.tools.checks import check_between, check_choice, check_count


@dataclass(frozen=True)
class ErrorModel:
    """Measured constants that bound a set's relative error of the standard deviation.

    With blocks of m rows the bias is at most ``bias / sqrt(m)``. With confidence 1 - delta, the
    noise in the worst of all directions is at most
    ``noise * (sqrt(d) + sqrt(2 log(1 / delta))) / sqrt(count)``, where count is the number of
    blocks, or of rows if `pools_rows`. ``python -m validation.heavy_tails`` checks both.
    """

    bias: float
    noise: float
    pools_rows: bool

    def slack(self, block_size: float) -> float:
        return self.bias / math.sqrt(block_size)

    def plan(self, eta: float, nvars: int, confidence: float) -> tuple[int, int]:
        """The number of blocks and their size, with half of `eta` for bias and half for noise."""
        half = check_between(eta, "eta", 0, 1) / 2
        log_odds = -math.log1p(-check_between(confidence, "confidence", 0, 1))
        size = max(4, math.ceil((self.bias / half) ** 2))
        count = (self.noise * (math.sqrt(nvars) + math.sqrt(2 * log_odds)) / half) ** 2
        blocks = count / size if self.pools_rows else count
        return math.ceil(max(blocks, 8 * log_odds, 3)) | 1, size


ERROR_MODELS = {
    "slab": ErrorModel(bias=0.3, noise=1.7, pools_rows=False),
    "ellipsoid": ErrorModel(bias=0.35, noise=2.0, pools_rows=True),
}


def required_rows(
    eta: float, nvars: int, *, kind: str = "ellipsoid", confidence: float = 0.95
) -> int:
    """The sample size at which a set is within a factor 1 +- `eta` in every direction.

    The constants are measured for tails up to those of the multivariate t(4) law. Gaussian data
    needs fewer rows, and heavier tails need more.

    Parameters
    ----------
    eta : float
        The relative error allowed in the standard deviation, between 0 and 1.
    nvars : int
    kind : {"ellipsoid", "slab"}
    confidence : float, default 0.95

    References
    ----------
    Mendelson (2018), "Approximating the covariance ellipsoid", gives the rates: about
    d / eta^2 rows for ellipsoids and d / eta^4 for slabs.

    Examples
    --------
    >>> required_rows(0.2, 10) < required_rows(0.1, 10) < required_rows(0.1, 10, kind="slab")
    True
    """
    model = ERROR_MODELS[check_choice(kind, "kind", ERROR_MODELS)]
    count, size = model.plan(eta, check_count(nvars, "nvars"), confidence)
    return count * size
