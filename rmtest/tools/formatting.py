"""Numbers as text, and text made safe for each output format."""

from __future__ import annotations

import math
import re
import unicodedata
from numbers import Integral, Real
from typing import Any

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "{''}",
    "`": r"\textasciigrave{}",
    # A row that starts with one of these would become an argument of the \\ before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    **{character: "\\" + character for character in "&%$#_{}"},
}
# pdflatex stops at most other characters, so each is spelled with the commands of its kernel.
_SPELLED = {
    "SMALL LETTER SHARP S": r"\ss",
    "SMALL LETTER AE": r"\ae",
    "CAPITAL LETTER AE": r"\AE",
    "SMALL LIGATURE OE": r"\oe",
    "CAPITAL LIGATURE OE": r"\OE",
    "SMALL LETTER O WITH STROKE": r"\o",
    "CAPITAL LETTER O WITH STROKE": r"\O",
    "SMALL LETTER L WITH STROKE": r"\l",
    "CAPITAL LETTER L WITH STROKE": r"\L",
    "SMALL LETTER DOTLESS I": r"\i",
}
_SYMBOLS = {
    "EN DASH": "--",
    "EM DASH": "---",
    "LEFT SINGLE QUOTATION MARK": "`",
    "RIGHT SINGLE QUOTATION MARK": "'",
    "LEFT DOUBLE QUOTATION MARK": "``",
    "RIGHT DOUBLE QUOTATION MARK": "''",
    "HORIZONTAL ELLIPSIS": r"\dots",
    "EURO SIGN": r"\texteuro",
    "POUND SIGN": r"\pounds",
    "YEN SIGN": r"\textyen",
    "DEGREE SIGN": r"$^\circ$",
    "MICRO SIGN": r"$\mu$",
    "SUPERSCRIPT TWO": "$^2$",
    "SUPERSCRIPT THREE": "$^3$",
    "MINUS SIGN": "$-$",
    "MULTIPLICATION SIGN": r"$\times$",
    "PLUS-MINUS SIGN": r"$\pm$",
    "LESS-THAN OR EQUAL TO": r"$\le$",
    "GREATER-THAN OR EQUAL TO": r"$\ge$",
    **{f"LATIN {name}": command for name, command in _SPELLED.items()},
}
_GREEK_SMALL = (
    r"\alpha \beta \gamma \delta \varepsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu \xi o "
    r"\pi \rho \varsigma \sigma \tau \upsilon \varphi \chi \psi \omega"
)
_GREEK_CAPITAL = (
    r"A B \Gamma \Delta E Z H \Theta I K \Lambda M N \Xi O \Pi P \Sigma \Sigma T \Upsilon \Phi X "
    r"\Psi \Omega"
)
_LATEX |= {unicodedata.lookup(name): f"{{{command}}}" for name, command in _SYMBOLS.items()}
_LATEX |= {
    chr(code): f"${command}$"
    for first, commands in [(0x3B1, _GREEK_SMALL), (0x391, _GREEK_CAPITAL)]
    for code, command in enumerate(commands.split(), first)
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
# A word that may not fit a line gets places to break.
_LONG_WORD = 30
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?%?|-inf")


def format_number(value: Any) -> str:
    """Four significant digits for a float, blank for NaN, and `str` for anything else."""
    if isinstance(value, Integral) or not isinstance(value, Real):
        return "" if value is None else str(value)
    number = float(value)
    if math.isnan(number):
        return ""
    if number == 0 or math.isinf(number):
        return f"{abs(number) if number == 0 else number:g}"
    if 1e-3 <= abs(number) < 1e6:
        return f"{number:.{max(0, 3 - math.floor(math.log10(abs(number))))}f}"
    mantissa, exponent = f"{number:.3e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def format_pvalue(pvalue: float, is_bound: bool = False, log_pvalue: float | None = None) -> str:
    """Write a p-value as 0.042, 3.1e-8 or < 1e-10, and never as zero.

    `log_pvalue`, the natural logarithm, serves where `pvalue` has underflowed.

    >>> format_pvalue(3.14e-8), format_pvalue(1e-10, True), format_pvalue(0.0, False, -1000.0)
    ('3.1e-8', '< 1e-10', '5.1e-435')
    """
    if math.isnan(pvalue):
        return ""
    if log_pvalue is None:
        log_pvalue = math.log(pvalue) if pvalue > 0 else -math.inf
    if log_pvalue == -math.inf:
        return "< 1e-300"
    if pvalue >= 0.001:
        text = f"{pvalue:.3f}" if pvalue >= 0.01 else f"{pvalue:.4f}"
    else:
        exponent, fraction = divmod(log_pvalue / math.log(10), 1)
        mantissa, carry = f"{10**fraction:.1e}".split("e")
        mantissa = mantissa.removesuffix(".0") if is_bound else mantissa
        text = f"{mantissa}e{int(exponent) + int(carry)}"
    return f"< {text}" if is_bound else text


def escape_text(text: str) -> str:
    """Spell out control characters, which would break a line or drive a terminal."""
    return "".join(
        character if character.isprintable() else _visible(character) for character in text
    )


def escape_latex(text: str) -> str:
    r"""Make `text` literal in LaTeX, in ASCII that needs no package.

    A character that LaTeX's own fonts lack is written as its code point.

    >>> print(escape_latex("a_b & 50% caf\u00e9 \u03b2 \u4e2d"))
    a\_b \& 50\% caf\'{e} $\beta$ {[U+4E2D]}
    """
    words = []
    for word in escape_text(unicodedata.normalize("NFC", text)).split(" "):
        pieces = list(map(_latex_character, word))
        if "--" in word:  # or it would become a dash
            pieces = ["-{}" if piece == "-" else piece for piece in pieces]
        long = len(word) > _LONG_WORD or sum("[U+" in piece for piece in pieces) > 1
        words.append((r"\hspace{0pt}" if long else "").join(pieces))
    return " ".join(words)


def escape_csv(text: str) -> str:
    """Stop a spreadsheet from running `text` as a formula. Numbers stay numbers."""
    text = escape_text(text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def _visible(character: str) -> str:
    return " " if unicodedata.category(character) == "Zs" else repr(character)[1:-1]


def _latex_character(character: str) -> str:
    if character.isascii() or character in _LATEX:
        return _LATEX.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if len(marks) == 1 and marks[0] in _ACCENTS and base.isalpha():
        if base.isascii():
            return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
        if marks[0] == "\u0301" and _LATEX.get(base, "").startswith("$"):
            return rf"$\acute{{{_LATEX[base][1:-1]}}}$"
    return f"{{[U+{ord(character):04X}]}}"
