"""One run of each study of the number to keep, and of what is done with the components."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

import rmtest
from rmtest.simulate import composed_null, factor_model

#: No model here has more than 8 factors, and the steps past this only cost time.
MOST_SPIKES = 20
OURS = "rmtest, to keep"


def dated(data):
    """The dates spare a count its second answer, for rows that are only sorted."""
    return pd.DataFrame(data, pd.DatetimeIndex(np.arange(len(data))))


def counted(data, **options):
    return rmtest.SpikeTest(dated(data), max_spikes=MOST_SPIKES, progress=False, **options).fit()


def benchmark(rng, family):
    model = factor_model(family, rng=rng)
    table = rmtest.compare_counts(dated(model.data), max_spikes=MOST_SPIKES, progress=False).table
    return {"design": model.design, "messy": model.messy, "k": model.n_factors, **table["count"]}


def no_factor(rng, family):
    model = factor_model(family, n_factors=0, rng=rng)
    return {"design": model.design, "count": counted(model.data).n_major}


def few_variables(rng, nvars):
    """One factor, or none, with loadings from 0.4 to 0.8 and 300 rows."""
    loadings, noise = rng.uniform(0.4, 0.8, nvars), rng.normal(size=(300, nvars))
    data = rng.normal(size=(300, 1)) * loadings + noise * np.sqrt(1 - loadings**2)
    return {"right": counted(data).n_major == 1, "false": counted(noise).n_major > 0}


def items(rng, levels):
    """1 to 5 traits that correlate up to 0.4, 5 to 12 items each, and thresholds anywhere."""
    count, people = rng.integers(1, 6), round(np.exp(rng.uniform(np.log(500), np.log(4000))))
    trait, overlap = np.arange(count).repeat(rng.integers(5, 13, count)), rng.uniform(0, 0.4)
    traits = np.sqrt(1 - overlap) * rng.normal(size=(people, count))
    traits += np.sqrt(overlap) * rng.normal(size=(people, 1))
    loadings = rng.uniform(0.5, 0.85, len(trait))
    latent = traits[:, trait] * loadings
    latent += rng.normal(size=latent.shape) * np.sqrt(1 - loadings**2)
    cuts = rng.uniform(-1.6, 1.6, len(trait)) + rng.normal(0, 0.6, (levels - 1, 1, len(trait))) * (
        levels > 2
    )
    data = (latent > cuts).sum(axis=0)
    result = counted(data)
    population = np.outer(loadings, loadings) * np.where(trait[:, None] == trait, 1, overlap)
    np.fill_diagonal(population, 1)
    first = result.table.iloc[0]
    return {
        "right": result.n_major == count,
        "right as continuous": counted(data, family="continuous").n_major == count,
        "covered": first["lower"] <= np.linalg.eigvalsh(population)[-1] <= first["upper"],
    }


@cache
def real_cells():
    """The counts of scanpy's 700 blood cells, taken back from their normalised logarithms."""
    import scanpy

    normalised = np.expm1(scanpy.datasets.pbmc68k_reduced().raw.X.toarray())
    return np.round(normalised / np.where(normalised > 0, normalised, np.inf).min(1)[:, None])


def simulated_cells(rng, noise, types):
    """Real gene means and depths; in each type a tenth of the genes change about threefold."""
    real = real_cells()
    depths = rng.choice(real.sum(axis=1), rng.integers(300, 900)) * np.exp(rng.uniform(-1.5, 1))
    means = rng.choice(real.mean(axis=0), rng.integers(200, 700), replace=False)
    changes = rng.normal(0, 1.1, (types, len(means))) * (rng.random((types, len(means))) < 0.1)
    profiles = means * np.exp(changes) / real.mean(axis=0).sum()
    mean = depths[:, None] * profiles[rng.integers(types, size=len(depths))]
    if noise == "negative binomial":
        size = 1 / (rng.uniform(0.1, 0.6) * rng.lognormal(0, 0.5, len(means)))
        mean = mean * rng.gamma(size, 1 / size, mean.shape)
    return rng.poisson(mean)


def cells(rng, noise, types):
    data = sparse.csr_array(simulated_cells(rng, noise, types))
    result = rmtest.SpikeTest(data, family="counts", max_spikes=10, progress=False).fit()
    return {"n_spikes": result.n_spikes, "n_major": result.n_major}


def beside_bipca(rng, noise, types):
    from bipca import BiPCA

    data = simulated_cells(rng, noise, types)
    # bipca's scaling does not converge on nearly empty genes or cells.
    data = data[:, (data > 0).sum(axis=0) >= 20]
    data = data[(data > 0).sum(axis=1) >= 10]
    result = rmtest.SpikeTest(data, family="counts", max_spikes=10, progress=False).fit()
    peer = BiPCA(verbose=0).fit(data.astype(float))
    return {"n_major": result.n_major, "n_spikes": result.n_spikes, "bipca": peer.mp_rank}


LOADING_CASES = {
    "Gaussian, 300 x 12": (300, 12, {}),
    "Gaussian, 100 x 150": (100, 150, {}),
    "t rows, 300 x 12": (300, 12, {"variances": "t rows"}),
    "autoregression, 600 x 12": (600, 12, {"dependence": "ar"}),
    "four-point items, 500 x 12": (500, 12, {}),
}


def loadings(rng, case):
    """Two factors, of two thirds and one third of the variables. The noise has the case's trait."""
    nobs, nvars, traits = LOADING_CASES[case]
    pattern = np.eye(2)[(np.arange(nvars) >= 2 * nvars // 3).astype(int)]
    pattern *= np.resize([0.8, 0.7, 0.6], nvars)[:, None]
    plain = {name: values[0] for name, values in rmtest.simulate.TRAITS.items()}
    shocks = composed_null(rng=rng, shape=(nobs, nvars + 2), **plain | traits).data
    data = shocks[:, :2] @ pattern.T + shocks[:, 2:] * np.sqrt(1 - (pattern**2).sum(axis=1))
    if "items" in case:
        data = np.digitize(data - data.mean(axis=0), [-1, 0, 0.8])
    values, vectors = np.linalg.eigh(pattern @ pattern.T + np.diag(1 - (pattern**2).sum(axis=1)))
    truth = np.abs(vectors[:, :-3:-1]) * np.sqrt(values[:-3:-1])
    result = counted(data)
    if result.n_spikes < 2:
        return {}
    rotated = result.rotate("oblimin", n_components=2, standard_errors=True)
    found = {
        "principal": (result.loadings.iloc[:, :2], result.loadings_se(2)),
        "oblimin": (rotated.loadings, rotated.standard_errors),
    }
    return {
        name: (np.abs(estimate - truth) <= 1.96 * errors).to_numpy().mean()
        for name, (estimate, errors) in found.items()
    }
