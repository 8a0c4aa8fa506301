"""The move that gives equations terms with shapes. It screens them on the linearised likelihood."""

from collections.abc import Iterator, Sequence
from itertools import chain, takewhile

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.structure import Structure
from activesindy.inference.forms.drafts import Draft, Key
from activesindy.inference.forms.regression import Fitted, FormRegression
from activesindy.inference.forms.reselection import refined, reselected
from activesindy.inference.forms.rivals import settling_odds
from activesindy.inference.forms.screen import Screen
from activesindy.inference.search import MARGIN, MOST_REFITS, Candidate, Edit, by_score
from activesindy.likelihood.protocol import Extensible

EXPANSIONS = 8
"""The most drafts whose neighbours are tried in each round."""
CROWDED = 6
"""A draft with more numbers for each equation is only expanded once, before other ways are tried."""
CURE = 0.6
"""A draft that leaves less than this share of patterned residuals is refitted whatever its score."""
NEAR = 8.0
"""A draft whose score is within this of the best is a rival."""
DETOURS = 1
"""The search ends once the neighbours of the best draft, and of so many rivals, have brought nothing better."""
ADDITIONS, SUBSTITUTIONS = 6, 4
HOPELESS = 20.0
"""A proposal that promises a score this much worse than the best is not fitted."""
RIVAL_MARGIN = 3.0
"""Rivals are kept so far beyond the score at which one alone would unsettle the verdict."""
WORTH_A_REFIT = 2.0
"""A form that has had an exact fit gets another if it promises a score this much lower."""
_EDGE = 1.05
"""A coordinate up to this counts as within its range, whose ends move a little with the estimated states."""


def new_shapes(best: Candidate, known: Sequence[Candidate]) -> Iterator[Edit]:
    """Propose the form that leads to first order about the best model, and its rivals."""
    if not (best.structure.growing and isinstance(best.estimate.likelihood, Extensible)):
        return
    regression = FormRegression(best.estimate, best.residuals.autocorrelation_time)
    screen, known = Screen(regression, best.residuals.large | bool(best.residuals.jumps)), sorted(known, key=by_score)
    seeds = [regression.fit(regression.draft_of(each.estimate)) for each in known]
    earlier = {seed.draft.key: (seed, each) for seed, each in reversed([*zip(seeds, known, strict=True)])}
    drafts = _Drafts(regression, screen, seeds)
    doubted = not (best.vetted and best.residuals.acceptable)
    if (best.structure.shaped and doubted) or not best.residuals.acceptable:
        # Shapes that were added one by one may imitate a few that only help together.
        linear = regression.fit(Draft.of(~regression.base.optional[regression.columns], [], {}))
        drafts.restart(reselected(regression, linear, regression.grammar.plain))
    # Hidden states that answer no input can imitate any composite by themselves.
    anchored = best.structure.inputs or not best.structure.hidden
    # While known forms bring a clear gain with few terms, the search will come back here with a better linearisation.
    if doubted and anchored and (drafts.crowded or drafts.best > seeds[0].score - MARGIN):
        drafts.compose()
    # Residuals that move together are tempered, but a form that removes much of them removes the reason for that too.
    if best.residuals.patterned and (cure := drafts.below(CURE * seeds[0].cost)) and cure.score > drafts.best:
        yield Edit(best.estimate.under(*regression.structure_of(cure)))
    for lead in drafts.leaders(0.0)[:1]:
        for fitted in drafts.leaders(2 * np.log(settling_odds(*regression.structure_of(lead))) + RIVAL_MARGIN):
            seed, old = earlier.get(fitted.draft.key, (fitted, None))
            structure, values = regression.structure_of(fitted)
            # One whose shapes no longer suit the data has lost them in its draft, and so is another form.
            whole = old is not None and len(old.structure.shaped) == len(seed.draft.terms)
            if (
                not (old and whole and _admits(old.structure, structure, values))
                or fitted.score < seed.score - WORTH_A_REFIT
            ):
                start = best.estimate.under(structure, values)
                yield Edit(start, fitted.score - seeds[0].score, best.needs_retuning(seeds[0].cost - fitted.cost))
            elif old is not best:
                yield Edit(old.estimate, fitted.score - seeds[0].score)


def _admits(old: Structure, new: Structure, values: Floats) -> bool:
    """Whether the constants of θ lie in the ranges of an earlier fit of the same form. More data widen the ranges."""
    numbers = {each.name: each.value(own) for each, own in zip(new.constants, values[new.is_constant], strict=True)}
    return all(
        abs(each.coordinate(numbers[each.name])) < _EDGE
        for each in old.constants
        if each.name in numbers and each.shared
    )


class _Drafts:
    """The best fit of each form that the screen leads to from some fitted drafts."""

    def __init__(
        self, regression: FormRegression, screen: Screen, seeds: Sequence[Fitted], expanded: set[Key] | None = None
    ) -> None:
        self._regression, self._screen = regression, screen
        self._found: dict[Key, Fitted] = {}
        self._expanded = set() if expanded is None else expanded
        for seed in seeds:
            self._note(seed)
        self._descend()

    def restart(self, draft: Draft) -> None:
        """Go on from a draft that may lie far from any so far."""
        self._try(draft)
        self._descend()

    def compose(self) -> None:
        """Go on from composites, in one equation after the other.

        They begin far behind, and so first compete among themselves. One that nearly wins is kept for the next
        equation, since a shape that imitates those of several only goes once all are found.
        """
        regression, screen, parent = self._regression, self._screen, self._ranked()[0]
        for equation in regression.equations:
            seeds = [refined(regression, regression.fit(draft)) for draft in screen.composites(parent, equation)]
            if not seeds:
                continue
            rivals = _Drafts(regression, screen, seeds, self._expanded)._ranked()
            for fitted in rivals:
                self._note(fitted)
            composed = (each for each in rivals if each.draft.is_composite(equation) and each.score < self.best + NEAR)
            parent = next(composed, self._ranked()[0])
        self._descend()

    @property
    def crowded(self) -> bool:
        """Whether the best draft has so many numbers that it is likely to be imitating something simpler."""
        return any(each.columns.shape[1] > CROWDED * len(self._regression.base.states) for each in self._ranked()[:1])

    def below(self, cost: float) -> Fitted | None:
        """The best draft that leaves less than some χ². Waves in time do not count, since they fit any pattern."""
        names = {*self._regression.grammar.names}
        untimed = (each for each in self._ranked() if all(term.variables <= names for term in each.draft.terms))
        return next((each for each in untimed if each.cost < cost), None)

    def leaders(self, window: float) -> list[Fitted]:
        """The best draft and those within a window of its score, less those that restate a better one."""
        ranked, kept = self._ranked(), list[Fitted]()
        for fitted in takewhile(lambda each: each.score <= ranked[0].score + window, ranked):
            if len(kept) < MOST_REFITS and not any(self._regression.restates(fitted, other) for other in kept):
                kept.append(fitted)
        return kept

    def _ranked(self) -> list[Fitted]:
        return sorted(self._found.values(), key=lambda each: each.score)

    def _score(self, key: Key) -> float:
        return self._found[key].score if key in self._found else np.inf

    @property
    def best(self) -> float:
        return min(map(self._score, self._found), default=np.inf)

    def _note(self, fitted: Fitted) -> None:
        if fitted.score < self._score(fitted.draft.key):
            self._found[fitted.draft.key] = fitted

    def _descend(self) -> None:
        for count in range(EXPANSIONS):
            if count and self.crowded:
                return
            leading = [each for each in self._ranked()[: 1 + DETOURS] if each.score < self.best + NEAR]
            if not (parent := next((each for each in leading if each.draft.key not in self._expanded), None)):
                return
            self._expanded.add(parent.draft.key)
            additions = self._screen.additions(parent, ADDITIONS)
            promising = (draft for change, draft in additions if parent.score + change < self.best + HOPELESS)
            for draft in chain(promising, self._screen.substitutions(parent.draft, SUBSTITUTIONS)):
                self._try(draft)
            for draft in self._screen.simplifications(parent.draft):  # These only pay once other terms have changed.
                self._try(draft, np.inf)

    def _try(self, draft: Draft, hopeless: float = HOPELESS) -> None:
        """Fit a form that is not yet known to be a rival, and choose its terms anew unless it is hopeless."""
        if draft.key not in self._expanded and self._score(draft.key) > self.best + NEAR:
            fitted = self._regression.fit(draft, bar := self.best + hopeless)
            self._note(refined(self._regression, fitted) if fitted.score < bar or not draft.terms else fitted)
