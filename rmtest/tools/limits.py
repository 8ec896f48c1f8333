"""The size limit: a square matrix that cannot fit in memory is refused before it is built."""

from __future__ import annotations

import os

# The matrix, its eigenvectors and LAPACK's workspace.
_COPIES = 4
_ASSUMED_MEMORY = 64 * 2**30


def physical_memory() -> int:
    """Bytes of memory on this machine; 64 GiB where the system does not say."""
    if not hasattr(os, "sysconf"):
        return _ASSUMED_MEMORY
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def require_square_fits(side: int, itemsize: int = 8) -> None:
    """Raise MemoryError if the eigenproblem of a `side` x `side` matrix cannot fit in memory."""
    needed, available = _COPIES * itemsize * int(side) ** 2, physical_memory()
    if needed > available:
        raise MemoryError(
            f"this needs the eigenvalues of a {side:,} x {side:,} matrix, which takes about "
            f"{needed / 2**30:,.0f} GiB; this machine has {available / 2**30:,.0f} GiB. "
            "Use fewer variables or rows, or a machine with more memory"
        )
