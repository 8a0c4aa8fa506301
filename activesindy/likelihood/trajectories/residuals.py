"""What a model leaves unexplained: whether it looks like noise, and whether it is large enough to matter."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import chdtri

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.likelihood.trajectories.linearisation import Linearisation
from activesindy.likelihood.trajectories.series import Series

NEGLIGIBLE = 0.005
"""Model error below this share of a state's rate of change does not matter."""
PATTERN = 1e-4
"""The chance that white residuals seem to have a pattern, at any one length."""
TORN = 2.0
"""The strain of a link that random model error would not reach."""
AMPLE = 300
"""The readings of a state that it takes to tell random forcing from a missing term."""
PROPORTIONAL = 20.0
"""The drop in −2 log likelihood by which noise must prove that it grows with the reading."""
_PROPORTIONAL_SHARES = np.array([0.0, 0.7, 0.9, 0.97, 0.99, 0.999, 0.9999, 0.99999])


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
    def acceptable(self) -> bool:
        """Whether nothing that matters is left."""
        return not (self.large.any() or len(self.jumps))


def examine(linear: Linearisation, floor: Floats, slope: Floats) -> Residuals:
    """Diagnose a fit, given each equation's least model error and usual rate of change, both (n_states,)."""
    series, drift = linear.series, linear.noise.drift
    share = np.zeros(len(slope))
    if np.any(drift > floor):
        # Error that averages out within a state's own time scale changes nothing.
        errors = np.where(linear.sound[:, None], linear.chain.link_variance, 0.0) * linear.smoothed.link_pull
        for state in np.flatnonzero(drift > floor):
            window = int(np.clip(0.5 * linear.spread[state] / slope[state] / series.step, 1, len(series)))
            rate = uniform_filter1d(errors[:, state], window) / series.step
            share[state] = np.sqrt(np.mean(rate**2)) / slope[state]
    memory = np.array(
        [_memory(column[seen]) for column, seen in zip(linear.residuals.T, series.measured.T, strict=True)]
    )
    torn = (linear.strain > TORN) & (np.abs(linear.defects) > 4 * NEGLIGIBLE * linear.spread)
    jumps = np.flatnonzero(torn.any(axis=1) | (series.linked & ~linear.sound))
    counts = series.measured.sum(axis=0)
    return Residuals(share, memory, bool(counts[counts > 0].min() >= AMPLE), jumps, linear)


def noise_profile(series: Series, states: Floats) -> Floats:
    """(n_rows, n_states): each reading's relative variance, if its error about the path grows with its size."""
    profile = np.ones_like(states)
    for state in np.flatnonzero(~series.hidden):
        seen, squares = series.measured[:, state], states[:, state] ** 2
        candidates = 1 + _PROPORTIONAL_SHARES[:, None] * (squares / (squares.mean() + 1e-300) - 1)
        errors = np.abs(series.readings - states)[seen, state] / np.sqrt(series.profile[seen, state])
        # A Laplace likelihood, which a few glitches cannot sway.
        sizes = np.mean(errors / np.sqrt(candidates[:, seen]), axis=1) + 1e-300
        deviances = 2 * len(errors) * np.log(sizes) + np.log(candidates[:, seen]).sum(axis=1)
        if deviances.min() < deviances[0] - PROPORTIONAL and sizes[0] > 1e-4 * states[:, state].std():
            profile[:, state] = candidates[np.argmin(deviances)]
    return profile


def _memory(residuals: Floats) -> float:
    """How many times more the sums of neighbouring residuals vary than those of white noise, if that is no chance."""
    # Residuals that are smaller than the noise allowed for have used up less of it.
    variance = max(float(residuals @ residuals) / max(len(residuals), 1), 1.0)
    sums = np.cumsum(np.append(0.0, residuals))
    memory, length = 1.0, 2
    while len(blocks := np.diff(sums[::length])) >= 4:
        if (chi2 := blocks @ blocks / (length * variance)) > chdtri(len(blocks), PATTERN):
            memory = max(memory, chi2 / len(blocks))
        length *= 2
    # A periodic error cancels in those sums, and shows as a line in the spectrum.
    if len(residuals) >= AMPLE:
        line = np.max(np.abs(np.fft.rfft(residuals)) ** 2) / (len(residuals) * variance)
        memory = max(memory, line / np.log(len(residuals) / PATTERN))
    return float(memory)
