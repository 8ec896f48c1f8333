"""Predicted against true risk, backtests and the frontier: python -m validation.portfolio."""

import argparse

import nonlinshrink
import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from linearmodels.datasets import french
from matplotlib.figure import Figure
from skfolio.datasets import load_factors_dataset, load_sp500_dataset
from sklearn.covariance import LedoitWolf

from rmtest import covariance
from rmtest.risk import MinimumVariance, backtest, efficient_frontier
from rmtest.risk.estimators import default_estimator
from validation.common import CACHE, RESULTS, markdown

memory = Memory(CACHE / "portfolio", verbose=0)

NOBS, REPS = 120, 120
RATIOS = [0.1, 0.3, 0.5, 0.8]
LAWS = ["Gaussian", "t(4)"]


class PeerNonlinear:
    """The non-linear-shrinkage package."""

    def fit(self, X):
        self.covariance_ = nonlinshrink.shrink_cov(np.asarray(X))


class SingleIndex:
    """A user's own estimator: half the sample matrix, half a one-factor model."""

    def fit(self, X):
        sample = np.cov(X.T)
        model = np.outer(sample.mean(axis=0), sample.mean(axis=0)) / sample.mean()
        np.fill_diagonal(model, np.diagonal(sample))
        self.covariance_ = (sample + model) / 2


class Remembered:
    """Lets the long-only portfolio reuse the fits of the unconstrained one."""

    def __init__(self, estimator):
        self.estimator, self.matrices = estimator, {}

    def __deepcopy__(self, memo):
        return self

    def fit(self, X):
        if (key := X.tobytes()) not in self.matrices:
            self.estimator.fit(X)
            self.matrices[key] = self.estimator.covariance_
        self.covariance_ = self.matrices[key]


CALIBRATED = {
    "default": default_estimator(),
    "sample": covariance.SampleCovariance(),
    "linear": covariance.LinearShrinkage(),
    "own": SingleIndex(),
}
ESTIMATORS = {
    "sample": covariance.SampleCovariance(),
    "Ledoit-Wolf (scikit-learn)": LedoitWolf(store_precision=False),
    "non-linear-shrinkage package": PeerNonlinear(),
    "linear, standardised": covariance.LinearShrinkage(standardize=True),
    "clipping, standardised": covariance.EigenvalueClipping(standardize=True),
    "nonlinear": covariance.NonlinearShrinkage(standardize=False),
    "nonlinear, standardised": covariance.NonlinearShrinkage(standardize=True),
    "robust": covariance.RobustShrinkage(standardize=False),
    "default: robust, standardised": default_estimator(),
}
*_, DEFAULT = ESTIMATORS
PEERS = [*list(ESTIMATORS)[:3], DEFAULT]
# Each panel's data, window, step and rows a year.
REAL = {
    "S&P 42": ("stocks", 42, 42, 252),
    "S&P 252": ("stocks", 252, 63, 252),
    "S&P+ETF 126": ("funds", 126, 42, 252),
    "French 60": ("french", 60, 12, 12),
    "French 120": ("french", 120, 12, 12),
}
SIMULATED = {
    f"{market}, {law}": ((market, law), 250, 250, 1)
    for market in ("three levels", "factors")
    for law in LAWS
}


def factor_market(nvars):
    """A market factor, three weaker ones, and log-normal specific variances."""
    rng = np.random.default_rng(nvars)
    loadings = rng.normal([1, 0, 0, 0], 0.4, (nvars, 4))
    return loadings @ loadings.T + np.diag(rng.lognormal(0.7, 0.8, nvars))


def draw(true, nobs, law, rng):
    returns = rng.normal(size=(nobs, len(true))) @ np.linalg.cholesky(true).T
    return returns * np.sqrt(2 / rng.chisquare(4, (nobs, 1))) if law == "t(4)" else returns


def load(source):
    if source == "french":
        return french.load().set_index("dates").loc[:, "NoDur":]
    if source in ("stocks", "funds"):
        prices = load_sp500_dataset()
        prices = prices.join(load_factors_dataset(), how="inner") if source == "funds" else prices
        return prices.pct_change().iloc[1:]
    market, law = source
    rng = np.random.default_rng(1)
    basis = np.linalg.qr(rng.normal(size=(100, 100)))[0]
    levels = basis * np.repeat([1, 3, 10], [20, 40, 40]) @ basis.T
    return draw(factor_market(100) if market == "factors" else levels, 2250, law, rng) / 100


@memory.cache
def calibration(name, law, ratio, nobs, reps):
    rng = np.random.default_rng([LAWS.index(law), round(100 * ratio)])
    true, rows = factor_market(round(ratio * nobs)), []
    for _ in range(reps):
        returns, estimator = draw(true, nobs, law, rng), Remembered(CALIBRATED[name])
        for long_only in (False, True):
            fit = MinimumVariance(returns, estimator, long_only).fit()
            risk = np.sqrt(fit.weights @ true @ fit.weights)
            lower, upper = fit.interval()
            portfolio = name + ", long only" * long_only
            figures = [fit.predicted_risk / risk, fit.in_sample_risk / risk, lower < risk < upper]
            rows.append([portfolio, law, ratio, *figures])
    return pd.DataFrame(rows, columns=["estimator", "rows", "p/n", "ratio", "naive", "covered"])


@memory.cache
def rolling(panel, name, long_only):
    source, window, step, year = (REAL | SIMULATED)[panel]
    options = {"window": window, "step": step, "periods_per_year": year, "long_only": long_only}
    return backtest(np.asarray(load(source)), [ESTIMATORS[name]], **options).table.iloc[0]


def write(name, parts):
    text = "\n".join(f"{caption}\n\n{table}" for caption, table in parts.items())
    (RESULTS / f"portfolio_{name}.md").write_text(text)


def report_calibration(parallel):
    cells = [(name, law, ratio) for name in CALIBRATED for law in LAWS for ratio in RATIOS]
    runs = pd.concat(parallel(delayed(calibration)(*cell, NOBS, REPS) for cell in cells))
    groups = runs.groupby(["estimator", "rows", "p/n"])
    table = groups.ratio.mean().unstack().add_prefix("p/n = ")
    table["in-sample at 0.8"] = groups.naive.mean().unstack()[0.8]
    table["95% interval covers"] = runs.groupby(["estimator", "rows"]).covered.mean()
    errors = groups.ratio.sem()
    caption = (
        f"Mean of predicted over true risk in a four-factor market; n = {NOBS}, {REPS} samples a "
        f"cell, standard errors {errors.min():.3f} to {errors.max():.3f}. Coverage pools the row."
    )
    write("calibration", {caption: markdown(table)})


def report_backtests(parallel):
    cells = [(panel, name, False) for panel in REAL | SIMULATED for name in ESTIMATORS]
    cells += [("French 60", name, True) for name in PEERS]
    index = pd.MultiIndex.from_tuples(cells, names=["panel", "estimator", "long_only"])
    runs = pd.DataFrame(parallel(delayed(rolling)(*cell) for cell in cells)).set_axis(index)
    free = runs.xs(False, level="long_only")
    realised = 100 * free.realised_risk.unstack(0).loc[list(ESTIMATORS), list(REAL | SIMULATED)]
    excess = 100 * (realised / realised.min() - 1)
    real, simulated = realised[list(REAL)].copy(), excess[list(SIMULATED)].copy()
    real["mean excess, %"] = excess[list(REAL)].mean(axis=1)
    simulated["mean excess over all nine panels"] = excess.mean(axis=1)
    shown = runs.loc[[cell for cell in cells if cell[0] in REAL and cell[1] in PEERS]]
    ratios = {
        f"realised / {name}": shown.realised_risk / shown[f"{column}_risk"]
        for name, column in [("model", "model"), ("predicted", "predicted")]
    }
    honesty = pd.DataFrame(ratios).rename({True: "yes", False: "no"}, level="long_only")
    parts = {
        "Realised risk on real returns, % a year. The excess is over the panel's best.": real,
        "Excess over the best realised risk in simulated markets, %; p = 100, window 250, 2,000 "
        "rows out of sample.": simulated,
        "Realised risk over the usual figure, `model_risk`, and over `predicted_risk`.": honesty,
    }
    write("backtest", {caption: markdown(frame, 2) for caption, frame in parts.items()})


def frontiers(past, future_covariance, means):
    """In-sample, predicted and realised risk, with the expected returns taken as known."""
    clipping = covariance.EigenvalueClipping(standardize=True)
    frontier = efficient_frontier(past, clipping, expected_returns=means)
    weights = frontier.weights.to_numpy()
    realised = np.sqrt(np.sum(weights @ future_covariance * weights, axis=1))
    return frontier.table.assign(realised_risk=realised)


def report_frontier():
    rng, true = np.random.default_rng(2), factor_market(200)
    past, future = np.split(100 * load("french").to_numpy()[-120:], 2)
    studies = {
        "Simulated, p = 200, n = 300": frontiers(
            draw(true, 300, "Gaussian", rng), true, rng.normal(0.05, 0.05, 200)
        ),
        "French, p = 30, n = 60": frontiers(past, np.cov(future.T), future.mean(axis=0)),
    }
    figure = Figure(figsize=(9, 4), layout="constrained")
    styles = {"model_risk": ":", "predicted_risk": "--", "realised_risk": "-"}
    for axes, (title, table) in zip(figure.subplots(1, 2), studies.items(), strict=True):
        for color, matrix in [("C3", "raw"), ("C0", "cleaned")]:
            for column, style in styles.items():
                curve, label = table.loc[matrix, column], f"{matrix}, {column.split('_')[0]}"
                axes.plot(curve, curve.index, style, color=color, label=label)
        axes.set(title=title, xlabel="risk", ylabel="target return", xlim=0)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(RESULTS / "portfolio_frontier.png", dpi=80)
    table = pd.concat(studies, names=["data"])[list(styles)]
    means = table.groupby(level=["data", "matrix"], sort=False).mean()
    write("frontier", {"Mean risk along each frontier.": markdown(means)})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parallel = Parallel(parser.parse_args().jobs)
    report_frontier()
    report_calibration(parallel)
    report_backtests(parallel)


if __name__ == "__main__":
    main()
