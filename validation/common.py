"""Where the studies keep their work, and how they write their tables."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "docs" / "results"
CACHE = ROOT / "validation" / "cache"


def markdown(frame, digits=3):
    """A table with the index as its first columns."""
    frame = frame.map(lambda cell: f"{cell:.{digits}f}" if isinstance(cell, float) else cell)
    frame = frame.reset_index()
    rows = [frame.columns, ["---"] * frame.shape[1], *frame.astype(str).to_numpy()]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)
