"""Reproduce Kondor and Varga-Haszonits (2008): python -m validation.estimation_error."""

import argparse

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from matplotlib.figure import Figure

from rmtest.risk import estimation_error, solve_quadratic
from rmtest.risk.solvers import Factor, minimum_variance_weights
from validation.common import CACHE, RESULTS, markdown

memory = Memory(CACHE / "estimation_error", verbose=0)

NVARS = 200
RATIOS = [0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95]
CRITICAL = [0.7, 0.8, 0.9, 0.95]
MARKETS = ["independent", "one factor", "Student t(4)", "GARCH"]
SIZES = [25, 100, 400]
# More samples where q0 is noisy, and cheap.
REPS = {ratio: 300 if ratio in CRITICAL else 60 for ratio in RATIOS}


def draw_market(market, nobs, nvars, rng):
    """Returns, and their true covariance."""
    noise = rng.normal(size=(nobs, nvars))
    if market == "independent":
        return noise, np.eye(nvars)
    if market == "Student t(4)":
        return noise * np.sqrt(2 / rng.chisquare(4, (nobs, 1))), np.eye(nvars)
    if market == "one factor":
        betas = np.linspace(0.5, 1.5, nvars)
        return noise + rng.normal(size=(nobs, 1)) * betas, np.eye(nvars) + np.outer(betas, betas)
    # Constant correlation 0.2; each asset is GARCH(1, 1) with a = 0.05, b = 0.9 and variance 1.
    burn_in = 100
    shocks = np.vstack([rng.normal(size=(burn_in, nvars)), noise]) * np.sqrt(0.8)
    shocks += rng.normal(size=(len(shocks), 1)) * np.sqrt(0.2)
    volatility = np.ones_like(shocks)
    for t in range(1, len(shocks)):
        volatility[t] = np.sqrt(0.05 + (0.05 * shocks[t - 1] ** 2 + 0.9) * volatility[t - 1] ** 2)
    # The unconditional correlation is 0.2 E[s_i s_j], and the volatilities are nearly independent.
    correlation = 0.2 * volatility[burn_in:].mean() ** 2
    return (shocks * volatility)[burn_in:], correlation + (1 - correlation) * np.eye(nvars)


@memory.cache
def portfolios(market, ratio, nvars, reps):
    """q0, and the standard deviation of the weights over their mean, for each sample."""
    rng = np.random.default_rng([MARKETS.index(market), round(100 * ratio), nvars])
    figures = []
    for _ in range(reps):
        returns, true = draw_market(market, round(nvars / ratio), nvars, rng)
        solution = solve_quadratic(np.cov(returns.T), A=np.ones(nvars), b=1)
        figures.append([solution.q0(true), nvars * solution.weights.std()])
    return pd.DataFrame(figures, columns=["q0", "spread"])


@memory.cache
def long_only(ratio, reps):
    """Without short sales: q0, the share of zeros, and how zeros repeat in the next sample."""
    rng = np.random.default_rng([10, round(100 * ratio)])
    matrices = (np.cov(rng.normal(size=(NVARS, round(NVARS / ratio)))) for _ in range(reps))
    labels = pd.RangeIndex(NVARS)
    weights = np.array([minimum_variance_weights(Factor(m, labels), True) for m in matrices])
    zero = weights == 0
    return {
        "q0": np.sqrt(NVARS * np.sum(weights**2, axis=1)).mean(),
        "share of weights at zero": zero.mean(),
        "of those, zero in the next sample": (zero[1:] & zero[:-1]).sum() / zero[:-1].sum(),
    }


@memory.cache
def regressions(ratio, reps):
    """The root mean square q0 of a regression with a constant, solved as a quadratic problem."""
    rng = np.random.default_rng([11, round(100 * ratio)])
    nobs, slopes = round(NVARS / ratio), np.full(NVARS, NVARS**-0.5)
    squares = []
    for _ in range(reps):
        x = rng.normal(size=(nobs, NVARS))
        y = x @ slopes + rng.normal(size=nobs)
        moments = np.cov(x.T, y)
        fit = solve_quadratic(moments[:-1, :-1], -2 * moments[-1, :-1], moments[-1, -1])
        intercept = y.mean() - x.mean(axis=0) @ fit.weights
        squares.append(fit.q0(np.eye(NVARS), -2 * slopes, 2) ** 2 + intercept**2)
    return np.sqrt(np.mean(squares))


def exponent(values):
    """The slope of log values on log(1 - p/n) near the divergence."""
    return np.polyfit(np.log(1 - np.array(CRITICAL)), np.log(values[CRITICAL]), 1)[0]


def divergence_table(runs, regression):
    rows = {}
    for ratio in RATIOS:
        nobs, run = round(NVARS / ratio), runs["independent", ratio, NVARS]
        error = estimation_error(nobs, NVARS)
        rows[ratio] = {
            "mean q0": run.q0.mean(),
            "exact": error.law.mean(),
            "asymptotic": error.q0,
            "sd of q0": run.q0.std(),
            "exact sd": error.law.std(),
            "spread of weights": run.spread.mean(),
            "regression q0": regression[ratio],
            "regression, exact": np.sqrt((1 + 1 / nobs) * (nobs - 2) / (nobs - NVARS - 2)),
        }
    return pd.DataFrame(rows).T.rename_axis("p/n")


def narrowing_table(runs):
    rows = {}
    for size in SIZES:
        q0, error = runs["independent", 0.5, size].q0, estimation_error(2 * size, size)
        rows[size] = {
            "mean q0": q0.mean(),
            "sd of q0": q0.std(),
            "exact sd": error.law.std(),
            "share in the 95% interval": q0.between(*error.interval()).mean(),
        }
    return pd.DataFrame(rows).T.rename_axis("p")


def plot(runs, table, curves, banned):
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    (mean, narrow), (scaling, zeros) = figure.subplots(2, 2)
    mean.plot(grid := np.linspace(0, 0.96), (1 - grid) ** -0.5, "k", lw=1, label="asymptotic q0")
    for column, marker in [("mean q0", "o"), ("regression q0", "x"), ("spread of weights", "s")]:
        mean.plot(table[column], marker, mfc="none", label=column)
    mean.set(xlabel="p/n", title=f"Divergence, p = {NVARS}")
    for number, size in enumerate(SIZES):
        style = {"color": f"C{number}"}
        narrow.hist(runs["independent", 0.5, size].q0, 15, density=True, alpha=0.35, **style)
        law = estimation_error(2 * size, size).law
        narrow.plot(grid := np.linspace(1, 2, 300), law.pdf(grid), label=f"p = {size}", **style)
    narrow.set(xlabel="q0", ylabel="density", xlim=(1, 2), title="Narrowing, p/n = 0.5")
    gap = 1 - np.array(RATIOS)
    for name, curve in curves.items():
        scaling.loglog(gap, curve, "o", mfc="none", label=name)
    scaling.loglog(gap, gap**-0.5, "k", lw=1, label="slope -1/2")
    scaling.set(xlabel="1 - p/n", ylabel="q0", title="One exponent")
    for column in banned.columns[:2]:
        zeros.plot(banned[column], "o-", label=column)
    zeros.set(xlabel="p/n", title="No short sales")
    for axes in figure.axes:
        axes.legend(frameon=False)
    figure.savefig(RESULTS / "estimation_error.png", dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parallel = Parallel(parser.parse_args().jobs)
    cells = {(market, ratio, NVARS): REPS[ratio] for market in MARKETS for ratio in RATIOS}
    cells |= {("independent", 0.5, size): 200 for size in SIZES}
    results = parallel(delayed(portfolios)(*cell, reps) for cell, reps in cells.items())
    runs = dict(zip(cells, results, strict=True))
    regression = pd.Series(parallel(delayed(regressions)(r, REPS[r]) for r in RATIOS), RATIOS)
    wide = pd.Index([0.3, 0.5, 0.9, 1.0, 1.2, 1.5], name="p/n")
    banned = pd.DataFrame(parallel(delayed(long_only)(r, 30) for r in wide), wide)

    table = divergence_table(runs, regression)
    curves = {m: pd.Series({r: runs[m, r, NVARS].q0.mean() for r in RATIOS}) for m in MARKETS}
    curves["regression"] = regression
    slopes = {**curves, "spread of weights": table["spread of weights"]}
    slopes |= {"sd of q0": table["sd of q0"]}
    exponents = pd.DataFrame({"exponent": {name: exponent(v) for name, v in slopes.items()}})
    parts = {
        f"Independent Gaussian assets, p = {NVARS}, 60 samples a row, 300 from 0.7 on. "
        "The spread is the weights' standard deviation over their mean.": table,
        "The law narrows as p grows; p/n = 0.5, 200 samples a row.": narrowing_table(runs),
        "Exponent of 1 - p/n, fitted over p/n = 0.7 to 0.95. "
        "The first five rows are q0. The spread is "
        "sqrt(q0² - 1), which reaches -1/2 only closer to 1.": (exponents.rename_axis("series")),
        "Without short sales, 30 samples a row. Every true weight is 1/p, and the weights at "
        "zero repeat no more often than chance.": banned,
    }
    text = "\n".join(f"{caption}\n\n{markdown(frame)}" for caption, frame in parts.items())
    (RESULTS / "estimation_error.md").write_text(text)
    plot(runs, table, curves, banned)


if __name__ == "__main__":
    main()
