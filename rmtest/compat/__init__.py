"""Adapters to other libraries. Each imports its library when it is first used."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rmtest.compat._anndata import scanpy_pca

if TYPE_CHECKING:
    from rmtest.compat._skfolio import SkfolioCovariance

__all__ = ["SkfolioCovariance", "scanpy_pca"]


def __getattr__(name: str) -> Any:
    if name != "SkfolioCovariance":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rmtest.compat._skfolio import SkfolioCovariance

    return SkfolioCovariance
