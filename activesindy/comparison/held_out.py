"""Runs of an oracle that no fit sees, to score models on where the true equations need not be known."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from activesindy.acquisition.search.region import Region
from activesindy.campaign.readings import read_result
from activesindy.comparison.measures import RUNS, coefficient_errors, prediction_error
from activesindy.comparison.problem import Problem
from activesindy.comparison.rig import Rig, RunFailedError, derived
from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment
from activesindy.data.schedule import Schedule
from activesindy.equations.paths import simulate
from activesindy.inference.model import Model

SAME = 1e-5
"""Readings that differ by less than this many spreads differ only by a solver's rounding."""

SCATTERS = 5
"""An oracle has changed if a repeat lies this many times further from the first run than an earlier repeat did."""

_REPORTED = ("start", "times", "switches", "levels")


class Run(NamedTuple):
    """An experiment at a point (dimension,) of the space, with its readings (n_samples, n_measured)."""

    point: Floats
    experiment: Experiment
    readings: Floats


@dataclass(frozen=True, eq=False)
class HeldOutRuns:
    """Random experiments on a problem's oracle, without the errors that campaigns meet.

    Attributes:
        problem: The problem.
        runs: Those that did not fail.
        scatter: How far a repeat of the first lay from it, in spreads.
    """

    problem: Problem
    runs: tuple[Run, ...]
    scatter: float = 0.0

    @classmethod
    def measure(cls, problem: Problem) -> Self:
        """Run 16 experiments from those that the space allows, and then the first again."""
        rng, runs = np.random.default_rng(derived("held-out points")), []
        for id, point in enumerate(rng.permutation(Region.of(problem.space).members(rng))[:RUNS]):
            try:
                runs.append(_run(problem, point, id))
            except RunFailedError as error:
                cause = error.__cause__ or RuntimeError(error)
        if not runs:
            cause.add_note(f"Every held-out run of {problem.name!r} failed, so nothing was compared.")
            raise cause
        held_out = cls(problem, tuple(runs))
        if (scatter := held_out._repeat()) > SAME and not problem.space.reset:
            raise ValueError(
                f"The oracle {problem.name!r} gave different readings when restarted, so campaigns would not begin "
                "alike. Keep its state in the attributes of an object, which each campaign copies, and draw any noise "
                "from np.random.default_rng(experiment.id)."
            )
        return replace(held_out, scatter=scatter)

    def warn_if_unpaired(self) -> None:
        """Say so if the oracle has noise that no seed can set."""
        if self.scatter > SAME:
            warnings.warn(
                f"The oracle {self.problem.name!r} gave other readings when it repeated an experiment, so its noise is "
                "not paired, and copies of it on several workers may repeat each other's. Pass an exact oracle with "
                "noise=, or draw the noise from np.random.default_rng(experiment.id).",
                stacklevel=3,
            )

    def is_reproduced(self) -> bool:
        """Whether the oracle still answers the first experiment as it did. This runs it once."""
        return self._repeat() <= SAME + SCATTERS * self.scatter

    def score(self, model: Model) -> dict[str, float | bool]:
        """The median run's `prediction_error` in spreads, and the errors of the coefficients if those are known."""
        tolerance, errors = 1e-6 * model.rig.sizes(model.states)[1], []
        for _, experiment, readings in self.runs:
            schedule = Schedule.of(experiment)
            predicted = schedule.samples(simulate(model.field, schedule, tolerance).readings(experiment.measured))
            errors.append(self._distance(predicted, readings))
        truth = self.problem.truth
        return (coefficient_errors(model, truth) if truth else {}) | {"prediction_error": float(np.median(errors))}

    def to_json(self) -> dict[str, Any]:
        """Plain dicts and lists."""
        runs = [
            {"id": experiment.id, "point": point.tolist(), "readings": readings.tolist()}
            | {name: getattr(experiment, name).tolist() for name in _REPORTED}
            for point, experiment, readings in self.runs
        ]
        return {"runs": runs, "scatter": self.scatter}

    @classmethod
    def from_json(cls, problem: Problem, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`."""
        runs = []
        for run in stored["runs"]:
            reported: dict[str, Any] = {name: np.array(run[name], dtype=float) for name in _REPORTED}
            experiment = replace(problem.space.experiment(run["point"], run["id"]), **reported)
            runs.append(Run(np.array(run["point"]), experiment, np.array(run["readings"], dtype=float)))
        return cls(problem, tuple(runs), float(stored["scatter"]))

    @cached_property
    def _spread(self) -> Floats:
        """(n_measured,): the standard deviation of each sensor's readings."""
        deviations = np.ma.masked_invalid(np.vstack([run.readings for run in self.runs])).std(axis=0).filled(0.0)
        return np.where(deviations > 0, deviations, 1.0)

    def _distance(self, table: Floats, readings: Floats) -> float:
        """The root-mean-square difference in spreads, wherever there is a reading. It is infinite after divergence."""
        read = np.isfinite(readings)
        spread = np.broadcast_to(self._spread, read.shape)
        return float(prediction_error(table[read][None], readings[read][None], spread[read]))

    def _repeat(self) -> float:
        point, experiment, readings = self.runs[0]
        try:
            again = _run(self.problem, point, experiment.id).readings
        except RunFailedError:
            return np.inf
        return self._distance(again, readings) if again.shape == readings.shape else np.inf


def _run(problem: Problem, point: Floats, id: int) -> Run:
    planned = problem.space.experiment(point, id)
    experiment, readings = read_result(planned, Rig(problem, seed=None).run(planned))
    censored = False if experiment.sides is None else experiment.sides != 0
    return Run(point, experiment, np.where(censored, np.nan, readings))
