"""What was found in the data and done about it, for the summary and the methods sentence."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from rmtest.tools.matrix import name_some


@dataclass(frozen=True)
class Treatment:
    """The steps that the robust method took.

    Attributes
    ----------
    rows_weighted : bool
        The rows were weighted by their noise level. `MarchenkoPasturTest` leaves them as they are.
    shared_scale : bool
        The rows differ in volatility, so that their weights differ by more than chance.
    memory_order : int or None
        The order of the prewhitening autoregression, if the rows are serially dependent.
    fixed_row_sums : bool
        The rows were centred or have one sum, which cost one dimension.
    computed_columns : tuple
        The labels of the columns that were set aside, because they are computed from others.
    linked_markers : bool
        The columns were treated as markers whose linkage is noise.
    n_repeats : int
        Rows left out because they repeat an earlier row exactly.
    n_groups : int
        The groups that were declared, or 0.
    stride : int
        Above 1 if the rows overlap, as moving sums do, so that only one row in so many was tested.
    differenced : bool
        Each row's change from the one before was tested, because the series wander.
    trending_columns : tuple
        The labels of the columns with a trend or a cycle of their own. The null draws keep it,
        unless the rows were `differenced` for their sake.
    slow_components : bool
        Neighbouring rows are alike along the leading components alone, which counts as structure.
    """

    rows_weighted: bool = True
    shared_scale: bool = False
    memory_order: int | None = None
    fixed_row_sums: bool = False
    computed_columns: tuple[Any, ...] = ()
    linked_markers: bool = False
    n_repeats: int = 0
    n_groups: int = 0
    stride: int = 1
    differenced: bool = False
    trending_columns: tuple[Any, ...] = ()
    slow_components: bool = False

    @property
    def serially_dependent(self) -> bool:
        """Whether the rows were prewhitened, thinned or differenced."""
        return self.memory_order is not None or self.stride > 1 or self.differenced

    def clauses(self) -> list[str]:
        """The steps in their order, as parts of a sentence."""
        said = []
        if self.n_repeats:
            said.append(f"{self.n_repeats:,} row(s) that repeat an earlier row were left out")
        if self.computed_columns:
            names = name_some(self.computed_columns)
            said.append(f"column(s) computed from the others ({names}) were set aside")
        if self.fixed_row_sums:
            said.append("the correlation that the rows' fixed sum forces was allowed for")
        if self.n_groups:
            said.append(f"any dependence within each of {self.n_groups:,} groups was allowed for")
        if self.linked_markers:
            said.append(
                "the columns were treated as markers in genome order, whose linkage is noise"
            )
        if self.stride > 1:
            said.append(f"one row in {self.stride} was tested, because neighbouring ones overlap")
        trending = name_some(self.trending_columns)
        if self.differenced:
            series = f"some columns ({trending})" if self.trending_columns else "the series"
            said.append(f"the rows were differenced, because {series} wander as random walks do")
        if self.memory_order is not None:
            subject = "linkage" if self.linked_markers else "serial dependence"
            said.append(
                f"{subject} was removed by prewhitening with an autoregression of order "
                f"{self.memory_order}"
            )
        if self.trending_columns and not self.differenced:
            said.append(f"trends or cycles in single columns ({trending}) were treated as noise")
        scaled = "rows and columns were" if self.rows_weighted else "columns were"
        return [*said, f"{scaled} scaled by their noise levels, with extreme values winsorised"]

    def sentences(self) -> list[str]:
        """The steps and the findings, in plain words."""
        said = [f"{clause[0].upper()}{clause[1:]}." for clause in self.clauses()]
        if self.shared_scale and not self.linked_markers:
            said.append("The rows differ in scale: common volatility, or outlying rows.")
        if self.slow_components:
            said.append(
                "Neighbouring rows are alike along the leading components, as with sorted groups "
                "or a shared trend. That counts as structure. If it is noise, pass the groups as "
                "groups= (--groups) or the trend as exog= (--exog)."
            )
        return said
