"""An SBML file as the arguments of a `Mechanism`: its reactions, and which of its numbers are to be fitted."""

import math
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import libsbml
import numpy as np
import sympy
from numpy.typing import ArrayLike

from activesindy.equations.expressions import (
    parse,
    spell,
    with_numbers,
)
from activesindy.equations.parameters import MAX_RANGES, Known
from activesindy.equations.reactions import Step, added
from activesindy.equations.sbml import TIME, Translation, read_document, translated
from activesindy.equations.schemes import Law, Scheme, both_ways, overdrawn
from activesindy.equations.switches import without_gradient

LATITUDE = 100.0
"""A parameter is sought within this factor of its value in the file."""


def read_sbml(path: Path, given: dict[str, Known], controls: Collection[str]) -> dict[str, Any]:
    """The arguments of a `Mechanism`, in which the `given` constants take the place of the file's."""
    model = (document := read_document(path)).getModel()
    found = translated(document, path.name, controls, given)
    parts = {"equations": found.equations, "outputs": found.outputs, "starts": found.starts}
    events = _happening(found, given)
    sides = [*found.outputs.values(), *found.starts.values(), *(x for own in events.values() for x in own.values())]
    used = {symbol.name for symbol in sympy.Tuple(*found.equations.values(), *sides, *events).free_symbols}
    values = {id: found.values[id] for id in found.held if id in used and id in found.values}
    if missing := [id for id, value in values.items() if not math.isfinite(value)]:
        raise ValueError(f"{path.name} has no value for {missing[0]} that is finite. Give it one in constants.")
    sought = [id for id, x in values.items() if model.getParameter(id) and (id.lower(), round(x, 2)) != ("pi", 3.14)]
    timed = [found.timed[trigger] for trigger in events]
    stuck = without_gradient(found.equations.values(), [*sides, *events], [*found.equations, TIME.name], timed)
    sought = [id for id in sought if id not in stuck]
    if (count := sum(values[id] != 0 for id in sought)) > MAX_RANGES:
        message = (
            f"{path.name} has {count} parameters, too many to fit. Only those with a range in constants are fitted."
        )
        warnings.warn(message, stacklevel=3)
        sought = []
    if zeros := ", ".join(id for id in sought if not values[id]):
        message = f"{path.name} has 0 for {zeros}, which no fit changes. Give a range in constants, or use controls."
        warnings.warn(message, stacklevel=3)
    ranges = {id: sorted(values[id] * LATITUDE**side for side in (-1, 1)) for id in sought}
    defaults = [id for id in found.starts if not model.getInitialAssignment(id)]
    stated = {spell(trigger): changes for trigger, changes in events.items()}
    constants = values | ranges | given
    scheme = _scheme(found, constants)
    return {**parts, "events": stated, "constants": constants, "default_starts": defaults, "scheme": scheme}


def _scheme(found: Translation, constants: Mapping[str, ArrayLike]) -> Scheme | None:
    """The file's reactions, unless their counts are unknown. A rate rule is an inflow of either sign."""
    counts = (count for flux in found.fluxes for side in (flux.reactants, flux.products) for _, count in side)
    if not all(count.is_number and count >= 0 for count in counts):
        return None
    volumes = {id: found.volume(id) for flux in found.fluxes for id, _ in (*flux.reactants, *flux.products)}
    common, volumes = (next(iter(volumes.values())), {}) if len(set(volumes.values())) == 1 else (1, volumes)
    # The size of a compartment often cancels from the equations, and is then none of the constants.
    idle, laws = {id: value for id, value in found.values.items() if id not in constants}, list[Law]()
    for *sides, amount, reversible in found.fluxes:
        rate = with_numbers(amount / common, idle)
        step = Step(*(added((id, float(count)) for id, count in side) for side in sides))
        laws += [] if not step.change else both_ways(step, rate) if reversible else [(step, rate)]
    if not laws:
        return None
    negative = [id for id, known in constants.items() if np.min(known) < 0]
    signed = (
        bool(found.rated)
        or not all(isinstance(found.elements[id], libsbml.Species) for id in found.equations)
        or any(start.is_negative for start in found.starts.values())
        or any(any(overdrawn(step, _evaluated(rate), negative)) for step, rate in laws)
    )
    laws += [(Step((), ((id, 1),)), found.equations[id]) for id in found.rated]
    sizes = {id: spell(with_numbers(size, idle)) for id, size in volumes.items()}
    return Scheme.of(laws, found.equations, volumes=sizes, signed=signed)


def _evaluated(formula: sympy.Expr) -> sympy.Expr:
    """With SymPy's own functions, whose signs it knows."""
    return parse(spell(formula), [symbol.name for symbol in formula.free_symbols])


def _happening(found: Translation, given: dict[str, Known]) -> dict[sympy.Expr, dict[str, sympy.Expr]]:
    """The events, without those whose trigger is known to hold from the start."""
    known = {id: value for id, value in found.values.items() if not value}
    known |= {id: value for id, value in given.items() if isinstance(value, float)}
    past = [key for key, event in found.timed.items() if event._replace(time=with_numbers(event.time, known)).is_past]
    return {trigger: changes for trigger, changes in found.events.items() if trigger not in past}
