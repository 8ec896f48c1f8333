"""Tracy-Widom laws from the Hastings-McLeod solution of Painleve II, by Taylor steps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from mpmath import mp, mpf

_STEP = 0.25


class Values(NamedTuple):
    """A law at one point. Each tail has full relative accuracy."""

    cdf: mpf
    sf: mpf
    pdf: mpf


class _State(NamedTuple):
    """The solution q at s, and its integrals from s to infinity."""

    q: mpf
    slope: mpf
    integral: mpf  # of q
    mass: mpf  # of q^2
    moment: mpf  # of (x - s) q^2


def evaluate(points: Sequence[mpf], beta: int, digits: int) -> list[Values]:
    """The law at each of `points`, from one sweep leftwards."""
    leftmost = max(0.0, -float(min(points))) * (math.sqrt(2) if beta == 4 else 1)
    # The solution is a separatrix: errors grow as exp(2 sqrt(2) |s|^1.5 / 3) to the left.
    working = digits + 12 + math.ceil(0.41 * leftmost**1.5)
    with mp.workdps(working):
        stretch = mp.sqrt(2) if beta == 4 else mpf(1)
        # From here rightwards q equals Ai to working precision.
        origin = mpf(math.ceil((0.75 * working * math.log(10)) ** (2 / 3)))
        series = _taylor_series(origin, _airy_state(origin))
        found = {}
        for point in sorted(set(points), reverse=True):
            s = point * stretch
            while s < origin - _STEP:
                origin -= _STEP
                series = _taylor_series(origin, _state_at(series, -_STEP))
            state = _airy_state(s) if s > origin else _state_at(series, s - origin)
            found[point] = _law(state, beta)
        return [found[point] for point in points]


def _law(state: _State, beta: int) -> Values:
    q, _, integral, mass, moment = state
    if beta == 1:
        log_cdf, hazard = -(moment + integral) / 2, (mass + q) / 2
    elif beta == 2:
        log_cdf, hazard = -moment, mass
    else:
        log_cdf = mp.log1p(2 * mp.sinh(integral / 4) ** 2) - moment / 2
        hazard = (mass - q * mp.tanh(integral / 2)) / mp.sqrt(2)
    cdf = mp.exp(log_cdf)
    return Values(cdf, -mp.expm1(log_cdf), cdf * hazard)


def _airy_state(s: mpf) -> _State:
    with mp.extradps(10):
        q, slope = mp.airyai(s), mp.airyai(s, derivative=1)
        mass = slope**2 - s * q**2
        return _State(q, slope, _airy_tail(s, q, slope), mass, -(2 * s * mass + q * slope) / 3)


def _airy_tail(s: mpf, airy: mpf, slope: mpf) -> mpf:
    """The integral of Ai from s to infinity."""
    if s**1.5 < 1.2 * mp.prec:
        with mp.extraprec(int(s**1.5) + 20):
            return mpf(1) / 3 - mp.airyai(s, derivative=-1)
    # Repeated integration by parts; its terms shrink to about exp(-2 s^1.5 / 3).
    total, factor, power = mpf(0), mpf(1), 1
    while factor > mp.eps:
        total -= factor * (slope + power * airy / s) / s
        factor *= power * (power + 1) / s**3
        power += 3
    return total


def _taylor_series(s: mpf, state: _State) -> list[list[mpf]]:
    """Taylor coefficients about `s` of each field of the state, from q'' = s q + 2 q^3."""
    q = [state.q, state.slope]
    square: list[mpf] = []
    negligible = mp.eps * abs(state.q)
    while len(q) < 8 or max(map(abs, q[-3:])) * mpf(_STEP) ** (len(q) - 3) > negligible:
        order = len(square)
        square.append(mp.fdot(q[: order + 1], q[order::-1]))
        curvature = s * q[order] + (q[order - 1] if order else 0)
        curvature += 2 * mp.fdot(square, q[order::-1])
        q.append(curvature / ((order + 1) * (order + 2)))
    slope = [order * term for order, term in enumerate(q)][1:]
    mass = _integral_to_infinity(state.mass, square)
    integral = _integral_to_infinity(state.integral, q)
    return [q, slope, integral, mass, _integral_to_infinity(state.moment, mass)]


def _integral_to_infinity(value: mpf, integrand: list[mpf]) -> list[mpf]:
    return [value, *(-term / order for order, term in enumerate(integrand, 1))]


def _state_at(series: list[list[mpf]], offset: mpf) -> _State:
    powers = [mpf(offset) ** order for order in range(max(map(len, series)))]
    return _State(*(mp.fdot(terms, powers[: len(terms)]) for terms in series))
