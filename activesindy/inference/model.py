"""The answer: equations, their uncertainty, and a verdict."""

import html
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
import sympy
from numpy.typing import ArrayLike
from sympy.printing.latex import latex_escape

from activesindy.data.arrays import Floats
from activesindy.data.writing import write_file
from activesindy.equations.basis import Basis
from activesindy.equations.flow import VectorField
from activesindy.equations.simulation import Inputs, integrate, iterate, ordered
from activesindy.equations.text import right_side
from activesindy.inference.posterior import Posterior

if TYPE_CHECKING:
    import pysindy

Verdict = Literal["settled", "undecided", "inadequate"]
Kind = Literal["ode", "map", "field"]

FORMAT_VERSION = 1
_LEFT_SIDES = {"ode": "{}'", "map": "{}[k+1]", "field": "{}_t"}
_Z_95 = 1.959964


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Equations found from data. Printing it shows them with the verdict and its causes.

    Attributes:
        basis: The candidate terms.
        posterior: The best set of terms and its rivals.
        verdict: "settled" if no rival comes close and the residuals look like noise; "undecided" if the data leave
            terms in doubt; "inadequate" if the library cannot explain the data.
        notes: Sentences that give the causes.
        tested: The range of each variable in the data. Nothing is known of the equations outside it.
        noise: The estimated standard deviation of each state's sensor noise.
        units: The unit of each column whose header gave one.
        kind: "ode" for dx/dt, "map" for the next state, "field" for ∂u/∂t.
    """

    basis: Basis
    posterior: Posterior
    verdict: Verdict
    notes: tuple[str, ...]
    tested: Mapping[str, tuple[float, float]]
    noise: Mapping[str, float]
    units: Mapping[str, str] = field(default_factory=dict)
    kind: Kind = "ode"

    @property
    def states(self) -> tuple[str, ...]:
        """The names that have an equation."""
        return self.basis.states

    @property
    def controls(self) -> tuple[str, ...]:
        """The other names in the terms: inputs, or the spatial derivatives of a field."""
        return self.basis.inputs

    @property
    def coefficients(self) -> Floats:
        """(n_states, n_terms), over `basis.terms`."""
        return np.array(self.posterior.members[0])

    @property
    def equations(self) -> dict[str, sympy.Expr]:
        """The right-hand side of each state, as a SymPy expression."""
        return {
            state: sympy.Add(*(float(row[term]) * self.basis.terms[term] for term in np.flatnonzero(row)))
            for state, row in zip(self.states, self.coefficients, strict=True)
        }

    @cached_property
    def field(self) -> VectorField:
        """The right-hand sides, compiled for batches."""
        return VectorField(self.basis, self.coefficients)

    def summary(self) -> pd.DataFrame:
        """A row for each kept term: its coefficient, a 95% interval given these terms, and its probability."""
        support = self.posterior.support
        states, terms = np.divmod(support, len(self.basis.terms))
        values, margins = self.coefficients.ravel()[support], _Z_95 * self.posterior.errors
        return pd.DataFrame(
            {
                "state": [self.states[state] for state in states],
                "term": [self.basis.names[term] for term in terms],
                "coefficient": values,
                "low": values - margins,
                "high": values + margins,
                "inclusion": self.posterior.inclusion.ravel()[support],
            }
        )

    def rivals(self, count: int = 5) -> pd.DataFrame:
        """The likeliest models, this one first: a row for each, with its right-hand sides, indexed by probability."""
        sides = [[right_side(self.basis, row) for row in member] for member in self.posterior.members[:count]]
        return pd.DataFrame(sides, pd.Index(self.posterior.weights[:count], name="probability"), list(self.states))

    def simulate(self, start: ArrayLike, times: ArrayLike, controls: Inputs | None = None) -> Floats:
        """Solve the equations. A run that diverges gives a RuntimeWarning, and NaN from there on.

        Args:
            start: (n_states,), the state at the first time. A dict by name also works.
            times: (n_samples,), increasing. A map takes one step from each to the next.
            controls: (n_samples, n_controls), each row held until the next; constant levels; or a function of time.

        Returns:
            The states, (n_samples, n_states).
        """
        if self.kind == "field":
            raise ValueError("simulate solves ODEs and maps. Hand a field's equations to a PDE solver.")
        if self.kind == "map":
            return iterate(self.field, start, times, controls)
        sizes = np.array([max(map(abs, self.tested.get(state, (0.0,)))) for state in self.states])
        return integrate(self.field, start, times, controls, sizes)

    def to_latex(self) -> str:
        """The equations as an `aligned` environment, to four digits."""
        lines = []
        for state, side in self.equations.items():
            name = sympy.latex(sympy.Symbol(state), symbol_names=self._latex_names)
            left = {"ode": rf"\frac{{d{name}}}{{dt}}", "map": f"{{{name}}}^{{+}}", "field": rf"\partial_t {name}"}
            lines.append(f"{left[self.kind]} &= {sympy.latex(side.evalf(4), symbol_names=self._latex_names)}")
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"

    def to_numpy(self) -> Callable[..., Floats]:
        """A plain function from states (..., n_states) and any controls (..., n_controls) to (..., n_states)."""
        symbols = [sympy.Symbol(name) for name in self.basis.variables]
        sides = sympy.lambdify(symbols, list(self.equations.values()), "numpy", dummify=True)

        names, inputs = self.states, self.controls

        def right_hand_side(states: ArrayLike, controls: ArrayLike | None = None) -> Floats:
            parts = [ordered(states, names, "states")] + (
                [ordered(controls, inputs, "controls")] if inputs and controls is not None else []
            )
            if (widths := [np.shape(part)[-1:] for part in parts]) != [(len(names),), (len(inputs),)][
                : 1 + bool(inputs)
            ]:
                raise ValueError(f"Expected the states {names} and the controls {inputs}, but got widths {widths}.")
            values = [column for part in parts for column in np.moveaxis(part, -1, 0)]
            return np.stack(np.broadcast_arrays(*values, *sides(*values))[len(values) :], axis=-1, dtype=float)

        return right_hand_side

    def to_pysindy(self) -> "pysindy.SINDy":
        """A fitted PySINDy model with the same equations."""
        from activesindy.equations.pysindy_export import export  # PySINDy takes a second to import.

        if self.kind != "ode":
            raise ValueError(f"Only ODEs export to pysindy.SINDy, and this model is of a {self.kind}.")
        return export(self.basis, self.coefficients)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON."""
        write_file(path, json.dumps(self.to_json(), ensure_ascii=False))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a model that `save` wrote."""
        try:
            return cls.from_json(json.loads(Path(path).read_bytes()))
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"{path} is not a model that this version can read: {error!r}") from error

    def to_json(self) -> dict[str, Any]:
        """The model as plain dicts and lists."""
        return {
            "format": FORMAT_VERSION,
            "kind": self.kind,
            "verdict": self.verdict,
            "notes": list(self.notes),
            "tested": {name: [float(low), float(high)] for name, (low, high) in self.tested.items()},
            "noise": {name: float(level) for name, level in self.noise.items()},
            "units": dict(self.units),
            "basis": self.basis.to_json(),
            "posterior": self.posterior.to_json(),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`."""
        if stored["format"] != FORMAT_VERSION:
            raise ValueError(f"The model has format {stored['format']}. Upgrade activesindy to read it.")
        basis, posterior = Basis.from_json(stored["basis"]), Posterior.from_json(stored["posterior"])
        if posterior.members.shape[1:] != basis.shape:
            raise ValueError("The model's coefficients do not match its terms.")
        tested = {name: (low, high) for name, (low, high) in stored["tested"].items()}
        verdict, notes = stored["verdict"], tuple(stored["notes"])
        return cls(basis, posterior, verdict, notes, tested, stored["noise"], stored["units"], stored["kind"])

    def _repr_html_(self) -> str:
        table = self.summary().to_html(index=False, float_format="{:.4g}".format)
        return f"<pre>{html.escape(repr(self))}</pre>{table}"

    def __repr__(self) -> str:
        left = _LEFT_SIDES[self.kind].format
        sides = zip(self.states, self.coefficients, strict=True)
        ranges = ", ".join(f"{name} from {low:.3g} to {high:.3g}" for name, (low, high) in self.tested.items())
        return "\n".join(
            [
                *(f"{left(state)} = {right_side(self.basis, row)}" for state, row in sides),
                f"Verdict: {self.verdict}",
                *(f"  {note}" for note in self.notes),
                *([f"  Tested for {ranges}."] if ranges else []),
            ]
        )

    @property
    def _latex_names(self) -> dict[sympy.Symbol, str]:
        """Names that are no identifiers stay text, whatever LaTeX would make of their characters."""
        return {
            sympy.Symbol(name): rf"\text{{{latex_escape(name).replace('textbackslash', 'textbackslash ')}}}"
            for name in self.basis.variables
            if not name.isidentifier()
        }
