"""Size, power and counting studies: python -m validation.calibration [--jobs 2] [STUDY ...].

Each batch of runs is kept in validation/cache/calibration, so an interrupted study resumes.
Delete that folder after changing a test. The tables go to docs/results.
"""

import argparse
import zlib
from itertools import islice

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from tqdm import tqdm

from validation import calibration_pages as pages
from validation import calibration_runs as runs
from validation.common import CACHE

BATCH = 50
RERUN = 10_000


def batch_path(run, cell, number):
    name = "_".join(map(str, (run.__name__, *cell, number))).replace(" ", "")
    return CACHE / "calibration" / f"{name}.csv"


def run_batch(run, cell, number):
    """The seed comes from the batch's name, so it is the same for any order or workers."""
    path = batch_path(run, cell, number)
    rng = np.random.default_rng(zlib.crc32(path.name.encode()))
    first = run(rng, *cell)
    if isinstance(first, dict):
        rows = [first, *(run(rng, *cell) for _ in range(BATCH - 1))]
    else:
        rows = list(islice(first, BATCH))
    pd.DataFrame(rows).to_csv(path.with_suffix(".part"), index=False)
    path.with_suffix(".part").replace(path)


class Studies:
    def __init__(self, jobs):
        self.jobs = jobs
        (CACHE / "calibration").mkdir(parents=True, exist_ok=True)

    def collect(self, run, cells, count):
        """A frame of `count` runs for each cell."""
        numbers = range(count // BATCH)
        batches = [(run, cell, number) for number in numbers for cell in cells]
        missing = [batch for batch in batches if not batch_path(*batch).exists()]
        with parallel_config("loky", inner_max_num_threads=1):
            work = Parallel(self.jobs, return_as="generator_unordered", batch_size=1)
            done = work(delayed(run_batch)(*batch) for batch in missing)
            for _ in tqdm(done, run.__name__, len(missing), mininterval=10, disable=not missing):
                pass
        return {
            cell: pd.concat(pd.read_csv(batch_path(run, cell, number)) for number in numbers)
            for cell in cells
        }

    def size(self):
        cells = [(model, *shape) for model in runs.NULL_MODELS for shape in runs.SHAPES]
        first = pages.size_rates(self.collect(runs.defaults, cells, 1000))
        # Among hundreds of cells an exact test misses a few by chance; the rerun is final.
        by_cell = first[~pages.passes(first)].reset_index().groupby(pages.INDEX[1:])["test"]
        missed = [("+".join(tests), *cell) for cell, tests in by_cell]
        print("Rerunning:", *missed, sep="\n  ", flush=True)
        again = self.collect(runs.rerun, missed, RERUN)
        pages.size(first, again, self.collect(runs.textbook, cells, 200))

    def large(self):
        cells = [(model, 2000, 500) for model in runs.LARGE_MODELS]
        pages.large(self.collect(runs.large, cells, 150))

    def unlisted(self):
        cells = [(model, *shape) for model in runs.UNLISTED for shape in runs.SHAPES]
        pages.unlisted(self.collect(runs.unlisted, cells, 200))

    def methods(self):
        cells = [(name,) for name in runs.OTHER_METHODS]
        pages.methods(self.collect(runs.other_method, cells, 1000))

    def power(self):
        cells = [(kind, strength) for kind in runs.SIGNALS for strength in (0.8, 1.05)]
        spikes = self.collect(runs.spike_power, cells, 500)
        others = self.collect(runs.other_power, [(name,) for name in runs.ALTERNATIVES], 200)
        pages.power(spikes, others)

    def counting(self):
        pages.counting(self.collect(runs.counting, [(noise,) for noise in runs.NOISES], 400))


def main():
    names = ["size", "power", "counting", "methods", "unlisted", "large"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=", ".join(names))
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.studies) - set(names):
        parser.error(f"unknown study: {', '.join(unknown)}")
    studies = Studies(arguments.jobs)
    for name in arguments.studies or names:
        getattr(studies, name)()


if __name__ == "__main__":
    main()
