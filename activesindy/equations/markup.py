"""Equations and their tables as HTML. The mathematics is MathML, which browsers show without a script."""

from collections.abc import Iterator
from html import escape

import pandas as pd

from activesindy.data.arrays import Floats
from activesindy.equations.basis import Basis
from activesindy.equations.latex import LEFT_SIDES, arrow, for_mathml, latex, summands, symbol
from activesindy.equations.structure import Structure
from activesindy.equations.text import occasions, shape_numbers


def section(*parts: str) -> str:
    """Join some HTML, and keep Jupyter from typesetting what stands between dollar signs in the user's text."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def equations(structure: Structure, values: Floats, kind: str, digits: int) -> str:
    """A paragraph for each equation or reaction and each output under θ (n_parameters,). It can break between terms."""
    sides = zip(structure.states, summands(structure, values, for_mathml, digits), strict=True)
    changes = ((LEFT_SIDES[kind] % symbol(state, for_mathml), side) for state, side in sides)
    lines = [
        *(_reactions(structure, values, digits) if structure.network else changes),
        *(
            (symbol(name, for_mathml), [latex(side, for_mathml, digits)])
            for name, side in structure.written_outputs.items()
        ),
    ]
    paragraphs = (
        "<wbr>".join(map(_mathml, [f"{left} = {first}", *(f"{{}} {term}" for term in others)]))
        for left, (first, *others) in lines
    )
    shown = (*paragraphs, *map(escape, occasions(structure, digits)))
    return f'<div class="equations">{"".join(f"<p>{paragraph}</p>" for paragraph in shown)}</div>'


def _reactions(structure: Structure, values: Floats, digits: int) -> Iterator[tuple[str, list[str]]]:
    shapes = shape_numbers(structure, values)
    shapes |= {name: values[column] for column, name in structure.coefficient_names(values).items()}
    for number, (column, rate) in enumerate(structure.rates(values).items(), 1):
        law = latex(rate, for_mathml, digits, shapes, structure.basis.constants)
        yield rf"\text{{{number}.}} \quad {' '.join(arrow(structure.step(column), for_mathml))} \qquad v", [law]


def verdict(word: str, notes: list[str]) -> str:
    """The verdict and a list of its causes."""
    items = "".join(f"<li>{escape(note)}</li>" for note in notes)
    return f'<p>Verdict: <strong class="verdict {word}">{word}</strong></p><ul>{items}</ul>'


def table(rows: pd.DataFrame, basis: Basis, digits: int) -> str:
    """A table of estimates, whose columns of names and of terms are mathematics. One without rows is left out."""
    rates = dict(zip(basis.names, basis.terms, strict=True))

    def cell(value: str | float, column: str) -> str:
        if not isinstance(value, str):
            return f"{value:.1%}" if column in ("probability", "inclusion") else f"{value:.{digits}g}"
        if column in ("rival", "reaction"):
            return escape(value)
        return _mathml(latex(rates[value], for_mathml) if column == "term" else symbol(value, for_mathml))

    cells = pd.DataFrame({column: [cell(value, column) for value in rows[column]] for column in rows})
    cells = cells.rename(columns={"low": "95% low", "high": "95% high"})
    with pd.option_context("display.max_colwidth", None):
        return "" if cells.empty else str(cells.to_html(index=False, escape=False, border=0))


def _mathml(formula: str) -> str:
    from latex2mathml.converter import convert  # It reads a large table, which most commands need not wait for.

    return convert(rf"\displaystyle {formula}")
