"""A slice through a voting body."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from rmtest.graphics import style
from rmtest.robust import VotingBody


def plot_slice(body: Any, ax: Any = None, *, data: Any = None, plane: Any = (0, 1)) -> Any:
    """The weights in a plane that give a variance of at most 1, beside the sample's ellipse.

    Wild rows raise the sample variance, so they shrink the ellipse and leave the body as it was.

    Parameters
    ----------
    body : fitted SlabBody or EllipsoidBody
    ax : matplotlib Axes, optional
    data : array_like or DataFrame, optional
        The rows for the sample ellipse. The body does not keep them, so without them it is
        drawn alone.
    plane : pair of column labels, of positions from 0, or of direction vectors

    Examples
    --------
    >>> from rmtest import graphics, robust
    >>> data = np.random.default_rng(0).standard_t(3, size=(2000, 5))
    >>> ax = plot_slice(robust.SlabBody().fit(data), graphics.detached_axes(), data=data)
    >>> ax.get_xlabel()
    'Weight on column 0'
    """
    style.require(body, VotingBody)
    basis, names = _basis(body, plane)
    lengths = body.norm(basis)
    if not lengths.all() or np.linalg.matrix_rank(basis / lengths[:, None]) < 2:
        raise ValueError("plane must be two different directions along which the data varies")
    angles = np.linspace(0, 2 * np.pi, 721)
    # Spread in standard deviations, so that mixed units leave no side of the curve bare.
    weights = np.column_stack([np.cos(angles), np.sin(angles)]) / lengths
    ellipse = None
    if data is not None:
        covariance = np.cov(body._as_rows(data, "data") @ basis.T, rowvar=False)
        ellipse = _boundary(
            weights, np.sqrt(np.abs(np.sum(weights @ covariance * weights, axis=1)))
        )
    ax, name = style.axes(ax), type(body).__name__.replace("Body", " body")
    outline = _boundary(weights, body.norm(weights @ basis))
    ax.fill(*outline, facecolor=style.SHADE, edgecolor=style.ACCENT, linewidth=1.5, label=name)
    if ellipse is not None:
        ax.plot(*ellipse, color=style.INK, linestyle="--", label="Sample ellipse")
    if 0.25 < lengths[0] / lengths[1] < 4:
        ax.set_aspect("equal", adjustable="datalim")
    ax.set(xlabel=f"Weight on {names[0]}", ylabel=f"Weight on {names[1]}")
    style.legend_above(ax)
    return ax


def _boundary(weights: np.ndarray, norms: np.ndarray) -> np.ndarray:
    """The points of norm 1. Along a direction with no variance there is none."""
    return (weights / np.where(norms > 1e-6 * norms.max(), norms, np.nan)[:, None]).T


def _basis(body: VotingBody, plane: Any) -> tuple[np.ndarray, list[str]]:
    body._require_fitted()
    if np.ndim(plane) == 0 or len(plane) != 2:
        raise ValueError("plane must be two columns or two direction vectors")
    if np.ndim(plane) == 2:
        return body._as_rows(plane, "plane"), ["direction 1", "direction 2"]
    count, labelled = body.n_features_in_, body._columns is not None
    columns = list(pd.RangeIndex(count) if body._columns is None else body._columns)
    basis, names = np.zeros((2, count)), []
    for row, item in zip(basis, plane, strict=True):
        if item not in columns and item not in range(count):
            raise ValueError(f"plane names {item!r}, which is not one of the {count} columns")
        position = columns.index(item) if item in columns else int(item)
        row[position] = 1
        names.append(style.literal(columns[position]) if labelled else f"column {position}")
    return basis, names
