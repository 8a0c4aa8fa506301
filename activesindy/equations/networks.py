"""What the user knows of a network whose reactions are to be found."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
import sympy

from activesindy.data.arrays import plain
from activesindy.equations.balances import Balances, Formulas
from activesindy.equations.kinetics import MAX_SPECIES, MOST_MOLECULES, Change, ReactionRules
from activesindy.equations.parameters import Known, Parameter, number_or_range
from activesindy.equations.reactions import Step, parse_reaction
from activesindy.equations.structure import Structure
from activesindy.equations.terms import Form, Term


@dataclass(frozen=True)
class Reactions:
    """Search for reactions among the states, which are concentrations. Pass it in place of a `Library`.

    Args:
        known: Reactions that the network has, as in `["A + B -> C", "C <-> D"]`. Their rates are found.
        forbid: Reactions that it does not have, with or without a catalyst.
        conserved: Sums that no reaction changes, as in `["E + ES"]`.
        formulas: The chemical formula of every species, as in `{"water": "H2O"}`, or the species if their names are
            their formulas. Every reaction then conserves the elements and the charge.
        unmeasured: The unmeasured species, each with its initial concentration in every run: a number or a range.
        arrhenius: The input that is the temperature in kelvin. Every rate then has an activation energy in J/mol.
        mass_action: Whether all rates follow mass action. Otherwise they may saturate, cooperate and be inhibited.
    """

    known: Sequence[str] = ()
    _: KW_ONLY
    forbid: Sequence[str] = ()
    conserved: Sequence[str] = ()
    formulas: Formulas = ()
    unmeasured: Mapping[str, Known] = field(default_factory=dict)
    arrhenius: str | None = None
    mass_action: bool = False

    def __post_init__(self) -> None:
        for option in ("known", "forbid", "conserved", "formulas"):
            given = getattr(self, option)
            if option == "formulas" and isinstance(given, Mapping):
                object.__setattr__(self, option, dict(given))
                continue
            texts = (given,) if isinstance(given, str) else given
            if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
                raise TypeError(f"{option} is a list of strings, not {given!r}.")
            object.__setattr__(self, option, tuple(texts))
        if not isinstance(self.unmeasured, Mapping):
            raise TypeError(f"unmeasured gives each species its start, as in {{'I': 0}}, not {self.unmeasured!r}.")
        starts = {name: number_or_range(start, f"The start of {name}") for name, start in self.unmeasured.items()}
        if negative := [name for name, start in starts.items() if np.min(start) < 0]:
            raise ValueError(f"{negative[0]} is a concentration, so it cannot start below zero.")
        object.__setattr__(self, "unmeasured", starts)
        if not isinstance(self.arrhenius, str | None):
            raise TypeError(f"arrhenius is the name of the input that is the temperature, not {self.arrhenius!r}.")
        if not isinstance(self.mass_action, bool):
            raise TypeError(f"mass_action is True or False, not {self.mass_action!r}.")

    @property
    def constants(self) -> Mapping[str, Known]:
        """None are stated: the search names those that it needs."""
        return {}

    def structure(self, states: Sequence[str], inputs: Sequence[str] = (), fixed: Sequence[str] = ()) -> Structure:
        """The search bound to the names of one system. Inputs and `fixed` names with formulas are held species."""
        species = tuple(dict.fromkeys([*states, *self.unmeasured]))
        if len(species) > MAX_SPECIES:
            raise ValueError(f"There are {len(species)} species, and the limit of the search is {MAX_SPECIES}.")
        if clashes := [name for name in inputs if name in species]:
            raise ValueError(f"{clashes[0]} is an input, so it cannot be a species too.")
        if self.arrhenius is not None and self.arrhenius not in inputs:
            known = f"the inputs are {', '.join(inputs)}" if inputs else "there are no inputs"
            raise ValueError(f"arrhenius names {self.arrhenius!r}, but {known}. Name the temperature in controls.")
        held = [name for name in (*inputs, *fixed) if name in self.formulas]
        balances = Balances.of([*species, *held], self.conserved, self.formulas).among(len(species))
        forbidden = tuple(_change(step, species) for _, step in _steps(self.forbid, species))
        laws: dict[tuple[Change, Form], None] = {}
        for text, step in _steps(self.known, species):
            balances.check(step, text)
            if _change(step, species) in forbidden:
                raise ValueError(f"The reaction {text!r} is both known and forbidden.")
            reactants = sorted(name for name, count in step.reactants for _ in range(int(count)))
            laws[_change(step, species), Form(tuple(reactants), ())] = None
        rules = ReactionRules(balances.weights, tuple(laws), forbidden, self.arrhenius or "", not self.mass_action)
        ranges = {name: ends for name, ends in self.unmeasured.items() if name not in states}
        constants = {name: Parameter.start(name, *ends) for name, ends in ranges.items() if isinstance(ends, tuple)}
        starts = {
            name: sympy.Symbol(constants[name].name) if name in constants else sympy.Float(start)
            for name, start in ranges.items()
        }
        # These absent terms give the first design some rates to aim at, until a search replaces them.
        decays = tuple(Term(sympy.Symbol(name), ((name, -1.0),), form=Form((name,), ())).known(0.0) for name in species)
        return Structure(
            species, tuple(inputs), decays, tuple(constants.values()), starts=starts, network=True, rules=rules
        )

    def to_json(self) -> dict[str, Any]:
        """Plain dicts and lists."""
        return {"reactions": dict(plain(self))}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`."""
        return cls(**stored["reactions"])


def _steps(texts: Sequence[str], species: Sequence[str]) -> list[tuple[str, Step]]:
    steps = [(text, step) for text in texts for step in parse_reaction(text, species)]
    for text, step in steps:
        for name, count in (*step.reactants, *step.products):
            if name not in species:
                raise ValueError(
                    f"The reaction {text!r} has {name}, but the species are {', '.join(species)}. If no sensor reads "
                    "it, name it in unmeasured."
                )
            if count != int(count):
                raise ValueError(f"The reaction {text!r} needs whole numbers.")
        if max(map(abs, step.change.values())) > MOST_MOLECULES:
            raise ValueError(
                f"The reaction {text!r} changes a species by more than {MOST_MOLECULES}, so state a Mechanism."
            )
    return steps


def _change(step: Step, species: Sequence[str]) -> Change:
    return tuple(int(step.change.get(name, 0)) for name in species)
