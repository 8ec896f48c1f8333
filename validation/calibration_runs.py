"""The runs of the power and counting studies, and of the size of the other methods."""

from functools import partial

import numpy as np
from scipy.signal import lfilter

import rmtest
from rmtest.simulate import factor_data, null_data, spiked, wigner

NOISES = ["gaussian", "t3", "lognormal", "multivariate-t4", "outlying-rows", "garch", "ar1"]
SIGNALS = ["gaussian", "two sorted groups", "10% cluster", "multivariate t(4)"]


def pvalue(test, *data, **options):
    return test(*data, progress=False, **options).fit().pvalue


def _scale(rng, nobs, dof=4):
    return np.sqrt(dof / rng.chisquare(dof, (nobs, 1)))


def _method(test, model, shape, **options):
    return lambda rng: pvalue(test, null_data(model, *shape, rng=rng), **options)


def _wigner(model, side):
    def run(rng):
        upper = np.triu(null_data(model, side, side, rng=rng), 1)
        matrix = wigner(side, beta=2, rng=rng) if model == "complex" else upper + upper.T
        return pvalue(rmtest.WignerTest, matrix, n_resamples=79)

    return run


_largest, _count = partial(_method, rmtest.TracyWidomTest), partial(_method, rmtest.SpikeTest)
_diagonal = partial(_method, rmtest.IndependenceTest, "gaussian")
_spherical = partial(_method, rmtest.SphericityTest, "gaussian")
OTHER_METHODS = {
    "TracyWidomTest gaussian, 25 x 3": _largest("gaussian", (25, 3), method="gaussian"),
    "TracyWidomTest gaussian, 200 x 50": _largest("gaussian", (200, 50), method="gaussian"),
    "TracyWidomTest gaussian, sigma2, 25 x 5": _largest(
        "gaussian", (25, 5), method="gaussian", sigma2=1
    ),
    "TracyWidomTest gaussian, standardize, 60 x 300": _largest(
        "mixed-units", (60, 300), method="gaussian", standardize=True
    ),
    "TracyWidomTest gaussian, smallest, 60 x 50": _largest(
        "gaussian", (60, 50), method="gaussian", which="smallest"
    ),
    "TracyWidomTest permutation, lognormal 100 x 20": _largest(
        "lognormal", (100, 20), method="permutation"
    ),
    "TracyWidomTest signflip, multivariate t(4) 100 x 20": _largest(
        "multivariate-t4", (100, 20), method="signflip"
    ),
    "TracyWidomTest shift, MA(2) 100 x 20": _largest("ma2", (100, 20), method="shift"),
    "SpikeTest parallel, t(3) 100 x 20": _count("t3", (100, 20), method="parallel", n_resamples=39),
    "SpikeTest onatski, 200 x 50": _count("gaussian", (200, 50), method="onatski"),
    "SpikeTest patterson, 60 x 300": _count("gaussian", (60, 300), method="patterson"),
    "IndependenceTest bartlett, 60 x 50": _diagonal((60, 50), method="bartlett"),
    "IndependenceTest schott, 60 x 300": _diagonal((60, 300), method="schott"),
    "IndependenceTest breusch-pagan, 25 x 5": _diagonal((25, 5), method="breusch-pagan"),
    "SphericityTest mauchly, 60 x 50": _spherical((60, 50), method="mauchly"),
    "SphericityTest mauchly, repeated measures, 10 x 6": _spherical(
        (10, 6), method="mauchly", repeated_measures=True
    ),
    "SphericityTest john, 60 x 300": _spherical((60, 300), method="john"),
    "MarchenkoPasturTest gaussian, 100 x 20": _method(
        rmtest.MarchenkoPasturTest, "gaussian", (100, 20), method="gaussian"
    ),
    "WignerTest, complex Gaussian, side 30": _wigner("complex", 30),
    "WignerTest, t(3), side 30": _wigner("t3", 30),
}


def other_method(rng, name):
    return {"pvalue": OTHER_METHODS[name](rng)}


def spike_power(rng, kind, strength, nobs=200, nvars=50):
    """One weak component. The benchmark sees the same rows before any shared scale."""
    factor = {
        "two sorted groups": np.repeat([-1.0, 1.0], nobs // 2),
        "10% cluster": (np.arange(nobs) < nobs // 10) / 0.3,
    }.get(kind, rng.normal(size=nobs))
    direction = rng.normal(size=nvars)
    direction *= np.sqrt(strength) / np.linalg.norm(direction)
    data = rng.normal(size=(nobs, nvars)) + np.outer(factor, direction)
    found = {"benchmark": pvalue(rmtest.TracyWidomTest, data, method="gaussian", standardize=True)}
    found["default"] = pvalue(rmtest.TracyWidomTest, data)
    if kind == "multivariate t(4)":
        found["benchmark"] = found["default"]
        scale = _scale(rng, nobs)
        found["default"] = pvalue(rmtest.TracyWidomTest, data * scale)
        found["informed"] = _informed_root(data * scale)
        found["informed null"] = _informed_root(rng.normal(size=data.shape) * scale)
    return found


def _informed_root(data, dof=4):
    """The largest correlation eigenvalue, with the row weights of the true t likelihood."""
    errors = data - np.median(data, axis=0)
    for _ in range(8):
        weights = (dof + data.shape[1]) / (dof + (errors**2).sum(axis=1))
        errors = data - np.average(data, axis=0, weights=weights)
        errors /= np.sqrt(np.average(errors**2, axis=0, weights=weights))
    return np.linalg.eigvalsh(np.corrcoef(errors.T * np.sqrt(weights)))[-1]


def _banded(rng):
    return lfilter([1, 0.09], [1], rng.normal(size=(200, 51)))[:, 1:]


ALTERNATIVES = {
    "Independence: neighbours correlated at 0.09": (
        *(rmtest.IndependenceTest, _banded),
        ["schott", "bartlett", "breusch-pagan"],
    ),
    "Sphericity: neighbours correlated at 0.09": (
        *(rmtest.SphericityTest, _banded),
        ["john", "mauchly"],
    ),
    "Sphericity: deviations from 0.88 to 1.12": (
        rmtest.SphericityTest,
        lambda rng: rng.normal(size=(200, 50)) * np.linspace(0.88, 1.12, 50),
        ["john", "mauchly"],
    ),
    "Marchenko-Pastur: one spike at 2": (
        *(rmtest.MarchenkoPasturTest, lambda rng: spiked(200, 50, [2], rng=rng)),
        ["gaussian"],
    ),
}


def other_power(rng, name):
    test, draw, methods = ALTERNATIVES[name]
    spectrum = rmtest.Spectrum.from_data(draw(rng))
    options = {"robust": {"n_resamples": 99}, "gaussian": {"n_resamples": 99}}
    return {m: pvalue(test, spectrum, method=m, **options.get(m, {})) for m in ["robust", *methods]}


def counting(rng, noise, nobs=300, nvars=60):
    columns = [rng.uniform(0.3, 1.5, nvars), *(s * rng.normal(size=nvars) for s in (0.35, 0.2))]
    loadings, scales = np.column_stack(columns), rng.uniform(0.6, 1.4, nvars)
    data = factor_data(nobs, loadings, noise=noise, noise_scale=scales, rng=rng)
    covariance = loadings @ loadings.T + np.diag(scales**2)
    sd = np.sqrt(np.diag(covariance))
    truth = np.linalg.eigvalsh(covariance / np.outer(sd, sd))[::-1]
    spectrum = rmtest.Spectrum.from_data(data)
    result = rmtest.SpikeTest(spectrum, progress=False).fit()
    parallel = rmtest.SpikeTest(spectrum, method="parallel", n_resamples=19).fit()
    found = {"count": result.n_spikes, "parallel": parallel.n_spikes}
    for index, row in result.table.iloc[: min(3, result.n_spikes)].iterrows():
        found[f"covers {index}"] = float(row["lower"] <= truth[index - 1] <= row["upper"])
    return found
