"""Expected information gain: the mutual information between an experiment's readings and the constants and rivals."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from botorch.acquisition import AcquisitionFunction
from botorch.utils.transforms import t_batch_mode_transform
from torch import Tensor, tensor

from activesindy.acquisition.eig.beliefs import FEWEST_DRAWS, Belief, beliefs
from activesindy.acquisition.eig.mutual_information import Comparison, Draws
from activesindy.acquisition.fisher.fim import FIM
from activesindy.acquisition.gradients import differentiable
from activesindy.acquisition.protocol import Situation
from activesindy.data import limits
from activesindy.data.arrays import Floats
from activesindy.likelihood.trajectories.preview import Preview

MOST_DRAWS = 512
_ENTRIES_AT_ONCE = 2**21


@dataclass(frozen=True)
class EIG:
    """Choose the experiment whose readings are expected to tell most about the constants and the rivals.

    It chooses as `FIM` does where there is nothing to draw, as for a library before any data, and while the model
    itself is being tested, since no draw holds a term that the model lacks.

    Attributes:
        draws: How many sets of parameters stand for the posterior, or for the ranges. Each is rolled out.
    """

    draws: int = 16

    def __post_init__(self) -> None:
        object.__setattr__(self, "draws", limits.count(self.draws, "draws", FEWEST_DRAWS, MOST_DRAWS))

    def build(self, situation: Situation) -> AcquisitionFunction:
        """The gain, in nats, as a BoTorch function on the unit cube."""
        found = [] if situation.coverage else beliefs(situation, self.draws)
        if not any(len(belief.columns) for belief in found) and len(found) < 2:
            return FIM().build(situation)
        return ExpectedInformation(found, situation.pending, situation.rng)


class ExpectedInformation(AcquisitionFunction):
    """What q experiments together add to the information in the pending ones, in nats.

    Every design meets the same draws and the same noise, so most of the Monte Carlo error cancels between designs.

    A start cannot be set more finely than it can be read, so a design gains the lesser of what it does when its start
    is off by the sensors' noise in either direction. Otherwise the search would find the spike on each separatrix,
    where a run would tell thousands of times more than any that the rig can really make.

    Args:
        beliefs: The candidates, with their draws.
        pending: (n_pending, dimension).
        rng: Seeds the noise of the readings, and the direction of the miss.
    """

    def __init__(self, beliefs: Sequence[Belief], pending: Floats, rng: np.random.Generator) -> None:
        super().__init__(model=None)
        self._beliefs, self._seed = beliefs, int(rng.integers(2**63))
        miss = _finest_start(beliefs[0].preview)
        self._misses = np.unique(np.outer([-1, 1], miss * rng.choice([-1, 1], len(miss))), axis=0)
        self._size = max(1, *(len(belief.columns) for belief in beliefs))
        weights = np.array([belief.weight for belief in beliefs])
        self._draws = Draws(
            np.vstack([self._padded(belief.normals) for belief in beliefs]),
            np.repeat(np.arange(len(beliefs)), [len(belief.normals) for belief in beliefs]),
            weights / weights.sum(),
        )
        self.set_X_pending(tensor(pending))

    def set_X_pending(self, X_pending: Tensor | None = None) -> None:
        """Count the experiments at (n_pending, dimension) as done."""
        super().set_X_pending(X_pending)
        points = np.zeros((0, 0)) if X_pending is None else X_pending.detach().cpu().double().numpy()
        with np.errstate(all="ignore"):
            runs = [self._compare(point[None], slot) for slot, point in enumerate(points)]
            self._promised = [Comparison(*map(np.nan_to_num, run)) for run in runs]
            self._before = self._draws.gains(_together(self._promised)) if runs else np.zeros(1)

    @t_batch_mode_transform()
    def forward(self, X: Tensor) -> Tensor:
        """Score points (batch, q, dimension) as (batch,)."""
        return differentiable(lambda points: self.samples(points) @ self.weights, X)

    @property
    def weights(self) -> Floats:
        """(n_draws,): the probability that each draw stands for."""
        return self._draws.weights

    def samples(self, points: Floats) -> Floats:
        """(batch, n_draws): the gain at points (batch, q, dimension) if each draw is the truth."""
        space, count = self._beliefs[0].preview.space, len(self.weights)
        entries = count * max(space.samples * len(space.measured_names), count * self._size)
        chunks = np.array_split(points, 1 + len(points) * entries // _ENTRIES_AT_ONCE)
        with np.errstate(all="ignore"):  # A run may overflow. It then gains nothing.
            return np.vstack([np.zeros((0, count)), *(self._samples(chunk) for chunk in chunks if len(chunk))])

    def explain(self, point: Floats) -> str:
        """Why the experiment at a point (dimension,) is worth running."""
        names = dict.fromkeys(belief.preview.structure.name for belief in self._beliefs)
        about = f"the parameters, and which of {' and '.join(names)} is right" if len(names) > 1 else "the parameters"
        nats = self.samples(point[None, None])[0] @ self.weights
        return f"Its readings are expected to tell most about {about}: {nats:.3g} nats."

    def _samples(self, points: Floats) -> Floats:
        sides = np.array([self._gains(points + miss) for miss in self._misses])
        return np.asarray(sides[(sides @ self.weights).argmin(axis=0), np.arange(len(points))])

    def _gains(self, points: Floats) -> Floats:
        runs = [self._compare(run, slot) for slot, run in enumerate(points.swapaxes(0, 1), len(self._promised))]
        return self._draws.gains(_together([*self._promised, *runs])) - self._before

    def _compare(self, points: Floats, slot: int) -> Comparison:
        """Hold every draw against the readings of every draw, at points (batch, dimension). Each slot has its noise."""
        draws = [
            (belief, values, slopes, belief.preview.predict(values, points))
            for belief in self._beliefs
            for values, slopes in zip(belief.values, belief.slopes, strict=True)
        ]
        readings = np.stack([belief.preview.measured(run) for belief, _, _, run in draws], axis=-1)
        noise = np.random.default_rng([self._seed, slot]).standard_normal((readings[0].size // len(draws), len(draws)))
        parts = []
        for belief, values, slopes, run in draws:
            regressors, residuals = belief.preview.whitened(values, run, belief.columns, readings)
            regressors[run.diverged] = np.nan
            parts.append(Comparison.of(self._padded(regressors @ slopes), residuals + noise))
        return Comparison(*(np.stack(each, axis=1) for each in zip(*parts, strict=True)))

    def _padded(self, array: Floats) -> Floats:
        """Give candidates with fewer parameters some more, which do nothing."""
        return np.concatenate([array, np.zeros((*array.shape[:-1], self._size - array.shape[-1]))], axis=-1)


def _finest_start(preview: Preview) -> Floats:
    """(dimension,): the noise of each free start's sensor, as a share of its range. It is 0 for other coordinates."""
    space, noise = preview.space, dict(zip(preview.structure.observables, preview.noise.sensor, strict=True))
    read = [noise[name] * (name in space.measured_names) for name in compress(space.states, space.starts.free)]
    return np.asarray(np.pad(read, (0, space.dimension - len(read))) / np.ptp(space.bounds, axis=0))


def _together(runs: Sequence[Comparison]) -> Comparison:
    return Comparison(*(sum(parts[1:], parts[0]) for parts in zip(*runs, strict=True)))
