"""Equations as LaTeX: for documents, for Matplotlib's mathtext, and as MathML for pages.

The three read the same mathematics, but each has its own way to keep a user's name as text.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import sympy
from sympy.printing.latex import latex_escape

from activesindy.data.arrays import Floats
from activesindy.equations.delays import written
from activesindy.equations.expressions import with_placeholders
from activesindy.equations.reactions import Step
from activesindy.equations.structure import Structure
from activesindy.equations.switches import Event
from activesindy.equations.text import shape_numbers

Escape = Callable[[str], str]
r"""Makes a name safe inside `\text{…}`."""

LEFT_SIDES = {"ode": r"\frac{d%s}{dt}", "map": "{%s}^{+}", "field": r"\partial_t %s"}

_GREEK = (
    "alpha|beta|gamma|delta|epsilon|zeta|eta|theta|iota|kappa|lambda|mu|nu|xi|rho|sigma|tau|upsilon|phi|chi|psi|omega"
    "|Gamma|Delta|Theta|Lambda|Xi|Pi|Sigma|Phi|Psi|Omega"
)
_SYMBOL = re.compile(rf"(?:(?P<greek>{_GREEK})|(?P<letter>[A-Za-z]))(?:_?(?P<index>[0-9]+)|_(?P<word>[A-Za-z0-9]+))?")


def for_latex(name: str) -> str:
    return str(latex_escape(name)).replace("textbackslash", "textbackslash ")


def for_mathtext(name: str) -> str:
    return re.sub(r"[\\{}$]", r"\\\g<0>", name)


def for_mathml(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", lambda match: f"&#{ord(match[0])};", name)


def is_symbol(name: str) -> bool:
    """Whether a name is one Latin or Greek letter with at most one subscript, as `x`, `x1`, `K_m` and `theta` are."""
    return bool(_SYMBOL.fullmatch(name))


def symbol(name: str, escape: Escape) -> str:
    """A name as mathematics if it `is_symbol`, and otherwise as text."""
    if not (parts := _SYMBOL.fullmatch(name)):
        return rf"\text{{{escape(name)}}}"
    subscript = parts["index"] or parts["word"]
    return (parts["letter"] or f"\\{parts['greek']}") + (f"_{{{subscript}}}" if subscript else "")


def latex(
    expression: sympy.Expr,
    escape: Escape,
    digits: int = 4,
    numbers: Mapping[str, float] | None = None,
    leading: Collection[str] = (),
) -> str:
    """An expression, as `spell_with` writes it."""
    firsts = {name: symbol(name, escape) for name in leading if name not in (numbers or {})}
    names = {each: symbol(each.name, escape) for each in expression.free_symbols if each.name not in (numbers or {})}
    product = None if all(is_symbol(each.name) for each in names) else "dot"  # Words would run together.
    expression, shown = with_placeholders(expression, {**dict.fromkeys(firsts, 1.0), **(numbers or {})}, digits)
    names |= {
        sympy.Symbol(name): re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", text) for name, text in shown.items()
    }
    names |= {sympy.Symbol(f"0 {name}"): text for name, text in firsts.items()}
    expression = expression.replace(sympy.Heaviside, lambda argument, _: sympy.Function("step")(argument))
    rounded = {number: _rounded(number, digits) for number in expression.atoms(sympy.Float)}
    return str(sympy.latex(expression.xreplace(rounded), symbol_names=names, mul_symbol=product))


def summands(structure: Structure, values: Floats, escape: Escape, digits: int) -> list[list[str]]:
    """Each equation's terms under θ (n_parameters,), with their signs. The user's constants keep their names."""
    shapes, sides = shape_numbers(structure, values), []
    for row in structure.coefficients(values):
        parts = []
        for index in np.flatnonzero(row):
            factor = int(row[index]) if abs(row[index]) == 1 else sympy.Symbol("")
            rate = written(structure.basis.terms[index], structure.delays)
            parts.append(latex(factor * rate, escape, digits, {**shapes, "": row[index]}))
        first, *others = parts or ["0"]
        sides.append([first, *(part if part.startswith("-") else f"+ {part}" for part in others)])
    return sides


def arrow(step: Step, escape: Escape) -> tuple[str, str]:
    """A reaction's reactants, and its arrow with the products."""
    used, made = (
        " + ".join(("" if count == 1 else rf"{count:g}\,") + symbol(name, escape) for name, count in side)
        or r"\emptyset"
        for side in step
    )
    return used, rf"\rightarrow {made}"


def aligned(
    kind: str,
    equations: Mapping[str, sympy.Expr],
    outputs: Mapping[str, sympy.Expr],
    digits: int,
    events: Sequence[Event] = (),
    reactions: Sequence[tuple[Step, sympy.Expr]] = (),
) -> str:
    """An `aligned` environment, with one kind of `LEFT_SIDES`. Any `reactions` come first, each with its rate."""
    lines = [f"{' &'.join(arrow(step, for_latex))} & v &= {latex(rate, for_latex, digits)}" for step, rate in reactions]
    lines += [
        f"{form % symbol(name, for_latex)} &= {latex(side, for_latex, digits)}"
        for form, sides in ((LEFT_SIDES[kind], equations), ("%s", outputs))
        for name, side in sides.items()
    ]
    lines += [
        rf"{symbol(state, for_latex)} &\leftarrow {latex(new, for_latex, digits)} "
        rf"\quad (t = {latex(time, for_latex, digits)})"
        for time, changes, _ in events
        for state, new in changes
    ]
    return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"


def _rounded(number: sympy.Float, digits: int) -> sympy.Number:
    """A whole number is exact, as the 1 that multiplies a mechanism's terms is."""
    return sympy.Integer(number) if float(number).is_integer() and abs(number) < 10**digits else number.evalf(digits)
