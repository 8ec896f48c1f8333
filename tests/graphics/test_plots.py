import io
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import rmtest
from rmtest import Spectrum, SpikeTest, graphics, regression, risk, robust, simulate

DATA = simulate.spiked(300, 60, [300, 6], rng=0)
SMALL = simulate.spiked(60, 6, [4], rng=0)
FEW = {"n_resamples": 19}


@pytest.fixture
def ax():
    return graphics.detached_axes()


@pytest.fixture(scope="module")
def spikes():
    return SpikeTest(DATA, method="gaussian", max_spikes=2).fit()


def drawn(ax, label):
    (artist,) = (a for a in [*ax.lines, *ax.patches] if a.get_label().startswith(label))
    return artist


def regressors():
    return SMALL[:, 0], sm.add_constant(SMALL[:, 1:])


RESULTS = {
    "tracy-widom": lambda: rmtest.TracyWidomTest(SMALL, **FEW).fit(),
    "spikes": lambda: SpikeTest(SMALL, **FEW).fit(),
    "cut short": lambda: SpikeTest(Spectrum.from_eigenvalues([9, 2], 20, 200, trace=20)).fit(),
    "independence": lambda: rmtest.IndependenceTest(SMALL, **FEW).fit(),
    "sphericity": lambda: rmtest.SphericityTest(SMALL, **FEW).fit(),
    "marchenko-pastur": lambda: rmtest.MarchenkoPasturTest(SMALL, **FEW).fit(),
    "wigner": lambda: rmtest.WignerTest(simulate.wigner(12, rng=0), **FEW).fit(),
    "stability": lambda: rmtest.StabilityTest(SMALL[:30], SMALL[30:], **FEW).fit(),
    "q0": lambda: risk.estimation_error(11, 10),
    "frontier": lambda: risk.efficient_frontier(SMALL / 100, folds=2),
    "weights": lambda: risk.MinimumVariance(SMALL / 100, folds=2).fit(),
    "quadratic": lambda: risk.solve_quadratic(np.eye(50), A=np.ones((1, 50)), b=[1]),
    "backtest": lambda: risk.backtest(SMALL / 100, window=40, step=20, folds=2),
    "ridge": lambda: regression.Ridge(*regressors()).fit(0),
    "components": lambda: regression.PrincipalComponentRegression(*regressors()).fit(),
    "comparison": lambda: regression.compare(*regressors(), folds=2),
    "diagnostics": lambda: regression.diagnose(sm.OLS(*regressors()).fit()),
    "body": lambda: robust.SlabBody().fit(SMALL),
}


@pytest.mark.parametrize("name", RESULTS)
def test_every_result_plots_on_the_axes_given(name, ax):
    assert RESULTS[name]().plot(ax=ax) is ax
    assert ax.has_data()
    assert ax.get_xlabel()
    assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


def test_a_huge_spike_leaves_the_bulk_half_of_the_axis(spikes, ax):
    graphics.plot_spectrum(spikes, ax)
    to_axes = ax.transScale + ax.transLimits
    top, _, first_of_bulk = (to_axes.transform((x, 0))[0] for x in spikes.eigenvalues[:3])
    assert spikes.eigenvalues[0] > 100 * spikes.eigenvalues[2]
    assert 0.4 < first_of_bulk < top < 1
    assert drawn(ax, "To keep").get_xdata().tolist() == spikes.eigenvalues[:2].tolist()


@pytest.mark.parametrize("shape", [(600, 150), (60, 1500)])
@pytest.mark.parametrize("unit", [1, 1e-40])
def test_the_law_lies_on_the_bulk(shape, unit, ax):
    data = unit * simulate.spiked(*shape, [400, 200], rng=0)
    result = SpikeTest(data, method="gaussian", max_spikes=2).fit()
    expected, observed = drawn(graphics.plot_qq(result, ax), "Eigenvalues").get_data()
    assert np.abs(observed - expected).max() < 0.05 * np.ptp(expected)
    x, density = drawn(graphics.plot_spectrum(result, ax), "Marchenko").get_data()
    assert np.trapezoid(density, x) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("method", "lower"), [("john", False), ("mauchly", True)])
def test_the_shaded_tail_holds_five_percent(method, lower, ax):
    result = rmtest.SphericityTest(SMALL, method=method).fit()
    heights, edges, _ = drawn(graphics.plot_null(result, ax), "Rejected").get_data()
    assert heights @ np.diff(edges) == pytest.approx(0.05, abs=0.003)
    assert (heights[0] > 0) == lower
    assert ax.get_xlim()[0] < result.statistic < ax.get_xlim()[1]


def test_labels_are_not_read_as_mathematics(ax):
    names = ["$x^$", "<script>", "_a", "\\$\\frac$", "a\nb", "x" * 200]
    result = SpikeTest(pd.DataFrame(SMALL, columns=names), method="gaussian").fit()
    graphics.plot_loadings(result, ax).figure.savefig(io.BytesIO(), dpi=20)
    assert [label.get_text() for label in ax.get_xticklabels()][:3] == [r"\$x^\$", "<script>", "_a"]


def test_groups_are_matched_by_label(ax):
    result = SpikeTest(pd.DataFrame(DATA), method="gaussian").fit()
    groups = pd.Series(np.where(result.scores["PC1"] > 0, "_right", "left"))[::-1]
    graphics.plot_scores(result, ax, groups=groups)
    assert (drawn(ax, "_right").get_xdata() > 0).all()
    assert drawn(ax, "_right").get_marker() != drawn(ax, "left").get_marker()
    assert {text.get_text() for text in ax.get_legend().get_texts()} == {"_right", "left"}


def test_the_slice_follows_the_body_and_the_sample(ax):
    data = pd.DataFrame(SMALL * [1, 1, 1e6, 1, 1, 1], columns=list("abcdef"))
    body = robust.SlabBody().fit(data)
    body.plot(ax, data=data, plane=("c", "a"))
    weights = np.zeros((721, 6))
    weights[:, [2, 0]] = drawn(ax, "Slab").get_xy()[:721]
    np.testing.assert_allclose(body.norm(weights), 1)
    ellipse = drawn(ax, "Sample").get_xydata()
    np.testing.assert_allclose((data[["c", "a"]] @ ellipse.T).std(), 1)


def test_plots_that_cannot_be_drawn_say_why(spikes, ax):
    with pytest.raises(ValueError, match="cut short"):
        graphics.plot_spectrum(RESULTS["cut short"](), ax)
    with pytest.raises(ValueError, match="has no scores"):
        graphics.plot_scores(RESULTS["cut short"](), ax)
    with pytest.raises(ValueError, match="1 to 2"):
        graphics.plot_loadings(spikes, ax, components=[3])
    with pytest.raises(ValueError, match="300 rows"):
        graphics.plot_scores(spikes, ax, groups=["a", "b"])
    with pytest.raises(ValueError, match="two different directions"):
        RESULTS["body"]().plot(ax, plane=(1, 1))
    with pytest.raises(TypeError, match="fit"):
        graphics.plot_result(SpikeTest(DATA))


def test_without_matplotlib_the_error_names_the_extra(spikes, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="'plot' extra"):
        spikes.plot()


@pytest.fixture(scope="module")
def contaminated():
    """Two factors, and six wild rows that lead ordinary PCA."""
    rng = np.random.default_rng(0)
    data = rng.normal(size=(300, 2)) @ rng.normal(0, 0.35, (2, 60)) + rng.normal(size=(300, 60))
    data[:6] = 10 * rng.normal(size=(6, 60))
    result = SpikeTest(data).fit()
    assert (result.n_spikes, result.matches_pca) == (2, False)
    return result


def test_the_scree_plot_marks_the_tested_components(contaminated, spikes, ax):
    graphics.plot_scree(contaminated, ax)
    assert (drawn(ax, "To keep").get_ydata() == contaminated.tested_eigenvalues[:2]).all()
    assert (drawn(ax, "Ordinary PCA").get_ydata() == contaminated.eigenvalues[:20]).all()
    assert ax.get_ylim()[1] > contaminated.eigenvalues[0]
    assert ax.get_ylabel().startswith("Tested")
    assert graphics.plot_scree(spikes, graphics.detached_axes()).get_ylabel().startswith("Eigen")


def test_the_law_lies_on_the_tested_bulk(contaminated, ax):
    expected, observed = drawn(graphics.plot_qq(contaminated, ax), "Eigenvalues").get_data()
    assert np.abs(observed - expected).max() < 0.1 * np.ptp(expected)
    assert ax.get_ylabel().startswith("Tested")
    ax = graphics.plot_spectrum(contaminated, graphics.detached_axes())
    assert (drawn(ax, "To keep").get_xdata() == contaminated.tested_eigenvalues[:2]).all()
    assert ax.get_xlabel().startswith("Tested")


def test_shares_are_those_of_the_tested_components(contaminated, ax):
    label = f"Tested PC1 ({np.sum(contaminated.loadings[:, 0] ** 2) / 60:.1%})"
    assert graphics.plot_scores(contaminated, ax).get_xlabel() == label
    assert (
        graphics.plot_loadings(contaminated, ax).get_yticklabels()[0].get_text().startswith(label)
    )
