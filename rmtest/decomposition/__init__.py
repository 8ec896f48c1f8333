"""Principal components for scikit-learn, which comes with the ``sklearn`` extra."""

from rmtest.decomposition.spiked_pca import SpikedPCA

__all__ = ["SpikedPCA"]
