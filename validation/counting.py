"""Studies of the number to keep: python -m validation.counting [--jobs 2] [STUDY ...].

They resume as those of validation.calibration do. The tables go to docs/results. The study
`peer` needs the bipca package.
"""

import pandas as pd

from rmtest.simulate.factor_models import FAMILIES
from validation import counting_runs as runs
from validation.calibration import Studies, run_studies
from validation.common import RESULTS, markdown

#: The published tables' seed. Develop on another, and change this for each published run.
SEED = 20270114


def write(name, frame, digits=0):
    text = markdown(frame, digits)
    (RESULTS / f"counting_{name}.md").write_text(text)
    print(text, flush=True)


class CountingStudies(Studies):
    def by_cell(self, run, values, count):
        frames = self.collect(run, [(value,) for value in values], count)
        return pd.concat({value: frame for (value,), frame in frames.items()}, names=["cell", None])

    def benchmark(self):
        found = self.by_cell(runs.benchmark, FAMILIES, 160).droplevel(1)
        counts = found.drop(columns=["design", "messy", "k", "error"], errors="ignore")
        # A criterion that gave no count, and a run that ended in an error, are wrong.
        right, messy = 100.0 * counts.eq(found["k"], axis=0), found["messy"].astype(bool).to_numpy()
        columns = {
            "All": right.mean(),
            "Gaussian": right[~messy].mean(),
            "Messy": right[messy].mean(),
        }
        columns |= {family.capitalize(): right.loc[family].mean() for family in FAMILIES}
        write("benchmark", pd.DataFrame(columns).rename_axis("Criterion"), 1)

    def nulls(self):
        counts = {"strict": 300, "local": 200, "panels": 100}
        found = pd.concat(self.by_cell(runs.no_factor, [name], n) for name, n in counts.items())
        false = (found["count"] != 0) * 100.0
        rows = []
        for family, part in found.groupby(level="cell", sort=False):
            rows.append((family, "all", len(part), false[family].mean()))
            if part["design"].nunique() > 1:
                by_design = false[family].groupby(part["design"].to_numpy())
                rows += [(family, design, len(x), x.mean()) for design, x in by_design]
        table = pd.DataFrame(rows, columns=["Family", "Design", "Runs", "Keeps one or more, %"])
        write("nulls", table.set_index(["Family", "Design"]), 1)

    def few(self):
        table = 100 * self.by_cell(runs.few_variables, [3, 4, 6, 9], 100).groupby("cell").mean()
        table.columns = ["Keeps the one factor, %", "Keeps one of noise, %"]
        write("few", table.rename_axis("Variables"))

    def items(self):
        found = self.by_cell(runs.items, [2, 3, 5], 100).astype(float)
        table = 100 * found.groupby("cell").mean()
        table.columns = ["Right, %", 'With `family="continuous"`', "First interval covers, %"]
        write("items", table.rename_axis("Levels"))

    def cells(self):
        noises, rows = ["Poisson", "negative binomial"], {}
        frames = self.collect(runs.cells, [(noise, 1) for noise in noises], 200)
        frames |= self.collect(runs.cells, [(x, types) for x in noises for types in (2, 4, 8)], 40)
        for (noise, types), frame in sorted(frames.items()):
            right = 100 * (frame[["n_major", "n_spikes"]] == types - 1).mean()
            rows[noise, types] = {"Runs": str(len(frame)), **right.add_suffix(" right, %")}
        write("cells", pd.DataFrame(rows).T.rename_axis(["Noise", "Cell types"]), 1)

    def peer(self):
        cells = [(noise, types) for noise in ("Poisson", "negative binomial") for types in (1, 4)]
        # bipca does not centre, so its rank includes the means.
        wanted = pd.Series({"n_major": -1, "n_spikes": -1, "bipca": 0})
        rows = {
            (noise, types): 100 * frame[wanted.index].eq(types + wanted).mean()
            for (noise, types), frame in self.collect(runs.beside_bipca, cells, 20).items()
        }
        table = pd.DataFrame(rows).T.add_suffix(" right, %")
        write("peer", table.rename_axis(["Noise", "Cell types"]))

    def loadings(self):
        found = self.by_cell(runs.loadings, runs.LOADING_CASES, 60)
        table = 100 * found[["principal", "oblimin"]].groupby("cell", sort=False).mean()
        write("loadings", table.add_suffix(", %").rename_axis("Rows"), 1)


if __name__ == "__main__":
    names = ["benchmark", "nulls", "few", "items", "cells", "loadings", "peer"]
    run_studies(CountingStudies, names, SEED, __doc__)
