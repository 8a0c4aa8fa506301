"""Runs that begin at a steady state."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations import pieces
from activesindy.equations.flow import VectorField
from activesindy.equations.smooth import MOST_STEPS, Expansion
from activesindy.equations.structure import Structure


def earlier_inputs(structure: Structure, first: Floats, own: Floats | None = None) -> tuple[Mask, Floats]:
    """Which runs (n_runs,) begin at a steady state, and under what inputs (n_runs, n_controls).

    Args:
        structure: The equations.
        first: (n_runs, n_controls), the first inputs of each.
        own: (n_runs, 1 + n_controls), as in `Schedule.equilibration`.
    """
    usual = structure.equilibration
    levels = np.array([(usual or {}).get(name, np.nan) for name in structure.inputs])
    rested, inputs = np.full(len(first), usual is not None), np.where(np.isnan(levels), first, levels)
    if own is None:
        return rested, inputs
    return rested | (own[:, 0] > 0), np.where(np.isnan(own[:, 1:]), inputs, own[:, 1:])


def steady_starts(
    field: VectorField,
    arguments: Floats,
    inputs: Floats,
    tolerance: Floats,
    columns: Ints | None = None,
    runs: ArrayLike = -1,
) -> tuple[Floats, Floats]:
    """Where runs begin that have come to rest from the structure's starts, once its resets are made.

    Args:
        field: The equations.
        arguments: (n_runs, n_arguments), those of each first row. Their states count only where there is no start.
        inputs: (n_runs, n_controls), those that held until then.
        tolerance: (n_states,).
        columns: (k,), the parameters to differentiate by, if any.
        runs: (n_runs,), the fitted run that each is.

    Returns:
        The states (n_runs, n_states), NaN where none is steady, and their derivatives (n_runs, n_states, k).
    """
    structure, n = field.structure, len(tolerance)
    earlier, runs = arguments.copy(), np.broadcast_to(runs, len(arguments))
    earlier[:, n : field.system.clock], earlier[:, field.system.clock] = inputs, 0.0
    for name, source in structure.basis.copies:
        earlier[:, structure.basis.arguments.index(name)] = inputs[:, structure.inputs.index(source)]
    earlier = field.started(earlier, True)
    # Many runs share one steady state, unless they have constants of their own.
    keys = np.column_stack([earlier, runs * (not structure.shared.all())])
    _, distinct, copies = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    frozen, forever = replace(field, structure=structure.frozen), np.full(len(distinct), np.inf)
    steady, slopes = pieces.advance(frozen, earlier[distinct], forever, tolerance, MOST_STEPS, columns, runs[distinct])
    first, slopes = np.hstack([steady[copies], arguments[:, n:]]), slopes[copies]
    tape = structure.jump_tape(structure.resets)
    if columns is None:
        return field.evaluate(tape, first), slopes
    by_theta = slopes[..., :n] @ start_slopes(field, field.expand_sides(earlier, columns, runs))[1] + slopes[..., n:]
    states, by_state, by_parameter = field.expand(tape, first, columns, runs)
    return states, by_state @ by_theta + by_parameter


def start_slopes(field: VectorField, sides: Expansion, unset: ArrayLike = True) -> tuple[Floats, Floats]:
    """How the starts move with each other (n_runs, n_states, n_states) and with θ, from `expand_sides` at them.

    Only those that are `unset` (n_runs, n_states) follow the structure's starts.
    """
    structure, carry = field.structure, field.carry(sides.by_state, unset)
    known = [structure.states.index(state) for state in structure.starts]
    return carry, (carry * np.atleast_2d(unset)[:, None])[..., known] @ sides.by_parameter[:, len(structure.outputs) :]
