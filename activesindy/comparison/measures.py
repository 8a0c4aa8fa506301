"""How far a model is from the truth."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from activesindy.acquisition.region import Region
from activesindy.comparison.truth import MOST_STEPS, true_field
from activesindy.data.arrays import Floats
from activesindy.inference.model import Model
from activesindy.information.dynamics import Dynamics, coefficients
from activesindy.information.maps import coefficient_loss
from activesindy.systems import System

RUNS = 16
LENGTHS = 10
"""A held-out run is this many experiments long, which caps the horizon."""

TOLERANCE = 0.2
"""A prediction is lost once its root-mean-square error over the states passes this many spreads."""


def has_exact_terms(found: Dynamics, truth: Dynamics, *, controls: Sequence[str] = ()) -> bool:
    """Whether two models, or equations as text that use `controls`, have the same terms in every equation."""

    def terms(dynamics: Dynamics) -> set[tuple[str, object]]:
        sides = coefficients(dynamics, controls).items()
        return {(state, term) for state, side in sides for term, value in side.items() if value}

    return terms(found) == terms(truth)


def relative_error(found: Dynamics, truth: Dynamics, *, controls: Sequence[str] = ()) -> float:
    """The root-mean-square relative error of the true terms' coefficients. Unlike a norm, it is free of units."""
    ours, true = coefficients(found, controls), coefficients(truth, controls)
    errors = [ours[state].get(term, 0) / c - 1 for state, side in true.items() for term, c in side.items() if c]
    return float(np.sqrt(np.mean(np.square(errors)))) if errors else 0.0


def prediction_error(predicted: ArrayLike, actual: ArrayLike, scale: ArrayLike = 1.0) -> Floats:
    """The root-mean-square error (...) of runs (..., n_times, n_states), in units of `scale` (n_states,).

    It is infinite for a prediction that diverged.
    """
    error: Floats = np.sqrt(_squared_errors(predicted, actual, scale).mean(axis=(-2, -1)))
    return error


def prediction_horizon(
    times: ArrayLike, predicted: ArrayLike, actual: ArrayLike, tolerance: float, scale: ArrayLike = 1.0
) -> Floats:
    """For how long (...) predictions stay within a Euclidean distance of the truth.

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
    """Exact runs of a system that no fit has seen, to score models on.

    Attributes:
        system: The system.
        times: (n_times,), from 0 to ten times the length of an experiment.
        controls: (n_runs, n_times, n_controls), each row held until the next.
        states: (n_runs, n_times, n_states).
        spread: (n_states,), each state's standard deviation over the first experiment's length of these runs.
    """

    system: System
    times: Floats
    controls: Floats
    states: Floats
    spread: Floats

    @classmethod
    def of(cls, system: System, seed: int = 0) -> Self:
        """Draw 16 runs from those that the system's space allows, each prolonged with further allowed inputs."""
        # The key keeps these runs apart from those of a campaign with the same seed.
        space, rng = replace(system.space, spacing=None), np.random.default_rng([zlib.crc32(b"holdout"), seed])
        points = rng.choice(Region.of(space).members(rng), LENGTHS * RUNS)
        starts, (once, *_), held, _ = space.schedule(points)
        times = np.append(np.add.outer(space.duration * np.arange(LENGTHS), once[:-1]), LENGTHS * space.duration)
        controls = np.concatenate([*np.split(held[:, :-1], LENGTHS), held[-RUNS:, -1:]], axis=1)
        grid, field = np.tile(times, (RUNS, 1)), true_field(system)
        rough = system.oracle(tolerance=1e-5).solve(starts[:RUNS], once, held[:RUNS]).std(axis=(0, 1))
        spread = np.where(rough > 0, rough, 1.0)
        states = field.rollout(starts[:RUNS], grid, controls, 1e-9 * spread, MOST_STEPS)
        return cls(system, times, controls, states, spread)

    def score(self, model: Model) -> dict[str, float | bool]:
        """Measure a model against the truth.

        Returns:
            `l1_loss` and `l2_loss`, the norms of the errors in all coefficients; `relative_error`, that of the true
            terms; `exact`, whether the terms are the true ones; `prediction_error`, the median run's error over one
            experiment's length, in spreads; and `horizon`, the median time for which the error stays under a fifth of
            the spread.
        """
        space, truth = self.system.space, self.system.equations
        if (model.states, model.controls) != (space.state_names, space.control_names):
            raise ValueError(
                f"The model has states {model.states} and controls {model.controls}, but {self.system.name} has "
                f"{space.state_names} and {space.control_names}."
            )
        grid = np.tile(self.times, (len(self.states), 1))
        predicted = model.field.rollout(self.states[:, 0], grid, self.controls, 1e-6 * self.spread)
        first = self.times <= space.duration
        errors = prediction_error(predicted[:, first], self.states[:, first], self.spread)
        distance = TOLERANCE * np.sqrt(len(self.spread))
        return {
            "l1_loss": coefficient_loss(model, truth, 1, controls=model.controls),
            "l2_loss": coefficient_loss(model, truth, 2, controls=model.controls),
            "relative_error": relative_error(model, truth, controls=model.controls),
            "exact": has_exact_terms(model, truth, controls=model.controls),
            "prediction_error": float(np.median(errors)),
            "horizon": float(np.median(prediction_horizon(self.times, predicted, self.states, distance, self.spread))),
        }
