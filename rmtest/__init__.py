"""Random-matrix hypothesis tests: is this structure in my data real, or is it noise?"""

import importlib
from types import ModuleType

from rmtest.auditing import audit
from rmtest.inference import (
    IndependenceTest,
    MarchenkoPasturTest,
    SphericityTest,
    SpikeTest,
    StabilityTest,
    TracyWidomTest,
    WignerTest,
    compare_counts,
)
from rmtest.spectrum import Spectrum, polychoric
from rmtest.tools.version import __version__

__all__ = [
    "IndependenceTest",
    "MarchenkoPasturTest",
    "Spectrum",
    "SphericityTest",
    "SpikeTest",
    "StabilityTest",
    "TracyWidomTest",
    "WignerTest",
    "__version__",
    "audit",
    "compare_counts",
    "polychoric",
]

_LOADED_ON_USE = (
    *("compat", "covariance", "decomposition", "graphics"),
    *("io", "regression", "reporting", "risk"),
)


def __getattr__(name: str) -> ModuleType:
    if name in _LOADED_ON_USE:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
