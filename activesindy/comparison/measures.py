"""How far a model is from the truth."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import least_squares

from activesindy.acquisition.search.region import Region
from activesindy.comparison.truth import MOST_STEPS, true_field
from activesindy.data.arrays import Floats
from activesindy.data.schedule import Schedule
from activesindy.equations.expressions import with_numbers
from activesindy.equations.paths import laid_out, simulate
from activesindy.inference.model import Model
from activesindy.information.dynamics import Dynamics, coefficients, matched, summands_by_state
from activesindy.systems import System

MEASURES = {
    "l1_loss": "L1 coefficient loss",
    "l2_loss": "L2 coefficient loss",
    "relative_error": "Relative coefficient error",
    "exact": "Fraction with the true terms",
    "prediction_error": "Prediction error (NRMSE)",
    "horizon": "Prediction horizon",
    "information": "Information (nats)",
    "error_bound": "Bound on relative error",
    "seconds": "CPU seconds in the round",
}
"""The numbers that `compare` gives for each round, and what plots call them."""

ERRORS = ("l1_loss", "l2_loss", "relative_error", "prediction_error", "error_bound")
"""Those that are best compared by their ratios."""

RUNS = 16
LENGTHS = 10
"""A held-out run is this many experiments long, which caps the horizon."""

TOLERANCE = 0.2
"""A prediction is lost once its root-mean-square error over the states passes this many spreads."""

NEGLIGIBLE = 1e-5
"""A relative misfit or coefficient below this is only what a solver leaves."""


def default_loss(results: pd.DataFrame) -> str:
    """The coefficients' loss if every system in a table of `compare` has it, and otherwise the prediction error."""
    return "l2_loss" if results["exact"].notna().all() else "prediction_error"


def has_exact_terms(found: Dynamics, truth: Dynamics, *, controls: Sequence[str] = ()) -> bool:
    """Whether two models, or equations as text that use `controls`, have the same terms in every equation."""
    ours, true = matched(coefficients(found, controls), coefficients(truth, controls))
    return np.array_equal(ours != 0, true != 0)


def relative_error(found: Dynamics, truth: Dynamics, *, controls: Sequence[str] = ()) -> float:
    """The root-mean-square relative error of the true terms' coefficients. It does not depend on the units."""
    return _relative_error(*matched(coefficients(found, controls), coefficients(truth, controls)))


def _relative_error(found: Floats, true: Floats) -> float:
    errors = found[true != 0] / true[true != 0] - 1
    return float(np.sqrt(np.mean(errors**2))) if len(errors) else 0.0


def prediction_error(predicted: ArrayLike, actual: ArrayLike, scale: ArrayLike = 1.0) -> Floats:
    """The root-mean-square error (...) of runs (..., n_times, n_states), in units of `scale` (n_states,).

    It is infinite for a prediction that diverged.
    """
    error: Floats = np.sqrt(_squared_errors(predicted, actual, scale).mean(axis=(-2, -1)))
    return error


def prediction_horizon(
    times: ArrayLike, predicted: ArrayLike, actual: ArrayLike, tolerance: float, scale: ArrayLike = 1.0
) -> Floats:
    """The length of time, of shape (...), for which predictions stay within a Euclidean distance of the truth.

    Args:
        times: (n_times,).
        predicted: (..., n_times, n_states), NaN once diverged.
        actual: (..., n_times, n_states).
        tolerance: The largest distance.
        scale: (n_states,), the unit of each state.

    Returns:
        The time from the first sample to the last before the error first passes the tolerance.
    """
    clock, within = np.asarray(times, float), _squared_errors(predicted, actual, scale).sum(axis=-1) <= tolerance**2
    if clock.shape != within.shape[-1:]:
        raise ValueError(f"Expected {within.shape[-1]} times, one for each row of the runs, but got {clock.shape}.")
    horizon: Floats = (np.logical_and.accumulate(within, axis=-1) * (clock - clock[0])).max(axis=-1)
    return horizon


def _squared_errors(predicted: ArrayLike, actual: ArrayLike, scale: ArrayLike) -> Floats:
    ours, theirs = np.asarray(predicted, dtype=float), np.asarray(actual, dtype=float)
    if ours.ndim < 2 or ours.shape[-2:] != theirs.shape[-2:]:
        raise ValueError(f"Expected runs of one shape (..., n_times, n_states), got {ours.shape} and {theirs.shape}.")
    with np.errstate(over="ignore", invalid="ignore"):
        squares = ((ours - theirs) / np.asarray(scale, dtype=float)) ** 2
    return np.where(np.isnan(squares), np.inf, squares)


@dataclass(frozen=True, eq=False)
class Holdout:
    """Held-out runs of a system, without noise, on which models are scored.

    Attributes:
        system: The system.
        times: (n_times,), from 0 to ten times the length of an experiment.
        controls: (n_runs, n_times, n_controls), each row held until the next.
        states: (n_runs, n_times, n_states).
        readings: (n_runs, n_times, n_measured), free of noise.
        spread: (n_measured,), their standard deviation over the first experiment's length.
    """

    system: System
    times: Floats
    controls: Floats
    states: Floats
    readings: Floats
    spread: Floats

    @classmethod
    def of(cls, system: System, seed: int = 0) -> Self:
        """Simulate 16 random experiments from the system's design space, each extended with further random inputs."""
        # The key keeps these runs apart from those of a campaign with the same seed.
        space, rng = system.space.on_one_clock(), np.random.default_rng([zlib.crc32(b"holdout"), seed])
        points = rng.choice(Region.of(space).members(rng), LENGTHS * RUNS)
        drawn = space.schedule(points)
        once, held = drawn.times[0], drawn.controls
        times = np.append(np.add.outer(space.longest * np.arange(LENGTHS), once[:-1]), LENGTHS * space.longest)
        controls = np.concatenate([*np.split(held[:, :-1], LENGTHS), held[-RUNS:, -1:]], axis=1)
        runs = Schedule(space.state_names, drawn.start[:RUNS], np.tile(times, (RUNS, 1)), controls)
        starts = laid_out(field := true_field(system), runs)[0, :, : len(system.equations)]
        rough = system.oracle(tolerance=1e-5).solve(starts, once, held[:RUNS])
        paths = simulate(field, runs, 1e-9 * _spread(rough), MOST_STEPS)
        readings = paths.readings(space.measured_names)
        return cls(system, times, controls, paths.states, readings, _spread(readings[:, : len(once)]))

    def score(self, model: Model) -> dict[str, float | bool]:
        """Measure a model against the truth.

        Returns:
            `l1_loss` and `l2_loss`, the norms of the errors in all coefficients; `relative_error`, that of the true
            terms; `exact`, whether the terms are the true ones; `prediction_error`, the median run's error over one
            experiment's length, divided by `spread`; and `horizon`, the median time for which the error stays under a
            fifth of `spread`. Constants count as coefficients, and only what is measured is predicted.
        """
        space = self.system.space
        known = set(space.states) <= set(model.states) <= {*space.states, *model.structure.starts}
        if not known or model.controls != space.control_names:
            raise ValueError(
                f"The model has states {model.states} and controls {model.controls}, but {self.system.name} has "
                f"{space.state_names} and {space.control_names}."
            )
        grid = np.tile(self.times, (len(self.states), 1))
        runs = Schedule(space.state_names, self.states[:, 0, : len(space.states)], grid, self.controls)
        first = self.times <= space.longest
        sizes = dict(zip(self.system.equations, _spread(self.states[:, first]), strict=True))
        tolerance = 1e-6 * np.array([sizes.get(state, self.spread.min()) for state in model.states])
        predicted = simulate(model.field, runs, tolerance).readings(space.measured_names)
        errors = prediction_error(predicted[:, first], self.readings[:, first], self.spread)
        distance = TOLERANCE * np.sqrt(len(self.spread))
        horizons = prediction_horizon(self.times, predicted, self.readings, distance, self.spread)
        medians = {"prediction_error": float(np.median(errors)), "horizon": float(np.median(horizons))}
        pairs = self._in_the_models_form(model)
        return (coefficient_errors(model, self.system) if pairs is None else _errors(*pairs)) | medians

    def _in_the_models_form(self, model: Model) -> Floats | None:
        """(2, n): the constants and coefficients of a form that was searched for, and those that make it the truth.

        The true equations have no name for such a constant, and may spell the form otherwise, so the form is fitted to
        their slopes. It gives None for any other model, and for a form that cannot match them.
        """
        system, cells = self.system, model.field.coefficients != 0
        used = cells.any(axis=0)
        basis = replace(model.basis, terms=tuple(np.compress(used, model.basis.terms)))
        inner = np.isin(basis.constants, list(set().union(*basis.symbols)))
        if not inner.any() or system.constants or model.structure.complete or model.states != tuple(system.equations):
            return None
        first = self.times <= system.space.longest
        states, controls, times = self.states[:, first], self.controls[:, first], self.times[first]
        slopes, variables = true_field(system).slope(states, controls, times), np.concatenate([states, controls], -1)
        constants, table = model.structure.numbers(model.field.values), model.field.coefficients.copy()
        found = np.append(constants[inner], table[cells])

        def misfit(ratios: Floats) -> Floats:
            constants[inner], table[cells] = np.split(ratios * found, [inner.sum()])
            return np.ravel((basis.evaluate(variables, times, constants) @ table[:, used].T - slopes) / _spread(slopes))

        if not np.isfinite(misfit(ones := np.ones_like(found))).all():
            return None
        best = least_squares(misfit, ones, gtol=1e-14)
        true = found * np.where(np.abs(best.x) < NEGLIGIBLE, 0.0, best.x)
        return np.array([found, true]) if np.abs(best.fun).max() < NEGLIGIBLE else None


def coefficient_errors(model: Model, system: System) -> dict[str, float | bool]:
    """The measures of `Holdout.score` that need no run."""
    return _errors(*_paired(model, system))


def _errors(found: Floats, true: Floats) -> dict[str, float | bool]:
    return {
        "l1_loss": float(np.linalg.norm(found - true, 1)),
        "l2_loss": float(np.linalg.norm(found - true)),
        "relative_error": _relative_error(found, true),
        "exact": bool(np.array_equal(found != 0, true != 0)),
    }


def _spread(runs: Floats) -> Floats:
    deviations = runs.std(axis=(0, 1))
    return np.where(deviations > 0, deviations, 1.0)


def _paired(model: Model, system: System) -> Floats:
    """(2, n): the numbers that a model found, and the true ones. Its constants come first, then all coefficients.

    Terms are matched once the true constants are put into both. One that a mechanism merely states is left out.
    """
    structure, values = model.structure, model.posterior.best
    fitted = dict(zip(model.basis.constants, structure.numbers(values), strict=True))
    pairs = [(fitted[name], value) for name, value in system.constants.items() if name in fitted]
    numbers = {**fitted, **system.constants}
    ours = summands_by_state(model.field, [with_numbers(term, numbers) for term in model.basis.terms])
    terms = matched(ours, coefficients(system.equations, model.controls, system.constants))
    pairs += [pair for pair in terms.T if not (structure.complete and math.isclose(*pair))]
    return np.reshape(pairs, (-1, 2)).T
