"""Tracy-Widom laws from Fredholm determinants of K, the kernel Ai(s + x + y) on (0, infinity).

In a basis of Laguerre functions K is a Hankel matrix, whose entries are contour integrals of
elementary functions. So this route shares nothing with Painleve II, not even an Airy function.
Matrix arithmetic is in fixed point on Python integers, many times faster than on `mpf`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from mpmath import mp, mpf

from rmtest.distributions.precise.painleve import Values


class _Plan(NamedTuple):
    """A discretisation of K."""

    size: int  # Laguerre functions
    rate: float  # they decay as exp(-rate x)
    abscissa: float  # the contour is this + iy
    step: float
    nodes: int
    bits: int


def evaluate(s: mpf, beta: int, digits: int) -> Values:
    """The law of the largest eigenvalue; its density is a central difference."""
    stretch = math.sqrt(2) if beta == 4 else 1
    plan = _plan(float(s) * stretch, digits + 6)
    # One discretisation is smooth in s, so the difference needs more bits but no more terms.
    plan = plan._replace(bits=plan.bits + 2 * digits + 40)
    with mp.workprec(plan.bits + _cancelled_bits(float(s) * stretch, 2)):
        shift = mpf(10) ** -(digits // 2 + 6)
        below, above = (_largest_cdf(s + sign * shift, beta, plan) for sign in (-1, 1))
        cdf = (below + above) / 2
        return Values(cdf, 1 - cdf, (above - below) / (2 * shift))


def kth_log_odds(s: mpf, count: int, digits: int) -> dict[int, list[mpf]]:
    """For beta 1 and 2, log(cdf / sf) of each of the `count` largest eigenvalues.

    The chance of exactly j eigenvalues above s is the coefficient of w^j in a generating
    function (Bornemann 2010). With det(I - mu K) = even(mu^2) - mu odd(mu^2), it is
    even(1 - w^2) - (1 - w) odd(1 - w^2) for beta 1, and det(I - (1 - w) K^2) for beta 2.
    """
    # The k-th eigenvalue of K is smaller than the first by about s^(1.5 k).
    plan = _plan(float(s), digits + math.ceil(count * math.log10(4 + max(s, 0) ** 1.5)))
    with mp.workprec(2 * plan.bits + _cancelled_bits(float(s), 2 * count)):
        determinant = _determinant(s, plan)
        even, odd = determinant[::2], -determinant[1::2]
        mirrored = determinant * (-1) ** np.arange(len(determinant))
        real = np.repeat(_about_one(odd, count), 2)
        real[::2] = _about_one(even, count) - real[::2]
        chances = {1: real[:count], 2: _about_one(np.convolve(determinant, mirrored)[::2], count)}
        return {
            beta: [mp.log(cdf / (1 - cdf)) for cdf in np.cumsum(exactly)]
            for beta, exactly in chances.items()
        }


def _about_one(polynomial: np.ndarray, count: int) -> np.ndarray:
    """The first `count` coefficients of polynomial(1 - w)."""
    powers = range(len(polynomial))
    weights = [[(-1) ** order * math.comb(n, order) for n in powers] for order in range(count)]
    return np.array([mp.fdot(row, polynomial) for row in weights])


def _largest_cdf(s: mpf, beta: int, plan: _Plan) -> mpf:
    determinant = _determinant(s * mp.sqrt(2) if beta == 4 else s, plan)
    even, odd = mp.fsum(determinant[::2]), mp.fsum(determinant[1::2])
    return {1: even + odd, 2: (even + odd) * (even - odd), 4: even}[beta]


def _cancelled_bits(s: float, power: int) -> int:
    """Bits lost in 1 - cdf when it is a product of `power` eigenvalues, or in a tiny cdf."""
    return math.ceil(power * (s**1.5 + 20) if s > 0 else 20 * power - s**3 / 8)


def _plan(s: float, digits: int) -> _Plan:
    left, right = max(-s, 0.0), max(s, 0.0)
    # On the left, eigenvalues come within exp(-2 sqrt(2) |s|^1.5 / 3) of 1.
    nats = (digits + 4) * math.log(10) + 0.95 * left**1.5
    rate = math.sqrt(right + 0.75 * nats ** (2 / 3) + 0.5 * left)
    size = math.ceil(0.38 * nats / (1 + right / nats ** (2 / 3)) ** 0.25 + 0.6 * left**1.5) + 4
    abscissa = math.sqrt(right + 0.3 * nats ** (2 / 3))
    depth = nats + 2 / 3 * right**1.5
    # The logarithm of the integrand's peak over the integral.
    excess = abscissa**3 / 3 - s * abscissa + 2 / 3 * right**1.5
    # The trapezoid rule adds copies of K from a period to each side; both must be negligible.
    period = max(depth / abscissa, left)
    while 2 / 3 * (s + period) ** 1.5 - abscissa * period < depth:
        period += 1
    step = 2 * math.pi / period
    nodes = math.ceil(math.sqrt((nats + excess) / abscissa) / step) + 1
    return _Plan(size, rate, abscissa, step, nodes, math.ceil((nats + excess) / math.log(2)) + 40)


def _determinant(s: mpf, plan: _Plan) -> np.ndarray:
    """Coefficients of det(I - mu K), in rising powers of mu."""
    entries, unit = _hankel_entries(s, plan)
    index = np.arange(plan.size)
    diagonal, beside = _tridiagonalise(entries[index[:, None] + index], plan.bits)
    previous, current = np.array([], dtype=object), np.array([mpf(1)])
    for entry, coupling in zip(diagonal, beside, strict=True):
        following = np.append(current, 0)
        following[1:] -= current * (entry * unit)
        following[2:] -= previous * (coupling * unit) ** 2
        previous, current = current, following
    return current


def _hankel_entries(s: mpf, plan: _Plan) -> tuple[np.ndarray, mpf]:
    """Entries of K as integers, and their unit.

    With r the rate, entry n is the integral of exp(z^3/3 - s z) (z - r)^n / (z + r)^(n + 2) along
    the contour, times r / (pi i).
    """
    bits, rate = plan.bits, mpf(plan.rate)
    with mp.workprec(bits + 20):
        contour = [mp.mpc(plan.abscissa, mpf(plan.step) * node) for node in range(plan.nodes)]
        terms = [mp.exp(z**3 / 3 - s * z) / (z + rate) ** 2 for z in contour]
        peak = abs(terms[0])
        terms[0] /= 2
        real, imag = _fixed_point([term / peak for term in terms], bits)
        cosine, sine = _fixed_point([(z - rate) / (z + rate) for z in contour], bits)
        unit = mp.ldexp(2 * rate * peak * plan.step / mp.pi, -bits)
    entries = []
    for _ in range(2 * plan.size - 1):
        entries.append(real.sum())
        real, imag = (real * cosine - imag * sine) >> bits, (real * sine + imag * cosine) >> bits
    return np.array(entries, dtype=object), unit


def _fixed_point(numbers: list[mp.mpc], bits: int) -> np.ndarray:
    parts = [[int(mp.ldexp(part, bits)) for part in (z.real, z.imag)] for z in numbers]
    return np.array(parts, dtype=object).T


def _tridiagonalise(matrix: np.ndarray, bits: int) -> tuple[list[int], list[int]]:
    """Lanczos steps, until what is left of the matrix is rounding error."""
    basis = np.zeros((1, len(matrix)), dtype=object)
    basis[0, 0] = 1 << bits
    diagonal, beside = [], [0]
    while True:
        image = matrix.dot(basis[-1]) >> bits
        diagonal.append(image.dot(basis[-1]) >> bits)
        # The second pass has extra bits, so that a tiny remainder is still orthogonal.
        image -= (basis[-2:].dot(image) >> bits).dot(basis[-2:]) >> bits
        image <<= bits
        image -= (basis.dot(image) >> bits).dot(basis) >> bits
        length = math.isqrt(image.dot(image))
        if length >> bits < 1 << 24 or len(basis) == len(matrix):
            return diagonal, beside
        beside.append(length >> bits)
        basis = np.vstack([basis, (image << bits) // length])
