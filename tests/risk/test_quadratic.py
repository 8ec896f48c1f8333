import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rmtest.risk import solve_quadratic


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 999), st.integers(0, 4), st.integers(0, 6))
def test_solves_the_kkt_system_in_any_units(seed, nrows, decades):
    rng = np.random.default_rng(seed)
    matrix = np.cov(rng.normal(size=(6, 20)))
    linear, A, b = rng.normal(size=6), rng.normal(size=(nrows, 6)), rng.normal(size=nrows)
    system = np.block([[2 * matrix, A.T], [A, np.zeros((nrows, nrows))]])
    expected = np.linalg.solve(system, np.r_[-linear, b])[:6]
    units = 10 ** rng.uniform(-decades, decades, 6)
    found = solve_quadratic(matrix * np.outer(units, units), linear * units, 2, A=A * units, b=b)
    np.testing.assert_allclose(found.weights * units, expected, atol=1e-9)
    assert found.cost == pytest.approx(expected @ matrix @ expected + linear @ expected + 2)


def test_regression_is_a_quadratic_problem():
    data = np.random.default_rng(0).normal(size=(50, 4))
    data -= data.mean(axis=0)
    moments = data.T @ data / 50
    slopes, ssr, *_ = np.linalg.lstsq(data[:, 1:], data[:, 0])
    solution = solve_quadratic(moments[1:, 1:], -2 * moments[0, 1:], moments[0, 0])
    np.testing.assert_allclose(solution.weights, slopes)
    assert solution.cost == pytest.approx(ssr[0] / 50)
    assert solution.q0(np.eye(3), np.zeros(3), 1) == pytest.approx(np.sqrt(1 + slopes @ slopes))
    with pytest.raises(ValueError, match="must cost more than 0"):
        solution.q0(np.eye(3), constant=-1)


def test_labels_are_matched_and_redundant_rows_allowed():
    matrix = pd.DataFrame(np.diag([1.0, 2, 4]), list("abc"), list("abc"))
    A = pd.DataFrame([[1, 1, 1], [2, 2, 2], [1, 0, 0]], columns=list("cba"))
    solution = solve_quadratic(matrix, A=A, b=[1, 2, 0.4])
    assert solution.weights.to_dict() == pytest.approx({"a": 0.4, "b": 0.2, "c": 0.4})
    assert solution.constraints == 2
    assert solution.q0(matrix.iloc[::-1, ::-1]) == pytest.approx(1)
    assert "0.2000" in solution._repr_html_()
    with pytest.raises(ValueError, match="unmatched: 'z'"):
        solve_quadratic(matrix, pd.Series(1.0, list("abz")))


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (np.ones((2, 2)), {}, "singular: its rank is 1"),
        ([[1, 2], [2, 1]], {}, "negative eigenvalue"),
        ([[1, 0], [0, 0]], {}, "no positive variance"),
        (np.eye(2), {"A": [[1, 1], [2, 2]], "b": [1, 3]}, r"infeasible.*0, 1"),
        (np.eye(2), {"A": [[1, 1], [0, 0]], "b": [1, 1e-12]}, "infeasible"),
        (np.eye(2), {"A": [[1, 0], [0, 1], [1, 1]], "b": [1, 1, 1]}, "infeasible"),
        (np.eye(2), {"A": [1, 1]}, "go together"),
        (np.eye(2), {"A": [1, 1, 1], "b": 1}, "2 entries"),
        (np.eye(2), {"linear": [1, np.nan]}, "finite"),
    ],
)
def test_refusals_name_the_cause(matrix, options, message):
    with pytest.raises(ValueError, match=message):
        solve_quadratic(matrix, **options)
