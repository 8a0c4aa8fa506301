"""The sets of terms that a new term may stand beside, since it often takes the place of some that imitate it."""

from collections.abc import Sequence
from itertools import chain, product

import numpy as np

from activesindy.data.arrays import Floats, Mask
from activesindy.inference.forms.drafts import Term
from activesindy.inference.forms.regression import Fitted, FormRegression
from activesindy.inference.prior import coefficient_penalty
from activesindy.likelihood.gaussian import GaussianColumns

INVOLVED = 3
"""Known forms fail in an equation whose nonlinear terms need so many numbers, since a composite can have fewer."""
_FEW_TERMS = 5


class Rest:
    """The parts of a draft that a new term in one equation may stand beside. The other equations stay.

    Its items are the library's columns that the equation has, its linear ones that it lacks, and its grown terms.

    Attributes:
        contexts: (n_contexts, n_items), the sets of items worth trying, the present one first.
        directions: (n_residuals, n_settled + n_own + 1): orthonormal columns for what stays; then, less their part in
            those, the items' columns and the target.
        lean: Three tables like it: all linear items; its own state, without and with 1; and all with each other item.
        variables: The names in the equation.
        shaped: Those of which it has a shape with constants.
        monomials: Those of its terms.
        factors: Its terms that have one shape, with and without their monomials.
        involved: Whether its nonlinear terms may be imitating a composite, or hold one.
    """

    def __init__(self, regression: FormRegression, fitted: Fitted, equation: int) -> None:
        base, draft, symbols, self.equation = regression.base, fitted.draft, regression.base.basis.symbols, equation
        self._draft, terms = draft, base.rate[regression.columns]
        here, degrees = base.equation[regression.columns] == equation, base.basis.complexity[terms]
        self._terms = [term for term in draft.terms if term.equation == equation]
        present = [symbols[term] for term in terms[here & draft.kept]] + [term.variables for term in self._terms]
        known = (symbols[term] for term in np.flatnonzero(base.cells(base.fixed != 0)[equation]))
        self.variables = set().union({base.states[equation]}, *present, *known)
        linear = (degrees <= 1) & np.array([symbols[term] <= self.variables for term in terms], dtype=bool)
        self._columns = np.flatnonzero(here & base.optional[regression.columns] & (draft.kept | linear))
        count = len(self._columns)

        # A constant's column goes with its shape, or with its term of the library, if only one term has that.
        constants, places = draft.kept & base.is_constant[regression.columns], np.arange(len(terms))
        inner = {
            int(constant): item
            for item, column in enumerate(self._columns if constants.any() else ())
            for constant in np.flatnonzero(constants & ~regression.in_use(draft.kept & (places != column)))
        }
        item_of = {term: count + place for place, term in enumerate(self._terms)}
        users = {shape: [term for term in draft.terms if shape in term.shapes] for shape in draft.coordinates}
        sole = {shape: item_of.get(own[0], -1) if len(own) == 1 else -1 for shape, own in users.items()}
        tangents = [item for shape, item in sole.items() for _ in shape.constants]
        items = np.array([*(item_of.get(term, -1) for term in draft.terms), *tangents], dtype=int)
        grown, staying = fitted.columns[:, draft.kept.sum() :], draft.kept.copy()
        staying[moving := np.array([*self._columns, *inner], dtype=int)] = False
        self._items = np.array([*range(count), *inner.values(), *items[items >= 0]], dtype=int)
        settled = np.hstack([regression.library[:, staying], grown[:, items < 0]])
        settled = settled @ GaussianColumns.of(settled.T @ settled).root
        own = np.column_stack([regression.library[:, moving], grown[:, items >= 0], regression.target])
        left = own - settled @ (settled.T @ own)
        self.directions, self.n_settled, self._gram = np.hstack([settled, left]), settled.shape[1], own.T @ left

        penalties = [
            term.penalty(regression.base) + sum(regression.grammar.penalty(s) for s in term.shapes if sole[s] >= 0)
            for term in self._terms
        ]
        self._item_penalties = np.append(regression.penalties[self._columns], penalties)
        names = [symbols[term] for term in terms[self._columns]] + [term.variables for term in self._terms]
        kept = np.append(draft.kept[self._columns], np.ones(len(self._terms), dtype=bool))
        degrees = np.append(degrees[self._columns], np.full(len(self._terms), 2))
        self.contexts = _contexts(kept, degrees, names)
        linear, own = degrees <= 1, np.array([each == {base.states[equation]} for each in names], dtype=bool)
        few = np.array([linear & own, linear & own | (degrees == 0)])
        self.lean = linear[None], few, linear | np.eye(len(kept), dtype=bool)[~linear]

        shapes = dict.fromkeys(shape for term in self._terms for shape in term.shapes)
        self.shaped = {name for shape in shapes if shape.constants for name in shape.argument}
        numbers = np.count_nonzero(degrees > 1) + sum(len(shape.constants) for shape in shapes)
        self.involved = (
            numbers >= INVOLVED
            or (np.count_nonzero(~linear) > 1 and kept.sum() > INVOLVED)
            or draft.is_composite(equation)
        )
        self.monomials = [*regression.monomials(here & draft.kept), *(term.monomial for term in self._terms)]
        single = [term for term in self._terms if len(term.shapes) == 1]
        self.factors = [*dict.fromkeys([*(term._replace(monomial=()) for term in single), *single])]

    def solve(self, contexts: Mask) -> tuple[Floats, Floats, Floats]:
        """Fit some contexts (n, n_items).

        Returns for each a map (n, n_own, n_own) to its orthonormal coordinates, the target (n, n_own) in those, and its
        score (n,).
        """
        used = contexts[:, self._items]
        columns = GaussianColumns.of(self._gram[:-1, :-1] * (used[:, None] & used[..., None]))
        roots = columns.root.mT * used[:, None]
        explained = roots @ self._gram[:-1, -1]
        freedom = coefficient_penalty(np.zeros(1), 1 / (1 + columns.strengths)).sum(axis=1)
        return roots, explained, freedom + contexts @ self._item_penalties - np.sum(explained**2, axis=1)

    def keeping(self, context: Mask) -> tuple[Mask, list[Term]]:
        """The draft's columns and terms, with only those of a context in this equation."""
        kept = self._draft.kept.copy()
        kept[self._columns] = context[: len(self._columns)]
        dropped = [term for term, stays in zip(self._terms, context[len(self._columns) :], strict=True) if not stays]
        return kept, [term for term in self._draft.terms if term not in dropped]


def _contexts(kept: Mask, degrees: Floats, names: Sequence[set[str]]) -> Mask:
    """The sets of items to try. A shape takes the place of one term, or of the several that imitate it together."""
    if len(kept) <= _FEW_TERMS:
        others = np.array(list(product([False, True], repeat=len(kept))), dtype=bool).reshape(2 ** len(kept), -1)
    else:
        involved = [np.array([name in own for own in names]) for name in sorted(set().union(*names))]
        groups = [group & (degrees >= least) for group in (*involved, np.ones_like(kept)) for least in (0, 2, 3)]
        singles = kept & ~np.eye(len(kept), dtype=bool)[kept][: 2 * _FEW_TERMS]
        filled = (kept & ~group | (degrees <= degree) for group in groups for degree in (-1, 0, 1))
        others = np.array([*singles, *filled, kept | (degrees <= 1)])
    return np.array(list({each.tobytes(): each for each in chain([kept], others)}.values()))
