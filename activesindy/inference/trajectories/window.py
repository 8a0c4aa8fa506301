"""A stream as `infer` sees it: the recent rows are a run like any other, and an archive stands for the rest."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.findings import Finding
from activesindy.equations.structure import Structure
from activesindy.inference.infer import Start
from activesindy.inference.model import Kind, Model
from activesindy.inference.optimiser import Estimate, Prior, optimise
from activesindy.inference.search import FEW_READINGS, Solution
from activesindy.inference.selection import rank
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.inference.trajectories.excitation import UNEXCITED
from activesindy.inference.trajectories.observations import Runs
from activesindy.likelihood.quadratic import PRIOR_WIDTH
from activesindy.likelihood.trajectories.archive import ArchivedRows
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.noise import NoiseLevels
from activesindy.likelihood.trajectories.preparation import prepare
from activesindy.likelihood.trajectories.series import Series
from activesindy.likelihood.trajectories.window import WindowLikelihood


class Progress(NamedTuple):
    """Where an earlier fit of a stream got to."""

    values: Floats  # (n_parameters,)
    path: Floats  # (n_rows, n_states)
    noise: NoiseLevels  # with a drift of 0 unless there is process noise

    @classmethod
    def of(cls, solution: Solution) -> Self:
        likelihood = of_runs(solution)
        noise = replace(likelihood.noise, process=likelihood.noise.process * likelihood.has_process_noise)
        return cls(solution.estimate.values, likelihood.states, noise)

    def within(self, structure: Structure) -> Floats:
        """θ without the terms that later rows have shown to be undefined."""
        return np.where(structure.free, self.values, structure.fixed)

    def likelihood(
        self, structure: Structure, series: Series, archive: ArchivedRows | None, memory: float
    ) -> WindowLikelihood:
        """That of these rows, about this path and with this noise."""
        recent = replace(prepare(structure, series, self.values, self.path), states=self.path).weighed(self.path)
        window = WindowLikelihood.of(recent, archive, memory)
        sensor = np.maximum(self.noise.sensor, window.floor.sensor)
        return replace(window, noise=NoiseLevels(sensor, np.maximum(self.noise.process, window.floor.process)))


@dataclass(frozen=True, eq=False)
class Window:
    """The samples of one regime."""

    runs: Runs  # the recent ones, as one run
    archive: ArchivedRows | None  # the earlier ones, if any were dropped
    memory: float  # see `WindowLikelihood`
    progress: Progress | None  # What to start from. An archive needs it.
    kind: Kind  # "ode" or "map"
    outdated: bool = False  # whether the model of the progress has failed on these samples

    def moves(self, structure: Structure) -> tuple[()]:
        return ()

    def starts(self, structure: Structure, guess: Model | None, rng: np.random.Generator) -> Iterator[Iterable[Start]]:
        series, warm = self.runs.series, []
        if self.progress:
            likelihood = self.progress.likelihood(structure, series, self.archive, self.memory)
            warm = [Start(Estimate(likelihood, self.progress.within(likelihood.structure)))]
            if series.hidden.any():  # A sensor fell silent, and only the model so far can say what it would read.
                yield warm
                return
            # A chaotic map that is taken for white noise leaves no pattern to call for another start.
            if likelihood.count >= 2 * FEW_READINGS and not structure.discrete:
                yield [warm.pop()]
        groups = [[_map_start(structure, series)]] if structure.discrete else self.runs.starts(structure, None, rng)
        # A search from the wrong terms takes many rounds, so an outdated model only joins the second group.
        waiting = self.outdated and not structure.discrete
        for group in groups:
            yield chain(() if waiting else warm, map(self._with_archive, group))
            warm, waiting = warm if waiting else [], False

    def revised(self, best: Solution) -> tuple[Self, Structure | None] | None:
        revised = replace(self.runs, logarithms=False).revised(best)  # The filter between fits has no such noise.
        return revised and (replace(self, runs=revised[0], progress=Progress.of(best), outdated=False), revised[1])

    def extra_covariance(self, best: Solution) -> float:
        return 0.0

    def findings(self, best: Solution) -> Iterator[Finding]:
        # The archived samples may have had the excitation that the recent ones lack.
        return (each for each in self.runs.findings(best) if not (self.archive and each.code in UNEXCITED))

    def _with_archive(self, start: Start) -> Start:
        recent = start.estimate.likelihood
        assert isinstance(recent, TrajectoryLikelihood)
        likelihood = WindowLikelihood.of(recent, self.archive, self.memory)
        return Start(replace(start.estimate, likelihood=likelihood), start.others)


def _map_start(structure: Structure, series: Series) -> Start:
    """With all movement taken for process noise, the likelihood is a regression of each reading on the one before."""
    initial = prepare(structure, series, structure.fixed)
    size, free = np.hypot(initial.spread, initial.states.mean(axis=0)), np.flatnonzero(initial.structure.free)
    initial = replace(initial, noise=NoiseLevels(np.maximum(0.1 * initial.spread, initial.floor.sensor), size))
    prior = Prior.independent(free, PRIOR_WIDTH * initial.scale[free])
    dense = optimise(Estimate(initial, structure.fixed), prior, noise=True)
    return Start(replace(dense, values=rank(dense.likelihood.quadratic(dense.values), initial.structure)[0][0]))
