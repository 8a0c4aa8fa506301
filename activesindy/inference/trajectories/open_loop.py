"""Trust-region Gauss–Newton steps on open-loop runs, for a batch of fits at a time."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.inference.optimiser import Estimate, Prior
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.shooting import LOOSEST, NormalEquations, Shooting
from activesindy.progress import count_step

CONVERGED = 0.05
"""A fit ends when its next step, undamped, promises less than this."""
FIRST_RADIUS = 0.3
"""The length of the first step, in half ranges."""
WORSE = 0.2
"""Open-loop runs are worse if their cost is higher by this much."""
LEAST_RADIUS = 1e-7
MOST_ENTRIES = 4_000_000
"""A batch whose derivatives would take more numbers is split."""
_CLOSED_FORM_WEIGHT = 0.01
"""A constant that has a closed form counts for this little in the length of a step."""


class Fits(NamedTuple):
    """A batch of fits. Each part has one row for each."""

    values: Floats  # (batch, n_parameters)
    starts: Floats  # (batch, n_stretches, n_states)
    cost: Floats  # the deviance with the prior's penalty
    share: Floats  # see `Shooting.finest_share`
    radius: Floats  # of the next step
    converged: Mask
    errors: Floats  # (batch, n_parameters), the standard errors of the coordinates

    @classmethod
    def at(cls, values: Floats, starts: Floats) -> Self:
        """Fits that have yet to begin, from starts that may be the same for all."""
        batch = len(values)
        starts = np.broadcast_to(starts, (batch, *starts.shape[-2:])).copy()
        (cost, share), radius = np.full((2, batch), np.inf), np.full(batch, FIRST_RADIUS)
        return cls(values, starts, cost, share, radius, np.zeros(batch, bool), np.zeros_like(values))

    @classmethod
    def joined(cls, *batches: "Fits") -> Self:
        return cls._make(map(np.concatenate, zip(*batches, strict=True)))

    def take(self, members: Ints | Mask | slice | int) -> Self:
        parts: list[Any] = [part[members] for part in self]
        return type(self)(*parts)


def open_loop(estimate: Estimate) -> Shooting | None:
    """The data of an estimate that has fitted nothing but constants and starts, to open-loop runs; otherwise None."""
    likelihood, structure, columns = estimate.likelihood, estimate.structure, estimate.structure.fitted(estimate.values)
    if not (isinstance(likelihood, TrajectoryLikelihood) and structure.complete and len(columns)):
        return None
    if likelihood.has_process_noise or structure.noise.faults or not structure.is_constant[columns].all():
        return None
    read = ~likelihood.series.hidden
    share = np.min(likelihood.noise.sensor[read] / np.nanmax(np.abs(likelihood.series.readings[:, read]), axis=0))
    return Shooting(likelihood, columns).fit_for(min(share, LOOSEST) / 3)


def no_worse(fit: Estimate, start: Estimate) -> Estimate:
    """A fit, or its start if that has better open-loop runs.

    A path that is only corrected to first order hides how far a step has left a curved valley.
    """
    if not (shooting := open_loop(fit)) or not isinstance(start.likelihood, TrajectoryLikelihood):
        return fit
    values, prior = np.array([fit.values, start.values]), Prior.of(fit)
    starts = np.array([shooting.first_states, replace(shooting, given=start.likelihood).first_states])
    costs = shooting.shoot(values, starts).deviance + _penalties(prior, values)
    if not costs[1] < costs[0] - WORSE:
        return fit
    path = shooting.path(start.values, starts[1])
    return replace(fit, likelihood=replace(shooting.given, states=path).stating(start.values), values=start.values)


def batches(shooting: Shooting, count: int) -> list[Ints]:
    """So many members, in batches that fit in memory."""
    return np.array_split(np.arange(count), min(1 + count * shooting.size // MOST_ENTRIES, count))


def descend(
    shooting: Shooting, prior: Prior, fits: Fits, steps: int, held: Ints | None = None, enough: float = -np.inf
) -> Fits:
    """Take up to so many steps in each fit, within the ranges of the constants.

    Args:
        shooting: The data.
        prior: An independent one, over the columns of `shooting`.
        fits: Where to begin.
        steps: The most steps.
        held: (batch,), the column of θ that each fit leaves as it is.
        enough: A cost below which a fit counts as converged.
    """
    free = shooting.columns != (np.full(len(fits.cost), -1) if held is None else held)[:, None]
    parts = batches(shooting, len(free))
    return Fits.joined(*(_descend(shooting, prior, fits.take(own), steps, free[own], enough) for own in parts))


def _descend(shooting: Shooting, prior: Prior, fits: Fits, steps: int, free: Mask, enough: float) -> Fits:
    values, starts, cost, share, radius, converged, errors = fits
    columns, (batch, k), widths = shooting.columns, free.shape, prior.root.diagonal()
    # The closed forms know nothing of a prior, so they are for the constants that have the usual wide one.
    solved = shooting.closed_form & (widths >= 1) & free
    local = NormalEquations(*map(np.zeros, [(batch, k, k), (batch, k), (*starts.shape, 1 + k), batch]))
    cost[:], converged[:], fraction = np.inf, False, np.ones(batch)
    active, trial, promised, length = np.arange(batch), (values, starts), np.zeros(batch), radius / 2
    for count in range(steps + 1):
        count_step()
        shots = shooting.shoot(*trial, solved[active])
        new = shots.deviance + _penalties(prior, shots.values)
        if len(better := np.flatnonzero(new < cost[active])) and count < steps:
            found = shooting.normal_equations(shots.take(better))
            defined = np.isfinite(found.information.sum(axis=(1, 2)) + found.score.sum(axis=1))
            better = better[defined]
            for table, part in zip(local, found, strict=True):
                table[active[better]] = part[defined]
        accepted, ratio = active[better], np.zeros(len(active))
        ratio[better] = (cost[accepted] - new[better]) / promised[better]
        grown, shrunk = np.maximum(radius[active], 2 * length), length / np.where(ratio > 0, 2, 4)
        radius[active] = np.where(ratio > 0.6, grown, np.where(ratio > 0.2, radius[active], shrunk))
        fraction[active] = np.minimum(fraction[active] * np.where(ratio > 0, 3, 1 / 3), 1.0)
        values[accepted], starts[accepted], cost[accepted] = shots.values[better], trial[1][better], new[better]
        share[accepted] = shooting.finest_share(shots)[better]
        if count == steps or not len(active := active[np.isfinite(cost[active])]):
            break

        own, coordinates = NormalEquations._make(table[active] for table in local), values[active][:, columns]
        precision, descent = own.information + np.diag(widths**-2), own.score - (coordinates - prior.mean) / widths**2
        moving = free[active] & ~((np.abs(coordinates) >= 1) & (coordinates * descent > 0))
        metric = np.where(solved[active], _CLOSED_FORM_WEIGHT, 1.0)
        step, best_gain, errors[active[:, None], columns] = _steps(precision, descent, moving / metric, radius[active])
        length = np.linalg.norm(step * metric, axis=1)
        step, part = (coordinates + step).clip(-1, 1) - coordinates, fraction[active]
        promised = np.sum(step * (2 * descent - np.matvec(precision, step)), axis=1)
        promised = np.maximum(promised + (2 - part) * part * own.start_gain, 1e-300)
        stuck = (radius[active] < LEAST_RADIUS) & (part < 0.01)
        converged[active] = (best_gain + own.start_gain < CONVERGED) | stuck | (cost[active] < enough)
        moved = values[active]
        moved[:, columns] += step
        begun = starts[active] + np.matvec(own.starts, np.column_stack([part, -step])[:, None])
        going = ~converged[active]
        active, trial, promised, length = active[going], (moved[going], begun[going]), promised[going], length[going]
        if not len(active):
            break
    return fits


def _penalties(prior: Prior, values: Floats) -> Floats:
    return np.asarray(np.sum(((values[:, prior.columns] - prior.mean) / prior.root.diagonal()) ** 2, axis=1))


def _steps(precision: Floats, descent: Floats, units: Floats, radius: Floats) -> tuple[Floats, Floats, Floats]:
    """The best steps (batch, k) that are no longer than about the radii in `units` (batch, k), of which 0 holds still.

    With them come the gains (batch,) of undamped steps, and the standard errors (batch, k).
    """
    sizes, axes = np.linalg.eigh(precision * units[:, None] * units[..., None])
    sizes = np.maximum(sizes, 1e-15 * sizes[:, -1:] + 1e-3)
    slopes, damping = np.vecmat(descent * units, axes), np.zeros((len(radius), 1))
    errors = np.sqrt(np.matvec(axes**2, 1 / sizes)) * units
    while True:
        step = slopes / (sizes + damping)
        length = np.linalg.norm(step, axis=1)
        if not (long := (length > 1.1 * radius) & (radius > 0)).any():
            return np.matvec(axes, step) * units, np.sum(slopes**2 / sizes, axis=1), errors
        # Newton's method on the reciprocal of the length, which is nearly linear in the damping.
        damping[long, 0] += ((length / radius - 1) * length**2 / np.sum(step**2 / (sizes + damping), axis=1))[long]
