"""Eigenvalues with their sample size, dimension and degrees of freedom."""

from rmtest.spectrum.items import polychoric
from rmtest.spectrum.spectrum import Spectrum

__all__ = ["Spectrum", "polychoric"]
