"""Names and terms as Matplotlib's labels: mathematics where they are mathematics, and otherwise the user's own text."""

import sympy
from matplotlib import font_manager

from activesindy.data.space import DesignSpace
from activesindy.equations.expressions import spell
from activesindy.equations.latex import LEFT_SIDES, for_mathtext, is_symbol, latex, symbol
from activesindy.equations.reactions import parse_reaction
from activesindy.inference.model import Model


def literal(text: object) -> str:
    """Text as it is. Matplotlib would read what stands between two dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def variable(name: object, suffix: str = "") -> str:
    """The name of a state, an input or a constant, and then any brackets such as "(0)"."""
    return f"${symbol(str(name), for_mathtext)}{suffix}$" if is_symbol(str(name)) else literal(name) + suffix


def term(rate: sympy.Expr) -> str:
    """One of `basis.terms`."""
    return _formula(latex(rate, for_mathtext), spell(rate))


def reaction(text: object) -> str:
    """A `Step`, or its text."""
    (step,) = parse_reaction(str(text))
    sides = (" + ".join(("" if n == 1 else f"{n:g} ") + variable(name) for name, n in side) or "∅" for side in step)
    return " → ".join(sides)


def left_side(model: Model, state: str) -> str:
    """That of a state's equation. A fraction would be too small to read."""
    form = r"{%s}^{\prime}" if model.kind == "ode" else LEFT_SIDES[model.kind]
    return _formula(form % symbol(state, for_mathtext), state)


def setting(space: DesignSpace, axis: str) -> str:
    """One of `space.axes`. A state stands for its start, and an input for its level in one segment."""
    if axis in space.states:
        return variable(axis, "(0)")
    name, bracket, segment = axis.rpartition("[")
    if name in space.controls:
        return variable(name, bracket + segment)
    return axis if axis == "duration" else f"{literal(axis)}, as a fraction of its range"


def _formula(tex: str, plain: str) -> str:
    """Mathematics, unless mathtext cannot set it: it has no cases, and its font lacks many characters."""
    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    known = all(font.get_char_index(ord(character)) for character in tex)
    return f"${tex}$" if known and r"\begin{cases}" not in tex else literal(plain)
