"""One run of the size study for each default: a null composed at random, and its p-value."""

import numpy as np
import pandas as pd

import rmtest
from rmtest.inference.base import component_model
from rmtest.inference.calibration import Resampling
from rmtest.inference.independence import robust_squares
from rmtest.simulate import composed_null

QUIET = Resampling()


def spectrum_of(null):
    return rmtest.Spectrum.from_data(null.data, exog=null.exog, groups=null.groups)


def described(null, **pvalues):
    nobs, nvars = null.data.shape
    return {**null.traits, "nobs": nobs, "nvars": nvars, **pvalues}


def next_step(spectrum, n_factors):
    """The p-value in `SpikeTest`'s row after the true factors, without the steps before it."""
    return component_model(spectrum, True, None).largest(n_factors, QUIET).pvalue


def components(rng, **fixed):
    """With no factor, the first step of a count is `TracyWidomTest`."""
    null = composed_null(rng=rng, **fixed)
    pvalue = next_step(spectrum_of(null), null.n_factors)
    return described(null, SpikeTest=pvalue, TracyWidomTest=np.nan if null.n_factors else pvalue)


def correlations(rng, **fixed):
    """The same, and the other tests of no correlation, which share its normalisation."""
    null = composed_null(rng=rng, **fixed)
    spectrum = spectrum_of(null)
    found = {"SpikeTest": next_step(spectrum, null.n_factors)}
    if not null.n_factors:
        other = spectrum_of(composed_null(rng=rng, shape=null.data.shape, **null.traits))
        found["TracyWidomTest"] = found["SpikeTest"]
        found["IndependenceTest"] = robust_squares(spectrum, True, QUIET)[0].pvalue
        found["StabilityTest"] = rmtest.StabilityTest(spectrum, other, progress=False).fit().pvalue
    return described(null, **found)


def sphericity(rng, **fixed):
    while not (null := composed_null(rng=rng, units="equal", factors="none", **fixed)).spherical:
        pass
    # The dates spare the test its second answer, for rows that are only sorted.
    test = rmtest.SphericityTest(_dated(null), exog=null.exog, groups=null.groups, progress=False)
    return described(null, SphericityTest=test.fit().pvalue)


def marchenko_pastur(rng, **fixed):
    plain = {"variances": "equal", "dependence": "none"}
    while not (null := composed_null(rng=rng, **plain, **fixed)).independent:
        pass
    test = rmtest.MarchenkoPasturTest(spectrum_of(null), n_spikes=null.n_factors, progress=False)
    return described(null, MarchenkoPasturTest=test.fit().pvalue)


def _dated(null):
    return pd.DataFrame(null.data, pd.DatetimeIndex(np.arange(len(null.data))))
