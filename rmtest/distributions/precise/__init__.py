"""The Tracy-Widom laws to any number of digits, by two independent routes, in mpmath.

References
----------
Tracy and Widom (1996), On orthogonal and symplectic matrix ensembles.
Bornemann (2010), On the numerical evaluation of distributions in random matrix theory.
"""

from __future__ import annotations

from mpmath import mp, mpf

from rmtest.distributions.precise import fredholm, painleve
from rmtest.tools.checks import check_choice, check_count

__all__ = ["tracy_widom_cdf", "tracy_widom_pdf", "tracy_widom_sf"]

_LOWEST, _HIGHEST, _MAX_DIGITS = -40, 400, 500


def tracy_widom_sf(
    s: float | str | mpf, beta: int, digits: int = 50, *, method: str = "painleve"
) -> mpf:
    """Upper tail of the Tracy-Widom law, to `digits` significant digits.

    Parameters
    ----------
    s : float, str or mpmath.mpf
        A point in [-40, 400]. Pass a string for a decimal that a float cannot hold exactly.
    beta : {1, 2, 4}
        Real, complex or quaternion entries.
    digits : int
        At most 500.
    method : {"painleve", "fredholm"}
        Taylor steps on Painleve II, or Fredholm determinants.

    Returns
    -------
    mpmath.mpf
        It keeps its digits whatever ``mpmath.mp.dps`` is; show them with ``mpmath.nstr``.

    Examples
    --------
    >>> import mpmath
    >>> mpmath.nstr(tracy_widom_sf(100, 2, digits=25), 25)
    '1.732960012466852919679141e-584'
    """
    return _evaluate(s, beta, digits, method).sf


def tracy_widom_cdf(
    s: float | str | mpf, beta: int, digits: int = 50, *, method: str = "painleve"
) -> mpf:
    """Lower tail of the Tracy-Widom law; the arguments are those of `tracy_widom_sf`.

    Examples
    --------
    >>> import mpmath
    >>> mpmath.nstr(tracy_widom_cdf(-2, 2, digits=20, method="fredholm"), 20)
    '0.41322414250512255469'
    """
    return _evaluate(s, beta, digits, method).cdf


def tracy_widom_pdf(
    s: float | str | mpf, beta: int, digits: int = 50, *, method: str = "painleve"
) -> mpf:
    """Density of the Tracy-Widom law; the arguments are those of `tracy_widom_sf`.

    Examples
    --------
    >>> import mpmath
    >>> mpmath.nstr(tracy_widom_pdf(0, 1, digits=20), 20)
    '0.18141957122133474287'
    """
    return _evaluate(s, beta, digits, method).pdf


def _evaluate(s: float | str | mpf, beta: int, digits: int, method: str) -> painleve.Values:
    beta = int(check_choice(beta, "beta", (1, 2, 4)))
    check_choice(method, "method", ("painleve", "fredholm"))
    digits = check_count(digits, "digits")
    if digits > _MAX_DIGITS:
        raise ValueError(f"digits must be at most {_MAX_DIGITS}, not {digits}")
    with mp.workdps(digits + 10):
        point = mp.convert(s)
    if not isinstance(point, mpf) or not _LOWEST <= point <= _HIGHEST:
        raise ValueError(
            f"s must be a real number in [{_LOWEST}, {_HIGHEST}], not {s!r}: "
            "beyond, use tracy_widom.logcdf or tracy_widom.logsf"
        )
    if method == "painleve":
        values = painleve.evaluate([point], beta, digits)[0]
    else:
        values = fredholm.evaluate(point, beta, digits)
    with mp.workdps(digits + 3):
        return painleve.Values(*(+value for value in values))
