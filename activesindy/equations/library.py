"""The candidate terms, and what the user already knows about them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import chain, combinations_with_replacement
from numbers import Integral, Real
from typing import Any, Self, cast

import sympy

from activesindy.data.arrays import plain
from activesindy.equations.basis import Basis
from activesindy.equations.expressions import mentioned, parse_with, spell
from activesindy.equations.families import FAMILIES, Family
from activesindy.equations.parameters import Known, Parameter, checked_constants
from activesindy.equations.structure import Structure
from activesindy.equations.terms import Term

MAX_COEFFICIENTS = 5000


@dataclass(frozen=True)
class Library:
    """The terms from which equations are built.

    Args:
        degree: The highest degree of the monomials in states and controls.
        extra: More terms, as text such as `"sin(x)"` or `"x/(1 + x)"`. They may use the time `t` since the run began.
        derivatives: The highest order of spatial derivative, for fields.
        constant: Whether 1 is a term.
        constants: A range (low, high) for each unknown number inside a term, as in `{"K": (0.1, 10)}`.
        require: Terms that an equation must have, as in `{"x": ["y"]}`.
        forbid: Terms that an equation cannot have, as in `{"x": ["1", "x**3"]}`.
        fix: Known coefficients, as in `{"x": {"y": 1.0}}`.
        signs: The sign that a term has if it is present, as in `{"y": {"y": -1}}`.
        equations: Another library, or a list of terms, for some equations, as in `{"x": ["y"]}`.
        grow: Whether the fit may add non-polynomial terms, such as saturations, exponentials and sines. An equation
            that has its own terms in `equations` stays closed.
        families: Further non-polynomial functions, each a `Family`. A closed library is only checked against them.
        without: The operators that no such term may use: functions such as `"sin"` and `"exp"`, `"/"` for a division,
            and `"**"` for a root or any other power that is not whole.
    """

    degree: int = 3
    extra: Sequence[str] = ()
    derivatives: int = 0
    _: KW_ONLY
    constant: bool = True
    constants: Mapping[str, Known] = field(default_factory=dict)
    require: Mapping[str, Sequence[str]] = field(default_factory=dict)
    forbid: Mapping[str, Sequence[str]] = field(default_factory=dict)
    fix: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    signs: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    equations: Mapping[str, "Library | Sequence[str]"] = field(default_factory=dict)
    grow: bool = False
    families: Sequence[Family] = ()
    without: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("degree", "derivatives"):
            if not isinstance(value := getattr(self, name), Integral) or value < 0:
                raise ValueError(f"{name} must be a whole number from 0 up, not {value!r}.")
        normal = {
            "degree": int(self.degree),
            "derivatives": int(self.derivatives),
            "extra": _texts(() if self.extra is None else self.extra),
            "constants": checked_constants(self.constants),
            "require": {state: _texts(terms) for state, terms in _mapping("require", self.require).items()},
            "forbid": {state: _texts(terms) for state, terms in _mapping("forbid", self.forbid).items()},
            "fix": {state: _numbers("fix", terms) for state, terms in _mapping("fix", self.fix).items()},
            "signs": {state: _numbers("signs", terms) for state, terms in _mapping("signs", self.signs).items()},
            "equations": {state: _own_library(own) for state, own in _mapping("equations", self.equations).items()},
            "families": _families(self.families),
            "without": _texts(self.without),
        }
        if not isinstance(self.grow, bool):
            raise TypeError(f"grow is True or False, not {self.grow!r}. Give your own functions in families.")
        for name, value in normal.items():
            object.__setattr__(self, name, value)
        if any(abs(sign) != 1 for terms in self.signs.values() for sign in terms.values()):
            raise ValueError(f"Each of signs must be 1 or -1, but they are {self.signs}.")
        operators = (operator for family in (*FAMILIES, *self.families) for operator in family.operators)
        if self.without and (unknown := {*self.without} - (known := {*operators})):
            raise ValueError(f"without names {min(unknown)!r}, but the operators are {', '.join(sorted(known))}.")
        if unused := [name for name in self.constants if name not in self.mentioned]:
            raise ValueError(f"No term of the library uses the constant {unused[0]}.")

    @property
    def mentioned(self) -> set[str]:
        """The names in the terms that were given as text."""
        own = (library.extra for library in self.equations.values() if isinstance(library, Library))
        texts = chain(self.extra, *own, *self.require.values(), *self.fix.values())
        return {name for text in texts for name in mentioned(text)}

    def bind(self, states: Sequence[str], inputs: Sequence[str] = ()) -> Basis:
        """The candidate terms for one system."""
        return self.structure(states, inputs).basis

    def structure(
        self, states: Sequence[str], inputs: Sequence[str] = (), terms: Sequence[sympy.Expr] | None = None
    ) -> Structure:
        """The library bound to the names of one system. `terms`, if given, take the place of the monomials and 1.

        Every equation has a term for each candidate of any, which is forbidden where it was not offered.
        """
        names = (*states, *inputs)
        if len(set(names)) < len(names):
            raise ValueError(f"The states and controls need different names, but they are {', '.join(names)}.")
        if clashes := [name for name in self.constants if name in names]:
            raise ValueError(f"{clashes[0]} is a state or a control, so it cannot be a constant of the library.")
        for option in ("require", "forbid", "fix", "signs", "equations"):
            if unknown := [state for state in getattr(self, option) if state not in states]:
                raise ValueError(
                    f"The library's {option} names {unknown[0]!r}, but the states are {', '.join(states)}."
                )

        shared = self._candidates(names, len(states), terms, self.constants)
        offered = []
        for state in states:
            own = cast(Library | None, self.equations.get(state))
            candidates = own._candidates(names, len(states), None, self.constants) if own else shared
            stated = (*self.require.get(state, ()), *self.fix.get(state, ()))
            offered.append([*candidates, *(_term(text, names, self.constants) for text in stated)])
        if not (rates := list(dict.fromkeys(chain(*offered)))):
            raise ValueError("The library has no terms. Raise its degree, or give extra terms.")
        check_size(len(states), len(rates))
        equations = (self._equation(state, rates, set(own), names) for state, own in zip(states, offered, strict=True))
        return Structure(
            tuple(states),
            tuple(inputs),
            tuple(chain(*equations)),
            tuple(Parameter(name, *known) for name, known in self.constants.items() if isinstance(known, tuple)),
            families=tuple(f for f in (*FAMILIES, *self.families) if not any(o in f.operators for o in self.without)),
            growing={state: (*names, "t") for state in states if self.grow and state not in self.equations},
        ).fittable()

    def to_json(self) -> dict[str, Any]:
        return dict(plain(self))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        equations = {
            state: cls.from_json(own) if isinstance(own, Mapping) else own
            for state, own in stored.get("equations", {}).items()
        }
        families = [Family(**family) for family in stored.get("families", ())]
        return cls(**{**stored, "equations": equations, "families": families})

    def _candidates(
        self, names: Sequence[str], n_states: int, terms: Sequence[sympy.Expr] | None, constants: Mapping[str, Known]
    ) -> list[sympy.Expr]:
        if terms is None:
            check_size(n_states, math.comb(len(names) + self.degree, len(names)))
            symbols = [sympy.Symbol(name) for name in names]
            degrees = range(0 if self.constant else 1, self.degree + 1)
            terms = [sympy.Mul(*factors) for d in degrees for factors in combinations_with_replacement(symbols, d)]
        return [*terms, *(_term(text, names, constants) for text in self.extra)]

    def _equation(
        self, state: str, rates: Sequence[sympy.Expr], offered: set[sympy.Expr], names: Sequence[str]
    ) -> list[Term]:
        """The terms of one equation, with what is known about each."""
        terms = {rate: Term.of(rate, state) if rate in offered else Term.of(rate, state).known(0.0) for rate in rates}

        def find(text: str) -> Term:
            if (rate := _term(text, names, self.constants)) not in terms:
                raise ValueError(f"{text!r} is named for the equation of {state}, but is not in the library.")
            return terms[rate]

        for term in map(find, self.require.get(state, ())):
            terms[term.rate] = term._replace(optional=False)
        for text, sign in self.signs.get(state, {}).items():
            if (term := find(text)).rate in offered:
                terms[term.rate] = term._replace(coefficient=Parameter.coefficient(*sorted([0.0, sign * math.inf])))
        for text, value in [*((text, 0.0) for text in self.forbid.get(state, ())), *self.fix.get(state, {}).items()]:
            term = find(text)
            low, high = term.coefficient.low, term.coefficient.high
            if not low <= value <= high or (value == 0 and low < high and not term.optional):
                raise ValueError(f"The library contradicts itself about {text!r} in the equation for {state}.")
            terms[term.rate] = term.known(value)
        return list(terms.values())


def check_size(n_states: int, n_terms: int) -> None:
    """Refuse a library that is too large, before any time goes into building it."""
    if n_states * n_terms > MAX_COEFFICIENTS:
        raise ValueError(
            f"The library has {n_terms:,} terms for each of {n_states} states, and the limit is "
            f"{MAX_COEFFICIENTS:,} coefficients in all. Lower its degree."
        )


def _term(text: str, names: Sequence[str], constants: Mapping[str, Known]) -> sympy.Expr:
    term = parse_with(text, names, constants)
    factor, rest = term.as_coeff_Mul()
    if factor != 1 and rest.is_polynomial():
        raise ValueError(f"A term has no coefficient of its own: write {spell(rest)!r} for {text!r}.")
    return term


def _texts(terms: Sequence[object]) -> tuple[str, ...]:
    single = isinstance(terms, str | sympy.Expr)
    for term in (listed := [terms] if single else list(terms)):
        if not isinstance(term, str | int | sympy.Expr):
            raise TypeError(f"A term is text such as 'sin(x)', or a SymPy expression, not {term!r}.")
    return tuple(term if isinstance(term, str) else spell(sympy.S(term)) for term in listed)


def _families(families: object) -> tuple[Family, ...]:
    listed = tuple(families) if isinstance(families, list | tuple) else (families,)
    if not all(isinstance(family, Family) for family in listed):
        raise TypeError(f"families is a list such as [Family('atan(x/w)', {{'w': (0.1, 10)}})], not {families!r}.")
    return listed


def _mapping(option: str, value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"{option} takes a dict with an entry for each equation that it concerns, not {value!r}.")
    return value


def _numbers(option: str, terms: object) -> dict[str, float]:
    if not isinstance(terms, Mapping) or not all(isinstance(v, Real) and math.isfinite(v) for v in terms.values()):
        raise TypeError(f"{option} gives each state a dict from terms to finite numbers, not {terms!r}.")
    return dict(zip(_texts(list(terms)), map(float, terms.values()), strict=True))


def _own_library(own: Library | Sequence[str]) -> Library:
    if not isinstance(own, Library):
        return Library(0, own, constant=False)
    outer = ("constants", "require", "forbid", "fix", "signs", "equations", "grow", "families", "without")
    if given := [option for option in outer if getattr(own, option)]:
        raise ValueError(f"Give {' and '.join(given)} to the outer library, not to that of one equation.")
    return own
