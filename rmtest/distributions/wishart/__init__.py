"""Finite-sample laws of the extreme eigenvalues of a white Wishart matrix."""
