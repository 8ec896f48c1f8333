"""Checks of scalar options. Each error names the argument and what it accepts."""

from __future__ import annotations

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None

#: Tests and estimators draw from this seed by default, so one call has one answer.
DEFAULT_SEED = 0


def check_choice(value: Any, name: str, choices: Collection[Any]) -> Any:
    """Return `value` if it is one of `choices`."""
    if not np.isscalar(value) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"unknown {name} {value!r}: choose one of {listed}")
    return value


def check_count(value: Any, name: str, minimum: int = 1) -> int:
    """Return `value` as an int if it is a whole number of at least `minimum`."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}")
    return int(value)


def check_between(value: Any, name: str, low: float = 0.0, high: float = math.inf) -> float:
    """Return `value` as a float if it lies strictly between `low` and `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        span = f"above {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise ValueError(f"{name} must be a finite number {span}, not {value!r}")
    return float(value)


def check_flag(value: Any, name: str) -> bool:
    """Return `value` if it is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)
