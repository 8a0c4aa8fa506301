"""Bind what the user knows of the equations to a design space."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import sympy

from activesindy.data.knobs import ROUNDING
from activesindy.data.space import DesignSpace
from activesindy.equations.knowledge import DEFAULT, Knowledge, check_measurable, rivals_of
from activesindy.equations.library import Library
from activesindy.equations.mechanism import Mechanism
from activesindy.equations.networks import Reactions
from activesindy.equations.parameters import Parameter, Scope
from activesindy.equations.structure import Structure

MOST_CONDITIONS = 20


def structures_for(space: DesignSpace, knowledge: Knowledge) -> tuple[Structure, ...]:
    """The rival structures of a campaign. A ValueError names whatever does not fit the space."""
    structures = _structures(space, knowledge)
    negative = [name for name, low in zip(space.state_names, space.starts.low, strict=True) if low < 0]
    if negative and any(each.nonnegative for each in structures):
        raise ValueError(f"{negative[0]} is a concentration in a network, so the range of its start cannot go below 0.")
    return structures


def _structures(space: DesignSpace, knowledge: Knowledge) -> tuple[Structure, ...]:
    if isinstance(knowledge, Library | Reactions):
        if unknown := [name for name in space.measured_names if name not in space.states]:
            raise ValueError(
                f"measured names {unknown[0]!r}, but the states are {', '.join(space.states)}. "
                "Only a Mechanism has outputs."
            )
        names, lows = (*space.state_names, *space.control_names), [*space.starts.low, *space.inputs.low]
        domain = dict(zip(names, zip(lows, [*space.starts.high, *space.inputs.high], strict=True), strict=True))
        structure = knowledge.structure(space.state_names, space.control_names)
        return (replace(structure, domain=domain, open_order=knowledge == DEFAULT and not space.hidden_misses),)
    check_measurable(rivals := rivals_of(knowledge), space.measured_names)
    return tuple(_bound(space, name, mechanism) for name, mechanism in rivals.items())


def _bound(space: DesignSpace, name: str, mechanism: Mechanism) -> Structure:
    if unknown := [state for state in space.states if state not in mechanism.states]:
        raise ValueError(
            f"The design space sets {unknown[0]}, but the mechanism's states are {', '.join(mechanism.states)}."
        )
    # The experiment decides where the states of the space begin.
    mechanism, starts = mechanism.without_starts(space.states), mechanism.starts if space.reset else ()
    if unset := [state for state in mechanism.states if state not in space.states and state not in starts]:
        other = ", or in the mechanism's starts" if space.reset else ""
        raise ValueError(f"Nothing says where {unset[0]} begins. Give its start in the design space's states{other}.")
    equations = {state: mechanism.equations[state] for state in dict.fromkeys([*space.states, *mechanism.states])}
    return _by_levels(replace(mechanism, equations=equations).structure(space.control_names, name), space)


def _by_levels(structure: Structure, space: DesignSpace) -> Structure:
    """An experiment's condition is an input with steps, so each constant of a condition becomes one for each step."""
    constants, chosen = list[Parameter](), {}
    for constant in structure.constants:
        if constant.scope is not Scope.CONDITION:
            constants.append(constant)
            continue
        levels, input = _levels(space, constant.grouping), sympy.Symbol(constant.grouping)
        names = [f"{constant.name}[{level:.12g}]" for level in levels]
        constants += [replace(constant, name=name, scope=Scope.GLOBAL, grouping="") for name in names]
        nearest = [*(input < (low + high) / 2 for low, high in pairwise(levels)), True]
        chosen[sympy.Symbol(constant.name)] = sympy.Piecewise(*zip(map(sympy.Symbol, names), nearest, strict=True))
    if not chosen:
        return structure
    return replace(
        structure,
        terms=tuple(term._replace(rate=term.rate.xreplace(chosen)) for term in structure.terms),
        constants=tuple(sorted(constants, key=lambda constant: not constant.shared)),
        outputs={name: output.xreplace(chosen) for name, output in structure.outputs.items()},
        starts={state: start.xreplace(chosen) for state, start in structure.starts.items()},
        delays=tuple(delay._replace(time=delay.time.xreplace(chosen)) for delay in structure.delays),
        events=tuple(event.mapped(lambda part: part.xreplace(chosen)) for event in structure.events),
    )


def _levels(space: DesignSpace, name: str) -> list[float]:
    """The values that an input can take, in their order."""
    (low, high), step = np.broadcast_to(space.controls.get(name, np.nan), 2).tolist(), space.steps.get(name, np.nan)
    if isinstance(step, tuple):
        return list(step)
    if low == high:
        return [low]
    if not high - low < MOST_CONDITIONS * step:
        raise ValueError(
            f"In a campaign, the condition {name} must be an input with at most {MOST_CONDITIONS} steps. Number its "
            f"labels, as in controls={ {name: (0, 2)} } and steps={ {name: 1} }."
        )
    return [*np.arange(low, high + ROUNDING * step, step).tolist()]
