"""Size and power of the block methods of TracyWidomTest: python -m validation.robust_methods."""

import argparse

import numpy as np
import pandas as pd
from joblib import Memory

from rmtest import Spectrum, TracyWidomTest
from rmtest.simulate import null_data
from rmtest.tools.parallel import run_seeded
from validation.common import CACHE, RESULTS, markdown

memory = Memory(CACHE / "robust_methods", verbose=0)

NOBS, NVARS, LEVEL, RESAMPLES = 120, 15, 0.05, 39
SPIKE = 1.5
RUNS = {"size": 300, "power": 100}
METHODS = {
    "gaussian": {"method": "gaussian", "standardize": True},
    "robust": {},
    "median-of-means": {"method": "median-of-means"},
    "slab": {"method": "slab"},
}
NOISES = {
    "Gaussian": "gaussian",
    "independent t(3)": "t3",
    "multivariate t(4)": "multivariate-t4",
    "lognormal": "lognormal",
    "skewed, shared scale": "skewed-scale",
    "2 rows times 10": "outlying-rows",
    "3 rows moved by 10": "moved",
}


def pvalues(rng, noise, spike):
    data = null_data("gaussian" if noise == "moved" else noise, NOBS, NVARS, rng=rng)
    data += np.sqrt(spike / NVARS) * rng.standard_normal((NOBS, 1))
    if noise == "moved":
        data[:3] += 10 * rng.choice([-1, 1], NVARS)
    spectrum = Spectrum.from_data(data)
    shared = {"n_resamples": RESAMPLES, "rng": rng}
    return [TracyWidomTest(spectrum, **own, **shared).fit().pvalue for own in METHODS.values()]


@memory.cache(ignore=["jobs"])
def rejected(noise, spike, runs, seed, jobs):
    found = np.array(list(run_seeded(pvalues, [(noise, spike)] * runs, seed, jobs)))
    return (found <= LEVEL).mean(axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    jobs = parser.parse_args().jobs
    for name, spike in {"size": 0.0, "power": SPIKE}.items():
        rates = {
            label: rejected(noise, spike, RUNS[name], seed, jobs)
            for seed, (label, noise) in enumerate(NOISES.items())
        }
        frame = pd.DataFrame(rates, list(METHODS)).T.rename_axis("Noise")
        (RESULTS / f"robust_methods_{name}.md").write_text(markdown(frame.map("{:.1%}".format)))


if __name__ == "__main__":
    main()
