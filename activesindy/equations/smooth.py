"""A structure with its parameters: batched slopes and outputs, and intervals between its switches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations import explicit, implicit
from activesindy.equations.basis import Basis, run
from activesindy.equations.explicit import ParameterJacobian, Rates
from activesindy.equations.operations import Program
from activesindy.equations.signals import Parts
from activesindy.equations.structure import Entries, Structure
from activesindy.equations.tape import Tape

MOST_STEPS = 128
"""An interval that needs more explicit steps than this counts as divergent."""
STIFF_STEPS = 16
"""Wide ranges make any equations stiff, so with constants an interval that needs more is integrated implicitly."""
IMPLICIT = -1
"""The count of steps that marks such an interval."""

NO_PARAMETERS = ParameterJacobian(np.arange(0), np.arange(0), np.arange(0), np.zeros(0))


class Intervals(NamedTuple):
    """Intervals that were integrated, each from its own row of arguments. The leading axes are the same in all."""

    arguments: Floats  # (..., n_arguments)
    spans: Floats
    steps: Ints  # 0 where the interval diverged
    tolerance: Floats  # (n_states,)
    parts: Parts | None = None  # if the inputs move within them

    def take(self, index: Ints | Mask) -> "Intervals":
        """Some of them, by their leading axes."""
        parts = self.parts and Parts._make(table[index] for table in self.parts)
        return Intervals(self.arguments[index], self.spans[index], self.steps[index], self.tolerance, parts)


class Expansion(NamedTuple):
    """Some quantities at each row, to first order."""

    values: Floats  # (n_rows, n)
    by_state: Floats  # (n_rows, n, n_states)
    by_parameter: Floats  # (n_rows, n, n_columns)


@dataclass(frozen=True, eq=False)
class SmoothField:
    """A structure with its parameters θ (n_parameters,). Only the terms in use are ever evaluated.

    An interval's error may exceed the tolerance that it is given by the share `relative` of each state.
    """

    structure: Structure
    values: Floats
    relative: float = 0.0

    @property
    def basis(self) -> Basis:
        return self.structure.basis

    @cached_property
    def coefficients(self) -> Floats:
        """(n_states, n_rates), over the basis."""
        return self.structure.coefficients(self.values)

    @cached_property
    def numeric_basis(self) -> Basis:
        """The basis with numbers in place of its constants."""
        terms = tuple(self.structure.substituted(term, self.values) for term in self.basis.terms)
        return replace(self.basis, terms=terms, constants=()) if self.basis.constants else self.basis

    def arguments(self, variables: ArrayLike, times: ArrayLike = 0.0, runs: ArrayLike = -1) -> Floats:
        """The arguments (..., n_arguments) at states and inputs (..., n_variables), at times and in runs (...)."""
        structure, numbers = self.structure, self._typical_numbers
        if not structure.shared.all() and np.max(runs, initial=-1) >= 0:
            numbers = structure.numbers(self.values, runs)
        return self.basis.join(variables, times, numbers)

    def slope(self, states: ArrayLike, controls: ArrayLike | None = None, times: ArrayLike = 0.0) -> Floats:
        """ẋ (..., n_states) at states (..., n_states), controls (..., n_controls) and times (...)."""
        return run(self.system.slope, self.arguments(_joined(states, controls), times), len(self.structure.states))

    def jacobian(self, states: ArrayLike, controls: ArrayLike | None = None, times: ArrayLike = 0.0) -> Floats:
        """∂ẋ/∂x (..., n_states, n_states), for the arguments of `slope`."""
        n = len(self.structure.states)
        flat = run(self.system.jacobian, self.arguments(_joined(states, controls), times), n * n)
        return flat.reshape(*flat.shape[:-1], n, n)

    def advance_smoothly(
        self, arguments: Floats, spans: Floats, tolerance: Floats, most_steps: int = MOST_STEPS
    ) -> tuple[Floats, Intervals]:
        """Integrate arguments (n_rows, n_arguments) over finite spans (n_rows,) that meet no switch, each on its own.

        Returns the ends (n_rows, n_states), NaN where a row diverged, and the intervals. A map takes one step.
        """
        if self.structure.discrete:
            ends = run(self.system.slope, arguments, len(self.structure.states))
            finite = np.isfinite(ends.sum(axis=1))
            steps = finite.astype(np.int64)
            return np.where(finite[:, None], ends, np.nan), Intervals(arguments, spans, steps, tolerance)
        ends, steps = explicit.advance(self.system, arguments, spans, tolerance, self.explicit_steps(most_steps))
        if self.may_be_stiff and (failed := steps == 0).any():
            stiff = arguments[failed], spans[failed]
            ends[failed] = implicit.advance(self.system, NO_PARAMETERS, *stiff, tolerance, 0)[0]
            steps[failed & np.isfinite(ends[:, 0])] = IMPLICIT
        return ends, Intervals(arguments, spans, steps, tolerance)

    def sensitivities(self, intervals: Intervals, columns: Ints, runs: ArrayLike = -1) -> tuple[Floats, Floats]:
        """Differentiate intervals, which lie in `runs` (n_rows,). Their leading axes are flattened into rows.

        Returns:
            The derivatives of the ends by the starts (n_rows, n_states, n_states) and by the parameters
            in `columns` (n_rows, n_states, n_columns). Both are 0 where an interval has no steps.
        """
        return self._differentiate(intervals, columns, runs)[1:]

    def expand_smoothly(
        self, arguments: Floats, spans: Floats, tolerance: Floats, most_steps: int, columns: Ints, runs: ArrayLike
    ) -> tuple[Expansion, Intervals]:
        """`advance_smoothly`, with the `sensitivities` of the ends. A stiff interval is integrated only once."""
        ends, steps = explicit.advance(self.system, arguments, spans, tolerance, self.explicit_steps(most_steps))
        steps[stiff := (steps == 0) & self.may_be_stiff] = IMPLICIT
        intervals = Intervals(arguments, spans, steps, tolerance)
        ends[stiff], *derivatives = self._differentiate(intervals, columns, runs)
        steps[np.isnan(ends[:, 0])] = 0
        return Expansion(ends, *derivatives), intervals

    def _differentiate(self, intervals: Intervals, columns: Ints, runs: ArrayLike) -> tuple[Floats, Floats, Floats]:
        """The ends (n_stiff, n_states) of the implicit intervals, and the `sensitivities` of all."""
        n, width = len(self.structure.states), len(columns)
        ends, spans, steps = np.empty((0, n)), intervals.spans.ravel(), intervals.steps.ravel()
        arguments = np.ascontiguousarray(intervals.arguments).reshape(len(spans), -1)
        system, by_theta = _parameter_jacobian_of(self.structure, self.values, self.system, columns)
        differentiate = _differentiate_map if self.structure.discrete else explicit.differentiate
        transitions, sensitivities = differentiate(system, by_theta, arguments, spans, steps, n, width)
        transitions, sensitivities = transitions.reshape(len(spans), n, n), sensitivities.reshape(len(spans), n, width)
        if (stiff := steps == IMPLICIT).any():
            own = arguments[stiff], spans[stiff], intervals.tolerance
            ends, both = implicit.advance(system, by_theta, *own, n + width)
            transitions[stiff], sensitivities[stiff] = both[..., :n], both[..., n:]
        return ends, transitions, self._by_coordinate(sensitivities, arguments, columns, runs)

    def switching_times(self, arguments: Floats) -> Floats:
        """(..., n_switches): the time of each of the structure's `switches`, at arguments (..., n_arguments)."""
        if not (moments := tuple(each.time for each in self.structure.switches)):
            return arguments[..., :0]
        return self.evaluate(self.structure.tape(moments), arguments)

    def observe(self, arguments: Floats, names: Sequence[str] | None = None) -> Floats:
        """Some states and outputs (..., n_names) at arguments (..., n_arguments). By default, all."""
        structure = self.structure
        table, count = arguments[..., : len(structure.states)], len(structure.outputs)
        table = np.concatenate([table, self._sides(arguments)[..., :count]], axis=-1) if count else table
        return table if names is None else table[..., [structure.observables.index(name) for name in names]]

    def started(self, arguments: Floats, unset: ArrayLike) -> Floats:
        """Arguments (..., n_arguments) with the structure's starts for the states that are `unset` (..., n_states)."""
        begun, structure = arguments.copy(), self.structure
        known, n = [structure.states.index(state) for state in structure.starts], len(structure.states)
        for _ in range(1 + structure.n_linked if known else 0):
            begun[..., known] = self._sides(begun)[..., len(structure.outputs) :]
            begun[..., :n] = np.where(unset, begun[..., :n], arguments[..., :n])
        return begun

    def carry(self, by_state: Floats, unset: ArrayLike = True) -> Floats:
        """(n_rows, n_states, n_states): how the starts that are `unset` move with others, from `expand_sides`."""
        structure, n = self.structure, by_state.shape[-1]
        coupling = np.zeros((len(by_state), n, n))
        known = [structure.states.index(state) for state in structure.starts]
        coupling[:, known] = by_state[:, len(structure.outputs) :]
        coupling[~(np.isfinite(coupling) & np.expand_dims(unset, -1))] = 0.0
        return np.asarray(np.linalg.inv(np.eye(n) - coupling))

    def expand_sides(self, arguments: Floats, columns: Ints, runs: ArrayLike = -1) -> Expansion:
        """The outputs, then the known starts, at arguments (n_rows, n_arguments) in `runs` (n_rows,)."""
        return self.expand(self.structure.side_tape, arguments, columns, runs)

    def evaluate(self, tape: Tape, arguments: Floats) -> Floats:
        """The expressions (..., n_expressions) of one of the structure's tapes, at arguments (..., n_arguments)."""
        return run(_programs(tape, arguments.shape[-1])[0], np.ascontiguousarray(arguments), len(tape.values))

    def partials(self, tape: Tape, arguments: Floats) -> Floats:
        """The derivatives (n_rows, n_expressions, n_arguments) of a tape at arguments (n_rows, n_arguments)."""
        count, width = len(tape.values), arguments.shape[1]
        return run(_programs(tape, width)[1], arguments, count * width).reshape(len(arguments), count, width)

    def expand(self, tape: Tape, arguments: Floats, columns: Ints, runs: ArrayLike = -1) -> Expansion:
        """The expressions to first order, at arguments (n_rows, n_arguments) in `runs` (n_rows,)."""
        structure = self.structure
        partials = self.partials(tape, arguments)
        sensitivities, own = np.zeros((*partials.shape[:2], len(columns))), structure.is_constant[columns]
        sensitivities[..., own] = partials[..., structure.argument[columns[own] - len(structure.terms)]]
        by_state = np.ascontiguousarray(partials[..., : len(self.structure.states)])
        by_parameter = self._by_coordinate(sensitivities, arguments, columns, runs)
        return Expansion(self.evaluate(tape, arguments), by_state, by_parameter)

    @cached_property
    def system(self) -> Rates:
        """The right-hand side as the kernels read it."""
        return _system_of(self.structure, self.values, self.relative)

    @cached_property
    def _typical_numbers(self) -> Floats:
        return self.structure.numbers(self.values)

    @property
    def may_be_stiff(self) -> bool:
        """Whether an interval that is too long for explicit steps is tried implicitly."""
        return self.structure.complete or self.structure.network or bool(self.structure.constants)

    def explicit_steps(self, most_steps: int) -> int:
        """How many an interval may take, given a limit."""
        return min(most_steps, STIFF_STEPS) if self.may_be_stiff else most_steps

    def _sides(self, arguments: Floats) -> Floats:
        return self.evaluate(self.structure.side_tape, arguments)

    def _by_coordinate(self, sensitivities: Floats, arguments: Floats, columns: Ints, runs: ArrayLike) -> Floats:
        """Turn derivatives by the values of constants into those by their coordinates, in place."""
        structure = self.structure
        if structure.constants:
            own, slopes = structure.is_constant[columns], np.ones((len(arguments), len(columns)))
            slopes[:, own] = structure.slopes(arguments, runs)[:, columns[own] - len(structure.terms)]
            sensitivities *= slopes[:, None]
        return sensitivities


def _differentiate_map(
    system: Rates, by_theta: ParameterJacobian, arguments: Floats, spans: Floats, steps: Ints, n: int, width: int
) -> tuple[Floats, Floats]:
    """`explicit.differentiate` for a map."""
    columns, states, registers, weights = by_theta
    by_parameter = system.jacobian._replace(outputs=states * width + columns, registers=registers, weights=weights)
    transitions, sensitivities = run(system.jacobian, arguments, n * n), run(by_parameter, arguments, max(n * width, 1))
    transitions[steps == 0] = sensitivities[steps == 0] = 0.0
    return transitions, np.ascontiguousarray(sensitivities[:, : n * width])


def _joined(states: ArrayLike, controls: ArrayLike | None) -> ArrayLike:
    return states if controls is None else np.concatenate([states, controls], axis=-1)


class _Summands(NamedTuple):
    """Summands whose weights are a factor times one of the parameters, or times 1 for the column −1."""

    outputs: Ints
    states: Ints
    registers: Ints
    columns: Ints
    factors: Floats

    def weights(self, values: Floats) -> Floats:
        return np.where(self.columns < 0, 1.0, values[self.columns]) * self.factors


def _system_of(structure: Structure, values: Floats, relative: float) -> Rates:
    """The right-hand side under θ (n_parameters,), as the kernels read it."""
    numbers, parts = structure.basis.tape.numbers, _system(structure, (values != 0).tobytes())
    slope, jacobian = (
        Program(code, numbers, p.outputs, p.registers, values[p.columns] * p.factors) for code, p in parts
    )
    return Rates(slope, jacobian, len(structure.basis.variables), float(relative))


def _parameter_jacobian_of(
    structure: Structure, values: Floats, system: Rates, columns: Ints
) -> tuple[Rates, ParameterJacobian]:
    """The derivatives by the parameters in `columns`, and the system whose Jacobian fills their registers too."""
    code, part = _by_theta(structure, (values != 0).tobytes(), columns.astype(np.int64).tobytes())
    by_theta = ParameterJacobian(part.outputs, part.states, part.registers, part.weights(values))
    return system._replace(jacobian=Program(code, *system.jacobian[1:])), by_theta


@lru_cache(maxsize=256)
def _programs(tape: Tape, width: int) -> tuple[Program, Program]:
    """The programs for a tape's expressions, and for their derivatives by each of `width` arguments."""
    (sides, by, registers), count = tape.partials.T.copy(), len(tape.values)
    values = Program(tape.filling(tape.values), tape.numbers, np.arange(count), tape.values, np.ones(count))
    return values, Program(tape.filling(registers), tape.numbers, sides * width + by, registers, tape.factors)


# A fit keeps its terms for many steps, so the parts of the tape that they need are cached.
@lru_cache(maxsize=256)
def _system(structure: Structure, present: bytes) -> list[tuple[Ints, _Summands]]:
    tape, n = structure.basis.tape, len(structure.states)
    columns, states, weights = _entries(structure, present)
    slope = _Summands(states, states, tape.values[structure.rate[columns]], columns, weights)
    partials = _partials(structure, present)
    jacobian = _Summands._make(part[partials.outputs < n] for part in partials)
    jacobian = jacobian._replace(outputs=jacobian.states * n + jacobian.outputs)
    return [(tape.filling(part.registers), part) for part in (slope, jacobian)]


@lru_cache(maxsize=256)
def _by_theta(structure: Structure, present: bytes, wanted: bytes) -> tuple[Ints, _Summands]:
    tape, entries, columns = structure.basis.tape, structure.entries, np.frombuffer(wanted, dtype=np.int64)
    places, entry = np.nonzero(columns[:, None] == entries.columns)
    terms = places, entries.states[entry], tape.values[structure.rate[columns[places]]], 0 * places - 1
    own, partials = np.flatnonzero(structure.is_constant[columns]), _partials(structure, present)
    constant, summand = np.nonzero(structure.argument[columns[own] - len(structure.terms), None] == partials.outputs)
    inner = own[constant], *(part[summand] for part in partials[1:])
    by_theta = _Summands._make(map(np.append, (*terms, entries.weights[entry]), inner))
    return tape.filling(np.append(_system(structure, present)[1][1].registers, by_theta.registers)), by_theta


def _entries(structure: Structure, present: bytes) -> Entries:
    kept = np.frombuffer(present, dtype=bool)[structure.entries.columns]
    return Entries._make(part[kept] for part in structure.entries)


def _partials(structure: Structure, present: bytes) -> _Summands:
    """The right-hand side's derivatives, each with the argument that it is by as its output."""
    tape, (columns, states, weights) = structure.basis.tape, _entries(structure, present)
    rates, by, registers = tape.partials.T
    entry, partial = np.nonzero(structure.rate[columns, None] == rates)
    factors = weights[entry] * tape.factors[partial]
    return _Summands(by[partial], states[entry], registers[partial], columns[entry], factors)
