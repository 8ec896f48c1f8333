"""The calibration studies' tables and heat map."""

import numpy as np
import pandas as pd

from rmtest.simulate import NULL_MODELS
from validation.calibration_runs import SHAPES, TESTS
from validation.common import RESULTS, markdown

INDEX = ["test", "model", "nobs", "nvars"]


def write(name, frame, digits=1):
    text = markdown(frame, digits) if len(frame) else "None.\n"
    (RESULTS / f"calibration_{name}.md").write_text(text)
    print(text, flush=True)


def rates(pvalues):
    """Rejections in percent."""
    return {"5%": 100 * (pvalues <= 0.05).mean(), "1%": 100 * (pvalues <= 0.01).mean()}


def size_rates(cells):
    rows = {(test, *cell): rates(frame[test]) for cell, frame in cells.items() for test in frame}
    return pd.DataFrame(rows).T.rename_axis(INDEX)


def passes(table):
    larger = table.index.get_level_values("nobs") > SHAPES[0][0]
    rounded = table.round(6)
    return (rounded["5%"] <= 7.5) & (rounded["1%"] <= 2.2) & ((rounded["5%"] >= 2.5) | ~larger)


def size(first, again, textbook):
    final = first.copy()
    for (_, *cell), frame in again.items():
        for test in frame:
            final.loc[(test, *cell), :] = pd.Series(rates(frame[test]))
    by_test = final.assign(ok=passes(final), rerun=~passes(first)).groupby("test", sort=False)
    larger = final[final.index.get_level_values("nobs") > SHAPES[0][0]].groupby("test")
    summary = {
        "Cells": by_test.size(),
        "Pass": by_test["ok"].sum(),
        "Rerun": by_test["rerun"].sum(),
        "Mean at 5%": by_test["5%"].mean(),
        "Highest at 5%": by_test["5%"].max(),
        "Lowest at 5%, larger shapes": larger["5%"].min(),
        "Highest at 1%": by_test["1%"].max(),
    }
    write("size", pd.DataFrame(summary).loc[list(TESTS)].rename_axis("Default of"))
    reruns = first[~passes(first)].join(final, lsuffix=" first", rsuffix=" final")
    write("reruns", reruns.assign(result=np.where(passes(final)[reruns.index], "pass", "**miss**")))
    heat_map(pd.concat([final, size_rates(textbook)])["5%"])


def heat_map(table):
    from matplotlib.colors import BoundaryNorm, ListedColormap
    from matplotlib.figure import Figure

    names = list(table.index.unique("test"))
    names = [*TESTS, *(name for name in names if name not in TESTS)]
    figure = Figure(figsize=(13, 7), layout="constrained")
    colours = ListedColormap(["#c6dbef", "#ffffff", "#fdd49e", "#ef6548", "#7f0000"])
    colours.set_bad("#dddddd")
    norm = BoundaryNorm([0, 2.5, 7.5001, 15, 50, 100.1], colours.N)
    for name, ax in zip(names, figure.subplots(1, len(names), sharey=True), strict=True):
        grid = table[name].unstack(["nobs", "nvars"]).reindex(list(NULL_MODELS))[SHAPES]
        image = ax.imshow(grid, colours, norm, aspect="auto")
        for (row, column), rate in np.ndenumerate(grid.to_numpy()):
            text = "" if np.isnan(rate) else f"{rate:.1f}" if rate < 10 else f"{rate:.0f}"
            colour = "white" if rate >= 50 else "black"
            ax.text(column, row, text, ha="center", va="center", size=8, color=colour)
        kind = "default" if name in TESTS else "textbook"
        ax.set_title(f"{kind}\n{name}".replace(", ", ",\n"), size=9)
        ax.set_xticks(range(len(SHAPES)), [f"{n} x {p}" for n, p in SHAPES], rotation=90, size=8)
        ax.set_yticks(range(len(grid)), grid.index, size=9)
    label = "true nulls rejected at the 5% level (%); grey where the null is false"
    figure.colorbar(image, ax=figure.axes, label=label, ticks=[0, 2.5, 7.5, 15, 50, 100], pad=0.01)
    figure.savefig(RESULTS / "calibration_size.png", dpi=100)


def large(cells):
    table = size_rates(cells).droplevel(["nobs", "nvars"]).unstack("test")
    table.columns = [f"{test}, at {level}" for level, test in table.columns]
    write("large", table.rename_axis("Null"))


def unlisted(cells):
    table = size_rates(cells)["5%"].map("{:.1f}".format).unstack("test")
    pairs = (table["Tracy-Widom"] + " / " + table["Independence"]).unstack(["nobs", "nvars"])[
        SHAPES
    ]
    write("unlisted", pairs.set_axis([f"{n} x {p}" for n, p in SHAPES], axis=1).rename_axis("Null"))


def methods(cells):
    rows = {name: rates(frame["pvalue"]) for (name,), frame in cells.items()}
    write("methods", pd.DataFrame(rows).T.add_prefix("At ").rename_axis("Method and data"))


def power(spikes, others):
    table = pd.DataFrame({cell: 100 * (frame <= 0.05).mean() for cell, frame in spikes.items()}).T
    table["kept"] = 100 * table["default"] / table["benchmark"]
    table.index = pd.MultiIndex.from_tuples([(kind, f"{1 + s:g}") for kind, s in table.index])
    write("power", table.rename(columns=str.capitalize).rename_axis(["Component", "Eigenvalue"]))
    rows = {}
    for (name,), frame in others.items():
        found = 100 * (frame <= 0.05).mean()
        textbook = ", ".join(f"{method} {rate:.0f}" for method, rate in found.iloc[1:].items())
        rows[name] = {"Default": found["robust"], "Textbook": textbook}
    write("other_power", pd.DataFrame(rows).T.rename_axis("Test and alternative"), 0)


def counting(cells):
    rows = {
        noise: {
            "Exactly three": (frame["count"] == 3).mean(),
            "Too many": (frame["count"] > 3).mean(),
            **{f"Interval {k} covers": frame[f"covers {k}"].mean() for k in (1, 2, 3)},
            "Parallel analysis: three": (frame["parallel"] == 3).mean(),
        }
        for (noise,), frame in cells.items()
    }
    write("counting", 100 * pd.DataFrame(rows).T.rename_axis("Noise"))
