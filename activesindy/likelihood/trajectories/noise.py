"""The noise of sensors and equations, and the compiled steps that estimate it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from activesindy.data.arrays import Floats, Mask
from activesindy.equations.compiling import compiled
from activesindy.likelihood.kalman import Chain, backward, forward

CORE = 3.0
"""Process noise is Gaussian up to this many standard deviations."""
TAIL = 10.0
"""The degrees of freedom of its heavy tail, which widens an interval where the linearisation or the model fails."""
LEAST_FELT = 0.1
"""A lower bound on measurement noise relative to one interval's process noise. The update cannot leave zero."""


@dataclass(frozen=True, eq=False)
class NoiseLevels:
    """Standard deviations.

    Attributes:
        sensor: (n_observables,), of each reading. For what is not read, the resolution at which it matters.
        process: (n_states,), of the process noise that builds up in a unit of time. Its variance grows with the time.
        excess: The factor by which stated deviations are widened, where a pattern in the residuals calls for that.
    """

    sensor: Floats
    process: Floats
    excess: float = 1.0

    def over(self, span: float | Floats) -> Floats:
        """The noise (..., n_states) of a state that is predicted this far ahead."""
        return np.sqrt(self.sensor[: len(self.process)] ** 2 + self.process**2 * span)


class VarianceModel(NamedTuple):
    """How a chain's variances follow from the noise, and the limits of its estimate."""

    profile: Floats  # (n_rows, m), the variance of each reading against that of its sensor
    spans: Floats  # (n_rows,), the time over which each interval gathers process noise
    extra: Floats  # (n_rows, n), the variance that each interval has besides
    least_sensor: Floats  # (m,)
    least_process: Floats  # (n,)
    spread: Floats  # (m,)
    hidden: Mask  # (m,)
    felt: Floats  # (m, n), the variance that a unit of each process noise adds to each reading over a usual interval
    spare: float  # the share of the freedom that fitted parameters leave


def heavy_tail(defects: Floats, variance: Floats) -> Floats:
    """The variance that the heavy tail adds to intervals with these defects, given their usual one."""
    return np.maximum(defects**2 - CORE**2 * variance, 0.0) / TAIL


@compiled
def variances(
    profile: Floats, spans: Floats, finite: Mask, tail: Floats, restart: Floats, sensor: Floats, process: Floats
) -> tuple[Floats, Floats]:
    """Those of each interval (n_rows, n) and reading (n_rows, m). See `Linearisation` for the arguments."""
    intervals, readings = np.empty_like(tail), np.empty(profile.shape)
    for row in range(len(spans)):
        for j in range(len(process)):
            intervals[row, j] = spans[row] * process[j] ** 2 + tail[row, j] if finite[row] else restart[row, j]
        for i in range(len(sensor)):
            readings[row, i] = sensor[i] ** 2 * profile[row, i]
    return intervals, readings


@compiled
def resolved(sensor: Floats, spread: Floats, hidden: Mask) -> Floats:
    """The noise (n_observables,), in which what is hidden matters to the same share of its spread as the best read."""
    share, noise = np.inf, sensor.copy()
    for i in range(len(sensor)):
        share = share if hidden[i] else min(share, sensor[i] / spread[i])
    for i in range(len(sensor)):
        noise[i] = share * spread[i] if hidden[i] else sensor[i]
    return noise


@compiled
def _factor(deviation: float, score: Floats, information: Floats, weights: Floats, spare: float) -> float:
    """MacKay's update of a standard deviation: the squared disturbances over the freedom that they took."""
    squares, freedom = 0.0, 0.0
    for row in range(len(score)):
        squares += weights[row] * score[row] ** 2
        freedom += weights[row] * information[row] * spare
    return float(np.sqrt(squares / freedom)) if deviation**2 * freedom > 1e-3 else 1.0


@compiled
def likelier(chain: Chain, model: VarianceModel, sensor: Floats, process: Floats, steps: int) -> None:
    """Take fixed-point steps towards the likeliest noise. Process noise that is at its floor stays there.

    The noise, `sensor` (m,) and `process` (n,), and the variances of the chain are changed in place.
    """
    for _ in range(steps):
        _, sensor_score, sensor_information, interval_score, interval_information = backward(chain, forward(chain))
        new, estimated = sensor.copy(), False
        for i in range(len(sensor)):
            new[i] *= _factor(new[i], sensor_score[:, i], sensor_information[:, i], model.profile[:, i], model.spare)
        new = resolved(new, model.spread, model.hidden)
        for j in range(len(process)):
            estimated |= process[j] > model.least_process[j]
        for j in range(len(process) * estimated):
            process[j] *= _factor(
                process[j], interval_score[:, j], interval_information[:, j], model.spans, model.spare
            )
        for i in range(len(sensor)):
            felt = 0.0
            for j in range(len(process) * estimated):
                felt += model.felt[i, j] * process[j] ** 2
            new[i] = max(new[i], model.least_sensor[i], LEAST_FELT * np.sqrt(felt))
            for row in range(len(model.spans)):
                chain.sensor_variance[row, i] *= (new[i] / sensor[i]) ** 2
            sensor[i] = new[i]
        for j in range(len(process)):
            process[j] = max(process[j], model.least_process[j])
            for row in range(len(model.spans)):
                chain.interval_variance[row, j] = model.extra[row, j] + model.spans[row] * process[j] ** 2
