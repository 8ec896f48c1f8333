"""The robust method: normalise the data until what is left is noise with a known null law."""

from rmtest.inference.noise.cells import Plan
from rmtest.inference.noise.select import Noise, has_fixed_row_sums, matrix_noise, noise_of
from rmtest.inference.noise.treatment import Treatment

__all__ = ["Noise", "Plan", "Treatment", "has_fixed_row_sums", "matrix_noise", "noise_of"]
