"""A report, and its text, JSON, LaTeX and HTML forms."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import rmtest
from rmtest.inference import HypothesisResult
from rmtest.reporting import page
from rmtest.reporting.records import to_dict, to_json
from rmtest.tools.formatting import escape_latex, escape_text

_WIDTH = 78
_TITLES = {
    "tracy_widom": "Tracy-Widom test",
    "independence": "Independence test",
    "sphericity": "Sphericity test",
    "marchenko_pastur": "Marchenko-Pastur test",
    "audit": "Audit",
}
_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2.5cm]{geometry}
\usepackage{booktabs}
\usepackage{graphicx}
\setlength{\emergencystretch}{3em}
\begin{document}"""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report:
    """Results with an account of their input. `report` makes one, and `print` shows it.

    Attributes
    ----------
    title : str
    results : mapping
        By section: "spikes", "tracy_widom", "independence", "sphericity", "marchenko_pastur"
        and "audit".
    skipped : mapping
        The reason for each section that is not in `results`.
    notes : tuple of str
        What was read, and what was set aside.

    Examples
    --------
    >>> from rmtest import WignerTest
    >>> from rmtest.simulate import wigner
    >>> own = Report(title="Noise", results={"wigner": WignerTest(wigner(20, rng=0)).fit()})
    >>> own.as_latex().splitlines()[0]
    '\\\\documentclass{article}'
    """

    title: str
    results: Mapping[str, Any]
    skipped: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def as_text(self) -> str:
        """The report as plain text."""
        opening, closing = self._lists()
        parts = [escape_text(self.title), *map(_text_list, opening.items())]
        parts += [result.summary().as_text() for result in self.results.values()]
        return "\n\n".join([*parts, *map(_text_list, closing.items())]) + "\n"

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values: a key for each section that ran, and "skipped"."""
        sections = {name: to_dict(result) for name, result in self.results.items()}
        head = {"title": self.title, "rmtest": rmtest.__version__, "input": list(self.notes)}
        return head | sections | {"skipped": dict(self.skipped)}

    def as_json(self) -> str:
        """`to_dict` as strict JSON."""
        return to_json(self.to_dict())

    def as_latex(self) -> str:
        """A whole document for pdflatex, without figures."""
        opening, closing = self._lists()
        parts = [_PREAMBLE, rf"\section*{{{escape_latex(self.title)}}}"]
        parts += map(_latex_list, opening.items())
        parts += [result.summary().as_latex() + r"\bigskip" for result in self.results.values()]
        parts += map(_latex_list, closing.items())
        return "\n\n".join([*parts, r"\end{document}"]) + "\n"

    def as_html(self) -> str:
        """One page that needs no other file. Its plots need matplotlib."""
        return page.whole_page(self.title, self._repr_html_())

    def _repr_html_(self) -> str:
        opening, closing = self._lists()
        if "audit" in self.results and len(self.results) > 1:  # the plots push it far down
            opening["The audit's verdict"] = list(self.results["audit"].verdict)
        return page.article(self.title, opening, closing, self.results.values())

    def __repr__(self) -> str:
        return self.as_text()

    def _lists(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        """The headed lists of sentences that come before the results, and after them."""
        tests = [each for each in self.results.values() if isinstance(each, HypothesisResult)]
        opening = {"Input": list(self.notes)}
        closing = {
            "Skipped": [f"{_TITLES.get(name, name)}: {why}." for name, why in self.skipped.items()],
            "For a methods section": [test.methods_sentence() for test in tests],
        }
        return _filled(opening), _filled(closing)


def _filled(lists: dict[str, list[str]]) -> dict[str, list[str]]:
    return {heading: items for heading, items in lists.items() if items}


def _text_list(headed: tuple[str, list[str]]) -> str:
    heading, items = headed
    wrapper = textwrap.TextWrapper(_WIDTH, "* ", "  ", break_on_hyphens=False)
    return "\n".join([heading, "-" * _WIDTH, *(wrapper.fill(escape_text(item)) for item in items)])


def _latex_list(headed: tuple[str, list[str]]) -> str:
    heading, items = headed
    lines = [rf"\subsection*{{{heading}}}", r"\begin{itemize}"]
    return "\n".join(
        [*lines, *(rf"\item {escape_latex(item)}" for item in items), r"\end{itemize}"]
    )
