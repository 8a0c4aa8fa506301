"""CUSUM charts of standardised prediction errors."""

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.dynamics.compiling import compiled
from activesindy.streaming.filtering import GATE

_RISE = 1.4
"""An alarm sounds again once the level has risen by this factor."""


def quiet(n_series: int) -> Floats:
    """Charts at rest: one for a rise in each series, one for a fall, one for their variance; and last, the bar."""
    return np.zeros(2 * n_series + 2)


@compiled
def listen(residuals: Floats, charts: Floats, threshold: float) -> int:
    """Add residuals (n_rows, n_series) to the charts, in place, until one sounds. Returns that row, or -1.

    Each chart sums the log-likelihood ratio of a shift by one deviation, or of twice the deviation. With white
    Gaussian residuals it sounds less than once in exp(threshold) rows.
    """
    n = residuals.shape[1]
    for k in range(len(residuals)):
        level, energy = 0.0, 0.0
        for i in range(n):
            if not np.isnan(residuals[k, i]):
                residual = min(max(residuals[k, i], -GATE), GATE)
                charts[i] = max(charts[i] + residual - 0.5, 0.0)
                charts[n + i] = max(charts[n + i] - residual - 0.5, 0.0)
                energy += 3 / 8 * residual**2 - np.log(2)
            level = max(level, charts[i], charts[n + i])
        charts[2 * n] = max(charts[2 * n] + energy, 0.0)
        level = max(level, charts[2 * n])
        if level > max(charts[-1], threshold):
            charts[-1] = _RISE * level
            return k
        charts[-1] = min(charts[-1], _RISE * level)
    return -1
