"""The move that adds, drops and edits reactions, and the posterior over the networks that it has weighed."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, islice, product
from operator import attrgetter
from weakref import WeakKeyDictionary

import numpy as np

from activesindy.inference.optimiser import Estimate
from activesindy.inference.reactions.laws import Law
from activesindy.inference.reactions.regression import Draft, Fitted, NetworkRegression, Reaction, key_of
from activesindy.inference.reactions.screen import Screen
from activesindy.inference.search import MARGIN, Candidate, Edit, Solution
from activesindy.inference.selection import MOST_MEMBERS, WINDOW, weigh
from activesindy.inference.trajectories.estimates import of_runs

EXPANSIONS = 4
"""The most drafts whose neighbours are tried about one estimate."""
SELECTIONS, EDITS = 12, 24
"""The most other sets of reactions, and other laws, that are fitted for each."""
NEAR = 8.0
"""A draft that comes this near to the best has all its constants fitted."""
MERGERS = 2
"""How often the reactions of a fresh start, which change one species each, are chosen anew."""
LESS_PROCESS_NOISE = 0.1
"""The share of the process noise that is left when a search is stuck."""
INTERMEDIATE = 0.2
"""The share of a new intermediate that is first taken to react between two samples."""
WORTH_A_REFIT = 1.0
"""A draft leads if its score is this much lower."""


def new_reactions(best: Candidate, known: Sequence[Candidate]) -> Iterator[Edit]:
    """Propose the network that leads to first order about the best model, and some on the way there."""
    return _edits(_drafts(best), best, known) if best.structure.rules else iter(())


def masked_reactions(best: Candidate, known: Sequence[Candidate]) -> Iterator[Edit]:
    """`new_reactions` with less process noise. That noise can absorb a missing reaction, which then gains little."""
    if best.structure.rules and (best.estimate.likelihood.has_process_noise or best.residuals.jumps):
        yield from islice(_edits(Drafts(best, LESS_PROCESS_NOISE), best, known), 2)


def intermediates(best: Candidate, _: Sequence[Candidate]) -> Iterator[Edit]:
    """Lead a reaction through an unmeasured species that none has.

    Making that species gains nothing until something uses it, and nothing can use it until it is made.
    """
    if best.structure.rules and best.structure.unread:
        regression, first = _drafts(best).regression, _drafts(best).leaders[0]
        for draft in _detours(regression, first.draft, INTERMEDIATE / of_runs(best).series.step):
            structure, (values,) = regression.structure_of([replace(first, draft=draft)], optional=False)
            # The prior of its rate constant follows from the species' path, which is still zero.
            likelihood = of_runs(best.estimate.under(structure, values)).tracking(values, passes=2)
            yield Edit(Estimate(likelihood.scaled(values), values))


def _detours(regression: NetworkRegression, draft: Draft, constant: float) -> Iterator[Draft]:
    """In each, an idle species takes the reactants of one reaction to the products of the same or of a source."""
    states, loose = regression.base.states, [*compress(draft, ~regression.is_known(draft))]
    idle = [
        name for k, name in enumerate(states) if name in regression.base.unread and not any(r.change[k] for r in draft)
    ]
    pairs = [(sink, source) for sink in loose for source in loose if source is sink or min(source.change) == 0]
    for name, (sink, source) in product(idle, pairs):
        own = np.array(states) == name
        changes = np.array([np.minimum(sink.change, 0) + own, np.maximum(source.change, 0) - own])
        if min(sink.change) < 0 < max(source.change) and regression.rules.allow(changes).all():
            laws = sink.law, regression.laws.with_arrhenius(Law((name,)))
            making, using = map(Reaction, map(tuple, changes.tolist()), laws)
            kept = {each: k for each, k in draft.items() if each not in (sink, source)}
            yield kept | {making: draft[sink], using: constant}


def _edits(drafts: "Drafts", best: Candidate, known: Sequence[Candidate]) -> Iterator[Edit]:
    tried = {_key(each.estimate) for each in known}
    first, *later = drafts.leaders
    if later and not best.residuals.acceptable and later[-1].score > first.score - MARGIN / 2:
        return  # So small a gain cannot mend it.
    # A long way may end where the linearisation no longer holds.
    stops = later[-1:] if later and later[-1].score > first.score - 2 * MARGIN else later[:: -max(len(later) // 2, 1)]
    for fitted in stops if _key(best.estimate) == first.key else [*stops, first]:
        if fitted.draft and fitted.key not in tried:
            structure, (values,) = drafts.regression.structure_of([fitted], optional=False)
            retune = best.needs_retuning(first.cost - fitted.cost)
            yield Edit(best.estimate.under(structure, values), fitted.score - first.score, retune)


def with_rivals(best: Candidate, *refitted: Candidate) -> Solution:
    """The solution whose structure has the reactions of the best model and of the networks that rival it."""
    drafts, estimate = _drafts(best), best.estimate
    regression, first = drafts.regression, drafts.leaders[0]
    exact = {_key(each.estimate): each.score - best.score for each in refitted}
    gaps: dict[object, tuple[float, Fitted]] = {}
    for fitted in sorted(drafts.found.values(), key=attrgetter("score")):
        # A rival's own fit outranks the first-order score. One that would still win counts as a tie.
        if (gap := max(exact.get(fitted.key, fitted.score - first.score), 0.0)) < WINDOW:
            gaps.setdefault(_span(fitted.draft), (gap, fitted))
    # A model that lacks a known reaction gives way to its draft.
    own = replace(first, draft=regression.start, stated=0 * first.stated)
    own = own if own.key == _key(estimate) else first
    gaps.pop(_span(own.draft), None)
    scores, fits = zip((0.0, own), *sorted(gaps.values(), key=lambda each: each[0])[: MOST_MEMBERS - 1], strict=True)
    structure, members = regression.structure_of(fits, optional=True)
    if not structure.terms:
        return best.solution()
    likelihood = estimate.under(structure, members[0]).likelihood
    quadratic = likelihood.quadratic(members[0])
    posterior = weigh(quadratic, likelihood.structure, members, np.array(scores))
    estimate = replace(estimate, likelihood=likelihood, values=members[0])
    return Solution(estimate, quadratic, posterior, best.residuals, best.origin)


class Drafts:
    """The best fit of each network that the screen leads to from a model.

    Args:
        model: Of a structure that has `rules`.
        process_share: The share of its process noise that is allowed for.

    Attributes:
        regression: The data, to first order about the model.
        found: The fits, by their keys.
        leaders: The model's own draft, and each that has led since.
    """

    def __init__(self, model: Candidate, process_share: float = 1.0) -> None:
        self.regression = NetworkRegression(model.estimate, process_share)
        screen, fresh = Screen(self.regression), None
        if process_share < 1 or model.residuals.patterned or not self.regression.start:
            fresh, dispersion = screen.afresh(self.regression.start)
            if process_share < 1 and dispersion > 1:
                self.regression = self.regression.tempered(dispersion)
                screen = Screen(self.regression)
        self.leaders = [self.regression.fit(self.regression.start)]
        self.found = {self._best.key: self._best}
        if fresh:
            parent = self.regression.fit(fresh, ())
            for _ in range(MERGERS):
                self._note(parent)
                draft = screen.selections(parent.draft)[0][1]
                parent = self.regression.fit(draft)
            self._note(parent)
        for _ in range(EXPANSIONS if process_share == 1 else 2):
            before = self._best
            self._select(screen)
            self._edit(screen)
            if self._best is before:
                break

    @property
    def _best(self) -> Fitted:
        return self.leaders[-1]

    def _select(self, screen: Screen) -> None:
        parent, count = self._best, 0
        for change, draft in screen.selections(parent.draft):
            if parent.score + change > self._best.score + WINDOW or count == SELECTIONS:
                return
            count += self._try(draft, [each for each in draft if each not in parent.draft])

    def _edit(self, screen: Screen) -> None:
        count = 0
        for change, old, new in screen.edits(self._best.draft):
            if change > NEAR or count == EDITS:
                return
            # Earlier edits may have moved the numbers of this reaction, or removed it.
            draft, rate = dict(self._best.draft), self.regression.laws.rate
            if present := next((each for each in draft if each.key == old.key), None):
                constant = draft.pop(present) * rate(present.law).mean() / (rate(new.law).mean() + 1e-150)
                count += self._try({**draft, new: constant}, [new])

    def _try(self, draft: Draft, new: Sequence[Reaction]) -> bool:
        """Fit a draft unless it is known, and say whether it was not."""
        if (key := key_of(draft)) in self.found:
            return False
        fitted = self.regression.fit(draft, new, self._best.score + WINDOW)
        if fitted.score < self._best.score + NEAR:
            fitted = self.regression.fit(fitted.draft, bar=self._best.score + NEAR)
        self.found[key] = fitted
        self._note(fitted)
        return True

    def _note(self, fitted: Fitted) -> None:
        self.found[fitted.key] = min(fitted, self.found.get(fitted.key, fitted), key=attrgetter("score"))
        if fitted.score < self._best.score - WORTH_A_REFIT:
            self.leaders.append(fitted)


_LATEST = WeakKeyDictionary[Candidate, Drafts]()


def _drafts(model: Candidate) -> Drafts:
    """The `Drafts` about a model. They are large, so only the latest two are kept, and no longer than their models."""
    if (drafts := _LATEST.pop(model, None)) is None:
        drafts = Drafts(model)
    for older in [*_LATEST][:-1]:
        _LATEST.pop(older, None)
    _LATEST[model] = drafts
    return drafts


def _key(estimate: Estimate) -> tuple[object, ...]:
    """The `key_of` the reactions that a search put into an estimate."""
    structure = estimate.structure
    columns = np.flatnonzero(structure.found & (estimate.values != 0))
    forms = (form.kind for column in columns if (form := structure.terms[column].form))
    return tuple(sorted(zip(structure.changes(columns), forms, strict=True)))


def _span(draft: Draft) -> frozenset[object]:
    """The space that the changes of each law span. Networks that can have the same equations share it."""
    changes = defaultdict(list)
    for each in draft:
        # Rates that have constants of their own are never quite the same, so only their size is arbitrary.
        direction = tuple(np.divide(each.change, math.gcd(*each.change)).tolist()) if each.law.parts else None
        changes[each.law.form, direction].append(each.change)
    projections = {law: np.linalg.pinv(own) @ own for law, own in changes.items()}
    return frozenset((law, (own.round(6) + 0.0).tobytes()) for law, own in projections.items())
