"""The terms of equations: a rate, and how much of it each state receives."""

from typing import NamedTuple, Self

import sympy

from activesindy.equations.parameters import Parameter

UNKNOWN = Parameter.coefficient()


class Factor(NamedTuple):
    """A family's shape in a model, with the names of its constants.

    It is of one variable, of the difference of two, or of a weighted sum of `summands`, each with its sign.
    """

    shape: str
    argument: tuple[str, ...]
    constants: tuple[str, ...]
    summands: tuple[tuple[int, "Form"], ...] = ()

    @property
    def kind(self) -> Self:
        """The same without the names of its constants, for comparing it with others."""
        return self._replace(constants=())


class Form(NamedTuple):
    """How a search derived a term: the variables and the shapes that it multiplies."""

    monomial: tuple[str, ...]
    factors: tuple[Factor, ...]

    @property
    def kind(self) -> Self:
        """The same without the names of its constants, for comparing it with others."""
        return self._replace(factors=tuple(each.kind for each in self.factors))


class Term(NamedTuple):
    """A term adds coefficient × weight × rate to the equation of each state in its stoichiometry.

    Attributes:
        rate: An expression in the states, the inputs, the time and the constants.
        stoichiometry: The states that it changes, each with its weight. A SINDy term has one, and a reaction several.
        coefficient: What is known of that number. A term whose coefficient is known to be 0 is forbidden.
        optional: Whether a search may drop it.
        form: How a search derived it, if the user did not list it.
        catalysts: What a stated reaction has on both sides. For any other, the rate shows that.
    """

    rate: sympy.Expr
    stoichiometry: tuple[tuple[str, float], ...]
    coefficient: Parameter = UNKNOWN
    optional: bool = True
    form: Form | None = None
    catalysts: tuple[tuple[str, float], ...] | None = None

    @classmethod
    def of(cls, rate: sympy.Expr, state: str, *, optional: bool = True, form: Form | None = None) -> Self:
        """A term in one equation, with an unknown coefficient."""
        return cls(rate, ((state, 1.0),), UNKNOWN, optional, form)

    @property
    def factors(self) -> tuple[Factor, ...]:
        """The shapes that a search put into it."""
        return self.form.factors if self.form else ()

    def known(self, value: float) -> Self:
        """The term with this coefficient."""
        return self._replace(coefficient=Parameter.coefficient(value, value), optional=False)
