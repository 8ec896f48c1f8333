"""Find the step at which the default's count ends, with few fits.

A rejection of at most k components rejects any fewer. So the search jumps to where the last fit's
spectrum says that the count will end, and the steps that it passes get a bound for a p-value.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rmtest.inference.calibration import SMALLEST_PVALUE, Calibrated
from rmtest.inference.noise import NoiseModel, Step, constants
from rmtest.inference.noise.biwhiten import one_minus_leverage
from rmtest.inference.noise.factors import is_patchy
from rmtest.inference.noise.null import Residuals
from rmtest.inference.shuffles import single
from rmtest.tools.linalg import DENSE_SIDE, squared, top_eigenpairs

_BOUNDS = np.geomspace(SMALLEST_PVALUE, 0.01, 9)
_MANY = 20


class _Outlook(NamedTuple):
    """The later steps as one fit sees them.

    `statistics` are forecasts. `bounds` are p-values against that fit's own null distribution,
    which is safe: noise that still holds factors has the larger eigenvalues.
    """

    statistics: np.ndarray
    bounds: np.ndarray


def search(
    model: NoiseModel, test: Callable[[int], Calibrated], alpha: float, most: int, testable: int
) -> list[Calibrated]:
    """The steps up to the first that does not reject, or up to `most` or `testable` of them."""
    outcomes, limit = [test(0)], min(most, testable)
    # Patches of missing cells look like components until the factors are fitted, so there a jump
    # is often too long, and must show more. Nor does a fit settle once it takes most of a row.
    table, overshot, clear, reach = model.problem.table, 0, alpha * constants.CLEAR, most
    if is_patchy(table):
        clear, reach = alpha * constants.CLEAR**4, min(most, int(np.median(table.counts[0])) // 2)
    while (last := outcomes[-1]).pvalue <= alpha and (rank := len(outcomes)) < limit:
        # The step after the last row may be landed on too: the components need its fit anyway.
        furthest = overshot - 1 if rank <= overshot else min(reach, testable - 1)
        outlook = _look_ahead(model.step(rank - 1).noise.residuals, last, furthest - rank, alpha)
        beyond_doubt = last.isf(np.array([SMALLEST_PVALUE]))[0]
        jump, retreat = len(outlook.statistics), 1
        while jump:
            plain = outlook.statistics[:jump].min() > beyond_doubt
            if plain and _has_only_plain_factors(model.step(rank + jump)):
                outlook.bounds[:] = SMALLEST_PVALUE
                break
            if test(rank + jump).pvalue <= clear:
                break
            overshot, jump, retreat = rank + jump, max(jump - retreat, 0), 2 * retreat
        landing = test(rank + jump)
        for statistic, bound in zip(outlook.statistics[:jump], outlook.bounds, strict=False):
            log_pvalue = min(math.log(bound), landing.log_pvalue)
            statistic = max(float(statistic), landing.statistic)
            outcomes.append(
                replace(last, statistic=statistic, log_pvalue=log_pvalue, is_bound=True)
            )
        outcomes.append(landing)
    return outcomes[:limit]


def _has_only_plain_factors(step: Step) -> bool:
    """Whether each is far above the noise, and none can be one line or a patch of missing cells."""
    fit, of_rows, of_columns, _, _ = step.normalized.biwhitened
    broad = all(one_minus_leverage(side.basis).min() > 0.5 for side in (of_rows, of_columns))
    return broad and not is_patchy(step.normalized.table) and fit.weakest() > constants.SEPARATED


def _look_ahead(residuals: Residuals, outcome: Calibrated, count: int, alpha: float) -> _Outlook:
    """Forecast up to `count` more steps that reject, from the rest of a step's spectrum."""
    # Thinned rows leave fewer eigenvalues than the table has steps.
    count = min(count, min(residuals.nrows, residuals.ncolumns) - 1)
    if count < 1:
        return _Outlook(np.empty(0), np.empty(0))
    gram, critical = single(residuals.gram), outcome.isf(np.array([alpha]))[0]
    values, forecasts, noise = _forecast(residuals, gram, count)
    passed = outcome.scale(values[1:, None]) > outcome.isf(_BOUNDS)
    jump = int(np.cumprod(outcome.scale(forecasts) > critical).sum())
    # A forecast falls short where many components leave unequal noise, so it is made again there.
    start = _MANY
    while start < jump < count and len(gram) <= DENSE_SIDE:
        start, scales = jump, single(noise[:, jump] ** -0.5)
        gram = gram * scales * scales[:, None]
        _, again, noise = _forecast(residuals, gram, count)
        forecasts[start:] = again[start:]
        jump = int(np.cumprod(outcome.scale(forecasts) > critical).sum())
    return _Outlook(outcome.scale(forecasts[:jump]), np.where(passed, _BOUNDS, 1).min(axis=1))


def _forecast(residuals: Residuals, gram: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """The leading eigenvalues, each later one as its own step would see it, and that step's noise.

    A step scales what the earlier components leave back to equal variances. The forecast is the
    Rayleigh quotient of the same direction in the scaled matrix.
    """
    values, vectors = top_eigenpairs(gram, count + 1)
    values, weights = values.astype(float), squared(vectors).astype(float)
    left = gram.diagonal().real[:, None] - np.cumsum(weights * values, axis=1)[:, :-1]
    free = one_minus_leverage(residuals.basis)[:, None] - np.cumsum(weights, axis=1)[:, :-1]
    least = constants.PRECISION**2 * values[0]
    noise = np.maximum(left / np.maximum(free, constants.LEAST_REMAINING), least)
    short, long = np.sort([residuals.nrows, residuals.ncolumns])[:, None] - np.arange(count + 1)
    edges = (1 + np.sqrt(short / long)) ** 2
    quotients = values[1:] / (weights[:, 1:] * noise).sum(axis=0)
    return values, quotients * edges[0] / edges[1:] / short[0], noise
