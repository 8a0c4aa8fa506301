"""Coloured disturbances, as further states of the Kalman filter that nothing outside it sees.

Each is an Ornstein–Uhlenbeck process that is added to one equation, and held over each interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations.noise import Fault
from activesindy.likelihood import kalman
from activesindy.likelihood.trajectories.noise import VarianceModel, likelier


@dataclass(frozen=True, eq=False)
class Disturbed:
    """A chain with k disturbances after its n states. Its methods take and give tables without them."""

    chain: kalman.Chain
    n: int

    @classmethod
    def of(
        cls, plain: kalman.Chain, faults: Sequence[Fault], states: Sequence[str], spans: Floats, finite: Mask
    ) -> Self:
        """From the chain without them, whose intervals (n_rows,) have these spans and are `finite` or begin afresh."""
        n, k, places = len(states), len(faults), [states.index(fault.subject) for fault in faults]
        variances, times = np.array([(fault.size**2, fault.time) for fault in faults]).T
        kept = np.exp(-spans[:, None] / times) * finite[:, None]
        transitions = np.pad(plain.transitions, ((0, 0), (0, k), (0, k)))
        transitions[:, :n, n:] = (plain.transitions + np.eye(n))[..., places] * (spans * finite / 2)[:, None, None]
        transitions[:, n:, n:] = kept[..., None] * np.eye(k)
        outputs = np.pad(plain.outputs, ((0, 0), (0, 0), (0, k)))
        chain = kalman.Chain(
            transitions,
            np.pad(plain.defects, ((0, 0), (0, k))),
            np.insert(plain.misfits, [n] * k, np.nan, axis=1),
            np.hstack([plain.interval_variance, variances * (1 - kept**2)]),
            np.insert(plain.sensor_variance, [n] * k, 1.0, axis=1),
            np.append(plain.start_variance, variances),
            outputs,
        )
        return cls(chain._replace(misfits=chain.misfits.copy(), sensor_variance=chain.sensor_variance.copy()), n)

    @property
    def filtered(self) -> kalman.Filtered:
        (gains, precisions, innovations, means, covariances), n = self._filtered, self.n
        read = (each.take(self._readings, axis=1) for each in (gains[..., :n], precisions, innovations))
        return kalman.Filtered._make([*read, means[:, :n], covariances[:, :n, :n]])

    @property
    def smoothed(self) -> kalman.Smoothed:
        deviations, *sensors, score, information = kalman.backward(self.chain, self._filtered)
        read = (each.take(self._readings, axis=1) for each in sensors)
        return kalman.Smoothed._make([deviations[:, : self.n], *read, score[:, : self.n], information[:, : self.n]])

    def whiten(self, sensitivities: Floats, direct: Floats) -> Floats:
        """See `kalman.whiten`."""
        whole = np.zeros((*self.chain.misfits.shape, direct.shape[-1]))
        whole[:, self._readings[len(self._readings) - direct.shape[1] :]] = direct
        pushes = np.pad(sensitivities, ((0, 0), (0, self._k), (0, 0)))
        return kalman.whiten(self.chain, self._filtered, pushes, whole).take(self._readings, axis=1)

    def likelier(self, model: VarianceModel, sensor: Floats, process: Floats, steps: int) -> tuple[Floats, Floats]:
        """The noise after some `likelier` steps. The disturbances stay as they are."""
        chain, k, at = self.chain, self._k, [self.n] * self._k
        wide = model._replace(
            profile=np.insert(model.profile, at, 0.0, axis=1).copy(),
            extra=np.hstack([model.extra, chain.interval_variance[:, self.n :]]),
            least_sensor=np.insert(model.least_sensor, at, 0.0),
            least_process=np.append(model.least_process, np.zeros(k)),
            spread=np.insert(model.spread, at, 1.0),
            hidden=np.insert(model.hidden, at, True),
            felt=np.pad(np.insert(model.felt, at, 0.0, axis=0), ((0, 0), (0, k))).copy(),
        )
        sensor, process = np.insert(sensor, at, 1.0), np.append(process, np.zeros(k))
        own = chain._replace(
            interval_variance=chain.interval_variance.copy(), sensor_variance=chain.sensor_variance.copy()
        )
        likelier(own, wide, sensor, process, steps)
        return sensor[self._readings], process[: self.n]

    @property
    def _k(self) -> int:
        return len(self.chain.start_variance) - self.n

    @cached_property
    def _readings(self) -> Ints:
        return np.delete(np.arange(self.chain.misfits.shape[1]), slice(self.n, self.n + self._k))

    @cached_property
    def _filtered(self) -> kalman.Filtered:
        return kalman.forward(self.chain)
