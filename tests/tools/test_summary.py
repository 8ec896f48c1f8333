import csv
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from statsmodels.iolib.summary import Summary as StatsmodelsSummary

from rmtest.tools.summary import Summary

LABELS = [
    "<script>",
    "a_b & 50%",
    "=1+1",
    "[x]",
    "*",
    "\\end{tabular}",
    "a\nb\x1b[2J",
    "中文",
    "😀",
]


@pytest.fixture
def summary():
    frame = pd.DataFrame(np.eye(len(LABELS)), LABELS, LABELS)
    return Summary("<script>", dict(zip(LABELS, LABELS, strict=True)), {"a_b": frame}, LABELS)


def test_it_is_a_statsmodels_summary(summary):
    assert isinstance(summary, StatsmodelsSummary)
    assert str(summary) == summary.as_text()


def test_labels_stay_text(summary):
    assert "<script>" not in summary.as_html()
    assert "&lt;script&gt;" in summary.as_html()
    assert "\x1b" not in summary.as_text()
    cells = {cell for row in csv.reader(summary.as_csv().splitlines()) for cell in row}
    assert {"'=1+1", "a_b & 50%"} <= cells
    assert "=1+1" not in cells


def test_wide_characters_keep_the_columns_aligned():
    frame = pd.DataFrame({"x": [1, 2]}, ["中文", "abcd"])
    lines = Summary("t", {}, {"": frame}).as_text().splitlines()
    assert {"中文  1", "abcd  2"} <= set(lines)


def test_long_prose_wraps_and_loses_no_word():
    frame = pd.DataFrame({"detail": [" ".join(["word"] * 60)]}, ["row"])
    text = Summary("t", {}, {"": frame}).as_text()
    assert max(map(len, text.splitlines())) == 78
    assert text.count("word") == 60


def test_latex_pieces_hold_every_cell_once():
    frame = pd.DataFrame(np.arange(100_000, 103_000).reshape(100, 30))
    latex = Summary("t", {}, {"": frame}).as_latex()
    numbers = [int(word) for word in latex.split() if word.isdecimal() and len(word) == 6]
    assert sorted(numbers) == frame.to_numpy().ravel().tolist()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_latex_compiles_and_fits_the_page(summary, packages, tmp_path):
    letters = [chr(code) for code in [*range(0x20, 0x250), *range(0x370, 0x460), 0x2013, 0x20AC]]
    long = ["x" * 300, "語" * 40, "word " * 400]
    tables = {
        "large": pd.DataFrame(np.random.default_rng(0).normal(size=(90, 25))),
        "long labels": pd.DataFrame(np.eye(2), long[:2], long[:2]),
    }
    other = Summary("t", dict(zip("abc", long, strict=True)), tables, [" ".join(letters), *long])
    body = summary.as_latex() + other.as_latex()
    head = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
    (tmp_path / "a.tex").write_text(head + body + r"\end{document}", "ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "a.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert r"Overfull \vbox" not in run.stdout
    if "graphicx" in packages:
        assert "Overfull" not in run.stdout
