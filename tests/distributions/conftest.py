import json
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def reference():
    """Values computed outside this project, by Painleve II and in ball arithmetic."""
    return json.loads(Path(__file__).with_name("reference.json").read_text())


@pytest.fixture(scope="session")
def gaussian_spectra():
    """Ascending non-zero eigenvalues of X*X for dense Gaussian matrices, a row a draw."""

    def draw(count, nobs, nvars, beta=1, variances=1):
        parts = np.random.default_rng(0).normal(size=(beta, count, nobs, nvars))
        x = parts[0] if beta == 1 else (parts[0] + 1j * parts[1]) / np.sqrt(2)
        x = x * np.sqrt(variances)
        return np.linalg.eigvalsh(x.conj().mT @ x if nobs >= nvars else x @ x.conj().mT)

    return draw
