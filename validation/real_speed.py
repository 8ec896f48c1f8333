"""The benchmark's lines for tables like those that users have.

Each yields the work, its baseline, the two times, and the most that their ratio may be.
"""

import subprocess
import sys
import tracemalloc
from functools import partial
from unittest import mock

import dask.array as da
import numpy as np
import pandas as pd
import scanpy
from scipy import sparse
from scipy.sparse.linalg import svds

import rmtest
from rmtest.io import read_table
from rmtest.reporting import report
from rmtest.simulate import factor_data
from rmtest.tools import lazy
from validation.timing import best_times, fit, floor

FILES = ["epi.csv.gz", "fred-md-stationary.csv.gz", "fred-md.csv.gz", "ftse100-returns.csv.gz"]
count = partial(fit, rmtest.SpikeTest)


def parallel_analysis(data):
    values, rng = np.asarray(data, float), np.random.default_rng(0)
    values = np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))
    return [floor(rng.permuted(values, axis=0)) for _ in range(200)]


def real_tables(folder):
    def beside_parallel(data, repeats=3):
        return best_times(partial(count, data), partial(parallel_analysis, data), repeats=repeats)

    epi, fred, _, returns = (read_table(folder / name).data for name in FILES)
    yield "FRED-MD, stationary", "parallel analysis", beside_parallel(fred), 3
    yield "epi", "parallel analysis", beside_parallel(epi), 3
    years = {year: beside_parallel(rows, 2) for year, rows in returns.groupby(returns.index.year)}
    ratios = pd.Series({year: own / other for year, (own, other) in years.items()}).sort_values()
    yield "FTSE, the median year", "parallel analysis", years[ratios.index[len(ratios) // 2]], 5
    slowest = f"FTSE, the slowest year ({(ratios > 5).sum()} of {len(years)} miss)"
    yield slowest, "parallel analysis", years[ratios.index[-1]], 5
    cells = scanpy.datasets.pbmc68k_reduced().raw.X.toarray()
    yield "`pbmc68k_reduced`, log-normalised", "parallel analysis", beside_parallel(cells, 1), 0.5

    def markers():
        return read_table(folder / "hapmap3.bed").data

    dosages = np.nan_to_num(np.asarray(markers().values, float))
    own = best_times(lambda: count(markers()), repeats=1)
    yield "HapMap, from the `.bed`", "floor", np.r_[own, best_times(partial(floor, dosages))], 15


def simulated_tables(rng):
    def factors(nobs, nvars, rank):
        return factor_data(nobs, 0.3 * rng.normal(size=(nvars, rank)), rng=rng)

    def each(rank):
        tables = [factors(1000, 300, rank) for _ in range(10)]
        return lambda: [count(table) for table in tables]

    # The number of draws is luck, so ten tables are timed.
    yield "1,000 x 300, 50 factors", "5 factors", best_times(each(50), each(5), repeats=2) / 10, 2
    data = factors(10_000, 1000, 5)
    times = best_times(partial(count, data), partial(floor, data))
    yield "10,000 x 1,000, five factors", "floor", times, 5
    noise = rng.normal(size=data.shape)
    late = np.where(np.arange(10_000)[:, None] < rng.integers(9000, size=1000), np.nan, noise)
    late[:, 500:] = noise[:, 500:]
    times = best_times(partial(count, late), partial(floor, noise), repeats=1)
    yield "10,000 x 1,000, half the columns starting late", "floor", times, 30


def sparse_counts(rng, nobs=100_000, nvars=5000, types=8, step=2000):
    """Cell types with lognormal gene means and depths. About 5% of the cells are not 0."""
    profiles = rng.lognormal(size=nvars) * rng.lognormal(0, 0.4, (types, nvars))
    profiles *= 0.051 / profiles.mean(axis=1, keepdims=True)
    means = (
        profiles[rng.integers(types, size=step)] * rng.lognormal(0, 0.4, (step, 1))
        for _ in range(nobs // step)
    )
    return sparse.vstack([sparse.csr_array(rng.poisson(x).astype(float)) for x in means], "csr")


def counts_lines(rng):
    """The time, and then the peak memory in bytes with the input's."""
    counts = sparse_counts(rng)
    other = best_times(partial(svds, counts, k=50, rng=0), repeats=1)
    tracemalloc.start()
    own = best_times(partial(count, counts, family="counts"), repeats=1)
    peak = tracemalloc.get_traced_memory()[1] + counts.data.nbytes + counts.indices.nbytes
    tracemalloc.stop()
    return ("sparse counts, 100,000 x 5,000", "`svds`, k = 50", np.r_[own, other], 5), peak


def reports(folder):
    def command(name, file):
        line = [sys.executable, "-m", "rmtest", name, str(folder / file), "--no-progress"]
        return partial(subprocess.run, line, check=True, capture_output=True)

    for file in [*FILES, "hapmap3.bed"]:
        times = best_times(command("report", file), command("spikes", file), repeats=1)
        yield f"`rmtest report {file}`", "`rmtest spikes`", times, 3


def passes(nobs=40_000, nvars=110, n_chunks=2):
    """How often each call reads a Dask table of two factors and t(5) noise."""
    assert not lazy.is_one_block((nobs, nvars)), "a table of one block is loaded whole"
    reads, loadings = [], 0.4 * np.random.default_rng(0).normal(size=(nvars, 2))

    def chunk(block_id):
        reads.append(block_id)
        rng = np.random.default_rng(block_id)
        rows = nobs // n_chunks
        return rng.standard_t(5, (rows, nvars)) + rng.normal(size=(rows, 2)) @ loadings.T

    def counted(call, held):
        chunks = (nobs // n_chunks,) * n_chunks, (nvars,)
        table = da.map_blocks(chunk, chunks=chunks, meta=np.empty((0, 0)))
        reads.clear()
        with mock.patch.object(lazy, "_HELD_CELLS", held):
            call(table)
        return round(len(reads) / n_chunks)

    calls = {
        "`TracyWidomTest`": partial(fit, rmtest.TracyWidomTest),
        "`SpikeTest`": count,
        "`report`": partial(report, progress=False),
    }
    limits = {"Up to 50 million cells": lazy._HELD_CELLS, "Beyond": 0}
    table = {
        name: [counted(call, held) for call in calls.values()] for name, held in limits.items()
    }
    return pd.DataFrame(table, pd.Index(calls, name="Passes"))
