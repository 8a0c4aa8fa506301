"""Quantities that stay constant along every run."""

import numpy as np
import sympy
from scipy.optimize import linprog

from activesindy.data.arrays import Floats
from activesindy.equations.basis import Basis
from activesindy.equations.library import Library
from activesindy.equations.text import right_side
from activesindy.inference.posterior import Posterior
from activesindy.inference.search import Solution
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.series import Series

_LEAST_ROWS = 12
_CLEARLY_MOVING = 10.0
"""The variance, against that of the noise, which each part of a conserved total must have."""
_KEPT = 0.05
"""A conserved quadratic varies along a run by at most this share of what its largest part does."""
_MOST_QUADRATICS = 45


def conserved(best: Solution, likelihood: TrajectoryLikelihood) -> list[str]:
    """What a library's fit conserves. Whoever states a mechanism knows that already."""
    if likelihood.structure.complete:
        return []
    if likelihood.structure.network:
        return _moieties(best.posterior)
    totals = _totals(likelihood.structure.states, likelihood.series, likelihood.noise.sensor)
    structure = likelihood.structure
    if totals or not best.residuals.acceptable or structure.basis.timed or structure.discrete or structure.hidden:
        return totals
    return _quadratics(best.posterior, np.array([*best.residuals.tested.values()]).T, likelihood)


def _moieties(posterior: Posterior) -> list[str]:
    """The sums of several species that no reaction of a network changes."""
    structure = posterior.structure
    changes = structure.changes(np.flatnonzero(posterior.best[: len(structure.terms)]))
    if not (signed := [np.array(each, dtype=float).ravel() for each in sympy.Matrix(changes).nullspace()]):
        return []
    # A chemist counts what is there, so the smallest sums with no negative weight come first.
    n, balance = len(structure.states), {"A_eq": changes, "b_eq": np.zeros(len(changes))}
    counted = (linprog(np.ones(n), bounds=[(low, None) for low in own], **balance).x for own in np.eye(n))
    sums = list[Floats]()
    for weights in (*(each.round(9) for each in counted if each is not None), *signed):
        sums += [weights] * int(np.linalg.matrix_rank(np.array([*sums, weights]), 1e-6) > len(sums))
    basis = Library(1, constant=False).bind(structure.states)
    return [_spelled(basis, weights) for weights in sums if np.count_nonzero(weights) > 1]


def _totals(states: tuple[str, ...], series: Series, sensor: Floats) -> list[str]:
    """Weighted sums of the readings that vary by no more than their noise (n_states,), though each part does."""
    rows = np.flatnonzero(series.measured.all(axis=1))
    _, runs, counts = np.unique(series.stretch_index[rows], return_inverse=True, return_counts=True)
    if (freedom := len(rows) - len(counts)) < _LEAST_ROWS:
        return []
    readings = series.readings[rows] / sensor
    centred = readings - np.column_stack([np.bincount(runs, column) / counts for column in readings.T])[runs]
    moving = np.flatnonzero(centred.var(axis=0) > _CLEARLY_MOVING)
    variances, axes = np.linalg.eigh(centred[:, moving].T @ centred[:, moving] / freedom)
    null = axes[:, variances < 1.2 + 4 / np.sqrt(freedom)].T
    if not len(null):
        return []
    basis, totals = Library(1, constant=False).bind(states), np.zeros((len(null), len(states)))
    sizes = centred[:, moving].std(axis=0)
    totals[:, moving] = _sparse(null * sizes) / (sizes * sensor[moving])
    return [_spelled(basis, total) for total in totals]


def _quadratics(posterior: Posterior, box: Floats, likelihood: TrajectoryLikelihood) -> list[str]:
    """A quadratic in the states, such as an energy, that the equations conserve within their uncertainty.

    It is tested throughout the box (2, n_variables) around the data, since any short arc lies on a conic. It must
    also keep its value along each run, where a leak that is small against the rates may still add up.
    """
    basis, best = posterior.structure.basis, posterior.field.coefficients
    n, own = len(basis.states), ~posterior.structure.is_constant[posterior.support]
    if not 1 < n * (n + 3) // 2 - 1 < _MOST_QUADRATICS or not best.any(axis=1).all():
        return []
    quadratics = Library(2, constant=False).bind(basis.states)
    points = np.random.default_rng(0).uniform(box[0], box[1], (8 * len(quadratics.terms), box.shape[1]))
    slopes = posterior.field.slope(points)
    rates = (quadratics.evaluate(points[:, :n] + slopes) - quadratics.evaluate(points[:, :n] - slopes)) / 2
    sizes = np.linalg.norm(rates, axis=0)
    if not np.all(sizes > 0) or not np.isfinite(sizes).all():
        return []
    leaks, axes = np.linalg.eigh((rates / sizes).T @ (rates / sizes))
    uncertainty = np.max(posterior.errors[own] / np.abs(posterior.best[posterior.support[own]]))
    weights = _sparse(axes[:, :1].T)[0] / sizes
    parts = [quadratics.evaluate(likelihood.states[rows]) * weights for rows in likelihood.series.stretches]
    kept = max(run.sum(axis=1).std() for run in parts) < _KEPT * max(run.std(axis=0).max() for run in parts)
    return [_spelled(quadratics, weights)] if kept and leaks[0] < min(2 * uncertainty, 0.01) ** 2 else []


def _sparse(rows: Floats) -> Floats:
    """The same span in echelon form, which has few terms in each row, less the entries too small to be real."""
    rows = rows.copy()
    for index in range(len(rows)):
        pivot = np.argmax(np.abs(rows[index]))
        rows[index] /= rows[index, pivot]
        others = np.arange(len(rows)) != index
        rows[others] -= np.outer(rows[others, pivot], rows[index])
    return np.where(np.abs(rows) > 0.02, rows, 0.0)


def _spelled(basis: Basis, weights: Floats) -> str:
    scaled = weights / weights[np.flatnonzero(weights)[0]]
    return right_side(basis, np.array([float(f"{weight:.3g}") for weight in scaled]))
