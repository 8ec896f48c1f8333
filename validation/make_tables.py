"""Regenerate the Tracy-Widom tables that rmtest ships: ``python -m validation.make_tables``.

The largest eigenvalue comes from Painleve II, and the k-th largest from Fredholm determinants.
Nothing is written unless the two routes agree to 30 digits and every series has converged.
Values are cached in validation/cache/tables: delete it after changing either route.
"""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path

import numpy as np
from joblib import Memory, Parallel, delayed
from mpmath import mp, mpf

from rmtest.distributions import tables
from rmtest.distributions.precise import fredholm, painleve
from rmtest.distributions.soft_edge import MAX_K
from validation.common import CACHE, RESULTS

BREAKS = [-20, -18, -16, *range(-15, 1), 2, 4, 7, 11, 17, 26, 40, 62, 100]
DEGREE = 21
DIGITS, KTH_DIGITS = 34, 20
CROSS_CHECKS = (-20, -10, -4, -1, 0, 2, 10, 40, 100)

cached = Memory(CACHE / "tables", verbose=0).cache


def piece_nodes(low, high):
    """Chebyshev points that include both ends, so that neighbouring pieces meet."""
    return [low + (high - low) * (1 + mp.cospi(mpf(j) / DEGREE)) / 2 for j in range(DEGREE + 1)]


def chebyshev_matrices():
    """Values at the nodes to Chebyshev coefficients, and to the derivative there on [-1, 1]."""
    orders = range(DEGREE + 1)
    to_values = mp.matrix([[mp.cospi(mpf(j * n) / DEGREE) for n in orders] for j in orders])
    derivative = mp.matrix(np.polynomial.chebyshev.chebder(np.eye(DEGREE + 1)).round().tolist())
    inverse = to_values**-1
    return inverse, to_values[:, :DEGREE] * derivative * inverse


@cached
def largest_values(beta, points):
    """Log-odds and the logarithm of their slope."""
    return [
        (mp.log(cdf / sf), mp.log(pdf / (cdf * sf)))
        for cdf, sf, pdf in painleve.evaluate(points, beta, DIGITS)
    ]


@cached
def kth_values(points):
    return [fredholm.kth_log_odds(s, MAX_K, KTH_DIGITS) for s in points]


@cached
def route_gap(s, beta):
    """The largest relative difference between the routes' cdf, sf and pdf."""
    first = painleve.evaluate([mpf(s)], beta, DIGITS)[0]
    second = fredholm.evaluate(mpf(s), beta, DIGITS - 3)
    return max(float(abs((a - b) / b)) for a, b in zip(first, second, strict=True))


def tail_series(points, values, powers):
    """The asymptotic form through nodes of an outermost piece, its outer end among them."""
    chosen = np.linspace(0, DEGREE, len(powers) + 1).round().astype(int)
    rows = [[abs(points[j]) ** p for p in powers] + [mp.log(abs(points[j]))] for j in chosen]
    return np.array(list(mp.lu_solve(rows, [values[j] for j in chosen])), dtype=float)


def law_arrays(name, nodes, odds, slopes, to_coefficients):
    pieces = np.array(
        [[list(to_coefficients * mp.matrix(piece)) for piece in part] for part in (odds, slopes)],
        dtype=float,
    )
    remainder = abs(pieces[..., -2:]).max()
    if remainder > 1e-15:
        raise SystemExit(f"{name}: the series stop at {remainder:.1e}; add breaks or degree")
    print(f"{name}: last Chebyshev terms {remainder:.1e}")
    return {
        f"{name}_pieces": pieces,
        f"{name}_left": tail_series(nodes[0], odds[0], tables.LEFT_POWERS),
        f"{name}_right": tail_series(nodes[-1], odds[-1], tables.RIGHT_POWERS),
    }


def build(jobs):
    spans = list(itertools.pairwise(BREAKS))
    nodes = [piece_nodes(*span) for span in spans]
    to_coefficients, to_slopes = chebyshev_matrices()
    arrays = {"breaks": np.array(BREAKS, dtype=float)}
    for beta in (1, 2, 4):
        values = np.array(largest_values(beta, list(itertools.chain(*nodes))))
        odds, slopes = values.T.reshape(2, len(spans), -1).tolist()
        arrays |= law_arrays(tables.table_name(beta, 1), nodes, odds, slopes, to_coefficients)
    kth = Parallel(jobs)(delayed(kth_values)(points) for points in nodes)
    for beta, k in itertools.product((1, 2), range(2, MAX_K + 1)):
        odds = [[point[beta][k - 1] for point in piece] for piece in kth]
        slopes = [
            [mp.log(2 * slope / (high - low)) for slope in to_slopes * mp.matrix(piece)]
            for piece, (low, high) in zip(odds, spans, strict=True)
        ]
        arrays |= law_arrays(tables.table_name(beta, k), nodes, odds, slopes, to_coefficients)
    return arrays


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    jobs = parser.parse_args().jobs
    mp.dps = 60
    arrays = build(jobs)
    cases = itertools.product(CROSS_CHECKS, (1, 2, 4))
    gap = max(Parallel(jobs)(delayed(route_gap)(*case) for case in cases))
    if gap > 1e-30:
        raise SystemExit(f"the two routes differ by {gap:.1e}")
    np.savez_compressed(Path(tables.__file__).with_name(tables.TABLE_FILE), **arrays)
    (RESULTS / "laws_routes.md").write_text(
        f"At {len(CROSS_CHECKS)} points from -20 to 100, for each beta, the two routes' cdf, sf "
        f"and pdf differ by a relative {gap:.0e} at most.\n"
    )
    print(f"the two routes differ by {gap:.1e}")


if __name__ == "__main__":
    main()
