"""The options that the tests share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import wraps
from typing import Any, ClassVar

import pandas as pd

from rmtest.inference.calibration import Resampling
from rmtest.inference.noise import Assumptions, NoiseModel, Treatment
from rmtest.inference.noise.markers import looks_like_linked_markers
from rmtest.spectrum import Spectrum
from rmtest.spectrum.sample import MISSING, Sample
from rmtest.spectrum.spectrum import as_spectrum
from rmtest.tools.checks import DEFAULT_SEED, Seed, check_between, check_choice, check_flag
from rmtest.tools.progress import working

GAUSSIAN_ROWS = (
    "This method assumes independent Gaussian rows. Heavy tails, outlying rows or serial "
    "dependence would make its p-value too small."
)
EQUAL_VARIANCES = "It also assumes that the variables have equal noise variances."
NO_ROWS = "Without the rows, the robust method cannot run: pass the data if you have it."

SHARED_OPTIONS = """exog : array_like, optional
        Covariates to regress out of every column, besides the mean. Text and categories become
        dummies. With a DataFrame, this and `groups` may be names of its columns.
    groups : array_like, optional
        For "robust": a label for each row, such as a school or a family. Rows with the same label
        may depend on each other in any way, and the groups are independent.
    missing : {"observed", "drop", "raise"}
        Use every observed cell, keep complete rows only, or refuse missing cells.
    ordered : bool
        False says that the order of the rows means nothing, so that they are not prewhitened.
    n_resamples : int, optional
        Draws from a simulated null distribution. By default there are 8 to 999, as many as the
        p-value needs.
    rng : int or Generator
        The default is a fixed seed, so the same call gives the same result.
    n_jobs : int, optional
        joblib workers for the draws. The result is the same for any number.
    progress : bool
        Say on standard error what is being done, in a fit of more than a second or so."""


def _with_progress(fit: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @wraps(fit)
    def shown(test: Any) -> Any:
        with working(type(test).__name__, shown=test.progress):
            return fit(test)

    return shown


@dataclass(frozen=True, eq=False, repr=False)
class SeededTest:
    """A test that may simulate its null distribution. Nothing is computed until `fit`."""

    _: KW_ONLY
    n_resamples: int | None = None
    rng: Seed = DEFAULT_SEED
    n_jobs: int | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        self._resampling()
        check_flag(self.progress, "progress")

    def __init_subclass__(cls) -> None:
        if cls.__doc__:
            cls.__doc__ = cls.__doc__.replace("{shared options}", SHARED_OPTIONS)
        # Every test's fit shows progress, with no line for it in each.
        if "fit" in vars(cls):
            cls.fit = _with_progress(cls.fit)  # type: ignore[attr-defined]

    def _resampling(self) -> Resampling:
        return Resampling(self.n_resamples, self.rng, self.n_jobs)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RowsTest(SeededTest):
    """A test with several methods, of rows about which something may be known."""

    methods: ClassVar[tuple[str, ...]] = ("robust", "gaussian")

    method: str = "robust"
    exog: Any = None
    groups: Any = None
    missing: str = "observed"
    ordered: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice(self.method, "method", self.methods)
        check_choice(self.missing, "missing", MISSING)
        check_flag(self.ordered, "ordered")
        self._only_for("groups", "robust")

    def fit(self) -> Any:
        """Run the test."""
        raise NotImplementedError

    def _only_for(self, option: str, *methods: str) -> None:
        """Refuse an option that the chosen method would ignore."""
        if getattr(self, option) is not None and self.method not in methods:
            listed = " or ".join(f'"{method}"' for method in methods)
            raise ValueError(f"{option} applies only to method={listed}, not {self.method!r}")


@dataclass(frozen=True, eq=False, repr=False)
class DataTest(RowsTest):
    """A test of one table."""

    data: Any

    def _spectrum(self) -> Spectrum:
        return as_spectrum(self.data, self.missing, self.exog, self.groups)

    def _if_only_sorted(
        self, spectrum: Spectrum, treatment: Treatment, **options: Any
    ) -> list[str]:
        """The other answer, for rows whose serial dependence could be that of sorted groups."""
        dated = isinstance(require_rows(spectrum, "robust").rows, pd.DatetimeIndex | pd.PeriodIndex)
        dependent = treatment.serially_dependent or treatment.trending_columns
        if not dependent or treatment.linked_markers or dated:
            return []
        other = replace(self, data=spectrum, exog=None, groups=None, ordered=False, **options).fit()
        return [
            "Rows sorted into small groups look like serial dependence too. If they are, and the "
            f"groups' differences count as structure, the answer is {other._answer()}: set "
            "ordered=False (--unordered). If those differences are noise, pass groups= (--groups)."
        ]

    def _check_variance_options(self, standardize: bool | None, sigma2: float | None) -> None:
        self._only_for("sigma2", "gaussian")
        if sigma2 is not None:
            check_between(sigma2, "sigma2")
        if standardize is None:
            return
        if check_flag(standardize, "standardize") and sigma2 is not None:
            raise ValueError(
                "sigma2 has no meaning for a correlation matrix: drop it or standardize"
            )
        if not standardize:
            self._only_for("standardize", "gaussian", "onatski", "patterson")


def component_model(spectrum: Spectrum, ordered: bool, linked_markers: bool | None) -> NoiseModel:
    """The model in which the robust method looks for common components."""
    sample = require_rows(spectrum, "robust")
    if linked_markers is None:
        linked_markers = spectrum.cached("linked", lambda: looks_like_linked_markers(sample))
    return NoiseModel.of(
        spectrum, Assumptions(ordered, check_flag(linked_markers, "linked_markers"))
    )


def require_rows(spectrum: Spectrum, method: str) -> Sample:
    """The spectrum's rows, which `method` cannot do without."""
    if spectrum.sample is None:
        raise ValueError(
            f"method={method!r} needs the rows of the data, and this spectrum has none: pass the "
            "data, or use the default method"
        )
    return spectrum.sample


def require_dof(spectrum: Spectrum, purpose: str) -> int:
    """The spectrum's degrees of freedom, which `purpose` cannot do without."""
    if spectrum.dof is None:
        raise ValueError(f"{purpose} needs the sample size: give nobs to Spectrum.from_eigenvalues")
    return spectrum.dof


def require_whole(spectrum: Spectrum, purpose: str) -> int:
    """The degrees of freedom, for a `purpose` that needs every eigenvalue."""
    if spectrum.is_cut_short:
        raise ValueError(f"{purpose} needs all the eigenvalues, and this list is cut short")
    return require_dof(spectrum, purpose)
