"""Screen tens of thousands of further terms, each with its constants on a grid, for the few that are worth a fit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from operator import itemgetter

import numpy as np
import sympy

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations.composites import Composite, Summand
from activesindy.equations.families import DENOMINATOR, Family
from activesindy.equations.shapes import Names, Shape
from activesindy.inference.forms.contexts import Rest
from activesindy.inference.forms.dictionaries import Dictionary, squares
from activesindy.inference.forms.drafts import Draft, Term
from activesindy.inference.forms.grammar import COMMON, FEW_VARIABLES
from activesindy.inference.forms.regression import Fitted, FormRegression
from activesindy.inference.prior import coefficient_penalty

SEEDS: dict[str, tuple[int, ...]] = {"denominator": (3, 1, 1, 1), "power": (1, 1), "other": (1, 1)}
"""How many composites of each sort are tried: beside all linear terms, beside few, beside those and one other term, and
in place of any terms."""
_WAVES = sympy.sin, sympy.cos
_SHORT = 3
_MOST_RANKED = 600

Proposal = tuple[float, Draft]
"""A draft, after the change of score that it promises."""


@dataclass(frozen=True, eq=False)
class _Block:
    """A dictionary times a multiplier, in one equation."""

    dictionary: Dictionary
    multiplier: Term
    columns: Floats  # (n_residuals, n_functions), those of its basis
    scales: Floats  # (n_entries,), the factors that give each term a unit deviation
    norms: Floats  # (n_entries,), the squared length of each entry's column
    penalties: Floats


class Screen:
    """Proposes changes to drafts.

    Args:
        regression: What the data say of them.
        failing: (n_states,), the equations that leave part of their rate of change unexplained.
    """

    def __init__(self, regression: FormRegression, failing: Mask) -> None:
        self._regression, self._grammar, self._failing = regression, regression.grammar, failing
        self._known = {
            argument: Dictionary.splined(shapes, self._grammar.knots[argument], regression.variables)
            for argument, shapes in self._grammar.shapes.items()
        }
        common = (shape for shape in self._grammar.plain if shape.family.price <= COMMON and len(shape.argument) == 1)
        self._waves = [shape for shape in common if shape.family.expression.has(*_WAVES)]
        self._sums: dict[tuple[Names, str], Dictionary | None] = {}
        self._penalties: dict[Dictionary, Floats] = {}
        self._blocks: dict[tuple[Dictionary, Term], _Block] = {}

    def simplifications(self, draft: Draft) -> Iterator[Draft]:
        """The draft without each shape, with a denominator for each other power, and with each other sum negated.

        A sigmoid of the negated sum is 1 less itself, which may save a term. Products are also multiplied out.
        """
        for old, coordinates in draft.coordinates.items():
            yield draft.without(old)
            if isinstance(old, Composite) and (sort := _sort(old.family)) != "denominator":
                parts = old.parts(coordinates)
                negated = {each._replace(sign=-each.sign): own for each, own in parts.items()}
                family, parts = (DENOMINATOR, parts) if sort == "power" else (old.family, negated)
                if family in self._grammar.operators and (new := self._grammar.composed(family, parts)):
                    yield draft.replacing(old, *new)
        for pair in dict.fromkeys(term.shapes for term in draft.terms if DENOMINATOR in self._grammar.operators):
            if len({shape.argument for shape in pair if shape.constants and not shape.argument[1:]}) == 2:
                yield from self._multiplied_out(draft, pair)

    def _multiplied_out(self, draft: Draft, pair: Sequence[Shape]) -> Iterator[Draft]:
        """With one denominator for a product of two shapes, as x·y/(1 + x + y + x·y) for two saturations."""
        variables, names = self._regression.variables, [shape.argument[0] for shape in pair]
        values = (self._regression.product((), [shape], draft.coordinates) for shape in pair)
        rising = [name for name, own in zip(names, values, strict=True) if np.cov(own, variables[name])[0, 1] > 0]
        monomials = [(), *zip(names, strict=True), tuple(sorted(names))]
        parts = {Summand(1, own): 1 / np.abs(self._regression.product(own, (), {})).mean()[None] for own in monomials}
        if {*names} <= {*self._grammar.names} and (new := self._grammar.composed(DENOMINATOR, parts)):
            terms = [
                Term.of(each.equation, (*each.monomial, *rising), new[:1]) if each.shapes == pair else each
                for each in draft.terms
            ]
            yield Draft.of(draft.kept, terms, {**draft.coordinates, new[0]: new[1]})

    def substitutions(self, draft: Draft, count: int) -> Iterator[Draft]:
        """The draft with other shapes in place of each: the `count` most like it, and the edits of a composite."""
        for old, coordinates in draft.coordinates.items():
            others = list[tuple[Shape, Floats] | None]()
            if isinstance(old, Composite):
                parts = old.parts(coordinates)
                fewer = ({each: own for each, own in parts.items() if each != gone} for gone in parts)
                others += [self._grammar.composed(old.family, each) for each in fewer]
                kin = (each for each in self._grammar.operators if each.is_power == old.family.is_power)
                others += [self._grammar.composed(family, parts) for family in kin if family != old.family]
            if old.argument in self._known and not (isinstance(old, Composite) and old.argument[1:]):
                alike = self._known[old.argument].resembling(self._regression.product((), [old], draft.coordinates))
                others += islice((each for each in alike if each[0].kind != old.kind), count)
            for new, own in filter(None, others):
                changed = draft.replacing(old, new.anew(), own)
                if all(map(self._regression.admits, changed.terms)):
                    yield changed

    def composites(self, fitted: Fitted, equation: int) -> list[Draft]:
        """The drafts with a composite that promise most, if the known forms may be imitating one in this equation.

        Their grids are too coarse for a promise to say more than which of them is worth a fit.
        """
        rest = Rest(self._regression, fitted, equation)
        involved = rest.involved or self._failing[equation]
        names = [name for name in self._names(rest) if name in rest.variables or self._failing[equation]]
        arguments: list[Names] = [(name,) for name in names if involved or name in rest.shaped]
        arguments += combinations(sorted(names), 2) if involved and len(names) < 2 * FEW_VARIABLES else ()
        monomials = [*self._grammar.monomials(names, 2 if len(names) < FEW_VARIABLES else 1), *rest.monomials]
        multipliers = [Term(equation, monomial, ()) for monomial in dict.fromkeys(monomials)]
        others = [*self._wave_factors(equation), *rest.factors] if involved else []
        groups, drafts = [*rest.lean, rest.contexts], list[Draft]()
        contexts, ends = np.vstack([rest.contexts[0], *groups]), np.cumsum([1, *map(len, groups)])
        for sort, counts in SEEDS.items():
            dictionaries = [each for argument in arguments if (each := self._sums_of(argument, sort))]
            alone = [
                (each, by)
                for each in dictionaries
                for by in multipliers
                if involved or {*by.monomial} <= {*each.argument}
            ]
            products = [(each, by) for each in dictionaries if not each.argument[1:] for by in others]
            for pairs, quotas in ((alone, counts if involved else [1]), (products, [1])):
                blocks = [self._block(*pair, fitted.draft) for pair in pairs]
                proposals = self._proposals(
                    fitted.draft, rest, contexts[: ends[len(quotas)]], blocks, lambda block, _: block.multiplier
                )
                for rows, count in zip(map(range, ends, ends[1:]), quotas, strict=False):
                    drafts += (draft for _, draft in islice(proposals(rows), count))
        return drafts

    def additions(self, fitted: Fitted, count: int) -> list[Proposal]:
        """The drafts with one more term that promise most.

        There are up to `count` in which it takes the place of some others, and half as many in which it joins them.
        Between the points of a grid precise data may hold a far better fit, so the best of the shortest equations are
        proposed whatever they promise.
        """
        joining, swapping, shortest = list[Proposal](), list[Proposal](), list[Proposal]()
        for equation in self._regression.equations:
            rest = Rest(self._regression, fitted, equation)
            blocks = [*self._offered(fitted.draft, rest)]
            proposals = self._proposals(fitted.draft, rest, rest.contexts, blocks, lambda *both: both)
            joins = (rest.contexts >= rest.contexts[0]).all(axis=1)
            joining += islice(proposals(np.flatnonzero(joins)), count // 2)
            swapping += islice(proposals(np.flatnonzero(~joins)), count)
            sizes = rest.contexts.sum(axis=1)
            for size in range(min(sizes[0] - 1, _SHORT)):
                shortest += ((-np.inf, draft) for _, draft in islice(proposals(np.flatnonzero(sizes == size)), 1))
        joining, swapping = (sorted(each, key=itemgetter(0)) for each in (joining, swapping))
        return sorted([*joining[: count // 2], *swapping[:count]], key=itemgetter(0)) + shortest

    def _proposals(
        self,
        draft: Draft,
        rest: Rest,
        contexts: Mask,
        blocks: Sequence[_Block],
        group: Callable[[_Block, Shape], object],
    ) -> Callable[[Iterable[int]], Iterator[Proposal]]:
        """From some rows of `contexts`, whose first is the present one, to the best entry of each group."""
        if not blocks:
            return lambda _: iter(())
        cross = np.hstack([(rest.directions.T @ block.columns) @ block.dictionary.table for block in blocks])
        cross *= np.concatenate([block.scales for block in blocks])
        settled, own, pulls = cross[: rest.n_settled], cross[rest.n_settled : -1], cross[-1]
        norms = np.concatenate([block.norms for block in blocks]) - np.einsum("ij,ij->j", settled, settled)
        penalties = np.concatenate([block.penalties for block in blocks])
        scores, least = np.empty((len(contexts), len(norms))), 1e-12 * norms
        roots, targets, levels = rest.solve(contexts)
        for row, root, explained, level in zip(scores, roots, targets, levels - levels[0], strict=True):
            shared = root @ own
            variances = 1 / (1 + np.maximum(norms - np.einsum("ij,ij->j", shared, shared), least))
            gains = (pulls - explained @ shared) ** 2 * variances
            row[:] = level + penalties + coefficient_penalty(np.zeros(1), variances) - gains
        ends = np.cumsum([0, *(len(block.norms) for block in blocks)])

        def proposals(chosen: Iterable[int]) -> Iterator[Proposal]:
            rows: Ints = np.fromiter(chosen, int)
            best, seen = scores[rows].min(axis=0, initial=np.inf), set()
            leading = np.argpartition(best, min(_MOST_RANKED, len(best) - 1))[: _MOST_RANKED * bool(len(rows))]
            for index in leading[np.argsort(best[leading])]:
                place = ends.searchsorted(index, side="right") - 1
                block, entry = blocks[place], index - ends[place]
                shape, coordinates = block.dictionary.entry(entry)
                if (mark := group(block, shape)) in seen:
                    continue
                seen.add(mark)
                equation, monomial, others = block.multiplier
                term = Term.of(equation, monomial, [*others, shape := shape.anew()])
                if self._regression.admits(term) and term not in draft.terms:
                    kept, terms = rest.keeping(contexts[rows[scores[rows, index].argmin()]])
                    yield best[index], Draft.of(kept, [*terms, term], {**_known(draft, others), shape: coordinates})

        return proposals

    def _names(self, rest: Rest) -> list[str]:
        names = self._grammar.names
        return [name for name in names if name in rest.variables or len(names) <= FEW_VARIABLES]

    def _wave_factors(self, equation: int) -> list[Term]:
        return [Term(equation, (), (shape,)) for shape in self._waves]

    def _offered(self, draft: Draft, rest: Rest) -> Iterator[_Block]:
        """A shape times a sine or a cosine averages out and is never found alone, so a failing equation tries those."""
        names, equation = self._names(rest), rest.equation
        monomials: list[Names] = [(name,) for name in names if len(self._grammar.names) < 2 * FEW_VARIABLES]
        monomials += rest.monomials if rest.involved else ()
        multipliers = [*(Term(equation, each, ()) for each in monomials), *rest.factors]
        multipliers += self._wave_factors(equation) if self._failing.any() else ()
        for argument, dictionary in self._known.items():
            timed = argument[0] not in self._grammar.names
            if timed or {*argument} <= {*names}:
                for each in dict.fromkeys([Term(equation, (), ()), *(() if timed or argument[1:] else multipliers)]):
                    yield self._block(dictionary, each, draft)

    def _sums_of(self, names: Names, sort: str) -> Dictionary | None:
        if (key := (names, sort)) not in self._sums:
            grammar, variables = self._grammar, self._regression.variables
            seeds = grammar.seeds(names, [family for family in grammar.operators if _sort(family) == sort])
            if seeds and not names[1:] and names in grammar.knots:
                self._sums[key] = Dictionary.splined(seeds, grammar.knots[names], variables)
            else:
                self._sums[key] = Dictionary.projected(seeds, variables) if seeds else None
        return self._sums[key]

    def _block(self, dictionary: Dictionary, multiplier: Term, draft: Draft) -> _Block:
        """It is kept, unless the multiplier depends on the draft or it holds composites, which are screened once."""
        if block := self._blocks.get((dictionary, multiplier)):
            return block
        regression, (equation, monomial, others) = self._regression, multiplier
        terms = dictionary.basis * regression.product(monomial, others, _known(draft, others))[:, None]
        columns, centred = regression.regressors(terms, equation), terms - terms.mean(axis=0)
        variances = squares(centred, dictionary.table) / len(terms)
        scales = np.where(variances > 1e-12 * variances.max(), 1 / np.sqrt(variances), 0.0)
        if dictionary not in self._penalties:
            self._penalties[dictionary] = np.array([*map(self._grammar.penalty, dictionary.shapes)])[dictionary.owners]
        penalty = Term(equation, monomial, (*others, dictionary.shapes[0])).penalty(regression.base)
        penalty += sum(self._grammar.penalty(shape) for shape in others if shape in self._waves)
        norms = scales**2 * squares(columns, dictionary.table)
        block = _Block(dictionary, multiplier, columns, scales, norms, penalty + self._penalties[dictionary])
        if not (any(shape.constants for shape in others) or isinstance(dictionary.shapes[0], Composite)):
            self._blocks[dictionary, multiplier] = block
        return block


def _sort(family: Family) -> str:
    """Each sort has seeds of its own, or the many rare composites would crowd out the common ones by chance."""
    return "denominator" if family == DENOMINATOR else "power" if family.is_power else "other"


def _known(draft: Draft, shapes: Sequence[Shape]) -> dict[Shape, Floats]:
    """The coordinates of a draft's shapes, and of some more that have no constants."""
    return {**dict.fromkeys(shapes, np.zeros(0)), **draft.coordinates}
