"""What was found in the data and done about it, for the summary."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Treatment:
    """The steps that the robust method took.

    Attributes
    ----------
    ranked : bool
        Columns were replaced by normal scores; otherwise extreme cells were clipped.
    shared_scale : bool
        The rows were found to share a scale, and were normalised.
    memory_order : int or None
        The order of the filter, if neighbouring rows were found to depend on each other.
    fixed_row_sums : bool
        Every row had the same sum, which cost one dimension.
    linked_markers : bool
        The columns were treated as markers whose linkage is noise.
    n_repeats : int
        Rows left out because they repeat an earlier row exactly.
    """

    ranked: bool = False
    shared_scale: bool = False
    memory_order: int | None = None
    fixed_row_sums: bool = False
    linked_markers: bool = False
    n_repeats: int = 0

    def sentences(self) -> list[str]:
        """The steps in plain words."""
        if self.linked_markers:
            order = f", each filtered on up to {self.memory_order} before it" * bool(
                self.memory_order
            )
            return [
                "The columns were treated as linked markers in genome order. Linkage counts as "
                "noise, so the test is of structure among the rows, with markers "
                f"standardised{order}."
            ]
        said = []
        if self.memory_order is not None:
            said.append(
                "Neighbouring rows depend on each other, so each column was filtered by an "
                f"autoregression of order {self.memory_order}. If the rows are only sorted into "
                "small groups, set ordered=False (--unordered on the command line)."
            )
        if self.shared_scale:
            said.append(
                "There are signs that the cells of a row share a scale (common volatility or "
                "outlying rows), so the rows were normalised."
            )
        if not said:
            said.append("No memory and no shared row scale were found.")
        if self.n_repeats:
            said.append(
                f"{self.n_repeats:,} row(s) repeat an earlier row exactly, and were not counted."
            )
        if self.fixed_row_sums:
            said.append("Every row has the same sum; the correlation this forces is not counted.")
        said.append(
            "Each column was replaced by its normal scores, so units and tails do not matter."
            if self.ranked
            else "Each column was scaled by its own noise level, and extreme cells were clipped."
        )
        return said
