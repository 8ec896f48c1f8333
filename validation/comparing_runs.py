"""One run of the size and power studies for each test that compares samples or sets.

A null has the traits of `composed_null`, and also any correlation within a sample or set.
"""

import numpy as np
from scipy.linalg import block_diag
from scipy.signal import lfilter
from statsmodels.multivariate.cancorr import CanCorr
from statsmodels.multivariate.manova import MANOVA
from statsmodels.stats import multivariate

import rmtest
from rmtest.simulate import TRAITS, composed_null
from rmtest.simulate.composed import draw_shape, draw_trait, missing_cells, winsorised_deviation
from rmtest.simulate.nulls import autoregress

CORRELATIONS = ("none", "factors", "neighbours", "dense")


def noise(rng, shape, fixed, false=()):
    """A complete table of uncorrelated columns, with none of the `false` traits; and its traits."""
    while True:
        traits = {name: draw_trait(rng, name) for name in TRAITS} | {"factors": "none"} | fixed
        if not set(traits.values()) & set(false):
            break
    known = traits["design"] if traits["design"] in ("regressors", "groups") else "none"
    plain = {"missing": "none", "factors": "none", "units": "equal", "design": known}
    null = composed_null(rng=rng, shape=shape, **{name: traits[name] for name in TRAITS} | plain)
    traits.setdefault("correlation", str(rng.choice(CORRELATIONS)))
    return null, traits | {
        "dependence": null.traits["dependence"],
        "nobs": shape[0],
        "nvars": shape[1],
    }


def correlated(rng, data, traits):
    """Mix the columns, so that their correlations are the same in every row."""
    nvars, kind = data.shape[1], traits["correlation"]
    if kind == "factors":
        rank = rng.integers(1, 4)
        sources = data @ rng.normal(size=(nvars, rank)) / np.sqrt(nvars)
        data = data + sources @ rng.normal(size=(rank, nvars))
    elif kind == "neighbours":
        data = lfilter([1], [1, -rng.uniform(0.3, 0.9)], data, axis=1)
    elif kind == "dense":
        data = data @ (np.eye(nvars) + rng.normal(size=(nvars, nvars)) / np.sqrt(nvars))
    if traits["units"] == "mixed":
        data = data * rng.lognormal(size=nvars)
    if traits["design"] == "rows centred" and nvars > 2:
        return data - data.mean(axis=1, keepdims=True)
    if traits["design"] == "computed column" and nvars > 2:
        return np.c_[data[:, 1:], data[:, 1:].mean(axis=1)]
    return data


def masked(rng, data, traits):
    """The missing values. Any column may have them."""
    absent = missing_cells(rng, data.shape, traits["missing"])
    return np.where(absent[:, rng.permutation(data.shape[1])], np.nan, data)


def narrow_shape(rng, cells):
    """A shape with at least twice as many rows as columns."""
    while (shape := draw_shape(rng, cells))[0] < 2 * shape[1] + 12:
        pass
    return shape


def one_matrix(rng, cells, fixed):
    """A table whose covariances, or else whose correlations, are the same in every row."""
    standardize = fixed.pop("standardize", rng.random() < 0.5)
    false = ["random walks", "a few walks"] + ["break"] * (not standardize)
    null, traits = noise(rng, fixed.pop("shape", None) or draw_shape(rng, cells), fixed, false)
    traits["matrix"] = "correlation" if standardize else "covariance"
    return null, masked(rng, correlated(rng, null.data, traits), traits), traits, bool(standardize)


def equality(rng, cells=1_000_000, **fixed):
    """Two or three stretches of one table, of unequal lengths. Groups stay in one of them."""
    null, data, traits, standardize = one_matrix(rng, cells, fixed)
    nobs, count = len(data), 3 if len(data) >= 60 and rng.random() < 0.25 else 2
    order = np.arange(nobs) if null.groups is None else np.argsort(null.groups, kind="stable")
    shares = 0.4 / count + 0.6 * rng.dirichlet(np.ones(count))
    cuts = np.cumsum(8 + (nobs - 8 * count) * shares).astype(int)[:-1]
    if null.groups is not None:
        least = 2 * np.arange(1, count)
        cuts = np.searchsorted(null.groups[order], np.maximum(null.groups[order][cuts], least))
    parts = np.split(order, cuts)
    samples = [data[at] + rng.normal(size=data.shape[1]) for at in parts]
    if standardize:
        samples = [sample * rng.lognormal(size=data.shape[1]) for sample in samples]
    known = {
        name: None if values is None else tuple(values[at] for at in parts)
        for name, values in (("exog", null.exog), ("groups", null.groups))
    }
    test = rmtest.CovarianceEqualityTest(*samples, standardize=standardize, progress=False, **known)
    result = test.fit()
    return {**traits, "CovarianceEqualityTest": result.pvalue, **result.parts}


def change_point(rng, cells=1_000_000, **fixed):
    null, data, traits, standardize = one_matrix(rng, cells, fixed)
    known = {"exog": null.exog, "groups": null.groups}
    result = rmtest.ChangePointTest(data, standardize=standardize, progress=False, **known).fit()
    return {**traits, "ChangePointTest": result.pvalue, **(result.parts or {})}


def canonical(rng, cells=1_000_000, **fixed):
    """The p-value after the true correlations: none, or up to three strong ones."""
    fixed.setdefault("factors", draw_trait(rng, "factors"))
    null, traits = noise(rng, fixed.pop("shape", None) or narrow_shape(rng, cells), fixed)
    nobs, nvars = null.data.shape
    split = int(np.clip(round(nvars * rng.uniform(0.1, 0.9)), 2, nvars - 2))
    most = min(split - 2, nvars - split - 2, 3) if traits["factors"] == "strong" else 0
    count = int(rng.integers(1, most + 1)) if most else 0
    traits["factors"] = "strong" if count else "none"
    scores = autoregress(rng.normal(size=(nobs, count)), rng.choice([0, 0, 0.5]))
    spread = winsorised_deviation(null.data - null.data.mean(axis=0))
    data = null.data + scores @ rng.normal(size=(count, nvars)) * spread
    sets = np.hstack([correlated(rng, part, traits) for part in np.split(data, [split], axis=1)])
    first, second = np.split(masked(rng, sets, traits), [split], axis=1)
    known = {"exog": null.exog, "groups": null.groups}
    result = rmtest.CanonicalCorrelationTest(first, second, progress=False, **known).fit()
    # A count that ends early has not rejected the true number.
    reached = len(result.table) > count
    return {
        **traits,
        "CanonicalCorrelationTest": result.table["pvalue"].iloc[count] if reached else 1,
    }


def largest_root(rng, cells=1_000_000, **fixed):
    """Unequal groups, sorted or not; or skewed numbers, persistent or not."""
    null, traits = noise(rng, fixed.pop("shape", None) or narrow_shape(rng, cells), fixed)
    data, nobs = masked(rng, correlated(rng, null.data, traits), traits), len(null.data)
    kind = str(rng.choice(["labels", "sorted labels", "numbers", "persistent numbers"]))
    count = rng.integers(1, 6)
    if kind.endswith("labels"):
        labels = rng.choice(count + 1, nobs, p=rng.dirichlet(np.full(count + 1, 3)))
        labels[:2] = 0, 1
        predictors = (np.sort(labels) if kind == "sorted labels" else labels).astype(str)
    else:
        predictors = autoregress(rng.exponential(size=(nobs, count)) - 1, 0.8 * (kind != "numbers"))
    known = {"exog": null.exog, "groups": null.groups}
    result = rmtest.LargestRootTest(data, predictors, progress=False, **known).fit()
    return {**traits, "predictors": kind, "LargestRootTest": result.pvalue}


def _mixing(rng, nvars):
    """A market factor and correlated neighbours, in mixed units."""
    matrix = lfilter([1], [1, -0.5], np.eye(nvars), axis=1) + rng.normal(size=(nvars, 1)) * 0.12
    return matrix * rng.lognormal(size=nvars)


def _along(rng, rows, variance):
    """Change the variance along one random direction."""
    direction = rng.normal(size=rows.shape[1])
    direction /= np.linalg.norm(direction)
    return rows + (np.sqrt(variance) - 1) * np.outer(rows @ direction, direction)


def _everywhere(rng, rows, size):
    change = rng.normal(size=(rows.shape[1],) * 2)
    return rows + size * rows @ (change + change.T) / np.sqrt(2 * rows.shape[1])


def _samples(change, size, sizes, nvars):
    def draw(rng):
        first, second = (rng.normal(size=(n, nvars)) for n in sizes)
        mixing = _mixing(rng, nvars)
        return first @ mixing, change(rng, second, size) @ mixing

    return draw


def _series(*arguments):
    return lambda rng: (np.vstack(_samples(*arguments)(rng)),)


def _sets(correlation, nobs, sides):
    def draw(rng):
        first, second = (rng.normal(size=(nobs, side)) for side in sides)
        second[:, 0] = correlation * first[:, 0] + np.sqrt(1 - correlation**2) * second[:, 0]
        return first @ _mixing(rng, sides[0]), second @ _mixing(rng, sides[1])

    return draw


def _groups(shift, nobs, nvars):
    def draw(rng):
        data, labels = rng.normal(size=(nobs, nvars)), np.arange(nobs) * 5 // nobs
        data[labels == 0, 0] += shift
        return data @ _mixing(rng, nvars), labels.astype(str)

    return draw


_EQUAL, _CHANGE = rmtest.CovarianceEqualityTest, rmtest.ChangePointTest
ALTERNATIVES = {
    "Equality: one direction, 120 and 80 x 20": (_EQUAL, _samples(_along, 3.4, (120, 80), 20)),
    "Equality: one direction, 200 and 200 x 50": (_EQUAL, _samples(_along, 3.5, (200, 200), 50)),
    "Equality: one direction, 100 and 50 x 5": (_EQUAL, _samples(_along, 2.6, (100, 50), 5)),
    "Equality: many changes, 120 and 80 x 20": (_EQUAL, _samples(_everywhere, 0.16, (120, 80), 20)),
    "Change: one direction, 300 x 10": (_CHANGE, _series(_along, 3.6, (180, 120), 10)),
    "Change: many changes, 300 x 20": (_CHANGE, _series(_everywhere, 0.16, (180, 120), 20)),
    "Canonical: 200 x 25 and 25": (rmtest.CanonicalCorrelationTest, _sets(0.56, 200, (25, 25))),
    "Canonical: 100 x 8 and 4": (rmtest.CanonicalCorrelationTest, _sets(0.45, 100, (8, 4))),
    "Roy: five sorted groups, 100 x 10": (rmtest.LargestRootTest, _groups(1.25, 100, 10)),
    "Roy: five sorted groups, 200 x 50": (rmtest.LargestRootTest, _groups(1.35, 200, 50)),
}


def power(rng, name):
    """Gaussian data with correlated columns, by both methods."""
    test, draw = ALTERNATIVES[name]
    data = draw(rng)
    return {
        method: test(*data, method=method, progress=False).fit().pvalue for method in test.methods
    }


def _box(data):
    samples = data[:120], data[120:]
    peer = multivariate.test_cov_oneway([np.cov(x.T) for x in samples], [120, 80])
    return rmtest.CovarianceEqualityTest(*samples), peer.pvalue


def _cancorr(data):
    peer = CanCorr(data[:, :10], data[:, 10:])
    return rmtest.CanonicalCorrelationTest(peer), peer.corr_test().stats["Pr > F"].iloc[0]


def _manova(data):
    dummies = np.eye(5)[np.arange(len(data)) % 5]
    peer = MANOVA(data, np.c_[np.ones(len(data)), dummies[:, 1:]])
    table = peer.mv_test([("groups", np.eye(5)[1:])])["groups"]["stat"]
    return rmtest.LargestRootTest(peer), table.loc["Roy's greatest root", "Pr > F"]


PEERS = {
    "`test_cov_oneway`: multivariate t(5), 120 and 80 x 20": (_box, 5, 200, [20]),
    "`CanCorr.corr_test`: multivariate t(5), 200 x 10 and 10": (_cancorr, 5, 200, [10, 10]),
    "`MANOVA`, Roy's root: Gaussian, five groups, 100 x 10": (_manova, 1e9, 100, [10]),
}


def beside_peer(rng, name):
    """The columns are correlated within each set, and not across sets."""
    both, dof, nobs, sets = PEERS[name]
    data = rng.normal(size=(nobs, sum(sets))) * np.sqrt(dof / rng.chisquare(dof, (nobs, 1)))
    test, peer = both(data @ block_diag(*(_mixing(rng, nvars) for nvars in sets)))
    return {"statsmodels": float(peer), "rmtest": test.fit().pvalue}
