"""The scores and loadings of the components to keep, as CSV or in PLINK's .eigenvec format."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from rmtest.inference.spikes.result import SpikeResult, component_names
from rmtest.tools.formatting import escape_csv

PARTS = {
    "scores": "write the rows' scores as CSV; for a .bed file, as PLINK's .eigenvec",
    "loadings": "write the variables' loadings as CSV",
}
#: How each begins, whatever its number of components.
OPENINGS = {
    "scores": r"(row(,PC\d+)*|FID\tIID(\tPC\d+)*)\n",
    "loadings": r"variable(,PC\d+)*\n",
}


def part_text(result: SpikeResult, part: str, path: Path, bed: Path | None) -> str:
    """The text of one of `PARTS`. People are named as in the .fam file beside `bed`."""
    if getattr(result, part) is None:
        raise ValueError(
            f"--{part} needs the {'rows' if part == 'scores' else 'rows or the matrix'}"
        )
    frame = pd.DataFrame(getattr(result, part)).iloc[:, : result.n_major]
    frame.columns = pd.Index(component_names(result.n_major))
    if part == "scores" and bed is not None and path.suffix.lower() != ".csv":
        return _eigenvec(frame, bed.with_suffix(".fam"))
    if part == "scores" and path.suffix.lower() == ".eigenvec":
        raise ValueError("a .eigenvec file names people, so it needs a .bed file: write a .csv")
    labels = (
        frame.index.astype(str).map(escape_csv).rename("row" if part == "scores" else "variable")
    )
    return frame.set_axis(labels).to_csv(lineterminator="\n")


def _eigenvec(scores: pd.DataFrame, fam: Path) -> str:
    """Columns of length 1, as PLINK's own are, under a header that PLINK 1.9 and 2 both read."""
    people = pd.read_csv(fam, sep=r"\s+", header=None, dtype=str, keep_default_na=False)[[0, 1]]
    people.columns = pd.Index(["FID", "IID"])
    people.index = people["IID"] if people["IID"].is_unique else people["FID"] + " " + people["IID"]
    unit = (scores / (scores**2).sum() ** 0.5).reindex(people.index)
    table = pd.concat([people, unit], axis=1)
    return table.to_csv(
        sep="\t", na_rep="NA", float_format="%.8g", index=False, lineterminator="\n"
    )
