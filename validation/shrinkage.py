"""Loss and speed of the shrinkage estimators beside their peers: python -m validation.shrinkage."""

import time

import nonlinshrink
import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.covariance import ledoit_wolf

from rmtest import covariance
from validation.common import CACHE, RESULTS, markdown

memory = Memory(CACHE / "shrinkage", verbose=0)

VARIANCES = np.repeat([1.0, 3.0, 10.0], [20, 40, 40])
PEER = "non-linear-shrinkage package"


def matrix_of(estimator):
    return lambda data: estimator.fit(data).covariance_


METHODS = {
    "SampleCovariance": matrix_of(covariance.SampleCovariance()),
    "LinearShrinkage": matrix_of(covariance.LinearShrinkage()),
    "ConditionShrinkage(10)": matrix_of(covariance.ConditionShrinkage(10)),
    "EigenvalueClipping": matrix_of(covariance.EigenvalueClipping()),
    "Nercome": matrix_of(covariance.Nercome()),
    PEER: nonlinshrink.shrink_cov,
    "NonlinearShrinkage": matrix_of(covariance.NonlinearShrinkage()),
    "RobustShrinkage": matrix_of(covariance.RobustShrinkage()),
}


@memory.cache
def losses(method, nobs, tails, reps):
    """Excess variance of the minimum-variance portfolio, averaged over rotations."""
    found = []
    for seed in range(reps):
        rng = np.random.default_rng(seed)
        # A rotated truth, so that shrinking towards the diagonal gets no free help.
        axes = np.linalg.qr(rng.normal(size=(100, 100)))[0]
        truth = (axes * VARIANCES) @ axes.T
        data = (rng.normal(size=(nobs, 100)) * np.sqrt(VARIANCES)) @ axes.T
        if tails:
            data *= np.sqrt((tails - 2) / rng.chisquare(tails, (nobs, 1)))
        try:
            oracle = method == "oracle_covariance"
            matrix = covariance.oracle_covariance(data, truth) if oracle else METHODS[method](data)
        except ValueError:
            found.append(np.nan)
            continue
        precision = np.linalg.inv(matrix)
        risk = np.trace(precision @ truth @ precision) / np.trace(precision) ** 2
        found.append(risk * np.sum(1 / VARIANCES) - 1)
    return np.array(found)


def benchmark():
    rows = {}
    for method in [*METHODS, "oracle_covariance"]:
        reps, row = 15 if method == "Nercome" else 100, {}
        for law, tails in {"Gaussian": None, "t(4)": 4}.items():
            loss = losses(method, 250, tails, reps).mean()
            peer = losses(PEER, 250, tails, 100)[:reps].mean()
            row |= {law: loss, f"{law}, over the package": loss / peer}
        rows[method] = row
    return pd.DataFrame(rows).T.rename_axis("Estimator")


def near_square():
    methods = ["LinearShrinkage", PEER, "NonlinearShrinkage", "oracle_covariance"]
    found = {n: {m: losses(m, n, None, 30) for m in methods} for n in (150, 110, 101, 95, 50)}

    def cell(values):
        refused = np.isnan(values).sum()
        return f"{np.nanmedian(values):.3f}" + (f" ({refused} refused)" if refused else "")

    return pd.DataFrame(found).T.map(cell).rename_axis("n")


@memory.cache
def ticks(nvars, noise, days=30, seconds=23_400):
    """A day of one-second prices with a U-shaped volatility; series trade every 2 to 10 seconds."""
    rng, truth = np.random.default_rng(0), 0.4 + 0.6 * np.eye(nvars)
    activity = 1 + 3 * np.linspace(-1, 1, seconds)[:, None] ** 2
    found = {"Realised covariance": [], "Nerive": []}
    for _ in range(days):
        shocks = rng.normal(size=(seconds, nvars)) @ np.linalg.cholesky(truth).T
        prices = (shocks * np.sqrt(activity / activity.sum())).cumsum(axis=0)
        prices += noise * rng.normal(size=prices.shape)
        prices[rng.random(prices.shape) > np.linspace(0.1, 0.5, nvars)] = np.nan
        returns = np.diff(covariance.refresh_times(prices), axis=0)
        matrices = returns.T @ returns, covariance.Nerive().fit(prices).covariance_
        for scores, matrix in zip(found.values(), matrices, strict=True):
            error = np.linalg.norm(matrix - truth) / np.linalg.norm(truth)
            scores.append([np.diag(matrix).mean(), matrix[np.triu_indices(nvars, 1)].mean(), error])
    return [(nvars, str(noise), name, *np.mean(scores, axis=0)) for name, scores in found.items()]


def nerive():
    rows = [row for case in [(5, 0.003), (5, 0.03), (40, 0.03)] for row in ticks(*case)]
    names = ["Series", "Noise", "Estimator", "Variance (1)", "Covariance (0.4)", "Relative error"]
    return pd.DataFrame(rows, columns=names).set_index(names[:3])


def speed():
    data = np.random.default_rng(0).normal(size=(10_000, 1000))

    def seconds(function):
        start = time.process_time()
        function(data)
        return time.process_time() - start

    rows = []
    for name, label, peer in [
        ("LinearShrinkage", "scikit-learn's ledoit_wolf", ledoit_wolf),
        ("NonlinearShrinkage", PEER, METHODS[PEER]),
    ]:
        ours, theirs = np.min([[seconds(METHODS[name]), seconds(peer)] for _ in range(5)], axis=0)
        rows.append((name, ours, label, theirs, theirs / ours))
    names = ["Estimator", "Seconds", "Peer", "Peer's seconds", "Times faster"]
    return pd.DataFrame(rows, columns=names).set_index("Estimator")


def main():
    for name, table, digits in [
        ("shrinkage", benchmark, 3),
        ("shrinkage_square", near_square, 3),
        ("shrinkage_ticks", nerive, 2),
        ("shrinkage_speed", speed, 2),
    ]:
        text = markdown(table(), digits)
        (RESULTS / f"{name}.md").write_text(text)
        print(text)


if __name__ == "__main__":
    main()
