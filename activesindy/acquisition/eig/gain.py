"""Expected information gain: the mutual information between an experiment's readings and the constants and rivals."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from botorch.acquisition import AcquisitionFunction
from botorch.utils.transforms import t_batch_mode_transform
from scipy import stats
from torch import Tensor, tensor

from activesindy.acquisition.eig.mutual_information import Comparison, Draws, matched_normals
from activesindy.acquisition.fisher.fim import FIM
from activesindy.acquisition.gradients import differentiable
from activesindy.acquisition.protocol import Situation
from activesindy.acquisition.search.cube import sobol_points
from activesindy.data import limits
from activesindy.data.arrays import Floats, Ints
from activesindy.equations.structure import Structure
from activesindy.inference.posterior import Laplace
from activesindy.inference.search import Solution
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.likelihood.trajectories.preview import Preview

MOST_DRAWS = 512
_ENTRIES_AT_ONCE = 2**21
LEAST_WEIGHT = 0.002
"""A candidate with less weight than this, against the best, is not drawn from."""
FEWEST_DRAWS = 4
"""Of each candidate. The least likely are left out if there are too few draws for all."""
_PROBES = 8


@dataclass(frozen=True)
class EIG:
    """Choose the experiment with the largest expected information gain about the parameters and the rival models.

    It falls back on `FIM` when there is nothing to sample, as for a library before any data. It also does so while the
    model is being tested for a missing term, because no sample contains such a term.

    Attributes:
        draws: The number of Monte Carlo samples from the posterior, or from the prior. Each one is simulated.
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


@dataclass(frozen=True, eq=False)
class Belief:
    """Draws of one candidate's shared parameters, as a function of standard normals."""

    preview: Preview  # runs its experiments
    weight: float  # its probability, up to a factor
    columns: Ints  # (k,), the parameters that vary
    normals: Floats  # (n_draws, k)
    values: Floats  # (n_draws, n_parameters), the θ that each stands for
    slopes: Floats  # (n_draws, k, k), the derivative of those parameters by the normals


def beliefs(situation: Situation, draws: int) -> list[Belief]:
    """About `draws` draws, shared evenly by the likeliest candidates. There are none for a library without data."""
    if situation.fit is None:
        rivals = [structure for structure in situation.structures if structure.complete]
        found = (_of_ranges(situation, each, max(draws // len(rivals), FEWEST_DRAWS)) for each in rivals)
        return [belief for belief in found if belief]
    candidates = sorted(situation.fit.candidates, key=lambda each: -each[0])[: draws // FEWEST_DRAWS]
    candidates = [each for each in candidates if each[0] >= LEAST_WEIGHT * candidates[0][0]]
    return [_of_posterior(situation, *each, draws // len(candidates)) for each in candidates]


def _of_ranges(situation: Situation, structure: Structure, count: int) -> Belief | None:
    """Each coordinate is uniform. None if every draw diverges."""
    columns = np.flatnonzero(structure.is_constant & structure.shared)
    normals, values = matched_normals(count, len(columns), situation.rng), np.tile(structure.fixed, (count, 1))
    values[:, columns] = 2 * stats.norm.cdf(normals) - 1
    slopes = 2 * stats.norm.pdf(normals)[..., None] * np.eye(len(columns))
    probes = sobol_points(_PROBES, situation.space.dimension, situation.rng)
    previews = [preview for each in values if (preview := Preview.guessed(situation.space, structure, each, probes))]
    # The sensors are the same whatever the truth, so the draw with middling readings sets their noise.
    previews.sort(key=lambda preview: np.log(preview.spread).sum())
    return Belief(previews[len(previews) // 2], 1.0, columns, normals, values, slopes) if previews else None


def _of_posterior(situation: Situation, weight: float, solution: Solution, member: Floats, count: int) -> Belief:
    own = Laplace.of(solution.posterior.structure, member, solution.quadratic).shared
    normals = matched_normals(count, len(own.columns), situation.rng)
    preview = Preview.of(situation.space, of_runs(solution))
    return Belief(preview, weight, own.columns, normals, own.draws(normals), np.tile(own.root, (count, 1, 1)))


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
