"""Studies of the tests that compare: python -m validation.comparing [--jobs 2] [STUDY ...].

They resume as those of validation.calibration do. The tables go to docs/results.
"""

import pandas as pd

from validation import comparing_runs as runs
from validation.calibration import Studies, run_studies
from validation.calibration_pages import size_tables
from validation.common import RESULTS, markdown

#: The published tables' seed. Develop on another, and change this for each published run.
SEED = 20270136
RUNS = 2000
TESTS = {
    "CovarianceEqualityTest": runs.equality,
    "ChangePointTest": runs.change_point,
    "CanonicalCorrelationTest": runs.canonical,
    "LargestRootTest": runs.largest_root,
}


def write(name, text):
    (RESULTS / f"comparing_{name}.md").write_text(text)
    print(text, flush=True)


def rejected(cells):
    return pd.DataFrame({name: 100 * (frame <= 0.05).mean() for (name,), frame in cells.items()}).T


class ComparingStudies(Studies):
    def size(self):
        frames = [self.collect(run, [()], RUNS)[()] for run in TESTS.values()]
        more = {"correlation": runs.CORRELATIONS, "matrix": ("covariance", "correlation")}
        pooled, by_trait = size_tables(pd.concat(frames, ignore_index=True), TESTS, more)
        write("size", pooled)
        write("traits", by_trait)

    def power(self):
        table = rejected(self.collect(runs.power, [(name,) for name in runs.ALTERNATIVES], 300))
        table["kept"] = 100 * table["robust"] / table["gaussian"]
        table.columns = ["Default", "Gaussian", "Kept"]
        write("power", markdown(table.rename_axis("Alternative"), 0))

    def peers(self):
        table = rejected(self.collect(runs.beside_peer, [(name,) for name in runs.PEERS], 300))
        write("peers", markdown(table.rename_axis("Test and null"), 1))


if __name__ == "__main__":
    run_studies(ComparingStudies, ["size", "power", "peers"], SEED, __doc__)
