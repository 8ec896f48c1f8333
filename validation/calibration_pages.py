"""The calibration studies' tables."""

import pandas as pd

from rmtest.simulate import TRAITS
from validation.common import RESULTS, markdown

TESTS = [
    "SpikeTest",
    "TracyWidomTest",
    "IndependenceTest",
    "SphericityTest",
    "MarchenkoPasturTest",
    "StabilityTest",
]
BANDS = {"up to 3,000 cells": 3e3, "to 30,000": 3e4, "to 300,000": 3e5, "to a million": 1e6}


def write(name, frame, digits=1):
    text = markdown(frame, digits) if len(frame) else "None.\n"
    (RESULTS / f"calibration_{name}.md").write_text(text)
    print(text, flush=True)


def rates(pvalues):
    """Rejections in percent."""
    return {"5%": 100 * (pvalues <= 0.05).mean(), "1%": 100 * (pvalues <= 0.01).mean()}


def size(runs):
    for name, text in zip(("size", "traits"), size_tables(runs, TESTS, {}), strict=True):
        (RESULTS / f"calibration_{name}.md").write_text(text)
        print(text, flush=True)


def size_tables(runs, tests, more_traits):
    """The pooled rates, and those of each trait and band of size. A miss is in bold."""
    band = pd.cut(runs["nobs"] * runs["nvars"], [0, *BANDS.values()], labels=list(BANDS))
    runs = runs.assign(size=band)
    pooled = {f"`{test}`": pooled_rates(runs[test].dropna()) for test in tests}
    errors = runs["error"].count() if "error" in runs else 0
    page = markdown(pd.DataFrame(pooled).T.rename_axis("Default of"))
    page += f"\n{errors} of the {len(runs):,} tables ended in an error and gave no p-value.\n"
    by_trait = {
        (trait, value): {
            test.removesuffix("Test"): trait_rate(part[test].dropna()) for test in tests
        }
        for trait, values in (TRAITS | more_traits | {"size": BANDS}).items()
        for value in values
        if len(part := runs[runs[trait] == value])
    }
    return page, markdown(pd.DataFrame(by_trait).T.rename_axis(["Trait", "Value"]))


def pooled_rates(pvalues):
    at = {level: 100 * (pvalues <= level).mean() for level in (0.05, 0.01, 0.001)}
    tiny = int((pvalues < 1e-7).sum())
    return {
        "Runs": f"{len(pvalues):,}",
        "At 5%": marked(f"{at[0.05]:.1f}", 4 <= at[0.05] <= 6),
        "At 1%": marked(f"{at[0.01]:.2f}", at[0.01] <= 1.5),
        "At 0.1%": marked(f"{at[0.001]:.2f}", at[0.001] <= 0.3),
        "Runs below 1e-7": marked(str(tiny), not tiny),
    }


def trait_rate(pvalues):
    if not len(pvalues):
        return ""
    rate = 100 * (pvalues <= 0.05).mean()
    return marked(f"{rate:.1f}", rate <= 7 + 100 * (0.05 * 0.95 / len(pvalues)) ** 0.5)


def marked(text, passes):
    return text if passes else f"**{text}**"


def search(runs):
    rows = {
        name: {
            "Too few": (runs[name] < runs["factors"]).mean(),
            "Right": (runs[name] == runs["factors"]).mean(),
            "One too many": (runs[name] == runs["factors"] + 1).mean(),
            "More": (runs[name] > runs["factors"] + 1).mean(),
        }
        for name in ("By search", "Step by step")
    }
    write("search", 100 * pd.DataFrame(rows).T.rename_axis("Count"))


def ablation(cells, ablations):
    rows = {}
    for (name,), frame in cells.items():
        change, shape, traits, power = ablations[name]
        pvalues = frame.drop(columns="error", errors="ignore").dropna(how="all")
        found = (100 * (pvalues <= 0.05).mean()).map("{:.0f}".format)
        without = found.index.str.endswith("without")
        rows[name] = {
            "Constants": ", ".join(f"`{constant}`" for constant in change),
            "Data": "{} x {}, ".format(*shape) + traits + (", with a component" if power else ""),
            "Default": " / ".join(found[~without]),
            "Changed": " / ".join(found[without]),
            "Errors": str(len(frame) - len(pvalues)),
        }
    write("ablation", pd.DataFrame(rows).T.rename_axis("Change"))


def methods(cells):
    rows = {name: rates(frame["pvalue"]) for (name,), frame in cells.items()}
    write("methods", pd.DataFrame(rows).T.add_prefix("At ").rename_axis("Method and data"))


def _powers(frame):
    found = {name: 100 * (frame[name] <= 0.05).mean() for name in ("benchmark", "default")}
    kept = 100 * found["default"] / found["benchmark"]
    found |= {"kept": marked(f"{kept:.1f}", kept >= 93), "knowing the law": ""}
    if "informed" in frame:
        critical = frame["informed null"].quantile(0.95)
        found["knowing the law"] = 100 * (frame["informed"] > critical).mean()
    return found


def power(spikes, others):
    table = pd.DataFrame({cell: _powers(frame) for cell, frame in spikes.items()}).T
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
