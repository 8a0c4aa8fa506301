"""Equations whose form the user knows, with unknown constants."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from graphlib import CycleError, TopologicalSorter
from os import PathLike
from pathlib import Path
from statistics import NormalDist
from typing import Any, Self, cast

import sympy

from activesindy.data.tables.sources import as_names
from activesindy.equations.balances import Formulas
from activesindy.equations.delays import Delay, delays_in, named
from activesindy.equations.expressions import mentioned, parse_with, spell
from activesindy.equations.library import Library
from activesindy.equations.networks import Reactions
from activesindy.equations.parameters import Known, Parameter, Scope, checked_constants, number_or_range
from activesindy.equations.schemes import Rate, Scheme, read_scheme
from activesindy.equations.structure import Structure
from activesindy.equations.switches import parse_events
from activesindy.equations.terms import Term


@dataclass(frozen=True)
class Mechanism:
    """A grey-box model: known equations with unknown constants. Any other name but the time `t` is an input.

    Args:
        equations: Each state's rate of change, as in `{"s": "u - V*s/(K + s)"}`. `delay(u, L)` is the input u with
            a dead time L, which is a number or a constant.
        constants: For each, a range (low, high) or a known number. A positive range is searched on a log scale.
        outputs: What sensors read besides the states, as in `{"OD": "a*X"}`.
        starts: The initial value of a state in every run: a number, a range, or an expression in the constants, the
            first inputs and the starts of other states.
        events: By its time, the new value of each state that an event changes, as in `{"t >= 2": {"A": "A + dose"}}`.
        equilibration: If runs begin at the steady state that is reached from the `starts`, the inputs that held until
            then, as in `{"u": 0}`. Those that are not named were at their first values.
        per_run: The constants that have a value for each run, named `k[0]`, `k[1]` and so on.
        per_condition: For a constant that runs share if they have the same label, the data's column of labels, as in
            `{"k": "strain"}`. Its values are named `k[wild]` and so on.
        priors: For a constant with a range, the (low, high) in which it is known to lie with 95% probability. The
            prior is log-normal if the range is positive, and otherwise normal.
        corrections: What the search may add: the terms of a `Library`, or `Reactions()` to a network.
        default_starts: The states whose start is only a default. If `fit` has readings of one, those decide.
        scheme: The reactions behind the equations, as `from_reactions` and `from_sbml` give them.
    """

    equations: Mapping[str, str]
    constants: Mapping[str, Known] = field(default_factory=dict)
    _: KW_ONLY
    outputs: Mapping[str, str] = field(default_factory=dict)
    starts: Mapping[str, Known | str] = field(default_factory=dict)
    events: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    equilibration: Mapping[str, float] | None = None
    per_run: Sequence[str] = ()
    per_condition: Mapping[str, str] = field(default_factory=dict)
    priors: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    corrections: Library | Reactions | None = None
    default_starts: Sequence[str] = field(default=(), compare=False)
    scheme: Scheme | None = None

    def __post_init__(self) -> None:
        normal = {
            "equations": _texts("equations", self.equations),
            "constants": checked_constants(self.constants),
            "outputs": _texts("outputs", self.outputs),
            "starts": {state: _start(state, start) for state, start in _mapping("starts", self.starts).items()},
            "events": {
                when: _texts(f"the event at {when}", new) for when, new in _mapping("events", self.events).items()
            },
            "equilibration": None if self.equilibration is None else _levels(self.equilibration),
            "per_run": (self.per_run,) if isinstance(self.per_run, str) else tuple(self.per_run),
            "per_condition": dict(_mapping("per_condition", self.per_condition)),
            "priors": {
                name: number_or_range(ends, f"The prior of {name}")
                for name, ends in _mapping("priors", self.priors).items()
            },
        }
        for name, value in normal.items():
            object.__setattr__(self, name, value)
        if self.scheme and self.scheme.equations != self.equations:  # They were edited.
            object.__setattr__(self, "scheme", None)
        self._check_names()
        self._check_constants()

    @classmethod
    def from_reactions(
        cls,
        reactions: Mapping[str, Rate | Sequence[Rate]],
        constants: Mapping[str, Known] | None = None,
        *,
        species: Sequence[str] = (),
        controls: Sequence[str] = (),
        conserved: Sequence[str] = (),
        formulas: Formulas = (),
        **options: Any,
    ) -> Self:
        """State a reaction network. Its species are concentrations, which never go below zero.

        Args:
            reactions: The whole rate of each, as in `{"A + 2 B -> C": "k*A*B**2", "-> A": "u", "C ->": "d*C"}`. A
                reversible one has two rates or their difference, as in `{"A <-> B": ("k1*A", "k2*B")}`.
            constants: For each, a range or a known number. A species that is named here is held at that level.
            species: The first states, in their order. The others follow as the reactions name them.
            controls: The species that are held at the level of an input.
            conserved: Sums that no reaction may change, as in `["E + ES"]`.
            formulas: Chemical formulas, whose elements and charge every reaction must balance, as in
                `{"water": "H2O"}`. Or a list of the species, if their names are their formulas.
            **options: The other arguments of `Mechanism`. `corrections=Reactions()` adds reactions that keep these
                balances.
        """
        given = checked_constants(constants or {})
        scheme = read_scheme(reactions, as_names(species), [*given, *as_names(controls)], conserved, formulas)
        if isinstance(search := options.get("corrections"), Reactions):
            sums = (*search.conserved, *as_names(conserved))
            options["corrections"] = replace(search, conserved=sums, formulas=search.formulas or formulas)
        return cls(scheme.equations, given, scheme=scheme, **options)

    @classmethod
    def from_sbml(
        cls,
        path: str | PathLike[str],
        constants: Mapping[str, Known] | None = None,
        controls: Sequence[str] = (),
        *,
        corrections: Library | Reactions | None = None,
    ) -> Self:
        """Read an SBML file with its reactions. Its species are concentrations, and what its rules assign are outputs.

        Each parameter is estimated within a factor of 100 of its value. One that is 0 stays 0, with a warning. One
        that belongs to a reaction is called `reaction_parameter`. Initial assignments follow each run's starts and
        first inputs. Events at known times are read. Those that a state triggers, delays and other unsupported features
        raise an error that names them.

        Args:
            path: The file.
            constants: Another range, or a known number, for some parameters, compartments or held species.
            controls: The parameters or held species that are inputs.
            corrections: What the search may add, such as `Reactions()`.
        """
        from activesindy.equations.sbml_import import read_sbml

        found = read_sbml(Path(path).expanduser(), checked_constants(constants or {}), as_names(controls))
        return cls(**found, corrections=corrections)

    @property
    def states(self) -> tuple[str, ...]:
        """The names that have an equation."""
        return tuple(self.equations)

    @property
    def observables(self) -> tuple[str, ...]:
        """All that a sensor could read: the states, then the outputs."""
        return (*self.equations, *self.outputs)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names in the equations that nothing here defines, and that must therefore be inputs."""
        return tuple(name for name in self._mentioned(self.starts) if name not in (*self._defined, "t", "pi"))

    def without_starts(self, states: Collection[str]) -> Self:
        """The mechanism for runs that set these states themselves, less the constants that only their starts hold."""
        if self.equilibration is not None:  # The steady state is reached from all the starts.
            return self
        starts = {state: start for state, start in self.starts.items() if state not in states}
        used = self._mentioned(starts)
        constants = {name: known for name, known in self.constants.items() if name in used}
        return replace(
            self,
            constants=constants,
            starts=starts,
            per_run=[name for name in self.per_run if name in constants],
            per_condition={name: column for name, column in self.per_condition.items() if name in constants},
            priors={name: ends for name, ends in self.priors.items() if name in constants},
        )

    def structure(self, inputs: Sequence[str] = (), name: str = "model") -> Structure:
        """The mechanism bound to the inputs of one system."""
        if clashes := [each for each in inputs if each in self._defined]:
            raise ValueError(f"{clashes[0]} is an input, so the mechanism cannot use that name for something else.")
        if unknown := [each for each in self.inputs if each not in inputs]:
            known = f"the inputs are {', '.join(inputs)}" if inputs else "there are no inputs"
            raise ValueError(
                f"The mechanism uses {unknown[0]}, which is not a state or constant, and {known}. Give it a range or a "
                "number in constants, or name it in controls."
            )
        if unknown := [each for each in self.equilibration or () if each not in inputs]:
            raise ValueError(f"equilibration names {unknown[0]!r}, but the inputs are {', '.join(inputs) or 'none'}.")
        variables = (*self.states, *inputs)
        outputs = {output: parse_with(text, variables, self.constants) for output, text in self.outputs.items()}
        constants = [self._unknown(each, known) for each, known in self.constants.items() if isinstance(known, tuple)]
        starts = {}
        for state, start in self.starts.items():
            if isinstance(start, tuple):
                constants.append(Parameter.start(state, *start))
                starts[state] = sympy.Symbol(constants[-1].name)
            else:
                starts[state] = parse_with(str(start), variables, self.constants)
        whole = self._stated(tuple(inputs))
        delays = self._delays([*whole.basis.terms, *outputs.values()], inputs)
        outputs = {output: named(side, delays) for output, side in outputs.items()}
        whole = replace(whole, terms=tuple(term._replace(rate=named(term.rate, delays)) for term in whole.terms))
        if isinstance(self.corrections, Reactions):
            whole = _corrected(whole, self.corrections.structure(self.states, inputs, [*self.constants]))
        elif self.corrections is not None:
            whole = _corrected(whole, self.corrections.structure(self.states, inputs))
        ordered = sorted([*constants, *whole.constants], key=lambda constant: not constant.shared)
        whole = replace(whole, constants=tuple(ordered), outputs=outputs, starts=starts, name=name)
        events = parse_events(self.events, self.states, inputs, self.constants)
        return replace(whole, events=events, equilibration=self.equilibration, delays=delays).fittable()

    def to_json(self) -> dict[str, Any]:
        """Plain dicts and lists."""
        tables = {
            name: dict(getattr(self, name))
            for name in ("equations", "constants", "outputs", "starts", "per_condition", "priors")
        }
        timed = {"events": dict(self.events), "equilibration": self.equilibration}
        return {
            **tables,
            **timed,
            "per_run": list(self.per_run),
            "corrections": self.corrections and self.corrections.to_json(),
            "scheme": self.scheme and self.scheme.to_json(),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`."""
        if corrections := stored.get("corrections"):
            corrections = (Reactions if "reactions" in corrections else Library).from_json(corrections)
        scheme = stored.get("scheme") and Scheme.from_json(stored["scheme"], stored["equations"])
        return cls(**{**stored, "corrections": corrections, "scheme": scheme})

    def _stated(self, inputs: tuple[str, ...]) -> Structure:
        """The structure of the known terms alone."""
        read = partial(parse_with, variables=(*self.states, *inputs), constants=self.constants)
        terms, volumes = self.scheme.terms(self.states, read) if self.scheme else ([], {})
        if self.scheme and terms:
            return Structure(self.states, inputs, (*terms,), network=True, volumes=volumes, signed=self.scheme.signed)
        return Structure(self.states, inputs, tuple(known_terms(self.states, [*map(read, self.equations.values())])))

    @property
    def _defined(self) -> list[str]:
        return [*self.equations, *self.constants, *self.outputs]

    def _delays(self, sides: Sequence[sympy.Expr], inputs: Sequence[str]) -> tuple[Delay, ...]:
        """The delays in the equations and outputs. An input that is felt at only one time keeps its name."""
        delays = delays_in(sides, inputs, (*self.states, *{"t"} - self.constants.keys()))
        for each in delays:
            if isinstance(known := self.constants.get(str(each.time)), tuple) and known[0] < 0:
                raise ValueError(f"{each.time} is a dead time, so its range cannot begin below 0.")
        uses = [each.input for each in delays] + [x.name for x in named(sympy.Tuple(*sides), delays).free_symbols]
        uses += mentioned(" + ".join(self._occasional(self.starts)))
        return tuple(each._replace(name=each.input) if uses.count(each.input) == 1 else each for each in delays)

    def _unknown(self, name: str, ends: tuple[float, float]) -> Parameter:
        scope = Scope.RUN if name in self.per_run else Scope.CONDITION if name in self.per_condition else Scope.GLOBAL
        constant = Parameter(name, *ends, scope=scope, grouping=self.per_condition.get(name, ""))
        return constant.believed(*self.priors[name], NormalDist().inv_cdf(0.975)) if name in self.priors else constant

    def _mentioned(self, starts: Mapping[str, Known | str]) -> list[str]:
        texts = [*self.equations.values(), *self.outputs.values(), *self._occasional(starts)]
        return list(dict.fromkeys(name for text in texts for name in mentioned(text)))

    def _occasional(self, starts: Mapping[str, Known | str]) -> list[str]:
        """The texts of some starts, and of the events."""
        texts = [*starts.values(), *self.events, *(text for each in self.events.values() for text in each.values())]
        return [text for text in texts if isinstance(text, str)]

    def _check_names(self) -> None:
        if not self.equations:
            raise ValueError("A mechanism needs at least one equation, such as {'x': '-k*x'}.")
        if not isinstance(self.corrections, Library | Reactions | None):
            raise TypeError(f"corrections is a Library, such as Library(2), or Reactions, not {self.corrections!r}.")
        if isinstance(self.corrections, Reactions) and self.corrections.unmeasured:
            raise ValueError(
                "Reactions(unmeasured=…) cannot be used as corrections. List those species in species=, and give "
                "their initial values in starts=."
            )
        names = [*self._defined, *(self.corrections.constants if self.corrections else ())]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{twice[0]} names two things. States, constants and outputs need different names.")
        used = set(self._mentioned(self.starts))
        if unused := [name for name in self.constants if name not in used]:
            raise ValueError(
                f"No equation, output or start uses the constant {unused[0]}. If one should, check the spelling, and "
                f"that a product has its *, as in {unused[0]}*(a + b)."
            )
        if unknown := [state for state in self.starts if state not in self.equations]:
            raise ValueError(f"starts names {unknown[0]!r}, but the states are {', '.join(self.states)}.")
        unstated = [state for state in self.equations if isinstance(self.starts.get(state, ()), tuple)]
        if unstated and self.equilibration is not None:
            raise ValueError(
                f"The steady state is reached from the starts, so {unstated[0]} needs a number or formula."
            )
        try:
            TopologicalSorter({state: mentioned(str(start)) for state, start in self.starts.items()}).prepare()
        except CycleError as error:
            raise ValueError(f"The start of {error.args[1][0]} depends on itself.") from None

    def _check_constants(self) -> None:
        ranges = {name: known for name, known in self.constants.items() if isinstance(known, tuple)}
        for option in ("per_run", "per_condition", "priors"):
            if unknown := [name for name in getattr(self, option) if name not in ranges]:
                raise ValueError(f"{option} names {unknown[0]!r}, which has no range in constants.")
        for name, column in self.per_condition.items():
            if name in self.per_run:
                raise ValueError(f"{name} is in both per_run and per_condition. Choose one.")
            if not isinstance(column, str) or column in ("", *self._defined, *self.inputs):
                raise ValueError(
                    f"per_condition needs a column of labels for {name}, such as 'strain', not {column!r}."
                )
        for name, ends in self.priors.items():
            if not isinstance(ends, tuple):
                raise ValueError(f"The prior of {name} is a 95% interval (low, high). Put a known number in constants.")
            if ends[0] <= 0 < ranges[name][0]:
                raise ValueError(f"The prior of {name} must be positive, as its range is.")
            if ends[1] <= ranges[name][0] or ranges[name][1] <= ends[0]:
                raise ValueError(f"The prior of {name}, {ends}, lies outside its range {ranges[name]}.")


def known_terms(states: Sequence[str], sides: Sequence[sympy.Expr]) -> list[Term]:
    """A known term for each distinct summand of the right-hand sides. One that several have is a reaction."""
    weights: dict[sympy.Expr, dict[str, float]] = defaultdict(dict)
    for state, side in zip(states, sides, strict=True):
        for factor, rate in (summand.as_coeff_Mul() for summand in sympy.Add.make_args(side)):
            weights[rate][state] = float(factor)
    changes = {rate: tuple(entry for entry in own.items() if entry[1]) for rate, own in weights.items()}
    return [Term(rate, own).known(1.0) if own else Term.of(rate, states[0]).known(0.0) for rate, own in changes.items()]


def _corrected(stated: Structure, offered: Structure) -> Structure:
    """Both sets of terms. One on offer that only restates a given term, or an unknown multiple of one, is forbidden."""
    if offered.network and not stated.network:
        raise ValueError(
            "Reactions can only be added to a network. Use Mechanism.from_reactions, or an SBML file whose reactions "
            "have known counts and compartments of known size."
        )
    if offered.network:
        return replace(stated, rules=offered.rules)
    variables, restated = [sympy.Symbol(name) for name in (*offered.basis.variables, "t")], set()
    for term in (term for term in stated.terms if term.coefficient.low):
        factor, rest = term.rate.as_independent(*variables, as_Add=False)
        restated |= {(rest if factor.free_symbols else term.rate, state) for state, _ in term.stoichiometry}
    terms = (
        term.known(0.0) if free and (term.rate, term.stoichiometry[0][0]) in restated else term
        for term, free in zip(offered.terms, offered.free, strict=False)
    )
    return replace(offered, terms=(*stated.terms, *terms))


def _mapping(option: str, value: object) -> Mapping[str, object]:
    if not isinstance(value, Mapping) or not all(isinstance(name, str) and name for name in value):
        raise TypeError(f"{option} takes a dict by name, not {value!r}.")
    return value


def _levels(value: object) -> dict[str, float]:
    given = _mapping("equilibration", value)
    levels = {name: number_or_range(level, f"{name} in equilibration") for name, level in given.items()}
    if ranges := [name for name, level in levels.items() if isinstance(level, tuple)]:
        raise ValueError(f"equilibration needs one number for {ranges[0]}, and not a range.")
    return cast(dict[str, float], levels)


def _texts(option: str, value: object) -> dict[str, str]:
    return {name: _text(f"{name} in {option}", text) for name, text in _mapping(option, value).items()}


def _text(subject: str, text: object) -> str:
    if not isinstance(text, str | int | float | sympy.Expr):
        raise TypeError(f"{subject} is text such as '-k*x', or a SymPy expression, not {text!r}.")
    return text if isinstance(text, str) else spell(sympy.S(text))


def _start(state: str, start: object) -> Known | str:
    subject = f"The start of {state}"
    return _text(subject, start) if isinstance(start, str | sympy.Expr) else number_or_range(start, subject)
