"""Equations x′ = f(x, u, t, θ), y = h(x, u, t, θ), as a list of terms with one table of parameters."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import compress, count
from typing import NamedTuple, Self

import numpy as np
import sympy
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations.basis import Basis
from activesindy.equations.delays import Delay, written
from activesindy.equations.expressions import spell, spell_with, with_numbers
from activesindy.equations.families import FAMILIES, Family
from activesindy.equations.kinetics import Change, ReactionRules
from activesindy.equations.noise import NoiseModel, Transform
from activesindy.equations.parameters import USUAL_PRIOR, Parameter, Role, Scope
from activesindy.equations.reactions import Step
from activesindy.equations.switches import Event, switching_times, thresholds, without_gradient
from activesindy.equations.tape import Tape, record
from activesindy.equations.terms import Term

# A search makes many structures with the same rates, and a basis keeps their tape and their names.
_basis = lru_cache(maxsize=256)(Basis)


class Entries(NamedTuple):
    """The stoichiometry of all terms as a sparse matrix. Each part is (n_entries,), in the order of the terms."""

    columns: Ints
    states: Ints
    weights: Floats


@dataclass(frozen=True, eq=False)
class Structure:
    """Whatever a model may be, up to its numbers. A library and a mechanism both become one, and a search edits it.

    θ holds the coefficient of each term, then the coordinate of each constant. A place in θ is called a column. A term
    is absent where its coefficient is 0.

    Attributes:
        states: The names that have an equation.
        inputs: The names that are set from outside.
        terms: Those that f has, may have, or is known to lack.
        constants: The unknown numbers inside terms, outputs and starts. Those that all runs share come first.
        outputs: What sensors may read besides the states.
        starts: The known start of some states, in terms of the constants, the inputs and other states' starts.
        transforms: The inputs that did not act as they were logged.
        noise: How the readings err, besides a white noise of one size for each sensor.
        name: What the user calls it among its rivals.
        discrete: Whether f is a map, which gives the states at the next row, and not their rate of change.
        families: The shapes from which a search may derive terms.
        growing: For each state whose equation may take such terms in, the variables that they may be functions of.
        domain: The range of each variable that experiments may set. No such shape has a pole in it.
        remote: The variables that lie far from zero in the data, with how many times farther than is usual.
        unread: The states and outputs of which the data have no reading.
        events: The jumps of the states at times that the inputs and constants give.
        equilibration: If runs begin at a steady state, the inputs that held until then, where they are not the first.
            A run's own `equilibration` comes first. The steady state is the one that is reached from the `starts`.
        resets: What then replaces some states, in terms of the constants, the first inputs and the steady states.
        delays: The inputs that are felt late.
        network: Whether the states are concentrations, and every term is a reaction.
        volumes: If a network has compartments of several sizes, that of each species. A rate is then an amount in a
            unit of time, and a weight is a count over a volume.
        signed: Whether a network's rates may take a species below zero, as a rate that can be negative may.
        rules: Which reactions a search may add to such a network, if it may add any.
        open_order: Whether a search may add states that nothing reads.
        hidden: The states that it added, each with a usual value. They come last, and begin a new run at rest.
        running: Whether they begin it at those values instead, since the rig goes on from where it is.
    """

    states: tuple[str, ...]
    inputs: tuple[str, ...]
    terms: tuple[Term, ...]
    constants: tuple[Parameter, ...] = ()
    outputs: Mapping[str, sympy.Expr] = field(default_factory=dict)
    starts: Mapping[str, sympy.Expr] = field(default_factory=dict)
    transforms: tuple[Transform, ...] = ()
    noise: NoiseModel = field(default_factory=NoiseModel)
    name: str = "model"
    discrete: bool = False
    families: tuple[Family, ...] = FAMILIES
    growing: Mapping[str, Collection[str]] = field(default_factory=dict)
    remote: Mapping[str, float] = field(default_factory=dict)
    unread: tuple[str, ...] = ()
    events: tuple[Event, ...] = ()
    equilibration: Mapping[str, float] | None = None
    resets: Mapping[str, sympy.Expr] = field(default_factory=dict)
    domain: Mapping[str, tuple[float, float]] = field(default_factory=dict, kw_only=True)
    delays: tuple[Delay, ...] = ()
    network: bool = False
    volumes: Mapping[str, float] = field(default_factory=dict)
    signed: bool = False
    rules: ReactionRules | None = None
    open_order: bool = False
    hidden: Mapping[str, float] = field(default_factory=dict)
    running: bool = False

    @cached_property
    def basis(self) -> Basis:
        """The distinct rates of the terms."""
        rates = tuple(dict.fromkeys(term.rate for term in self.terms))
        constants = tuple(dict.fromkeys(each.name for each in self.constants))
        copies = tuple((each.name, each.input) for each in self.delays if each.name != each.input)
        return _basis(self.states, self.inputs, rates, constants, copies, self.nonnegative)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """What stands in each column of θ."""
        return (*(term.coefficient for term in self.terms), *self.constants)

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.terms) + len(self.constants)

    @property
    def observables(self) -> tuple[str, ...]:
        """All that a sensor could read: the states, then the outputs."""
        return (*self.states, *self.outputs)

    @property
    def anchored(self) -> bool:
        """Whether it matters when a run began: there are known starts, or the time is used."""
        return (
            bool(self.starts or self.events) or self.basis.timed or sympy.Tuple(*self.outputs.values()).has(self.time)
        )

    @property
    def nonnegative(self) -> bool:
        """Whether no state can be below zero."""
        return self.network and not self.signed

    @property
    def time(self) -> sympy.Symbol:
        """The symbol that stands for the time."""
        return sympy.Symbol(self.basis.arguments[len(self.basis.variables)])

    @cached_property
    def switches(self) -> tuple[Event, ...]:
        """Where integrators must stop: an event that changes nothing wherever f jumps, and then the `events`."""
        rates = self.basis.terms if self.basis.timed else ()
        moments = dict.fromkeys(each for rate in rates for each in switching_times(rate, self.time, self.states))
        return (*map(Event, moments), *self.events)

    @cached_property
    def thresholds(self) -> tuple[sympy.Expr, ...]:
        """The quantities at whose zeros f jumps, at times that only an integrator can find."""
        found = (each for rate in self.basis.terms for each in thresholds(rate, self.time, self.states))
        return tuple(dict.fromkeys(found))

    @cached_property
    def threshold_tape(self) -> Tape:
        """Theirs, with the derivatives by the time as well."""
        return record(self.thresholds, self.basis.arguments, (*self.states, self.time.name, *self.basis.constants))

    @cached_property
    def frozen(self) -> Self:
        """The structure with the time held at 0, as it is on the way to a steady state that runs begin at."""
        terms = tuple(term._replace(rate=term.rate.xreplace({self.time: sympy.S.Zero})) for term in self.terms)
        return replace(self, terms=terms, events=())

    @cached_property
    def known_starts(self) -> list[str]:
        """The states of which it says where they begin, and not only within what range."""
        bounded = [sympy.Symbol(each.name) for each in self.constants if each.role is Role.START]
        return [state for state, start in self.starts.items() if not start.has(*bounded)]

    @cached_property
    def fixed_starts(self) -> dict[str, float]:
        """The known starts that are numbers."""
        return {state: float(start) for state, start in self.starts.items() if start.is_number}

    @cached_property
    def n_linked(self) -> int:
        """How many of the known starts depend on those of other states."""
        return sum(start.has(*map(sympy.Symbol, self.states)) for start in self.starts.values())

    @cached_property
    def complete(self) -> bool:
        """Whether its known terms are whole equations, which any others only correct.

        So it is if no regression could begin a fit: there is no coefficient to find, the sensors or the starts are
        functions of θ, or every equation has known terms and those hold constants.
        """
        known, unknown = self.fixed != 0, self.free & ~self.is_constant
        if self.rules:
            return bool(known.any())
        if not unknown.any() or self.outputs or self.starts or self.events:
            return True
        stated = self.cells(known).any(axis=1) | ~self.cells(unknown).any(axis=1)
        return bool(stated.all() and (known & self.using(self.is_constant)).any())

    @cached_property
    def is_constant(self) -> Mask:
        """(n_parameters,): which are constants, and not coefficients."""
        return np.arange(self.size) >= len(self.terms)

    @cached_property
    def shared(self) -> Mask:
        """(n_parameters,): which hold in every run."""
        return np.append(np.ones(len(self.terms), bool), np.array([each.shared for each in self.constants], bool))

    @cached_property
    def free(self) -> Mask:
        """(n_parameters,): which a fit may set."""
        return np.asarray(np.less(*self._bounds))

    @cached_property
    def optional(self) -> Mask:
        """(n_parameters,): which a search may drop."""
        return np.array([term.optional for term in self.terms] + [False] * len(self.constants), dtype=bool)

    @cached_property
    def found(self) -> Mask:
        """(n_parameters,): the terms that a search derived."""
        return np.array([bool(term.form) for term in self.terms] + [False] * len(self.constants), dtype=bool)

    @cached_property
    def fixed(self) -> Floats:
        """(n_parameters,): θ with only the known coefficients, and each constant in the middle of its range."""
        return np.where(self.free, 0.0, self._bounds[0])

    @cached_property
    def signs(self) -> Floats:
        """(n_parameters,): 1 or −1 for a free coefficient whose sign is known; 0 elsewhere."""
        return np.asarray(np.sign(self._bounds).sum(axis=0) * (self.free & ~self.is_constant))

    @cached_property
    def priors(self) -> Floats:
        """(2, n_parameters): the prior mean of each, and the standard deviation of those that are constants."""
        return np.reshape([each.prior or USUAL_PRIOR for each in self.parameters], (-1, 2)).T

    @cached_property
    def entries(self) -> Entries:
        """Which term changes which state, and by how much."""
        places = {state: place for place, state in enumerate(self.states)}
        rows = [(k, places[state], weight) for k, term in enumerate(self.terms) for state, weight in term.stoichiometry]
        columns, states, weights = np.reshape(rows, (-1, 3)).T
        return Entries(columns.astype(np.int64), states.astype(np.int64), weights.copy())

    @cached_property
    def equation(self) -> Ints:
        """(n_parameters,): the first state that each term changes; −1 for a constant."""
        return np.append(self.entries.states[self._first_entries], np.full(len(self.constants), -1))

    @cached_property
    def rate(self) -> Ints:
        """(n_parameters,): the place in the basis of each term's rate; −1 for a constant."""
        places = {rate: place for place, rate in enumerate(self.basis.terms)}
        return np.array([places[term.rate] for term in self.terms] + [-1] * len(self.constants), dtype=np.int64)

    @cached_property
    def argument(self) -> Ints:
        """(n_constants,): the place of each among the basis's arguments."""
        return np.array([self.basis.arguments.index(constant.name) for constant in self.constants], dtype=np.int64)

    @property
    def sides(self) -> tuple[sympy.Expr, ...]:
        """All its expressions but the terms."""
        jumps = (part for event in self.events for part in (event.time, *dict(event.changes).values()))
        named = self.outputs, self.starts, self.resets, dict(self.noise.deviations)
        return (*(side for sides in named for side in sides.values()), *jumps, *self.dead_times)

    @property
    def dead_times(self) -> tuple[sympy.Expr, ...]:
        """That of each of the `delays`."""
        return tuple(each.time for each in self.delays)

    @property
    def held(self) -> bool:
        """Whether the inputs of a row are felt at once, and until the next row."""
        return not (self.delays or any(each.curve for each in self.transforms))

    @property
    def written_outputs(self) -> dict[str, sympy.Expr]:
        """The outputs as users write them, with a call of `delay` for each late input."""
        return {name: written(output, self.delays) for name, output in self.outputs.items()}

    @cached_property
    def noisy_logs(self) -> dict[str, float]:
        """The standard deviation of the noise on the log of each input that has any."""
        return {each.input: each.noise for each in self.transforms if each.noise}

    @cached_property
    def unfolded(self) -> Self:
        """The structure whose inputs are those that it feels, with any copies last."""
        return replace(self, inputs=(*self.inputs, *dict(self.basis.copies)), delays=()) if self.delays else self

    @cached_property
    def side_tape(self) -> Tape:
        """That of the outputs, then the starts."""
        return self.tape((*self.outputs.values(), *self.starts.values()))

    def tape(self, expressions: tuple[sympy.Expr, ...]) -> Tape:
        """That of any expressions in its names, with their derivatives by the states and constants."""
        return record(expressions, self.basis.arguments, self.states + self.basis.constants)

    def jump_tape(self, changes: Mapping[str, sympy.Expr], *more: sympy.Expr) -> Tape:
        """That of every state after some have been replaced, and then of any more expressions."""
        return self.tape((*(changes.get(state, sympy.Symbol(state)) for state in self.states), *more))

    def fittable(self) -> Self:
        """This structure, unless it has an unknown constant in a condition that gives it no gradient."""
        stuck = without_gradient(self.basis.terms, self.sides, (*self.states, self.time.name), self.events)
        if names := [name for name in self.basis.constants if name in stuck]:
            raise ValueError(
                f"The constant {names[0]} cannot be fitted, since it decides the sign of {spell(stuck[names[0]])}, and "
                "the readings jump when that changes. Give it a number, or use a smooth switch such as tanh."
            )
        return self

    @cached_property
    def shaped(self) -> tuple[Term, ...]:
        """The terms into which a search put shapes."""
        return tuple(term for term in self.terms if term.factors)

    def stoichiometry(self, columns: Ints) -> Floats:
        """(n_states, k): the weight of the terms in `columns` (k,) in each equation; 0 for a constant."""
        table = np.zeros((len(self.states), self.size))
        table[self.entries.states, self.entries.columns] = self.entries.weights
        return table[:, columns]

    def changes(self, columns: Ints) -> list[Change]:
        """What the reactions in `columns` (k,) make of each species, in whole molecules."""
        counts = self.stoichiometry(columns).T * [self.volumes.get(state, 1.0) for state in self.states]
        return [*map(tuple, np.rint(counts).astype(int).tolist())]

    def coefficients(self, values: Floats) -> Floats:
        """SINDy's matrix (..., n_states, n_rates) under θ (..., n_parameters): f is its product with the basis."""
        (columns, states, weights), table = self.entries, np.zeros((*values.shape[:-1], *self.basis.shape))
        np.add.at(table.T, (self.rate[columns], states), (values[..., columns] * weights).T)
        return table

    def cells(self, terms: Mask) -> Mask:
        """(n_states, n_rates): where in that matrix the `terms` (n_parameters,) stand."""
        (columns, states, _), table = self.entries, np.zeros(self.basis.shape, dtype=bool)
        table[states[terms[columns]], self.rate[columns[terms[columns]]]] = True
        return table

    def by_term(self, table: Floats, rest: ArrayLike) -> Floats:
        """(..., n_parameters): each term's cell of that matrix over its weight, then the `rest` (..., n_constants)."""
        values, terms = np.empty((*table.shape[:-2], self.size)), slice(len(self.terms))
        weights = self.entries.weights[self._first_entries]
        values[..., terms] = table[..., self.equation[terms], self.rate[terms]] / weights
        values[..., len(self.terms) :] = rest
        return values

    def flat(self, coefficients: Floats, coordinates: ArrayLike = 0.0) -> Floats:
        """θ (..., n_parameters) from that matrix, if no free term shares a cell, and coordinates (..., n_constants)."""
        return np.where(self.free, self.by_term(coefficients, coordinates), self.fixed)

    def at(self, coordinates: Floats) -> Floats:
        """θ (..., n_parameters) with only the known coefficients, and these coordinates (..., n_constants)."""
        values = np.tile(self.fixed, (*coordinates.shape[:-1], 1))
        values[..., len(self.terms) :] = coordinates
        return values

    def coordinates(self, values: Floats) -> Floats:
        """The coordinates (..., n_constants) in θ (..., n_parameters)."""
        return values[..., len(self.terms) :]

    def within_ranges(self, values: Floats) -> Floats:
        """θ (..., n_parameters) with each constant that has left its range moved to the nearer end."""
        return np.where(self.is_constant, values.clip(-1, 1), values) if self.constants else values

    def numbers(self, values: Floats, runs: ArrayLike = -1) -> Floats:
        """The value of each of `basis.constants` (..., n_names), under θ (..., n_parameters) in runs (...).

        A run that has no value of its own gets the typical one.
        """
        numbers = np.empty((*np.broadcast(np.empty(values.shape[:-1]), runs).shape, len(self.basis.constants)))
        for index, columns in enumerate(self._copies):
            own = values[..., columns].mean(axis=-1) if len(columns) > 1 else values[..., columns[0]]
            for column in columns if len(columns) > 1 else ():
                own = np.where(np.equal.outer(runs, self.parameters[column].runs).any(-1), values[..., column], own)
            numbers[..., index] = self.parameters[columns[0]].value(own)
        return numbers

    def slopes(self, arguments: Floats, runs: ArrayLike = -1) -> Floats:
        """(n_rows, n_constants): how each coordinate moves its number, in arguments (n_rows, n_arguments) and runs."""
        half_widths, logarithmic = self._transforms
        slopes: Floats = half_widths * np.where(logarithmic, arguments[:, self.argument], 1.0)
        for place in np.flatnonzero(~self.shared[len(self.terms) :]):
            slopes[:, place] *= np.equal.outer(runs, self.constants[place].runs).any(-1)
        return slopes

    def active(self, values: Floats) -> Mask:
        """(..., n_parameters): the coefficients that are present in θ, and the constants that are in use."""
        active: Mask = values != 0
        if self.constants:
            active[..., self.is_constant] = active[..., : len(self.terms)] @ self._uses[:-1] | self._uses[-1]
        return active

    def curved(self, values: Floats) -> Mask:
        """(n_parameters,): the terms of θ that are neither linear nor constant."""
        return np.asarray((values != 0) & ~self.is_constant & (self.basis.complexity[self.rate] > 1))

    def using(self, constants: Mask) -> Mask:
        """(n_parameters,): the terms that hold any of the `constants` (n_parameters,)."""
        return np.append(self._uses[:-1] @ constants[self.is_constant], np.zeros(len(self.constants), dtype=bool))

    def names_in(self, terms: Mask) -> set[str]:
        """The variables and constants in some `terms` (n_parameters,)."""
        return set[str]().union(*(self.basis.symbols[rate] for rate in np.unique(self.rate[terms & ~self.is_constant])))

    def fitted(self, values: Floats) -> Ints:
        """The columns of θ (n_parameters,) that are both active and free."""
        return np.flatnonzero(self.active(values) & self.free)

    def step(self, column: int | np.integer) -> Step:
        """The reactants and products of a network's term."""
        return Step.of(self.terms[column], self.states, self.volumes)

    def label(self, column: int | np.integer, rates: Sequence[str] = ()) -> str:
        """Name a parameter for a message, given any other names for the rates than those of the basis."""
        if self.is_constant[column]:
            return self.parameters[column].label
        if self.network:
            rate = rates[self.rate[column]] if rates else spell_with(self.terms[column].rate, {})
            return f"{self.step(column)} at the rate {rate}"
        states = " and ".join(state for state, _ in self.terms[column].stoichiometry)
        return f"{(rates or self.basis.names)[self.rate[column]]} in the equation for {states}"

    def coefficient_names(self, values: Floats) -> dict[int, str]:
        """By column, a name for each fitted coefficient in θ (n_parameters,): k1, k2 and so on, unless taken."""
        names = (name for number in count(1) if (name := f"k{number}") not in (*self.basis.arguments, *self.outputs))
        return {column: next(names) for column in self.fitted(values).tolist() if not self.is_constant[column]}

    def rates(self, values: Floats) -> dict[int, sympy.Expr]:
        """By column, each rate in θ (n_parameters,) times its coefficient, which goes by its name if it was fitted."""
        factors = {column: 1 if value == 1 else value for column, value in enumerate(values.tolist()) if value}
        factors |= {column: sympy.Symbol(name) for column, name in self.coefficient_names(values).items()}
        terms = ((column, term) for column, term in enumerate(self.terms) if column in factors)
        return {column: factors[column] * written(term.rate, self.delays) for column, term in terms}

    def substituted(self, expression: sympy.Expr, values: Floats) -> sympy.Expr:
        """An expression with the numbers of θ (n_parameters,) in place of the constants."""
        return with_numbers(expression, dict(zip(self.basis.constants, self.numbers(values), strict=True)))

    def adopt(self, other: "Structure", values: Floats) -> Floats:
        """θ (..., n_parameters) from that of another structure. Terms and constants that it lacks are 0."""
        if other is self:
            return values.copy()
        adopted = np.tile(self.fixed, (*values.shape[:-1], 1))
        for column in np.flatnonzero(np.atleast_2d(values)[:, : len(other.terms)].any(axis=0)):
            if (own := self.columns.get(other.terms[column][:2])) is not None and self.free[own]:
                adopted[..., own] = values[..., column]
        for place, constant in enumerate(self.constants, len(self.terms)):
            if constant.name in other.basis.constants:
                numbers = other.numbers(values, -1 if constant.shared else constant.runs[0])
                adopted[..., place] = constant.nearest(numbers[..., other.basis.constants.index(constant.name)])
        return adopted

    @cached_property
    def columns(self) -> dict[tuple[object, ...], int]:
        """The column of each term, by its rate and its stoichiometry."""
        return {term[:2]: column for column, term in enumerate(self.terms)}

    def for_runs(self, count: int, conditions: Sequence[Mapping[str, str]] = ()) -> Self:
        """The structure of so many runs, with a copy of each constant for every run or condition that has its own.

        The `conditions` give the labels of each run by their grouping. Runs that have none share one copy.
        """
        if self.shared.all():
            return self

        def groups(constant: Parameter) -> list[tuple[str, tuple[int, ...]]]:
            if constant.scope is not Scope.CONDITION:
                return [("", (run,)) for run in range(1 if constant.shared else count)]
            labels = [own.get(constant.grouping, "") for own in conditions] or [""] * count
            return [(label, tuple(k for k in range(count) if labels[k] == label)) for label in dict.fromkeys(labels)]

        copies = (
            replace(constant, runs=runs, condition=label)
            for constant in {each.name: each for each in self.constants}.values()
            for label, runs in groups(constant)
        )
        return replace(self, constants=tuple(copies))

    @property
    def groupings(self) -> tuple[str, ...]:
        """The columns of labels on which some constants depend."""
        return tuple(dict.fromkeys(each.grouping for each in self.constants if each.grouping))

    def of_conditions(self, labels: Mapping[str, str]) -> dict[str, int]:
        """By name, the column of each constant that belongs to one of a run's conditions."""
        numbered = enumerate(self.constants, len(self.terms))
        return {each.name: column for column, each in numbered if labels.get(each.grouping) == each.condition}

    def in_conditions(self, values: Floats, labels: Mapping[str, str]) -> Floats:
        """θ (n_parameters,) for a new run with these labels: its own value for all conditions, or the typical one."""
        own, values = self.of_conditions(labels), values.copy()
        for name, columns in zip(self.basis.constants, self._copies, strict=True):
            if self.parameters[columns[0]].scope is Scope.CONDITION:
                values[columns] = values[own.get(name, columns)].mean()
        return values

    def read_with(self, noise: NoiseModel, transforms: tuple[Transform, ...] | None = None) -> Self:
        """The structure with this noise model and, if they are given, these transforms."""
        new = noise, self.transforms if transforms is None else transforms
        return self if new == (self.noise, self.transforms) else replace(self, noise=new[0], transforms=new[1])

    def adding(self, terms: Iterable[Term], constants: Iterable[Parameter] = ()) -> Self:
        """The structure with more terms, and with the constants that they bring."""
        return replace(self, terms=(*self.terms, *terms), constants=(*constants, *self.constants))

    def delayed(self, name: str, low: float, high: float) -> Self:
        """The structure in which an input is felt late, by a new constant in this range. It is the first constant."""
        structure, label = self.prompt(name), f"L_{name}"
        while label in (*structure.basis.arguments, *self.outputs):
            label += "_"
        structure = structure.adding((), [Parameter(label, low, high, linear=True)])
        return replace(structure, delays=(*structure.delays, Delay(name, sympy.Symbol(label), name, found=True)))

    def prompt(self, name: str) -> Self:
        """The structure in which an input is felt at once, and without the constant that only its dead time holds."""
        kept = tuple(each for each in self.delays if each.name != name)
        return self if kept == self.delays else replace(self, delays=kept).keeping([True] * len(self.terms))

    def offering(self, rates: Sequence[sympy.Expr], states: Iterable[str]) -> Self:
        """The structure in which the equations of some states may have these rates, unless it has ruled on them."""
        ruled = {(term.rate, state) for term in self.terms for state, _ in term.stoichiometry}
        pairs = ((rate, state) for state in states for rate in dict.fromkeys(rates) if (rate, state) not in ruled)
        return self.adding(Term.of(rate, state) for rate, state in pairs)

    def forbidding(self, terms: Mask) -> Self:
        """The structure in which the `terms` (n_parameters,) are known to be absent."""
        marked = zip(self.terms, terms, strict=False)
        return replace(self, terms=tuple(term.known(0.0) if mark else term for term, mark in marked))

    def keeping(self, terms: Sequence[bool] | Mask) -> Self:
        """The structure with only some of its `terms` (n_terms,), and without the constants that only others hold."""
        used = np.append(terms[: len(self.terms)], True) @ self._uses
        return replace(self, terms=tuple(compress(self.terms, terms)), constants=tuple(compress(self.constants, used)))

    @cached_property
    def _bounds(self) -> Floats:
        """(2, n_parameters)."""
        return np.array([[each.low for each in self.parameters], [each.high for each in self.parameters]], dtype=float)

    @cached_property
    def _first_entries(self) -> Ints:
        return self.entries.columns.searchsorted(np.arange(len(self.terms)))

    @cached_property
    def _transforms(self) -> Floats:
        """(2, n_constants): the half width of each, and whether it is logarithmic."""
        return np.array([(each.half_width, each.logarithmic) for each in self.constants]).T

    @cached_property
    def _copies(self) -> list[list[int]]:
        """The columns of each of `basis.constants`."""
        numbered = list(enumerate(self.constants, len(self.terms)))
        return [[column for column, each in numbered if each.name == name] for name in self.basis.constants]

    @cached_property
    def _uses(self) -> Mask:
        """(n_terms + 1, n_constants): the constants in each term, and last those elsewhere or with a prior."""
        sides = {symbol.name for symbol in sympy.Tuple(*self.sides).free_symbols}
        sides |= {constant.name for constant in self.constants if constant.prior}
        uses = [[constant.name in names for constant in self.constants] for names in (*self.basis.symbols, sides)]
        return np.array(uses, dtype=bool).take(np.append(self.rate[: len(self.terms)], -1), axis=0)
