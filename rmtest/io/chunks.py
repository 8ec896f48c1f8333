"""Build a Dask array from pieces that are read on demand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

CHUNK_BYTES = 30_000_000


def lines_per_chunk(length: int) -> int:
    """How many rows or columns of `length` floats make a chunk."""
    return max(1, CHUNK_BYTES // (8 * length))


def stack_chunks(
    read: Callable[..., np.ndarray],
    pieces: Sequence[tuple[tuple[Any, ...], tuple[int, int]]],
    axis: int,
) -> Any:
    """Join ``read(*arguments)`` along `axis`, for each piece's arguments and shape."""
    import dask.array
    from dask.delayed import delayed

    meta = np.empty((0, 0))
    blocks = [
        dask.array.from_delayed(delayed(read)(*arguments), shape, meta=meta)
        for arguments, shape in pieces
    ]
    return dask.array.concatenate(blocks, axis=axis)
