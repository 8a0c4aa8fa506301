"""How a user's goal depends on the parameters. An error that it does not feel is a nuisance, and costs nothing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from activesindy.acquisition.fisher.criteria import RelativeError
from activesindy.data.arrays import Floats, Ints
from activesindy.data.goal import Forecast, in_words
from activesindy.data.schedule import Schedule
from activesindy.data.space import DesignSpace
from activesindy.equations.flow import VectorField
from activesindy.equations.paths import simulate
from activesindy.equations.structure import Structure
from activesindy.likelihood.trajectories.preview import Preview

INTERVALS = 200
"""A forecast is integrated over so many, since each may take only a few steps."""
ACCURACY = 0.01
"""The integrator's tolerance, as a share of the noise."""


def toward_goal(error: RelativeError, preview: Preview, values: Floats) -> RelativeError:
    """The relative error of the space's goal under θ (n_parameters,), in place of that of every parameter.

    A model that says nothing of the goal, because it lacks those constants or diverges, is sharpened as a whole.
    """
    if (goal := preview.space.goal) is None:
        return error
    with np.errstate(all="ignore"):
        if isinstance(goal, Forecast):
            slopes = forecast_slopes(goal, preview, values, error.columns)
        else:
            slopes = _named_slopes(goal, preview.structure, values, error)
        rows = slopes @ error.root
    if not (np.isfinite(rows).all() and rows.any()):
        return error
    return replace(error, importance=rows.T @ rows, subject=in_words(goal))


def check_goal(space: DesignSpace, structures: Sequence[Structure]) -> None:
    """Raise a ValueError if the goal names what the equations do not have."""
    if isinstance(space.goal, Forecast):
        for structure in structures:
            if unknown := [name for name in space.goal.of if name not in structure.observables]:
                raise ValueError(f"The forecast is of {unknown[0]}, which is not one of {list(structure.observables)}.")
    elif space.goal:
        labels = [each.label(column) for each in structures for column in np.flatnonzero(each.free & each.shared)]
        if unknown := [name for name in space.goal if name not in labels]:
            examples = ", ".join(map(repr, list(dict.fromkeys(labels))[-8:])) or "none here"
            raise ValueError(
                f"The goal names {unknown[0]!r}, but it can only name unknowns that all runs share: {examples}"
                f"{', …' if len(set(labels)) > 8 else '.'}"
            )


def forecast_slopes(forecast: Forecast, preview: Preview, values: Floats, columns: Ints) -> Floats:
    """(n_times × n_names, k): the derivatives of a forecast by the `columns` (k,) of θ, over each name's size."""
    space, structure = preview.space, preview.structure
    start, levels = (
        np.array([forecast.given.get(name, fixed) for name, fixed in settings.items()], dtype=float)
        for settings in (space.states, space.controls)
    )
    times = np.union1d(np.linspace(0, forecast.at[-1], INTERVALS + 1), forecast.at)[None]
    run = Schedule(
        space.state_names, start[None], times, np.tile(levels, (*times.shape, 1)), before=space.held_levels[None]
    )
    paths = simulate(VectorField(structure, values), run, ACCURACY * preview.tolerance)
    wanted = np.searchsorted(times[0], forecast.at)
    sizes = np.sqrt(np.mean(paths.readings(forecast.of)[0, wanted] ** 2, axis=0))
    slopes = paths.sensitivities(forecast.of, columns)[0, wanted, :, len(structure.states) :]
    return np.reshape(slopes / sizes[:, None], (-1, len(columns)))


def _named_slopes(names: Sequence[str], structure: Structure, values: Floats, error: RelativeError) -> Floats:
    """(k, k): the relative change of each named parameter for a unit of its column, on the diagonal."""
    # A coefficient that may be absent is measured against its own uncertainty.
    sizes = np.sqrt(values[error.columns] ** 2 + np.sum(error.root**2, axis=1))
    slopes = [
        structure.parameters[column].relative_width if structure.is_constant[column] else 1 / size
        for column, size in zip(error.columns, sizes, strict=True)
    ]
    return np.diag(np.where([structure.label(column) in names for column in error.columns], slopes, 0.0))
