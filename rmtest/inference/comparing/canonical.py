"""The count of canonical correlations between two sets of variables."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from rmtest.inference.base import GAUSSIAN_ROWS, RowsTest
from rmtest.inference.calibration import SMALLEST_PVALUE, Calibrated
from rmtest.inference.comparing.pairwise import pairwise_steps
from rmtest.inference.comparing.roots import Roots
from rmtest.inference.comparing.rows import Rows, is_persistent, normalised_rows, plain_rows
from rmtest.inference.comparing.tables import Joined, as_table, labelled, require_support
from rmtest.inference.comparing.trends import differenced_rows, need_differences
from rmtest.inference.noise import Treatment, constants
from rmtest.inference.result import OWN, HypothesisResult, calibrated_fields
from rmtest.spectrum.known import aligned_rows, split_named
from rmtest.spectrum.models import canonical_sets
from rmtest.tools.checks import check_between
from rmtest.tools.formatting import format_pvalue
from rmtest.tools.matrix import LabelledMatrix, read_only

_SETS = ("first", "second")
# Dependence matters only if both sets have it, so each may be suspected freely.
_SUSPECTED = 0.15


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CanonicalCorrelationResult(HypothesisResult):
    """The result of `CanonicalCorrelationTest`. `statistic` and `pvalue` are the first pair's.

    Attributes
    ----------
    n_correlations : int
        How many canonical correlations are real.
    table : DataFrame
        A row for each of them, and for the next. `correlation` is the ordinary one, `statistic`
        the square of the one that was tested, and `debiased` an estimate of the population's.
    correlations : ndarray
        All the ordinary canonical correlations.
    first_weights, second_weights : ndarray or DataFrame
        A column for each real pair. They take a set's centred variables, in their own units, to a
        variate of variance 1.
    alpha : float
    treatment : Treatment or None
        What the robust method found and did.
    """

    title: ClassVar[str] = "Canonical correlation test"
    statistic_name: ClassVar[str] = "squared correlation"

    n_correlations: int
    table: pd.DataFrame
    correlations: np.ndarray
    first_weights: Any
    second_weights: Any
    alpha: float
    treatment: Treatment | None = None

    def to_frame(self) -> pd.DataFrame:
        """A copy of `table`."""
        return self.table.copy()

    def methods_sentence(self) -> str:
        """Text for a paper: the procedure and whose it is, and the count."""
        return (
            f"We counted the canonical correlations with {self._method_phrase()}. Testing each in "
            f"turn at level {self.alpha:g} gave {self.n_correlations} (for the first, "
            f"{self._pvalue_phrase()}). {self._procedure(self.null_law)}"
        )

    def _lead(self) -> dict[str, Any]:
        return {"Real correlations": self.n_correlations}

    def _facts(self) -> dict[str, Any]:
        return {"Level": self.alpha, "Null distribution": self.null_law}

    def _tables(self) -> dict[str, pd.DataFrame]:
        table = self.table
        pvalues = table[["pvalue", "pvalue_is_bound", "log_pvalue"]].itertuples(index=False)
        shown = {
            "Correlation": table["correlation"],
            "Debiased": table["debiased"],
            "Statistic": table["statistic"],
            "5% point": table["critical_value"],
            "p-value": [format_pvalue(*row) for row in pvalues],
        }
        return {"": pd.DataFrame(shown).rename_axis("Pair")}


@dataclass(frozen=True, eq=False, repr=False)
class CanonicalCorrelationTest(RowsTest):
    """Are two sets of variables related, and in how many ways?

    For k = 0, 1, ... the null hypothesis is that at most k canonical correlations differ from 0,
    and the alternative is that more do. The variables within a set may be correlated in any way.

    Parameters
    ----------
    first, second : array_like, DataFrame or Dask array
        Two sets of variables on the same rows, which are matched by label if both have labels.
        Together they must have fewer variables than rows. Or pass a statsmodels `CanCorr` alone.
    method : {"robust", "gaussian"}
        "robust" allows heavy tails, common volatility and serial dependence. "gaussian" is the
        sequence of Roy's tests, of which the first is exact for independent Gaussian rows.
    alpha : float
        The level of each step.
    {shared options}

    References
    ----------
    Johnstone (2008), Multivariate analysis and Jacobi ensembles, Ann. Statist. 36, for the largest
    root. Bao, Hu, Pan and Zhou (2019), Canonical correlation coefficients of high-dimensional
    Gaussian vectors: finite rank case, Ann. Statist. 47, for the bias.

    Examples
    --------
    >>> import numpy as np
    >>> from rmtest import CanonicalCorrelationTest
    >>> first, second = np.random.default_rng(0).standard_t(5, size=(2, 300, 20))
    >>> second[:, :2] += first[:, :2]
    >>> CanonicalCorrelationTest(first, second).fit().n_correlations
    2
    """

    first: Any
    second: Any = None
    alpha: float = field(default=0.05, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between(self.alpha, "alpha", SMALLEST_PVALUE, 1)

    def fit(self) -> CanonicalCorrelationResult:
        """Count the correlations."""
        first, second, joined = self._joined()
        sample, given = joined.sample, joined.sample.columns
        split = int((given.get_level_values(0) == _SETS[0]).sum())
        sets = slice(split), slice(split, None)
        if not 0 < split < len(given):
            require_support((split, len(given) - split), sample.dof, _SETS)
        rows = plain_rows(joined.values, sample.design)
        roots = ordinary = _roots(rows, sets)
        step: Callable[[int], Calibrated] = roots.exact
        if self.method == "robust":
            values, design = joined.values, sample.design
            rows = normalised_rows(values, design, sample.groups, self.ordered, sets)
            # Sorted groups wander too, but are not found to be serially dependent.
            if rows.serial and need_differences(values, design, sets):
                rows = differenced_rows(values, design, sets)
            rows = rows.weighted_by(sets[2 * split < len(given)]).centred()
            roots = _roots(rows, sets)
            step = self._flips(rows, roots, sets)
        outcomes = _steps(step, roots, self.alpha, bool(rows.observed.all()))
        count = sum(outcome.pvalue <= self.alpha for outcome in outcomes)
        weights = [
            _weights(roots.weights[at][:, :count], rows, joined.values, sets[at]) for at in (0, 1)
        ]
        # A pair's sign is free, so the first set's largest weight is made positive.
        standard = weights[0] * sample.sd[sets[0], None]
        signs = np.sign(standard[np.abs(standard).argmax(axis=0), np.arange(count)]).conj()
        names = [f"CC{number}" for number in range(1, count + 1)]
        first_weights, second_weights = (
            labelled(each * signs, given[part].get_level_values(1), names, table.labelled)
            for each, part, table in zip(weights, sets, (first, second), strict=True)
        )
        treatment = rows.treatment if self.method == "robust" else None
        notes = [f"The sets have {split:,} and {len(given) - split:,} variables."]
        return CanonicalCorrelationResult(
            method=self.method,
            reference=OWN if treatment else "Roy 1953",
            null_hypothesis="there are at most k canonical correlations, for k = 0, 1, ...",
            alternative="more than k",
            n_correlations=count,
            table=_table(outcomes, ordinary, roots, count),
            correlations=read_only(np.sqrt(ordinary.values)),
            first_weights=first_weights,
            second_weights=second_weights,
            alpha=self.alpha,
            treatment=treatment,
            **calibrated_fields(outcomes[0]),
            **joined.fields(notes if treatment else [*notes, GAUSSIAN_ROWS], treatment),
        )

    def _joined(self) -> tuple[LabelledMatrix, LabelledMatrix, Joined]:
        given = canonical_sets(self.first, self.second)
        data, exog, groups = split_named(given[0], self.exog, self.groups)
        first, second = as_table(data, "first"), as_table(given[1], "second")
        frame = pd.DataFrame(second.values, second.rows)
        frame = aligned_rows(
            frame if second.labelled else second.values, first.rows, first.labelled, "second"
        )
        if len(second.rows) != len(first.rows):
            raise ValueError(
                f"first has {len(first.rows):,} rows and second has {len(second.rows):,}: keep "
                "the rows that both have"
            )
        columns = [
            (name, x) for name, t in zip(_SETS, (first, second), strict=True) for x in t.columns
        ]
        table = replace(
            first,
            values=np.hstack([first.values, frame.to_numpy()]),
            columns=pd.MultiIndex.from_tuples(columns),
        )
        return first, second, Joined.of(table, self.missing, exog, groups, "the data")

    def _flips(
        self, rows: Rows, roots: Roots, sets: tuple[slice, slice]
    ) -> Callable[[int], Calibrated]:
        dependent = rows.serial or (
            self.ordered and all(is_persistent(rows.values[:, part], _SUSPECTED) for part in sets)
        )
        runs, resampling = rows.runs(dependent), self._resampling()
        later, source = replace(resampling, most_draws=constants.LATER_DRAWS), rows.describe(runs)
        pairwise = None if rows.observed.all() else pairwise_steps(rows, sets, runs, later)

        def step(count: int) -> Calibrated:
            filled = roots.flipped(count, runs, source, later if count else resampling)
            if not count or pairwise is None:
                return filled
            # The two ways with missing cells err in different tables, so both must reject.
            other = pairwise(count)
            if other.log_pvalue <= filled.log_pvalue:
                return filled
            other = other.like(*filled.isf(np.array([0.5, 0.05])))
            return other.on_scale(lambda root: np.clip(root, 0, 1))

        return step


def _roots(rows: Rows, sets: tuple[slice, slice]) -> Roots:
    roots = Roots.of(rows.filled(sets[0]), rows.filled(sets[1]), rows.design)
    require_support(roots.ranks, roots.dof, _SETS)
    return roots


def _steps(
    step: Callable[[int], Calibrated], roots: Roots, alpha: float, complete: bool
) -> list[Calibrated]:
    """Each step has a smaller null than the last, so a root far beyond that one needs none."""
    outcomes = [last := step(0)]
    for count, root in enumerate(roots.values[1:], 1):
        if outcomes[-1].pvalue > alpha:
            break
        if complete and last.is_bound and root > last.isf(np.array([SMALLEST_PVALUE]))[0]:
            outcomes.append(replace(last, statistic=float(root)))
        else:
            outcomes.append(last := step(count))
    return outcomes


def _weights(weights: np.ndarray, rows: Rows, values: np.ndarray, part: slice) -> np.ndarray:
    """Weights on the normalised columns, as weights on the given ones."""
    weights, given = weights / rows.units[part, None], values[:, part]
    variates = np.nan_to_num(given - np.nanmean(given, axis=0)) @ weights
    return weights / variates.std(axis=0, ddof=1)


def _debiased(roots: Roots, count: int) -> np.ndarray:
    """Invert root = (r (1 - a) + a) (r (1 - b) + b) / r, for the squared correlation r.

    Here a and b are each set's remaining variables over the degrees of freedom.
    """
    a, b = (np.array(roots.ranks) - count) / roots.dof
    square, linear = (1 - a) * (1 - b), roots.values[:count] - a * (1 - b) - b * (1 - a)
    solved = (linear + np.sqrt(np.maximum(linear**2 - 4 * square * a * b, 0))) / (2 * square)
    return np.sqrt(
        np.clip(solved, math.sqrt(a * b / square), None).clip(None, roots.values[:count])
    )


def _table(outcomes: list[Calibrated], ordinary: Roots, roots: Roots, count: int) -> pd.DataFrame:
    def padded(column: np.ndarray) -> np.ndarray:
        return np.r_[column, np.full(len(outcomes), np.nan)][: len(outcomes)]

    columns = {
        "correlation": padded(np.sqrt(ordinary.values)),
        "debiased": padded(_debiased(roots, count)),
        "statistic": [outcome.statistic for outcome in outcomes],
        "critical_value": [float(outcome.isf(np.array([0.05]))[0]) for outcome in outcomes],
        "pvalue": [outcome.pvalue for outcome in outcomes],
        "log_pvalue": [outcome.log_pvalue for outcome in outcomes],
        "pvalue_is_bound": [outcome.is_bound for outcome in outcomes],
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(outcomes) + 1, name="pair"))
