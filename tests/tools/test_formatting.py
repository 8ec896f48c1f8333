import math

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rmtest.tools.formatting import (
    escape_csv,
    escape_latex,
    escape_text,
    format_number,
    format_pvalue,
)
from rmtest.tools.matrix import name_some

examples = settings(derandomize=True, deadline=None, max_examples=60)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (3.14159, "3.142"),
        (-0.0, "0"),
        (12345.6, "12346"),
        (1.5e-7, "1.500e-7"),
        (math.nan, ""),
        (None, ""),
        (math.inf, "inf"),
        (7, "7"),
    ],
)
def test_numbers(value, text):
    assert format_number(value) == text


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ((0.0423,), "0.042"),
        ((0.00423,), "0.0042"),
        ((9.99e-5,), "1.0e-4"),
        ((1e-10, True), "< 1e-10"),
        ((0.0,), "< 1e-300"),
        ((0.0, False, -1000.0), "5.1e-435"),
        ((math.nan,), ""),
    ],
)
def test_pvalues(arguments, text):
    assert format_pvalue(*arguments) == text


@examples
@given(st.floats(-690, 0))
def test_a_printed_pvalue_is_near_the_true_one(log):
    assert float(format_pvalue(math.exp(log))) == pytest.approx(math.exp(log), rel=0.051, abs=0)


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("a_b & 50%", r"a\_b \& 50\%"),
        (r"\input{x}", r"{\textbackslash}input\{x\}"),
        ("--flag", "-{}-{}flag"),
        ("Müller", r"M\"uller"),
        ("Mu\u0308ller", r"M\"uller"),
        ("\u03a3\u03c9\u03ae", r"\ensuremath{\Sigma}\ensuremath{\omega}\ensuremath{\acute\eta}"),
        ("\u0416\u0105", r"{[U+0416]}\hspace{0pt}{[U+0105]}"),
        ("\U0001f600", "{[U+1F600]}"),
    ],
)
def test_latex(text, latex):
    assert escape_latex(text) == latex


@examples
@given(st.text())
def test_any_text_becomes_one_printable_line(text):
    assert escape_text(text).isprintable()
    assert escape_latex(text).isascii()
    assert escape_latex(text).isprintable()


def test_formulas_stay_text_and_numbers_stay_numbers():
    cells = ["=1+1", " @x", "-2+3", "-1.5e-3", "+5%", "plain"]
    assert list(map(escape_csv, cells)) == ["'=1+1", "' @x", "'-2+3", "-1.5e-3", "+5%", "plain"]


def test_dates_are_named_without_midnight():
    dates = pd.to_datetime(["2008-09-15 00:00", "2008-09-15 09:30"])
    assert name_some(dates) == "2008-09-15, 2008-09-15 09:30:00"
