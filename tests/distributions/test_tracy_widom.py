import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mpmath import mp, mpf
from numpy.testing import assert_allclose

from rmtest.distributions import precise, tracy_widom, tracy_widom_kth
from rmtest.distributions.precise import fredholm, painleve


@pytest.mark.parametrize("name", ["cdf", "sf", "pdf"])
def test_reference_values(reference, name):
    for row in reference["tracy_widom"]:
        s, beta, value = float(row["s"]), row["beta"], mpf(row[name])
        if value > 1e-300:
            assert_allclose(getattr(tracy_widom, name)(s, beta), float(value), rtol=1e-12)
        logarithm = getattr(tracy_widom, "log" + name)(s, beta)
        assert_allclose(logarithm, float(mp.log(value)), rtol=1e-14, atol=1e-14)


def test_reference_quantiles_and_moments(reference):
    for row in reference["quantiles"]:
        q, s = float(row["q"]), float(row["s"])
        assert_allclose(tracy_widom.ppf(q, row["beta"]), s, atol=1e-13)
        assert_allclose(tracy_widom.isf(1 - q, row["beta"]), s, atol=1e-13)
    for row in reference["moments"]:
        expected = [float(row[name]) for name in ("mean", "var", "skew", "kurt")]
        assert_allclose(tracy_widom.stats(row["beta"], moments="mvsk"), expected, rtol=1e-12)


def test_between_the_nodes_of_the_table():
    s = np.r_[np.random.default_rng(0).uniform(-12, 10, 40), 33.3337, 99.996]
    exact = np.array(painleve.evaluate([mpf(x) for x in s], 1, 16), dtype=float).T
    for method, values in zip(("cdf", "sf", "pdf"), exact, strict=True):
        assert_allclose(getattr(tracy_widom, method)(s, 1), values, rtol=1e-12)


@pytest.mark.parametrize("beta", [1, 2, 4])
def test_logarithms_stay_finite_and_monotone(beta):
    s = np.r_[np.linspace(19.99, 20.01, 999), np.linspace(99.99, 100.01, 999)]
    s = np.unique(np.r_[s, np.geomspace(5, 1e100, 999)])
    for tail in (tracy_widom.logsf(s, beta), tracy_widom.logcdf(-s, beta)):
        assert np.isfinite(tail).all() and (np.diff(tail) < 0).all()
    extremes = [tracy_widom.logsf(1e308, beta), *tracy_widom.logpdf([-1e308, 1e308], beta)]
    assert np.isfinite(extremes).all()


def test_beyond_the_table():
    exact = mp.log(precise.tracy_widom_sf(400, 2, 18))
    assert_allclose(tracy_widom.logsf(400, 2), float(exact), rtol=1e-13)
    # The left tail of Deift, Its and Krasovsky (2008).
    constant = np.log(2) / 24 + float(mp.zeta(-1, derivative=1))
    expansion = -(60**3) / 12 - np.log(60) / 8 + constant + 3 / (64 * 60**3)
    assert_allclose(tracy_widom.logcdf(-60, 2), expansion, rtol=1e-11)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.floats(-300, -0.5), st.sampled_from([1, 2, 4]))
def test_quantiles_invert_both_tails(exponent, beta):
    q = 10**exponent
    assert_allclose(tracy_widom.sf(tracy_widom.isf(q, beta), beta), q, rtol=5e-12)
    assert_allclose(tracy_widom.cdf(tracy_widom.ppf(q, beta), beta), q, rtol=5e-12)


@pytest.mark.parametrize("beta", [1, 2, 4])
def test_one_point_and_many_agree(beta):
    s = np.r_[np.nan, -np.inf, np.inf, np.linspace(-25, 105, 200_001)]
    many = tracy_widom.sf(s, beta)
    assert np.nanmax(many) == 1
    assert_allclose(many, np.exp(tracy_widom.logsf(s, beta)), rtol=5e-13, atol=1e-307)
    assert_allclose([tracy_widom.sf(x, beta) for x in s[::999]], many[::999], 5e-13, 1e-307)


def test_kth_reference_values(reference):
    for row in reference["kth"]:
        value = tracy_widom_kth.cdf(float(row["s"]), row["beta"], row["k"])
        assert_allclose(value, float(row["cdf"]), rtol=1e-12)
    for row in reference["kth_means"]:
        assert_allclose(tracy_widom_kth.mean(row["beta"], row["k"]), float(row["mean"]), atol=1e-10)


def test_kth_interlacing_identities():
    s, k = np.linspace(-15, 6, 50)[:, None], np.arange(1, 9)
    assert_allclose(tracy_widom_kth.sf(s, 1, 2), tracy_widom.sf(s / np.sqrt(2), 4), rtol=1e-12)
    # The complex ensemble is every second point of two real ones, superimposed.
    real, complex_ = (np.diff(tracy_widom_kth.cdf(s, beta, k), prepend=0) for beta in (1, 2))
    merged = np.array([np.convolve(row, row)[:8] for row in real])
    assert_allclose(merged[:, ::2] + merged[:, 1::2], complex_[:, :4], atol=1e-13)


def test_kth_densities_add_up_to_the_airy_density():
    s = np.linspace(-6, 3, 20)
    density = [float(mp.airyai(x, 1) ** 2 - x * mp.airyai(x) ** 2) for x in s]
    total = tracy_widom_kth.pdf(s[:, None], 2, np.arange(1, 9)).sum(axis=1)
    assert_allclose(total, density, rtol=1e-11)


@pytest.mark.parametrize("s", [-11.37, 1.23])
def test_kth_between_the_nodes(s):
    for beta, log_odds in fredholm.kth_log_odds(mpf(s), 8, 14).items():
        law = tracy_widom_kth(beta, np.arange(1, 9))
        assert_allclose(law.logcdf(s) - law.logsf(s), np.array(log_odds, dtype=float), atol=1e-11)


@pytest.mark.parametrize(("s", "beta"), [("-6", 1), ("1", 2), ("-2", 4), ("100", 4)])
def test_both_precise_routes_match_the_reference(reference, s, beta):
    (row,) = (r for r in reference["tracy_widom"] if (r["s"], r["beta"]) == (s, beta))
    first, second = painleve.evaluate([mpf(s)], beta, 32)[0], fredholm.evaluate(mpf(s), beta, 32)
    with mp.workdps(40):
        for name, a, b in zip(first._fields, first, second, strict=True):
            assert abs(a / b - 1) < 1e-32 and abs(a / mpf(row[name]) - 1) < 1e-29


def test_precise_reads_decimals_exactly_and_leaves_the_context_alone():
    before = mp.dps
    decimal, binary = (precise.tracy_widom_sf(s, 1, 30) for s in ("30.1", 30.1))
    assert mp.dps == before and 1e-16 < abs((decimal - binary) / binary) < 1e-13


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((0, 3), "beta"), ((np.nan, 1), "real number"), ((-1e6, 1), "logcdf"), ((0, 1, 0), "digits")],
)
def test_precise_refuses_bad_input(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        precise.tracy_widom_sf(*arguments)


def test_the_laws_need_neither_mpmath_nor_statsmodels():
    code = (
        "import sys, rmtest.distributions as d; d.tracy_widom.sf(200, 1);"
        "assert not {'mpmath', 'statsmodels'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
