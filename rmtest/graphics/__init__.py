"""Plots of results, which read in greyscale. Each takes `ax` and returns it; none calls show.

They need matplotlib, which comes with the ``plot`` extra and is imported when one is drawn.
"""

from rmtest.graphics.bodies import plot_slice
from rmtest.graphics.components import plot_loadings, plot_overlaps, plot_scores
from rmtest.graphics.dispatch import plot_result
from rmtest.graphics.null import plot_null
from rmtest.graphics.regression import plot_ridge_trace
from rmtest.graphics.risk import plot_frontier, plot_q0
from rmtest.graphics.spectra import has_bulk, plot_qq, plot_scree, plot_spectrum
from rmtest.graphics.style import detached_axes

__all__ = [
    "detached_axes",
    "has_bulk",
    "plot_frontier",
    "plot_loadings",
    "plot_null",
    "plot_overlaps",
    "plot_q0",
    "plot_qq",
    "plot_result",
    "plot_ridge_trace",
    "plot_scores",
    "plot_scree",
    "plot_slice",
    "plot_spectrum",
]
