import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.outliers_influence import variance_inflation_factor

from rmtest.regression import diagnose


def test_longley_against_direct_calculation():
    data = sm.datasets.longley.load_pandas()
    exog = sm.add_constant(data.exog)
    ols = sm.OLS(data.endog, exog).fit()
    report = diagnose(ols)
    unit = exog.to_numpy() / np.linalg.norm(exog, axis=0)
    np.testing.assert_allclose(report.eigenvalues[::-1], np.linalg.eigvalsh(unit.T @ unit), 1e-5)
    assert report.condition_number == pytest.approx(np.linalg.cond(unit))
    roots = np.linalg.eigvalsh(data.exog.corr())[::-1]
    np.testing.assert_allclose(report.correlation_eigenvalues, roots)
    vif = [variance_inflation_factor(exog.to_numpy(), j) for j in range(1, 7)]
    np.testing.assert_allclose(report.vif, vif, rtol=1e-6)
    leverage = ols.get_influence().hat_matrix_diag
    assert report.q0_leverage**2 == pytest.approx(np.mean(1 / (1 - leverage)))
    assert report.residual_std**2 == pytest.approx(ols.scale)
    assert (report.variance_proportions.loc[7, ["const", "YEAR"]] > 0.99).all()
    assert "'GNPDEFL', 'POP'" in report.summary().as_text()


@pytest.mark.parametrize("constant", [True, False])
def test_q0_matches_simulated_prediction_error(constant):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(20000, 20, 7)), rng.normal(size=(20000, 20, 1))
    if constant:
        x[:, :, 0] = 1
    errors = np.linalg.solve(x.mT @ x, x.mT @ y)
    simulated = 1 + np.mean(np.sum(errors**2, axis=1))
    assert diagnose(sm.OLS(y[0], x[0]).fit()).q0 ** 2 == pytest.approx(simulated, rel=0.008)


@pytest.mark.filterwarnings("ignore:.*(rank|singular)")
def test_refusals_name_the_cause():
    x = np.random.default_rng(0).normal(size=(20, 3))
    with pytest.raises(ValueError, match="singular: columns 'x1', 'x3'"):
        diagnose(sm.OLS(x[:, 2], x[:, [0, 1, 0]]).fit())
    with pytest.raises(TypeError, match="not WLS"):
        diagnose(sm.WLS(x[:, 2], x[:, :2]).fit())
