"""Are large genotype tables overcounted? python -m validation.genotypes [--jobs 2]."""

import numpy as np
import pandas as pd

import rmtest
from validation.calibration import Studies, run_studies
from validation.common import RESULTS, markdown

PEOPLE, MARKERS, RUNS, SEED = 500, 20_000, 100, 20270122


def one_population(rng, linked):
    """Frequencies from 2% to 50%. Half the tables have 1% missing.

    A linked allele keeps its neighbour's quantile with a chance that differs by marker, and is 0.8
    on average.
    """
    quantiles = rng.random((MARKERS, 2 * PEOPLE), np.float32)
    if linked:
        kept = rng.random(quantiles.shape, np.float32) < rng.beta(2, 0.5, (MARKERS, 1))
        for marker in range(1, MARKERS):
            np.copyto(quantiles[marker], quantiles[marker - 1], where=kept[marker])
    alleles = quantiles < rng.uniform(0.02, 0.5, (MARKERS, 1))
    dosages = alleles[:, :PEOPLE].T + alleles[:, PEOPLE:].T.astype(float)
    if rng.random() < 0.5:
        dosages[rng.random(dosages.shape, np.float32) < 0.01] = np.nan
    return dosages


def genotype_null(rng, kind):
    result = rmtest.SpikeTest(one_population(rng, kind == "linked"), progress=False).fit()
    return {"n_spikes": result.n_spikes, "n_major": result.n_major, "pvalue": result.pvalue}


class GenotypeStudies(Studies):
    def nulls(self):
        runs = self.collect(genotype_null, [("unlinked",), ("linked",)], RUNS)
        rows = {
            kind: {
                "Runs": len(frame),
                "Any detected (%)": 100 * (frame["n_spikes"] > 0).mean(),
                "Any kept (%)": 100 * (frame["n_major"] > 0).mean(),
                "Most detected": frame["n_spikes"].max(),
                "Smallest p-value": f"{frame['pvalue'].min():.1g}",
            }
            for (kind,), frame in runs.items()
        }
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("Markers")
        (RESULTS / "genotypes.md").write_text(markdown(table, 1))
        print(table)


if __name__ == "__main__":
    run_studies(GenotypeStudies, ["nulls"], SEED, __doc__)
