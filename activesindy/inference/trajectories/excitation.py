"""Data on which some sum of terms vanishes, so that any multiple of it could be added to the equations unseen."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh

from activesindy.data.arrays import Floats
from activesindy.data.findings import Code, Finding, Severity
from activesindy.inference.search import Solution
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.likelihood.trajectories.inputs import regulated, roughness
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.series import Series

CLOSENESS = (0.001, 0.01)
"""Half the noise counts as no distance from a curve, but at least and at most this share of the spread."""
OWN_SHARE = (0.02, 0.5)
"""An input follows the states if its own part is no more than noise, but at least and at most this share of it."""
UNPROMPTED = 0.1
"""A regulator had no change of its set point, and no other signal, if the readings leave this share of its moves."""
STEPS = 0.1
"""An input that changes on a smaller share of the rows was stepped by hand or by plan."""
LAP = 2.0
"""A run that travels this many diagonals of the data's box has come round. Any shorter arc lies near some conic."""
UNEXCITED = (Code.FEEDBACK, Code.CONFOUNDED_INPUT, Code.ONE_ORBIT)
"""The codes of the findings."""
_MOST_ROWS, _MOST_STATES = 2000, 12


def unexcited(best: Solution, logged: Series) -> Iterator[Finding]:
    """Name an input that the states determine, or a curve that they never leave.

    Args:
        best: A fit. The constants of a mechanism are judged by their own covariance, so feedback is only a remark.
        logged: The runs, with the inputs as they were logged.
    """
    likelihood, structure = of_runs(best), best.estimate.structure
    if not structure.optional.any() or structure.complete or not np.isfinite(likelihood.states).all():
        for name in (name for column, name in enumerate(structure.inputs) if _is_closed_loop(logged, column)):
            yield _feedback(name, "remark")
        return
    rows, lapped = slice(None, None, 1 + len(logged) // _MOST_ROWS), _comes_round(likelihood)
    for column, name in enumerate(structure.inputs):
        if not _follows_states(best, logged, column, rows, lapped=lapped):
            continue
        # An input that was set before its run, or that kept each level for long, cannot have answered the states.
        if all(run.held or np.mean(np.diff(run.controls[:, column]) != 0) < STEPS for run in logged.runs):
            message = (
                f"The levels of {name} correlate with the states by chance, so their effects are confounded. "
                f"Add runs at other levels of {name}."
            )
            yield Finding(Code.CONFOUNDED_INPUT, "doubt", message, (name,))
        else:
            yield _feedback(name, "doubt")
    tolerance = np.clip(0.5 * likelihood.noise.sensor / likelihood.spread, *CLOSENESS) * likelihood.spread
    if lapped and _on_quadric(likelihood.states[rows] / tolerance[: len(structure.states)]):
        message = (
            "The states never leave one closed curve or surface, so terms that cancel on it may be missing. Add a run "
            "that starts well inside or outside it."
        )
        yield Finding(Code.ONE_ORBIT, "doubt", message, structure.states)


def _feedback(name: str, severity: Severity) -> Finding:
    message = (
        f"{name} follows the states, as under feedback, so its effect cannot be told from theirs. Add a signal of your "
        f"own to {name}, or change the set point during a run."
    )
    return Finding(Code.FEEDBACK, severity, message, (name,))


def _comes_round(likelihood: TrajectoryLikelihood) -> bool:
    series, path = likelihood.series, likelihood.states / likelihood.spread[: len(likelihood.slope)]
    steps = np.linalg.norm(np.diff(path, axis=0), axis=1) * series.connected[:-1]
    return bool(np.bincount(series.stretch_index[:-1], steps).max() > LAP * np.linalg.norm(np.ptp(path, axis=0)))


def _follows_states(best: Solution, logged: Series, column: int, rows: slice, *, lapped: bool) -> bool:
    """Whether an input is a PID law, linear in the states or, once those have come round, a sum of terms in them."""
    likelihood, structure, levels = of_runs(best), best.estimate.structure, logged.controls[rows, column]
    basis, states, name = structure.basis, likelihood.states[rows], structure.inputs[column]
    names = basis.symbols
    involved = np.array([name in each for each in names])
    if not np.ptp(levels) or not structure.cells(structure.free)[:, involved].any():
        return False
    if _is_closed_loop(logged, column):
        return True
    # A controller sees no hidden state, and one such as y′ − b·u follows the input by its definition.
    own, gains = _unexplained(levels, states[:, : len(structure.states) - len(structure.hidden)])
    # A controller passes on the noise of the sensors. That of the log only tells something if the system felt it.
    noise = np.linalg.norm(gains * (likelihood.noise.sensor * ~likelihood.series.hidden)[: len(gains)])
    if lapped and len(np.unique(levels)) > len(basis.terms):
        numbers = structure.numbers(best.estimate.values)
        terms = basis.evaluate(np.hstack([states, logged.controls[rows]]), 0.0, numbers)
        unseen = {*basis.inputs, *structure.hidden}
        usable = np.isfinite(terms).all(axis=0) & np.array([each.isdisjoint(unseen) for each in names])
        own = min(own, _unexplained(levels, terms[:, usable])[0])
    if own > OWN_SHARE[1] * levels.std():
        return False
    if name in structure.noisy_logs or not structure.coefficients(best.estimate.values)[:, involved].any():
        noise = np.hypot(noise, roughness(logged, column))
    return bool(own < max(1.5 * noise, OWN_SHARE[0] * levels.std()))


def _is_closed_loop(logged: Series, column: int) -> bool:
    """Whether an input is a regulator's output, each change of which is linear in the last three readings alone."""
    if all(run.held for run in logged.runs) or not regulated(logged, column):
        return False
    rows = 2 + np.flatnonzero(logged.connected[:-2] & logged.connected[1:-1])
    readings = np.hstack([logged.readings[rows - age][:, ~logged.hidden] for age in range(3)])
    read = np.isfinite(readings).all(axis=1)
    moves = (logged.controls[rows, column] - logged.controls[rows - 1, column])[read]
    return bool(_unexplained(moves, readings[read])[0] < UNPROMPTED * moves.std())


def _unexplained(target: Floats, columns: Floats) -> tuple[float, Floats]:
    """The deviation of a target (n,) from its regression on a constant and columns (n, k), and their weights (k,)."""
    sizes = columns.std(axis=0) + 1e-300
    columns = (columns - columns.mean(axis=0)) / sizes
    weights = np.linalg.lstsq(columns, target - target.mean(), rcond=1e-8)[0]
    return float(np.std(target - columns @ weights)), weights / sizes


def _on_quadric(points: Floats) -> bool:
    """Whether points (n, n_states) lie within 1 of a quadric, by the distance of Taubin (1991).

    A linear relation is no concern: it is a conserved total, and the rival sets of terms show where it matters.
    """
    points = points - points.mean(axis=0)
    variances, axes = np.linalg.eigh(points.T @ points / len(points))
    points = points @ axes[:, variances > 3**2]
    if not 2 <= (n := points.shape[1]) <= _MOST_STATES or len(points) < 3 * n * n:
        return False
    first, second = np.triu_indices(n)
    features, identity = np.hstack([points, points[:, first] * points[:, second]]), np.eye(n)
    slopes = identity[:, first] * points[:, None, second] + identity[:, second] * points[:, None, first]
    slopes = np.vstack([*np.dstack([np.broadcast_to(identity, (len(points), n, n)), slopes])])
    features -= features.mean(axis=0)
    return bool(eigh(features.T @ features, slopes.T @ slopes, eigvals_only=True)[0] < 1)
