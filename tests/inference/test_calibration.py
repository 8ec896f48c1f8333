"""From draws to a p-value."""

import numpy as np

from rmtest.inference.calibration import Resampling, calibrate


def test_a_few_draws_that_agree_by_chance_do_not_stop_the_drawing(rng):
    values = iter(np.r_[10, 10.001, 10.002, rng.normal(10, 1, 200)])

    def draw(_, size):
        return np.fromiter(values, float, size)

    assert calibrate(11.0, draw, "draws", Resampling(), cells=10**6).pvalue > 0.05
