"""The initial value problem of one simulation: a user's start, times and inputs, checked and completed."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats, Mask
from activesindy.data.staircase import Staircase
from activesindy.equations.equilibration import earlier_inputs, steady_starts
from activesindy.equations.flow import VectorField
from activesindy.equations.rest import held_still

InputFunction = Callable[[float], ArrayLike]
Inputs = ArrayLike | InputFunction

STEADY_TOLERANCE = 1e-6
"""The error of a steady state, as a share of each state's size."""


def sampled_inputs(field: VectorField, times: ArrayLike, controls: Inputs | None) -> Staircase:
    """The checked times (n_samples,), with the inputs (n_samples, n_controls) at each."""
    inputs = field.basis.inputs
    if np.asarray(times).dtype.kind in "mM":
        raise TypeError("times must be numbers in the equations' unit. A fit counts dates in seconds.")
    at = np.asarray(times, dtype=float)
    finite = at[:-1] if at.ndim == 1 and len(at) > 1 and at[-1] == np.inf and not field.structure.discrete else at
    if at.ndim != 1 or not len(at) or not np.isfinite(finite).all() or np.any(np.diff(at) <= 0):
        raise ValueError("times must be a list of finite numbers that increase. For a steady state, end it with inf.")
    if controls is None and inputs:
        raise ValueError(f"The equations have the inputs {', '.join(inputs)}, so simulate needs controls.")
    given = [np.ravel(controls(t)) for t in at.clip(max=finite[-1])] if callable(controls) else controls
    held = np.empty((len(at), 0)) if given is None else ordered(given, inputs, "controls")
    if held.ndim < 2:
        held = np.tile(held, (len(at), 1)) if held.size == len(inputs) else held.reshape(-1, 1)
    if held.shape != (len(at), len(inputs)) or not np.isfinite(held).all():
        raise ValueError(f"controls must be finite, with the shape {(len(at), len(inputs))}; it has {held.shape}.")
    return Staircase(at, held)


def initial_state(field: VectorField, start: Any, inputs: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The first state (n_states,) of a run, and the inputs (n_controls,) that held until then.

    Args:
        field: The equations.
        start: The states in order or by name. It may leave out the hidden ones, and a dict also the known starts.
        inputs: (n_controls,), the first inputs.
        sizes: (n_states,), the states' usual magnitudes.
    """
    structure, names = field.structure, field.basis.states
    own = names[: len(names) - len(structure.hidden)]
    if structure.hidden and _is_labelled(start, own):
        start = dict(start)
    elif structure.hidden and np.size(start) == len(own):
        start = dict(zip(own, np.ravel(start), strict=True))
    optional = (*structure.known_starts, *structure.hidden) if isinstance(start, Mapping) else ()
    omitted = {name: 0.0 for name in optional if name not in start}
    first = np.atleast_1d(ordered({**start, **omitted} if omitted else start, names, "start"))
    if first.shape != (len(names),) or not np.isfinite(first).all():
        raise ValueError(f"start must be one finite number for each of {', '.join(names)}, not {start!r}.")

    unset, found = np.isin(names, [*omitted]), any(delay.found for delay in structure.delays)
    if omitted and not structure.hidden:
        first = begun(field, np.append(first, inputs), unset, sizes)
    before = earlier_inputs(structure, inputs[None])[1][0]
    if found or (omitted and structure.hidden):
        states, levels = held_still(field, first[: len(own)], inputs)
        first, before = np.where(unset, states, first), levels if found else before
    return first, before


def begun(
    field: VectorField, variables: Floats, unset: Mask, sizes: Floats, equilibration: Floats | None = None
) -> Floats:
    """The first state (n_states,) of a run, completed by the structure's starts or by its steady state.

    Args:
        field: The equations.
        variables: (n_variables,), the states that are set, and the first inputs.
        unset: (n_states,), the states that are not set.
        sizes: (n_states,), the states' usual magnitudes.
        equilibration: That of a `Trajectory`.
    """
    arguments, n = field.arguments(variables)[None], len(sizes)
    own = None if equilibration is None else np.append(1.0, equilibration)[None]
    rested, inputs = earlier_inputs(field.structure, variables[None, n:], own)
    if not rested[0]:
        return np.asarray(field.started(arguments, unset)[0, :n])
    steady = steady_starts(field, arguments, inputs, STEADY_TOLERANCE * nonzero_sizes(sizes))[0][0]
    if np.isnan(steady).any():
        raise ValueError("The run begins at a steady state, but the equations reach none from their starts.")
    return np.where(unset, steady, variables[:n])


def nonzero_sizes(sizes: Floats) -> Floats:
    """The sizes with 1 in place of 0, so that they can scale a tolerance."""
    return np.where(sizes == 0, 1.0, sizes)


def ordered(values: Any, names: tuple[str, ...], what: str) -> Floats:
    """An array with the names along its last axis. Labelled values are taken by name."""
    if not (isinstance(values, pd.DataFrame) or _is_labelled(values, names)):
        return np.asarray(values, dtype=float)
    if missing := [name for name in names if name not in values]:
        raise ValueError(f"{what} has no value for {', '.join(missing)}.")
    return np.array([values[name] for name in names], dtype=np.float64).T


def _is_labelled(values: object, names: tuple[str, ...]) -> bool:
    return isinstance(values, Mapping) or (isinstance(values, pd.Series) and bool(values.index.isin(names).any()))
