"""From runs of an ODE to a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.error_bars import check_positive
from activesindy.data.findings import Code, Finding
from activesindy.data.trajectory import Trajectory
from activesindy.equations.structure import Structure
from activesindy.inference.checks import of_posteriors
from activesindy.inference.ensemble import EnsembleSINDy
from activesindy.inference.infer import Fit, infer
from activesindy.inference.model import Model
from activesindy.inference.optimiser import Estimate
from activesindy.inference.search import Solution
from activesindy.inference.trajectories.criteria import with_density
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.inference.trajectories.observations import Runs
from activesindy.inference.trajectories.range_starts import UNSTEERED, Steering
from activesindy.likelihood.trajectories.likelihood import PROCESS_SEED, TrajectoryLikelihood
from activesindy.likelihood.trajectories.noise import NoiseLevels
from activesindy.likelihood.trajectories.preparation import prepare
from activesindy.likelihood.trajectories.series import Series

METHODS = {"likelihood": EnsembleSINDy(), "ensemble": EnsembleSINDy(n_models=100, refine=False)}
COLDEST = 150.0
"""A lower temperature is taken to be in °C by mistake."""
_PLAIN = "Plain Ensemble-SINDy does not check its residuals, and its spread is not a posterior, so it never settles."


@dataclass(frozen=True, eq=False)
class TrajectoryFit(Fit):
    """A fit of runs, with their noise and their true states under the best model."""

    @property
    def likelihood(self) -> TrajectoryLikelihood:
        return of_runs(self.solutions[0])

    @property
    def noise(self) -> NoiseLevels:
        return self.likelihood.noise

    @property
    def runs(self) -> Sequence[Trajectory]:
        """The data."""
        return self.likelihood.series.runs

    @cached_property
    def states(self) -> tuple[Floats, ...]:
        """For each run, its estimated true states (n_samples, n_states)."""
        states = self.likelihood.states[self.likelihood.series.original]
        states = states.clip(min=0) if self.model.structure.nonnegative else states
        return tuple(np.split(states, np.cumsum([len(run.times) for run in self.runs])[:-1]))

    def continuing(self, run: int) -> Self:
        """The fit whose hidden states begin the next run where they ended this one."""

        def continued(solution: Solution) -> Solution:
            likelihood, structure = of_runs(solution), solution.estimate.structure
            if not structure.hidden:
                return solution
            last = likelihood.states[likelihood.series.run == run][-1, -len(structure.hidden) :].tolist()
            structure = replace(structure, hidden=dict(zip(structure.hidden, last, strict=True)), running=True)
            estimate = replace(solution.estimate, likelihood=replace(likelihood, structure=structure))
            return replace(solution, estimate=estimate, posterior=replace(solution.posterior, structure=structure))

        solutions = tuple(map(continued, self.solutions))
        posteriors = *(each.posterior for each in solutions), *self.model.posteriors[len(solutions) :]
        return type(self)(replace(self.model, posteriors=posteriors), solutions)


def discover(
    structures: Sequence[Structure],
    names: Sequence[str],
    runs: Sequence[Trajectory],
    *,
    rng: np.random.Generator,
    guess: Model | None = None,
    method: str | EnsembleSINDy = "likelihood",
    steering: Steering = UNSTEERED,
) -> TrajectoryFit:
    """Find the equations of some runs. The result depends on nothing but the arguments.

    Args:
        structures: The rival forms of the equations, or just one.
        names: What each column of the runs reads: a state or an output of every structure.
        runs: The data.
        rng: Draws the starts.
        guess: An earlier model, to start from.
        method: A name in `METHODS`, or the options of the ensemble.
        steering: What the user says about the search over a mechanism's ranges.
    """
    for run in runs:
        check_positive(run, names, structures[0].noise.logarithmic)
    ensemble, conditions = resolve_method(method), [run.conditions for run in runs]
    structures = [structure.for_runs(len(runs), conditions) for structure in structures]
    check_method(ensemble, structures)
    # After a pause a hidden state could not be told where it is, so then only the equations lead across.
    split = not any(each.complete or each.network for each in structures) and not any(run.start for run in runs)
    steering.check(structures)
    literal = structures[0].noise.literal
    data = Runs.literal(names, runs, ensemble) if literal else Runs.of(names, runs, ensemble, split=split)
    data = replace(data, steering=steering)
    data = data.trusting_starts() if structures[0].network else data
    for structure in structures:
        _check(structure.fittable(), data.given)
    fit = infer(structures, data, guess, rng=rng) if ensemble.refine else _plain(structures[0], data, rng)
    return TrajectoryFit(with_density(fit.model, fit.solutions[0]) if ensemble.refine else fit.model, fit.solutions)


def resolve_method(method: str | EnsembleSINDy) -> EnsembleSINDy:
    """The options that a name in `METHODS` stands for."""
    if isinstance(method, EnsembleSINDy):
        return method
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)} or an EnsembleSINDy, not {method!r}.")
    return METHODS[method]


def check_method(ensemble: EnsembleSINDy, structures: Sequence[Structure]) -> None:
    """Refuse the plain ensemble for what a linear regression cannot fit."""
    if not ensemble.refine and any(each.complete or each.constants or each.network for each in structures):
        raise ValueError("Plain Ensemble-SINDy fits no constants, no mechanisms and no reactions. Leave method out.")
    if not ensemble.refine and any(each.noise.given for each in structures):
        raise ValueError("Plain Ensemble-SINDy weights all readings equally. Leave method or noise out.")


def _check(structure: Structure, series: Series) -> None:
    if not series.spans.any():
        raise ValueError("A fit needs a run with at least two samples.")
    unstated = [state for state in structure.states if state not in structure.starts]
    if unstated and series.equilibration is not None:
        raise ValueError(
            f"A run begins at a steady state, which is reached from the starts, but {unstated[0]} has none."
        )
    name = structure.rules and structure.rules.temperature
    if name and (coldest := series.controls[:, structure.inputs.index(name)].min()) < COLDEST:
        raise ValueError(f"Arrhenius factors need kelvin, but {name} is as low as {coldest:g}. Add 273.15 to °C.")
    counts = dict(zip(series.names, series.measured.sum(axis=0).tolist(), strict=True))
    # A hidden state needs something that fixes its scale: a known term that it is in, or a start that was set.
    known = structure.names_in(structure.fixed != 0)
    known.update(*(run.start for run in series.runs), structure.observables if structure.complete else structure.starts)
    for name in (name for name in structure.observables if name not in dict(structure.noise.deviations)):
        if (count := counts.get(name, 0)) < 2 and (count or name not in known or not any(counts.values())):
            raise ValueError(f"{name} has {count} readings, and a fit needs at least two.")


def _plain(structure: Structure, data: Runs, rng: np.random.Generator) -> Fit:
    """The ensemble's own answer. The likelihood is only evaluated there, for the acquisitions."""
    with np.errstate(all="ignore"):
        initial = prepare(structure, data.given, structure.fixed)
        posterior = data.ensemble.posterior(initial.structure, initial.weak_form(structure.fixed), rng)
        likelihood = initial.with_process_share(PROCESS_SEED).tracking(values := posterior.best)
        left = likelihood.residuals(values)
        solution = Solution(Estimate(likelihood, values), likelihood.quadratic(values), posterior, left)
    found = Finding(Code.PLAIN_ENSEMBLE, "doubt", _PLAIN), *of_posteriors([posterior], left.tested)
    model = Model((posterior,), (), left.tested, left.noise)
    return Fit(replace(model, model_error=left.process_noise).with_findings(*found), (solution,))
