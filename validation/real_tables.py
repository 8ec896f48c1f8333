"""The default on R's data sets: python -m validation.real_tables [--jobs 2] [STUDY ...]."""

import pandas as pd
from joblib import Parallel, delayed, parallel_config

from validation.calibration import Studies, run_studies
from validation.calibration_pages import pooled_rates
from validation.common import RESULTS, markdown
from validation.real_table_runs import NULLS, counted, real_null, tables

SEED, RUNS = 20270141, 2000


class RealStudies(Studies):
    def counts(self):
        with parallel_config("loky", inner_max_num_threads=1):
            rows = Parallel(self.jobs)(delayed(counted)(name, self.code) for name in tables())
        runs = pd.DataFrame(rows, list(tables()))
        errors = runs.pop("error").dropna() if "error" in runs else pd.Series()
        found = {"All": len(runs), **runs.sum(), "The count ends in an error": len(errors)}
        write("counts", pd.Series(found, name="Number").rename_axis("Data sets").to_frame())
        print(errors.to_string())

    def nulls(self):
        cells = self.collect(real_null, [(kind,) for kind in NULLS], RUNS)
        rows = {
            (kind, f"`{test}`"): pooled_rates(runs[test].dropna())
            for (kind,), runs in cells.items()
            for test in ("TracyWidomTest", "IndependenceTest")
        }
        write("nulls", pd.DataFrame(rows).T.rename_axis(["Columns", "Default of"]))


def write(name, frame):
    (RESULTS / f"real_tables_{name}.md").write_text(markdown(frame))
    print(frame)


if __name__ == "__main__":
    run_studies(RealStudies, ["counts", "nulls"], SEED, __doc__)
