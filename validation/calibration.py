"""Size, power and counting studies: python -m validation.calibration [--jobs 2] [STUDY ...].

Each batch of runs is kept in validation/cache/calibration under a hash of the code, so an
interrupted study resumes and a changed one starts again. The tables go to docs/results.
"""

import argparse
import inspect
import zlib

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from tqdm import tqdm

from validation import ablation, search_runs, size_runs
from validation import calibration_pages as pages
from validation import calibration_runs as runs
from validation.common import CACHE, code_key

BATCH = 20
#: The published tables' seed. Develop on another, and change this for each published run.
SEED = 20270112
MEASURED = ("rmtest/inference", "rmtest/spectrum", "rmtest/simulate", "rmtest/tools")


def attempt(run, rng, cell):
    """A run that ends in an error is counted and published, and does not stop the study."""
    try:
        return run(rng, *cell)
    except ValueError as error:
        return {"error": str(error)}


def run_batch(run, cell, seed, path):
    """The seed includes the batch's name, so it is the same for any order or workers."""
    rng = np.random.default_rng([seed, zlib.crc32(path.name.encode())])
    rows = [attempt(run, rng, cell) for _ in range(BATCH)]
    pd.DataFrame(rows).to_csv(path.with_suffix(".part"), index=False)
    path.with_suffix(".part").replace(path)


class Studies:
    def __init__(self, jobs, seed):
        self.jobs, self.seed, self.code = jobs, seed, code_key(*MEASURED)

    def collect(self, run, cells, count):
        """A frame of `count` runs for each cell."""
        study = zlib.crc32(inspect.getsource(inspect.getmodule(run)).encode())
        folder = CACHE / "calibration" / f"{self.code}-{study:x}-{self.seed}"
        folder.mkdir(parents=True, exist_ok=True)
        paths = {
            cell: [
                folder / f"{'_'.join(map(str, (run.__name__, *cell, number)))}.csv".replace(" ", "")
                for number in range(count // BATCH)
            ]
            for cell in cells
        }
        missing = [(cell, path) for cell in cells for path in paths[cell] if not path.exists()]
        with parallel_config("loky", inner_max_num_threads=1):
            work = Parallel(self.jobs, return_as="generator_unordered", batch_size=1)
            done = work(delayed(run_batch)(run, cell, self.seed, path) for cell, path in missing)
            for _ in tqdm(done, run.__name__, len(missing), mininterval=10, disable=not missing):
                pass
        return {cell: pd.concat(map(pd.read_csv, paths[cell])) for cell in cells}

    def size(self):
        # About half the runs of `correlations` have no factor, and serve four tests.
        counts = {
            size_runs.correlations: 8000,
            size_runs.components: 2000,
            size_runs.sphericity: 4000,
            size_runs.marchenko_pastur: 4000,
        }
        frames = [self.collect(run, [()], count)[()] for run, count in counts.items()]
        pages.size(pd.concat(frames, ignore_index=True))

    def search(self):
        pages.search(self.collect(search_runs.whole_count, [()], 600)[()])

    def ablation(self):
        cells = [(name,) for name in ablation.ABLATIONS]
        pages.ablation(self.collect(ablation.ablated, cells, 60), ablation.ABLATIONS)

    def methods(self):
        cells = [(name,) for name in runs.OTHER_METHODS]
        pages.methods(self.collect(runs.other_method, cells, 1000))

    def power(self):
        cells = [(kind, strength) for kind in runs.SIGNALS for strength in (0.8, 1.05)]
        spikes = self.collect(runs.spike_power, cells, 1000)
        others = self.collect(runs.other_power, [(name,) for name in runs.ALTERNATIVES], 200)
        pages.power(spikes, others)

    def counting(self):
        pages.counting(self.collect(runs.counting, [(noise,) for noise in runs.NOISES], 200))


def run_studies(kind, names, seed, description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=", ".join(names))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=seed)
    arguments = parser.parse_args()
    if unknown := set(arguments.studies) - set(names):
        parser.error(f"unknown study: {', '.join(unknown)}")
    studies = kind(arguments.jobs, arguments.seed)
    for name in arguments.studies or names:
        getattr(studies, name)()


if __name__ == "__main__":
    names = ["size", "search", "power", "counting", "ablation", "methods"]
    run_studies(Studies, names, SEED, __doc__)
