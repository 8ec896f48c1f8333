"""What breaks without each constant of the default method, on the nulls that it is there for."""

from typing import NamedTuple
from unittest import mock

import numpy as np

import rmtest
from rmtest.inference.base import component_model
from rmtest.inference.calibration import Resampling
from rmtest.inference.independence import robust_squares
from rmtest.inference.noise import constants
from rmtest.simulate import TRAITS, composed_null


class Ablation(NamedTuple):
    """With `power`, a component is left in, so rejections are wanted."""

    change: dict
    shape: tuple
    traits: str
    power: bool = False


ABLATIONS = {
    "No winsorising": Ablation({"WINSOR_SHARE": 1e6}, (100, 30), "cauchy", power=True),
    "Skewness judged by the signs alone": Ablation(
        {"SHORT_TAIL": 1e6}, (100, 30), "cauchy", power=True
    ),
    "No wider limit for skewed columns": Ablation(
        {"SKEW_POWER": 0}, (200, 100), "pearson residuals, t rows"
    ),
    "Skewness judged column by column": Ablation(
        {"SHARED_SKEW": 0, "MOST_SKEW": 0}, (80, 12), "pearson residuals, cauchy rows"
    ),
    "Each row's variance and slopes trusted in full": Ablation(
        {"MOST_TRUST": 1e6}, (5000, 10), "sparse counts, one stretch"
    ),
    "Quiet rows scaled up freely": Ablation({"MOST_WEIGHT": 1e6}, (60, 200), "quiet rows, t rows"),
    "No skewness correction": Ablation(
        {"TILT_SHRINKAGE": 1e9}, (2000, 12), "sparse counts, t rows"
    ),
    "That correction unshrunk": Ablation(
        {"TILT_SHRINKAGE": 0, "TILT_ROWS": 0}, (25, 20), "cauchy, wild rows", power=True
    ),
    "Heywood cases unbounded": Ablation({"LEAST_REMAINING": 1e-9}, (1000, 9), "strong, at random"),
    "Patchy lines regressed as if whole": Ablation({"FEW_MISSING": 1}, (300, 20), "strong, blocks"),
    "Two rounds for the factors": Ablation(
        {"MOST_ROUNDS": 2, "TOLERANCE": 3}, (2000, 7), "strong, rows centred, mixed"
    ),
    "Harmless lags fitted too": Ablation({"HARM": 0}, (1500, 8), "one stretch, cauchy rows"),
    "Only three lags": Ablation({"LONGEST_LAG": 3}, (100, 60), "seasonal"),
    "No coefficients for each row": Ablation({"MOST_SPENT": 0}, (200, 100), "linked rows"),
    "Two rounds for the filter": Ablation({"FILTER_ROUNDS": 2}, (25, 500), "ar, strong"),
    "Sorted groups filtered too": Ablation(
        {"ROWS_PER_COMPONENT": 10**6}, (120, 40), "sorted", power=True
    ),
    "No dependence is harmless": Ablation({"HARM": 0}, (120, 40), "sorted", power=True),
    "Overlapping sums filtered": Ablation(
        {"OVERLAP_ORDER": 99}, (60, 200), "overlapping sums, t rows"
    ),
    "No start from differences": Ablation(
        {"PERSISTENT": 2}, (100, 200), "random walks, strong, cauchy rows, at random"
    ),
    "Rows that repeat their neighbours kept": Ablation(
        {"LEAST_NEW": 1e-30}, (60, 500), "full linkage"
    ),
    "No slope is a unit root": Ablation({"UNIT_ROOT": 0}, (600, 300), "random walks, cauchy"),
    "No column is a random walk": Ablation({"WALK": 1e6}, (600, 30), "a few walks, strong"),
    "Nor does any wander": Ablation({"WALK": 1e6, "WANDERING": 2}, (600, 30), "a few walks"),
    "No cosine stands out": Ablation({"PEAK": 1e6}, (500, 10), "ar, one cycle", power=True),
    "No runs": Ablation({"RUN_POWER": 0}, (400, 6), "linked rows, cauchy rows"),
    "No recolouring": Ablation({"RECOLOURED_REACH": 0}, (500, 60), "sums of 40"),
    "No allowance for misfit": Ablation({"MISFIT": 0}, (25, 1200), "groups, strong"),
    "The limit law on uneven tables": Ablation({"MOST_UNEVEN": 1e6}, (250, 1250), "cauchy"),
}


def ablated(rng, name):
    """The p-values of one table, with the constant and without it."""
    change, shape, traits, power = ABLATIONS[name]
    named = traits.split(", ")
    fixed = {
        trait: next((v for v in values if v in named), values[0])
        for trait, values in TRAITS.items()
    }
    null = composed_null(rng=rng, shape=shape, **fixed)
    data = null.data
    if "sorted" in named:
        data = data + 0.4 * rng.normal(size=(4, shape[1])).repeat(shape[0] // 4, axis=0)
    elif "quiet rows" in named:
        quiet = rng.random(shape[0]) < 0.1
        data = data - np.median(data, axis=0) + 0.05
        data[quiet] *= 0.001
    elif "full linkage" in named:
        data = rng.binomial(2, 0.3, (shape[0], shape[1] // 5)).repeat(5, axis=1).astype(float)
        data[rng.random(shape) < 0.02] = np.nan
    elif "sums of 40" in named:
        data = data.cumsum(axis=0)[40:] - data.cumsum(axis=0)[:-40]
    elif "one cycle" in named:
        data = data + 0.35 * rng.normal(size=(shape[0], 1))
        data[:, 0] = np.arange(shape[0]) % 3
    elif power:
        data = (
            data
            + rng.normal(size=(shape[0], 1)) * np.median(np.abs(data - np.median(data, 0))) * 1.3
        )
    # A fixed number of draws would turn the limit law off.
    resampling = Resampling(None if "MOST_UNEVEN" in change else 39)

    def pvalues(suffix):
        spectrum = rmtest.Spectrum.from_data(data, exog=null.exog, groups=null.groups)
        step = component_model(spectrum, True, None).step(null.n_factors)
        found = {"largest" + suffix: step.noise.largest(resampling).pvalue}
        if not (null.n_factors or "MOST_UNEVEN" in change):
            found["squares" + suffix] = robust_squares(spectrum, True, resampling)[0].pvalue
        return found

    found = pvalues("")
    with mock.patch.multiple(constants, **change):
        return found | pvalues(" without")
