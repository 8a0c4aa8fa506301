"""Find the most informative experiment from few evaluations of a costly gain, by a search on a surrogate."""

from abc import ABC, abstractmethod
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import ClassVar, Protocol, runtime_checkable

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction
from botorch.utils.sampling import manual_seed
from gpytorch.kernels import Kernel

from activesindy.acquisition.entropy.nes import NoisyInputEntropySearch, robust_maxima
from activesindy.acquisition.entropy.pes import PredictiveEntropySearch
from activesindy.acquisition.entropy.processes import ModelBuilder, Prior
from activesindy.acquisition.entropy.robust import PLAIN
from activesindy.acquisition.entropy.surrogate import ExpectedGain, Surrogate
from activesindy.acquisition.fisher.fim import FIM
from activesindy.acquisition.misses import Miss
from activesindy.acquisition.per_cost import per_cost
from activesindy.acquisition.protocol import Acquisition, Situation
from activesindy.acquisition.search.cube import Cube, avoiding, candidates, distinct
from activesindy.acquisition.search.maximise import best_of, neighbours
from activesindy.acquisition.search.region import Region
from activesindy.data import limits
from activesindy.data.arrays import Floats

INITIAL = (12, 6)
"""The default number of evaluations before the first query: a base, and so many more for each coordinate."""

MAX_EVALUATIONS = 250
POOL = 192
"""How many points the maximum is drawn over."""

SHORTLIST = 48
"""How many of those, by their chance of being best, are scored as the next query."""

OPTIMA = 4
SWEEPS = 20
"""PES draws so many optima, and propagates them for so many sweeps at most. BoTorch would allow 250."""

GROWTH = 1.25
"""Length scales and noise are fitted again whenever the data have grown by this factor."""


@runtime_checkable
class MonteCarlo(Protocol):
    """A gain that is a weighted mean over draws, which are the same for every design."""

    @property
    def weights(self) -> Floats:
        """(n_draws,), adding up to 1."""

    def samples(self, points: Floats) -> Floats:
        """(batch, n_draws): the gain of each draw at points (batch, q, dimension)."""


class Evaluator:
    """Scores designs. What a draw adds to all designs alike cannot change their order, and is not counted as error."""

    def __init__(self, gain: AcquisitionFunction) -> None:
        self._gain = gain
        self._common: Floats | None = None

    def __call__(self, points: Floats) -> tuple[Floats, Floats]:
        """The gains (n,) at points (n, dimension), and their errors (n,) against the mean of the first batch."""
        if not isinstance(self._gain, MonteCarlo):
            with torch.no_grad():
                return self._gain(torch.tensor(points)[:, None]).numpy(), np.zeros(len(points))
        samples, weights = self._gain.samples(points[:, None]), self._gain.weights
        if self._common is None:
            self._common = samples.mean(axis=0)
        own = samples - self._common
        return samples @ weights, np.sqrt((own - (own @ weights)[:, None]) ** 2 @ weights**2)


@dataclass(frozen=True)
class SurrogateSearch(ABC):
    """The loop of `PES`, `NES` and `BayesianOptimisation`, which differ in where they evaluate the gain next.

    Attributes:
        gain: The acquisition whose score the surrogate learns.
        initial: How many designs are scored before the first query. By default 12, and 6 for each free setting.
        queries: How many more are scored, one at a time.
        kernel: A GPyTorch kernel on the unit cube, for standardised gains. A copy is fitted, and yours is unchanged.
        model: In place of a kernel, a function from points (n, dimension) and standardised gains (n, 1) to an exact
            Gaussian process from BoTorch. A copy is fitted, unless it comes in evaluation mode, as a fitted model does.
    """

    gain: Acquisition = field(default_factory=FIM)
    initial: int | None = None
    queries: int = 8
    _: KW_ONLY
    kernel: Kernel | None = None
    model: ModelBuilder | None = None
    robust: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if isinstance(self.gain, type) or not isinstance(self.gain, Acquisition):
            raise TypeError(f"gain must be an acquisition such as FIM(), not {self.gain!r}.")
        Prior(self.kernel, self.model)
        object.__setattr__(self, "queries", limits.count(self.queries, "queries", 0, MAX_EVALUATIONS))
        if self.initial is not None:
            object.__setattr__(self, "initial", limits.count(self.initial, "initial", 2, MAX_EVALUATIONS))

    def build(self, situation: Situation) -> ExpectedGain:
        """Learn the surrogate, and score experiments by the gain that it expects."""
        return ExpectedGain(self.surrogate(situation), self.robust)

    def surrogate(self, situation: Situation) -> Surrogate:
        """The surrogate of this round's gain, from the finished experiments and from this search's queries."""
        space = situation.space
        gain = per_cost(self.gain.build(replace(situation, robust=False)), space)
        if not space.dimension:
            raise ValueError("The design space has no free settings for a surrogate to vary.")
        # On a rig that is never reset, the finished experiments began elsewhere: their gains are not this function's.
        rescored = len(situation.finished) and situation.fit is not None and space.reset and hasattr(gain, "realised")
        known = (situation.finished, np.asarray(gain.realised())) if rescored else None
        return self.explore(gain, Region.of(space), situation.rng, Miss.of(space), known)

    def explore(
        self,
        gain: AcquisitionFunction,
        cube: Cube,
        rng: np.random.Generator,
        miss: Miss | None = None,
        known: tuple[Floats, Floats] | None = None,
    ) -> Surrogate:
        """Learn where any function on the unit cube is largest, from `initial` + `queries` evaluations.

        Args:
            gain: Scores (batch, 1, dimension) as (batch,). If it is `MonteCarlo`, the surrogate allows for its errors.
            cube: Where it may be evaluated.
            rng: The source of all randomness.
            miss: The input noise with which the chosen point will be applied.
            known: Points (n, dimension) and their gains (n,) that cost nothing.
        """
        count = self.initial or min(INITIAL[0] + INITIAL[1] * cube.dimension, MAX_EVALUATIONS)
        points = candidates(cube, 2 * count, rng)[:count]
        evaluate = Evaluator(gain)
        gains, errors = evaluate(points)
        if known is not None:
            joined = np.vstack([known[0], points]), np.append(known[1], gains), np.pad(errors, (len(known[1]), 0))
            points, gains, errors = (each[-MAX_EVALUATIONS:] for each in joined)
        prior = Prior(self.kernel, self.model)
        # BoTorch's samplers and a user's model draw from torch's global generator.
        with manual_seed(int(deepcopy(rng).integers(2**63))):
            surrogate, fitted = Surrogate.fit(points, gains, miss, errors, prior), len(gains)
            for _ in range(self.queries):
                query = self._next_query(surrogate, cube, rng)[None]
                surrogate = surrogate.including(query, *evaluate(query))
                if len(surrogate.gains) >= GROWTH * fitted:
                    surrogate = Surrogate.fit(surrogate.points, surrogate.gains, miss, surrogate.errors, prior)
                    fitted = len(surrogate.gains)
        return surrogate

    @abstractmethod
    def information(self, surrogate: Surrogate, pool: torch.Tensor, rng: np.random.Generator) -> AcquisitionFunction:
        """The acquisition function of the next query, for finding the maximum over the pool (n, dimension)."""

    def _next_query(self, surrogate: Surrogate, cube: Cube, rng: np.random.Generator) -> Floats:
        leader = surrogate.points[surrogate.predict(surrogate.points, self.robust)[0].argmax()]
        nearby = cube.repaired(neighbours(leader, 0.2, POOL // 3, rng))
        pool = distinct(np.vstack([candidates(cube, POOL - POOL // 3, rng), nearby]))
        information = self.information(surrogate, torch.tensor(pool), rng)
        pool = avoiding(pool, surrogate.points)
        mean, deviation = surrogate.predict(pool)
        return best_of(information, pool[np.argsort(-(mean + 3 * deviation))[:SHORTLIST]])[0]


@dataclass(frozen=True)
class PES(SurrogateSearch):
    """Predictive entropy search: maximise a gain on a Gaussian-process surrogate.

    Each query is the most informative about the location of the maximum. The options are those of `SurrogateSearch`.
    A `model` must have no input transform.
    """

    def information(self, surrogate: Surrogate, pool: torch.Tensor, rng: np.random.Generator) -> AcquisitionFunction:
        """The information of one more evaluation about the location of the maximum in the pool (n, dimension)."""
        draws = surrogate.process.draw(pool, PLAIN, torch.from_numpy(rng.standard_normal((len(pool), OPTIMA))))
        return PredictiveEntropySearch(surrogate.model, pool[draws.argmax(dim=0)], max_ep_iterations=SWEEPS)


@dataclass(frozen=True)
class NES(SurrogateSearch):
    """Noisy-input entropy search: maximise the mean of a gain under the space's input noise, `misses`.

    Each query is the most informative about the value of that robust maximum. The options are those of
    `SurrogateSearch`.
    """

    robust = True

    def information(self, surrogate: Surrogate, pool: torch.Tensor, rng: np.random.Generator) -> AcquisitionFunction:
        """The information of one more evaluation about the robust maximum over the pool (n, dimension)."""
        return NoisyInputEntropySearch(surrogate.model, surrogate.miss, robust_maxima(surrogate.process, pool, rng))
