"""Scores, loadings and overlaps of eigenvectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rmtest.graphics import style
from rmtest.graphics.spectra import total_variance
from rmtest.inference import SpikeResult, StabilityResult
from rmtest.tools.checks import check_count

_MOST_LANES = 6
_MOST_BARS = 600
_MOST_GROUPS = 24
_MOST_ANNOTATED = 10
_NAMED_A_LANE = 4


def plot_scores(
    result: Any, ax: Any = None, *, components: Sequence[int] | None = None, groups: Any = None
) -> Any:
    """The rows along two significant components, or along one against their order.

    Parameters
    ----------
    result : SpikeResult
        For complex data the real parts are drawn.
    ax : matplotlib Axes, optional
    components : one or two ints, optional
        Counting from 1. By default the first two.
    groups : array_like, optional
        A label for each row, which sets its marker. A Series is matched by its index.

    Examples
    --------
    >>> from rmtest import SpikeTest, graphics, simulate
    >>> result = SpikeTest(simulate.spiked(200, 20, [9, 5], rng=0), method="gaussian").fit()
    >>> plot_scores(result, graphics.detached_axes()).get_ylabel()
    'PC2 (...%)'
    """
    chosen = _chosen(result, "scores", components, 2, 2)
    if len(chosen) > 2:
        raise ValueError("components must name one or two components")
    scores = pd.DataFrame(result.scores)
    points = scores.to_numpy().real[:, chosen]
    codes, names = _group_codes(groups, result.scores)
    ax, labels = style.axes(ax), [_name(result, index) for index in chosen]
    x, y = points[:, 0], points[:, -1]
    if len(chosen) == 1:
        dated = isinstance(scores.index, pd.DatetimeIndex)
        x = scores.index if dated else np.arange(1, len(y) + 1)
        labels.insert(0, "Date" if dated else "Row")
    size = float(np.clip(70 / np.sqrt(len(y)), 1, 4.5))
    for code, (name, marker) in enumerate(zip(names, style.markers(), strict=False)):
        rows = codes == code
        ax.plot(x[rows], y[rows], ms=size, mew=0.7, label=name, rasterized=len(y) > 1000, **marker)
    ax.set(xlabel=labels[0], ylabel=labels[1])
    if groups is not None:
        lines = ax.lines[-len(names) :]
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "markerscale": 5 / size}
        style.legend(ax, handles=lines, labels=names, ncols=1 + len(names) // 15, **place)
    return ax


def plot_loadings(result: Any, ax: Any = None, *, components: Sequence[int] | None = None) -> Any:
    """The loadings of the components to keep, a row of bars for each.

    Each row has its own scale, so that a strong component does not flatten the rest. Where the
    variables are too many to name along the axis, each row names those with its largest loadings.
    With more than 600 of them, a bar spans the loadings of several neighbours.

    Parameters
    ----------
    result : SpikeResult
        For complex data the moduli are drawn.
    ax : matplotlib Axes, optional
    components : sequence of int, optional
        Counting from 1. By default the first six of those to keep.

    Examples
    --------
    >>> from rmtest import SpikeTest, graphics, io
    >>> ax = plot_loadings(SpikeTest(io.example().data).fit(), graphics.detached_axes())
    >>> ax.get_xticklabels()[0].get_text()
    'realgdp'
    """
    chosen = _chosen(result, "loadings", components, 1, _MOST_LANES)
    loadings = np.asarray(result.loadings)[:, chosen]
    loadings = np.abs(loadings) if np.iscomplexobj(loadings) else loadings
    ax, count, largest = style.axes(ax), len(loadings), np.abs(loadings).max(axis=0)
    starts = np.unique(np.linspace(0, count, _MOST_BARS, endpoint=False).astype(int))
    edges = np.r_[starts, count] + 0.5
    for lane, column in enumerate((0.47 * loadings / largest).T):
        for extreme, colour in [(np.maximum, style.ACCENT), (np.minimum, "#a8a8a8")]:
            bars = extreme(extreme.reduceat(column, starts), 0)
            if count <= style.MOST_LABELS:
                ax.bar(starts + 1, bars, bottom=-lane, color=colour)
            else:
                ax.stairs(bars - lane, edges, baseline=-lane, fill=True, color=colour)
        ax.axhline(-lane, color=style.INK, linewidth=0.6)
    lanes = [f"{_name(result, i)}\nup to {top:.2g}" for i, top in zip(chosen, largest, strict=True)]
    ax.set_yticks(-np.arange(len(chosen)), lanes, fontsize="small")
    ax.set(xlim=(0.3, count + 0.7), ylim=(0.45 - len(chosen), 0.55))
    ax.set_ylabel("Loading")
    if count <= style.MOST_LABELS and isinstance(result.loadings, pd.DataFrame):
        names = list(map(style.literal, result.loadings.index))
        ax.set_xticks(starts + 1, names, rotation=90, fontsize=min(9, 260 / count))
    else:
        ax.set_xlabel("Variable")
        style.whole_ticks(ax.xaxis)
    if count > style.MOST_LABELS:
        labels = getattr(result.loadings, "index", range(1, count + 1))
        for lane, column in enumerate(loadings.T):
            _name_largest(ax, -lane, column, labels, size=min(8, 36 / len(chosen)))
    return ax


def _name_largest(ax: Any, height: float, loadings: np.ndarray, labels: Any, size: float) -> None:
    """List a lane's largest loadings beside it, and mark their bars."""
    largest = np.argsort(-np.abs(loadings), kind="stable")[:_NAMED_A_LANE]
    lines = [f"{loadings[at]:+.2f}  {style.literal(labels[at])}" for at in largest]
    ax.text(
        1.02, height, "\n".join(lines), size=size, va="center", transform=ax.get_yaxis_transform()
    )
    tips = height + 0.47 * loadings[largest] / np.abs(loadings).max()
    ax.plot(largest + 1, tips, ".", color=style.INK, markersize=3)


def plot_overlaps(result: Any, ax: Any = None) -> Any:
    """The squared cosines between two samples' eigenvectors, from white at 0 to black at 1.

    Parameters
    ----------
    result : StabilityResult
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from rmtest import StabilityTest, graphics, simulate
    >>> data = simulate.spiked(400, 40, [10], rng=0)
    >>> ax = plot_overlaps(StabilityTest(data[:200], data[200:]).fit(), graphics.detached_axes())
    >>> ax.get_yticklabels()[0].get_text()
    '* 1'
    """
    style.require(result, StabilityResult)
    ax, overlaps = style.axes(ax), result.overlaps
    image = ax.imshow(overlaps, cmap="Greys", vmin=0, vmax=1, interpolation="none")
    ax.figure.colorbar(image, ax=ax, label="Squared cosine")
    if len(overlaps) <= _MOST_ANNOTATED:
        size = min(9, 65 / len(overlaps))
        for (row, column), value in np.ndenumerate(overlaps):
            colour = "white" if value > 0.55 else style.INK
            ax.text(column, row, f"{value:.2f}", ha="center", va="center", c=colour, size=size)
    persists = result.table["persists"]
    rows = style.name_rows(ax, [f"{'* ' * kept}{number}" for number, kept in persists.items()])
    step = 1 + len(rows) // 15
    ax.set_xticks(rows[::step], rows[::step] + 1)
    ax.set(xlabel="Component of the second sample", ylabel="Component of the first (* persists)")
    return ax


def _chosen(
    result: Any, part: str, components: Sequence[int] | None, least: int, most: int
) -> list[int]:
    style.require(result, SpikeResult)
    if getattr(result, part) is None:
        raise ValueError(f"this result has no {part}: test the data, not its matrix or eigenvalues")
    if not result.n_spikes:
        raise ValueError(f"no component is significant, so there are no {part} to plot")
    if components is None:
        return list(range(min(max(result.n_major, least), result.n_spikes, most)))
    chosen = [check_count(number, "components") - 1 for number in np.ravel(components).tolist()]
    if not chosen or max(chosen) >= result.n_spikes:
        raise ValueError(f"components must be among the significant ones, 1 to {result.n_spikes}")
    return chosen


def _name(result: SpikeResult, index: int) -> str:
    row = result.table.iloc[index]
    if result.family == "ordinal":
        return f"PC{index + 1} ({row['variance'] / result.nvars:.1%})"
    if result.matches_pca:
        return f"PC{index + 1} ({row['variance_share']:.1%})"
    return f"Tested PC{index + 1} ({row['variance'] / total_variance(result):.1%})"


def _group_codes(groups: Any, scores: Any) -> tuple[np.ndarray, list[str]]:
    if groups is None:
        return np.zeros(len(scores), int), [""]
    labelled = isinstance(groups, pd.Series) and isinstance(scores, pd.DataFrame)
    if labelled and not groups.index.equals(scores.index):
        if not (groups.index.is_unique and scores.index.isin(groups.index).all()):
            raise ValueError("the index of groups must name each row of the scores once")
        groups = groups.loc[scores.index]
    if np.shape(groups) != (len(scores),):
        raise ValueError(f"groups must have one label for each of the {len(scores)} rows used")
    codes, names = pd.factorize(pd.Series(groups), use_na_sentinel=False)
    if len(names) > _MOST_GROUPS:
        raise ValueError(
            f"groups has {len(names)} labels; at most {_MOST_GROUPS} can be told apart"
        )
    return codes, list(map(style.literal, names))
