import io

import pytest

from rmtest.io import read_eigenvalues

PLINK = "6.5\n2.25\n1.5\n"


def read(text, **options):
    return read_eigenvalues(io.BytesIO(text.encode()), **options)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("    2.250000\n    0.750000\n   -0.000000\n", {}, ([2.25, 0.75, 0], 3, 3)),
        ("0.25 \n2.25 \n0.5 \n", {}, ([2.25, 0.5, 0.25], 3, 3)),
        ("value\n2,25\n0,5\n0,25\n", {"decimal": ","}, ([2.25, 0.5, 0.25], 3, 3)),
        ("6.5, 2.25, 1.5", {"nvars": 3}, ([6.5, 2.25, 1.5], 3, 10.25)),
        (PLINK, {"nvars": 50, "trace": 49.5}, ([6.5, 2.25, 1.5], 50, 49.5)),
        (
            "  #eigvals:  6.5  2.25\n  A 0.1 0.2 Case\n",
            {"nvars": 9, "trace": 9},
            ([6.5, 2.25], 9, 9),
        ),
    ],
)
def test_lists(text, options, expected):
    found = read(text, **options)
    assert (found.values.tolist(), found.nvars, found.trace) == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (PLINK, {}, "cut short.*nvars option.*trace option"),
        (PLINK, {"nvars": 50}, "Set the trace option"),
        (PLINK, {"trace": 50}, "Set the nvars option"),
        (PLINK, {"nvars": 2}, "3 eigenvalues"),
        (PLINK, {"nvars": 50, "trace": 5}, "above the trace"),
        (PLINK, {"nvars": 5, "trace": 50}, "too large"),
        ("2.5\noops\n1\n", {}, "line 2, column 1"),
        ("2,5\n1,5\n", {}, "decimal option"),
    ],
)
def test_what_is_missing_or_wrong_is_named(text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)
