"""What a model leaves unexplained: whether it looks like noise, and whether it is large enough to matter."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.ndimage import uniform_filter1d

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.discovery.likelihood import Linearisation

NEGLIGIBLE = 0.005
"""Model error below this share of a state's rate of change does not matter."""
PATTERN = 4.0
"""The standard errors by which the residuals' correlation must exceed zero to count."""
REAL_DRIFT = 12.0
"""The drop in −2 log likelihood by which model error must prove itself."""
AMPLE = 300
"""The readings of a state that it takes to tell random forcing from a missing term."""


@dataclass(frozen=True, eq=False)
class Residuals:
    """A diagnosis of each state's residuals.

    Attributes:
        share: (n_states,), the share of the rate of change that is left to model error; 0 if none is proven.
        memory: (n_states,), how many neighbouring residuals move together; 1 if they look independent.
        ample: Whether there are enough readings for a pattern to have shown.
        jumps: The rows after which the states moved in a way that the model cannot follow.
        linear: The linearisation that was examined.
    """

    share: Floats
    memory: Floats
    ample: bool
    jumps: Ints
    linear: Linearisation

    @property
    def large(self) -> Mask:
        """(n_states,): the equations whose error matters."""
        return self.share > NEGLIGIBLE

    @property
    def patterned(self) -> bool:
        return bool(np.any(self.memory > 1))

    @property
    def clean(self) -> bool:
        """Whether sensor noise is all that is left."""
        return not (self.share.any() or self.patterned or len(self.jumps))


def examine(linear: Linearisation, floor: Floats, slope: Floats) -> Residuals:
    """Diagnose a fit, given each equation's least model error and usual rate of change, both (n_states,)."""
    series, drift = linear.series, linear.noise.drift
    share = np.zeros(len(slope))
    if np.any(drift > 3 * floor) and linear.with_drift(floor).deviance() > linear.deviance() + REAL_DRIFT:
        # Error that averages out within a state's own time scale changes nothing.
        errors = np.where(linear.sound[:, None], linear.chain.link_variance, 0.0) * linear.smoothed.link_pull
        for state in np.flatnonzero(drift > 3 * floor):
            window = int(np.clip(0.5 * linear.spread[state] / slope[state] / series.step, 1, len(series)))
            rate = uniform_filter1d(errors[:, state], window) / series.step
            share[state] = np.sqrt(np.mean(rate**2)) / slope[state]
    memory = np.array([_memory(column[seen]) for column, seen in zip(linear.residuals.T, series.measured.T, strict=True)])
    jumps = np.flatnonzero((linear.strain.max(axis=1) > 1) | (series.linked & ~linear.sound))
    counts = series.measured.sum(axis=0)
    return Residuals(share, memory, bool(counts[counts > 0].min() >= AMPLE), jumps, linear)


def _memory(residuals: Floats) -> float:
    """The integrated autocorrelation time, if it is significantly above 1."""
    count, energy = len(residuals), residuals @ residuals
    if count < 8 or energy < 0.01 * count:  # Far below the noise floor, any pattern is rounding.
        return 1.0
    size = next_fast_len(2 * count)
    correlation = irfft(np.abs(rfft(residuals, size)) ** 2, size)[1 : count // 4] / energy
    lags = np.arange(1, len(correlation) + 1)
    sums = np.cumsum(correlation)
    significance = sums * np.sqrt(count / lags)
    if significance.max() < PATTERN:
        return 1.0
    return float(1 + 2 * sums[significance >= PATTERN].max())
