import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from rmtest.io import read_matrix

NAMES = ["Verbal skill", "Space", "NA", "Memory"]
R = np.array([[1, 0.4, -0.2, 0.6], [0.4, 1, 0.3, 0.5], [-0.2, 0.3, 1, 0.1], [0.6, 0.5, 0.1, 1]])
MASKS = {
    "whole": np.ones((4, 4), bool),
    "lower": np.tri(4, dtype=bool),
    "upper": np.tri(4, dtype=bool).T,
    "below": np.tri(4, k=-1, dtype=bool),
    "above": np.tri(4, k=-1, dtype=bool).T,
    "hollow": ~np.eye(4, dtype=bool),
}


def read(text, **options):
    return read_matrix(io.BytesIO(text.encode()), **options)


@pytest.mark.parametrize("marks", [",.", ";,", "\t."])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("shape", MASKS)
def test_shapes_with_and_without_labels(shape, header, index, marks):
    frame = pd.DataFrame(R, NAMES, NAMES).where(MASKS[shape])
    matrix = read(frame.to_csv(sep=marks[0], decimal=marks[1], header=header, index=index))
    assert_allclose(matrix, R)
    assert list(matrix.index) == list(matrix) == (NAMES if header or index else [1, 2, 3, 4])


@pytest.mark.parametrize("names", [range(4), [3, 12, 60, 120], list("wxyz")])
@pytest.mark.parametrize("shape", ["whole", "lower", "upper"])
def test_covariances_and_numeric_names(shape, names):
    covariance = R * np.outer([1, 20, 3, 0.5], [1, 20, 3, 0.5])
    matrix = read(pd.DataFrame(covariance, names, names).where(MASKS[shape]).to_csv())
    assert_allclose(matrix, covariance)
    assert list(matrix) == list(map(str, names))


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_a_table_from_a_paper(separator):
    text = (
        "Table 2 Correlations (N = 301)\nVariable|M|SD|1|2|3|4\n"
        "1. Verbal skill|3.21|1.10|\u2014\n2. Space|12.40|2.05|.40**|\u2014\n"
        "3. Speed|0.55|0.20|\u2212.20*|.30**|\u2014\n4. Memory|7.00|1.95|.60***|.50**|.10|\u2014\n"
        "Note. * p < .05. ** p < .01.\n"
    )
    matrix = read(text.replace("|", separator))
    assert_allclose(matrix, R)
    assert list(matrix) == ["Verbal skill", "Space", "Speed", "Memory"]


def test_columns_in_another_order_and_zero_filling(tmp_path):
    frame = pd.DataFrame(R, list("abcd"), list("abcd"))
    assert_allclose(read(frame[list("cadb")].to_csv()), R)
    np.save(tmp_path / "r.npy", np.tril(R))
    frame.to_excel(tmp_path / "r.xlsx")
    frame.to_parquet(tmp_path / "r.parquet")
    for path in tmp_path.iterdir():
        assert_allclose(read_matrix(path), R)


def test_a_triangle_with_two_readings_is_asked_about():
    with pytest.raises(ValueError, match="diagonal option"):
        read(".5\n.25 .5\n")
    assert_allclose(read(".5\n.25 .5\n", diagonal=True), [[0.5, 0.25], [0.25, 0.5]])
    assert_allclose(read(".5\n.25 .5\n", diagonal=False).iloc[2], [0.25, 0.5, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 .2 .3\n.2 1 .4\n.3 .5 1\n", "not symmetric"),
        ("1,.2,.3\n.2,1,\n.3,.4,1\n", "line 2 has 2 number"),
        (",.2,.3\n.2,1,.4\n.3,.4,1\n", "line 1 has 2 number"),
        ("1,.2,.3\n.2,1,oops\n.3,.4,1\n", "line 2, column 3: 'oops'"),
        ("a (.81)\nb .2 (.90)\nc .3 .4 (.77)\n", "reliabilities"),
        ("a,b\n" + "1.5,2\n" * 6, "square matrix"),
        ("a,b\n", "no rows of numbers"),
    ],
)
def test_bad_matrices(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)
