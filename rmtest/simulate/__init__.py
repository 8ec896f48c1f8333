"""Random-matrix ensembles and realistic null models, for size and power studies."""

from rmtest.simulate.composed import TRAITS, ComposedNull, composed_null
from rmtest.simulate.ensembles import (
    spiked,
    wigner,
    wigner_eigenvalues,
    wishart,
    wishart_eigenvalues,
)
from rmtest.simulate.factor_models import FactorModel, factor_model
from rmtest.simulate.nulls import NULL_MODELS, NullModel, factor_data, null_data
from rmtest.simulate.study import rejection_rates

__all__ = [
    "NULL_MODELS",
    "TRAITS",
    "ComposedNull",
    "FactorModel",
    "NullModel",
    "composed_null",
    "factor_data",
    "factor_model",
    "null_data",
    "rejection_rates",
    "spiked",
    "wigner",
    "wigner_eigenvalues",
    "wishart",
    "wishart_eigenvalues",
]
