"""Tables beyond memory, on two workers of 1.5 GB each: python -m validation.cluster.

It writes 4.2 GB of files to validation/cache/cluster, and keeps each finished row there.
"""

import resource
import time

import numpy as np
import pandas as pd
import zarr
from bed_reader import create_bed
from distributed import Client, LocalCluster
from joblib import Memory

import rmtest
from rmtest.io import read_table
from rmtest.simulate import null_data
from validation.common import CACHE, RESULTS, markdown

FOLDER = CACHE / "cluster"
PEOPLE, MARKERS, RUN = 2000, 200_000, 10


def write_floats(path, rng, shape=(1_000_000, 500), rows=4000):
    """Three factors and multivariate t(4) noise."""
    loadings = 0.2 * rng.normal(size=(3, shape[1]))
    store = zarr.create_array(
        path, shape=shape, chunks=(rows, shape[1]), dtype="f8", compressors=None
    )
    for start in range(0, shape[0], rows):
        noise = null_data("multivariate-t4", rows, shape[1], rng=rng)
        store[start : start + rows] = rng.normal(size=(rows, 3)) @ loadings + noise


def write_genotypes(path, rng, copying, drift=0.005, step=2000):
    """Three sorted populations. Within a run, an allele keeps its neighbour's quantile."""
    population = np.arange(PEOPLE) * 3 // PEOPLE
    with create_bed(path, iid_count=PEOPLE, sid_count=MARKERS) as writer:
        for _ in range(MARKERS // step):
            ancestral = rng.uniform(0.05, 0.5, (step, 1))
            frequency = rng.beta(ancestral / drift, (1 - ancestral) / drift, (step, 3))
            quantiles = rng.random((2, step, PEOPLE), np.float32)
            for offset in range(1, RUN if copying else 0):
                copied = rng.random((2, step // RUN, PEOPLE), np.float32) < copying
                np.copyto(quantiles[:, offset::RUN], quantiles[:, offset - 1 :: RUN], where=copied)
            for marker in (quantiles < frequency[:, population]).sum(axis=0, dtype=np.int8):
                writer.write(marker)


CASES = {
    "1,000,000 x 500 floats (Zarr), three factors": ("floats.zarr", write_floats, ()),
    "2,000 x 200,000 genotypes (.bed), three populations": ("free.bed", write_genotypes, (0,)),
    "The same, linked in runs of ten": ("linked.bed", write_genotypes, (0.8,)),
}


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def measure(name):
    file, write, arguments = CASES[name]
    path, done = FOLDER / file, FOLDER / f"{file}.done"
    if not done.exists():
        write(path, np.random.default_rng(0), *arguments)
        done.touch()
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    cluster = LocalCluster(n_workers=2, memory_limit="1.5GB", **options)
    with cluster, Client(cluster) as client:
        workers, start = set(client.nthreads()), time.perf_counter()
        result = rmtest.SpikeTest(read_table(path).data).fit()
        return {
            "Components": result.n_spikes,
            "Next p-value": result.table["pvalue"].iloc[-1],
            "Seconds": round(time.perf_counter() - start),
            "Peak MB of a worker": round(max(client.run(peak_megabytes).values())),
            "Workers lost": len(workers - set(client.nthreads())),
        }


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    remembered = Memory(FOLDER, verbose=0).cache(measure)
    rows = [{"Table": name, **remembered(name)} for name in CASES]
    text = markdown(pd.DataFrame(rows).set_index("Table"), 2)
    (RESULTS / "cluster.md").write_text(text)
    print(text)


if __name__ == "__main__":
    main()
