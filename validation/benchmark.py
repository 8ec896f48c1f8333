"""Speed and memory on one machine, each beside its baseline: python -m validation.benchmark.

Run it on an idle machine. It exits non-zero if a target is missed.
"""

import compileall
import subprocess
import sys
import time
import tracemalloc
from functools import partial

import nonlinshrink
import numpy as np
import pandas as pd
from sklearn.covariance import ledoit_wolf
from threadpoolctl import threadpool_info
from TracyWidom import TracyWidom

import rmtest
from rmtest.covariance import LinearShrinkage, NonlinearShrinkage
from rmtest.distributions import tracy_widom
from rmtest.simulate import factor_data, null_data
from validation.common import RESULTS, markdown

TALL, WIDE = (10_000, 1000), (1000, 10_000)


def best_times(*calls, repeats=5):
    """The calls take turns, so that a slow moment does not favour one."""

    def seconds(call):
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return np.min([[seconds(call) for call in calls] for _ in range(repeats)], axis=0)


def floor(data):
    return np.linalg.eigvalsh(data.T @ data if len(data) >= data.shape[1] else data @ data.T)


def fit(test, data, **options):
    return test(data, **options).fit()


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def importing(names):
    return partial(subprocess.run, [sys.executable, "-c", f"import {names}"], check=True)


def timings(rng):
    """Yield the work, its baseline, the two times, and the most that their ratio may be."""
    points, peer = rng.normal(-1.2, 1.3, 10**6), TracyWidom(1)
    times = best_times(lambda: tracy_widom.sf(points, 1), lambda: peer.cdf(points))
    yield "`tracy_widom.sf`, a million points", "TracyWidom's `cdf`", times, 1 / 5

    def against_floor(work, data, most, test=rmtest.TracyWidomTest, **options):
        times = best_times(partial(fit, test, data, **options), partial(floor, data))
        return f"`{test.__name__}`, {work}, {len(data):,} x {data.shape[1]:,}", "floor", times, most

    gaussian = rng.normal(size=TALL)
    yield against_floor("gaussian method", gaussian, 1.3, method="gaussian")
    for shape in (TALL, WIDE):
        for model in ("gaussian", "multivariate-t4"):
            yield against_floor(f"{model} data", null_data(model, *shape, rng=rng), 4)
    factors = factor_data(TALL[0], 0.3 * rng.normal(size=(TALL[1], 5)), rng=rng)
    yield against_floor("five factors", factors, 15, rmtest.SpikeTest)

    for estimator, name, other, most in [
        (LinearShrinkage, "scikit-learn's `ledoit_wolf`", ledoit_wolf, 1 / 1.5),
        (NonlinearShrinkage, "non-linear-shrinkage", nonlinshrink.shrink_cov, 1),
    ]:
        times = best_times(
            lambda e=estimator: e().fit(gaussian).covariance_, partial(other, gaussian)
        )
        yield f"`{estimator.__name__}`, 10,000 x 1,000", name, times, most
    # pip compiles what it installs, the baseline included; a checkout may not have been.
    compileall.compile_dir(rmtest.__path__[0], quiet=1)
    times = best_times(importing("rmtest"), importing("scipy.stats, pandas"))
    yield "`import rmtest`", "`import scipy.stats, pandas`", times, 1.3


def measurements(rng):
    for work, baseline, times, most in timings(rng):
        yield work, baseline, *(f"{seconds:.3f} s" for seconds in times), times[0] / times[1], most

    def megabytes(*sizes):
        return *(f"{size / 1e6:.0f} MB" for size in sizes), sizes[0] / sizes[1]

    for shape in (TALL, WIDE):
        data = null_data("multivariate-t4", *shape, rng=rng)
        peak = max(
            peak_bytes(partial(fit, t, data)) for t in (rmtest.TracyWidomTest, rmtest.SpikeTest)
        )
        work = f"Peak memory of a default test, {shape[0]:,} x {shape[1]:,}"
        yield work, "the input", *megabytes(peak, data.nbytes), 4

    long = null_data("multivariate-t4", 200_000, 200, rng=rng)
    calls = [partial(fit, rmtest.TracyWidomTest, data) for data in (long, long[:20_000])]
    times, baseline = best_times(*calls, repeats=3), "20,000 rows"
    work = "`TracyWidomTest`, 200,000 x 200"
    yield f"{work}: time", baseline, *(f"{t:.3f} s" for t in times), times[0] / times[1], 12
    yield f"{work}: memory", baseline, *megabytes(*map(peak_bytes, calls)), 12


def main():
    names = ["Work", "Baseline", "Measured", "Baseline's", "Ratio", "At most"]
    table = pd.DataFrame(measurements(np.random.default_rng(0)), columns=names).set_index("Work")
    missed = table["Ratio"] > table["At most"]
    table["Ratio"] = [
        f"**{ratio:.2f} (miss)**" if miss else f"{ratio:.2f}"
        for ratio, miss in zip(table["Ratio"], missed, strict=True)
    ]
    small = [null_data("gaussian", 200, 50, rng=seed) for seed in range(100)]
    each = best_times(lambda: [fit(rmtest.TracyWidomTest, x) for x in small], repeats=2)[0] / 100
    threads = max(pool["num_threads"] for pool in threadpool_info())
    text = (
        f"{markdown(table, 2)}\nBLAS threads: {threads}. A default `TracyWidomTest` on Gaussian "
        f"noise at 200 x 50 takes {1000 * each:.0f} ms on average.\n"
    )
    (RESULTS / "benchmark.md").write_text(text)
    print(text)
    sys.exit(int(missed.any()))


if __name__ == "__main__":
    main()
