"""Known reactions with their rate laws, as a user or an SBML file states them."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import sympy

from activesindy.equations.balances import Balances, Formulas
from activesindy.equations.expressions import DELAY, as_number, mentioned, parse, spell
from activesindy.equations.reactions import Step, parse_reaction
from activesindy.equations.terms import Term

Rate: TypeAlias = str | float | sympy.Expr
Law = tuple[Step, sympy.Expr]

_SIGNS = {"·": "*", "×": "*", "−": "-", "²": "^2", "³": "^3"}
_BRACKETED = re.compile(r"`[^`]*`|[·×−²³]|(?P<factor>(?<=[\w\])])\s*)?\[(?P<name>[^\[\]`]+)\]")


@dataclass(frozen=True)
class Scheme:
    """The reactions behind a mechanism's equations.

    Attributes:
        reactions: Each step with its rate, as text.
        volumes: The size of each species' compartment, if the rates are amounts in a unit of time.
        signed: Whether a rate may take a species below zero, as k*(A - 1) may for its product.
        equations: Those that it gives. It says nothing of any others.
    """

    reactions: tuple[tuple[str, str], ...]
    volumes: Mapping[str, str] = field(default_factory=dict)
    signed: bool = False
    equations: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, laws: Iterable[Law], equations: Mapping[str, sympy.Expr], **options: Any) -> Self:
        reactions = tuple((str(step), spell(rate)) for step, rate in laws)
        return cls(reactions, equations={state: spell(side) for state, side in equations.items()}, **options)

    def terms(self, states: Sequence[str], read: Callable[[str], sympy.Expr]) -> tuple[list[Term], dict[str, float]]:
        """A known term for each reaction, and the volumes, as `read` parses them. Unknown volumes give none."""
        sizes, terms = {name: read(text) for name, text in self.volumes.items()}, []
        if not all(size.is_number for size in sizes.values()):
            return [], {}
        volumes = {name: float(size) for name, size in sizes.items()}
        for text, law in self.reactions:
            (step,) = parse_reaction(text)
            factor, rate = read(law).as_coeff_Mul()
            terms.append(step.term(rate, states, volumes).known(float(factor))._replace(catalysts=step.catalysts))
        return terms, volumes

    def to_json(self) -> dict[str, Any]:
        return {"reactions": [*map(list, self.reactions)], "volumes": dict(self.volumes), "signed": self.signed}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], equations: Mapping[str, str]) -> Self:
        return cls(tuple(map(tuple, stored["reactions"])), stored["volumes"], stored["signed"], equations)


def read_scheme(
    reactions: Mapping[str, Rate | Sequence[Rate]],
    species: Sequence[str],
    held: Collection[str],
    conserved: str | Sequence[str],
    formulas: Formulas,
) -> Scheme:
    """The scheme of `Mechanism.from_reactions`. No reaction changes the `held` species."""
    if not isinstance(reactions, Mapping) or not reactions:
        raise TypeError(f"reactions gives each its rate, as in {{'A + B -> C': 'k*A*B'}}, not {reactions!r}.")
    stated = [(text, *law) for text, rates in reactions.items() for law in _laws(text, rates, [*species, *held])]
    named = dict.fromkeys([*species, *(name for _, step, _ in stated for side in step for name, _ in side)])
    balances, states = Balances.of([*named], conserved, formulas), [name for name in named if name not in held]
    made = {name for _, step, _ in stated for name, count in step.change.items() if count > 0}
    laws, equations = list[Law](), dict.fromkeys(states, sympy.S.Zero)
    for text, whole, rate in stated:
        balances.check(whole, text)
        if not (step := whole.among(states)).change:
            raise ValueError(f"The reaction {text!r} changes only constants and controls.")
        unknown = sorted({symbol.name for symbol in rate.free_symbols} - {*named, *held, "t"})
        laws.append((step, _stopping(text, step, rate, made, unknown)))
        for name, count in step.change.items():
            equations[name] += count * laws[-1][1]
    # A factor without species is a rate constant, whatever its form.
    shapes = ((step, rate.as_independent(*map(sympy.Symbol, states), as_Add=False)[1]) for step, rate in laws)
    return Scheme.of(laws, equations, signed=any(any(overdrawn(*law)) for law in shapes))


def both_ways(step: Step, net: sympy.Expr) -> list[Law]:
    """The two directions of a reaction, if its net rate has one factor that is a difference. Else it stays one."""
    differences = [factor for factor in sympy.Mul.make_args(net) if all(_parts(factor))]
    if len(differences) != 1:
        return [(step, net)]
    rest, (gains, losses) = net / differences[0], _parts(differences[0])
    forward, back = (-losses, -gains) if rest.could_extract_minus_sign() else (gains, losses)
    return [(step, rest * forward), (step.reverse, rest * back)]


def overdrawn(step: Step, rate: sympy.Expr, signed: Collection[str] = ()) -> Iterator[tuple[str, bool]]:
    """The species that a reaction may take below zero, each with whether it surely does.

    All names in the rate are taken for positive, but the `signed` ones.
    """
    rate = rate.replace(DELAY, lambda subject, _: subject)
    names = {each: sympy.Dummy(real=True, positive=each.name not in signed or None) for each in rate.free_symbols}
    for name, count in step.change.items():
        gain = count * rate.xreplace(names | {sympy.Symbol(name): sympy.S.Zero})
        # A law such as 1/(1 + K/A) has only a limit at 0.
        if not (gain.is_nonnegative or gain.has(sympy.nan, sympy.zoo)):
            yield name, bool(gain.is_negative)


def _parts(difference: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
    """What it adds and what it takes away."""
    parts = defaultdict(list)
    for part in sympy.Add.make_args(difference):
        parts[part.could_extract_minus_sign()].append(part)
    return sympy.Add(*parts[False]), -sympy.Add(*parts[True])


def _laws(text: str, given: Rate | Sequence[Rate], known: Sequence[str]) -> list[Law]:
    """The steps of one reaction, each with its rate."""
    rates = [_rate(text, each, known) for each in (given if isinstance(given, list | tuple) else [given])]
    steps = parse_reaction(text, [*known, *(symbol.name for rate in rates for symbol in rate.free_symbols)])
    laws = both_ways(steps[0], rates[0]) if len(rates) == 1 < len(steps) else [*zip(steps, rates, strict=False)]
    if len(laws) < max(len(steps), len(rates)):
        advice = "two rates, as in ('k1*A', 'k2*B')" if len(steps) > 1 else "one rate. A reversible one has <->"
        raise ValueError(f"The reaction {text!r} takes {advice}.")
    return laws


def _rate(reaction: str, rate: Rate, known: Sequence[str]) -> sympy.Expr:
    """Read a rate, in which k[A][B] is k*A*B."""

    def plain(match: re.Match[str]) -> str:
        if match["name"] is None:
            return _SIGNS.get(match[0], match[0])
        name = f"[{match['name']}]" if f"[{match['name']}]" in known else match["name"].strip()
        return f"{'' if match['factor'] is None else '*'}`{name}`"

    if not isinstance(rate, str | int | float | sympy.Expr):
        raise TypeError(f"The rate of {reaction!r} is text such as 'k*A*B', not {rate!r}.")
    text = _BRACKETED.sub(plain, rate) if isinstance(rate, str) else spell(sympy.S(rate))
    try:
        return parse(text, [name for name in mentioned(text) if name != "pi" or name in known])
    except ValueError as error:
        raise ValueError(f"The rate of {reaction!r} is unclear. {error} An ion is written as in k*[H+].") from None


def _stopping(text: str, step: Step, rate: sympy.Expr, made: Collection[str], unknown: Sequence[str]) -> sympy.Expr:
    """The rate, which stops when a reactant of order zero is used up. Its `unknown` names are inputs, or slips."""
    stopping, subject = rate, f"The rate {spell(rate)} of {text!r}"
    for name, surely in overdrawn(step, rate):
        if step.change[name] > 0 and surely:
            raise ValueError(f"{subject} is negative. Leave the sign out, since the arrow gives the direction.")
        if step.change[name] > 0:
            continue
        own = spell(sympy.Symbol(name))
        if unknown and not rate.has(*(sympy.Symbol(each) for each, _ in step.reactants)):
            raise ValueError(
                f"{subject} lacks the reactant {name} and has {unknown[0]}, which is no species or constant. Write "
                f"[{name}] for the reactant, or name {unknown[0]} in controls if it is an input."
            )
        if name in made:  # A sharp stop would switch on and off without end.
            raise ValueError(
                f"{subject} is not 0 when {name} is used up. For mass action multiply it by {own}, and for order zero "
                f"by {own}/(K + {own}) with a small K."
                + "".join(f" Its {each} is no species or constant." for each in unknown[:1])
            )
        stopping *= as_number(sympy.Symbol(name) > 0)
    if stopping != rate and not rate.has(*(sympy.Symbol(name) for name, _ in step.reactants)):
        advice = f"For mass action write {spell(rate * step.mass_action)}, and for order zero {spell(stopping)}."
        warnings.warn(f"{subject} has no reactant in it, so it is taken to be of order zero. {advice}", stacklevel=4)
    return stopping
