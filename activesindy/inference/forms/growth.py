"""Grow a library: search forms on the linearised likelihood, and let the exact one judge the best of them."""

from collections.abc import Sequence

import numpy as np

from activesindy.inference.forms.drafts import Key
from activesindy.inference.forms.regression import Fitted, FormRegression
from activesindy.inference.forms.screen import Screen
from activesindy.inference.optimiser import Estimate
from activesindy.inference.search import MARGIN, Solution, search
from activesindy.inference.selection import WINDOW
from activesindy.likelihood.protocol import Extensible

ROUNDS = 4
"""How often the likelihood is linearised afresh, about a better form."""
MOST_FORMS = 4
"""The most forms that get an exact fit in each round."""
EXPANSIONS = 8
"""The most drafts whose neighbours are tried in each round."""
NEAR = 8.0
"""A draft whose score is within this of the best is a rival."""
DETOURS = 1
"""The search ends once the neighbours of the best draft, and of so many rivals, have brought nothing better."""
ADDITIONS, SUBSTITUTIONS = 6, 6
HOPELESS = 20.0
"""A proposal that promises a score this much worse than the best is not fitted."""


def grow(starts: Sequence[Solution], states: Sequence[str]) -> list[Solution]:
    """The best form and its rivals, the best first.

    Args:
        starts: Solutions of one library, as it is or with grown terms.
        states: Those whose equations may take new terms.
    """
    about = min(starts, key=_score)
    if not isinstance(about.estimate.likelihood, Extensible):
        return [about]
    solutions: dict[Key, Solution] = {}
    for _ in range(ROUNDS):
        regression = FormRegression(about.estimate, states, float(about.residuals.memory.max()))
        screen, known = Screen(regression), sorted(solutions.values() or starts, key=_score)
        seeds = [regression.fit(regression.draft_of(each.estimate, screen.shapes)) for each in known]
        # A start whose shapes no longer suit the data has lost them in its draft, and is given up.
        pairs = [(seed, each) for seed, each in zip(seeds, known, strict=True) if _is_whole(seed, each)][::-1]
        solutions = {seed.draft.key: each for seed, each in pairs}
        before = {seed.draft.key: seed.score for seed, _ in pairs}
        forms = _distinct(regression, _explore(regression, screen, seeds))
        for fitted in forms:
            if fitted.score < before.get(key := fitted.draft.key, np.inf) - 2:
                structure, values = regression.structure_of(fitted)
                # A form that fits no better than the present one has no other noise either.
                start = Estimate(about.estimate.likelihood.under(structure, values), values)
                new = search(start, retune=fitted.cost < seeds[0].cost - MARGIN)
                solutions[key] = min([solutions.get(key, new), new], key=_score)
        last, about = about, min(solutions.values(), key=_score, default=about)
        if not _score(about) < _score(last) - MARGIN:
            break
    closed = [each for each in starts if not each.estimate.structure.grown]
    if closed and not explains(about, closed[0]):
        return closed
    rivals = dict.fromkeys([about, *(solutions[each.draft.key] for each in forms)])
    return sorted((each for each in rivals if _score(each) <= _score(about) + WINDOW), key=_score)


def _is_whole(seed: Fitted, solution: Solution) -> bool:
    return len({term[1:] for term in seed.draft.terms}) == len(solution.estimate.structure.grown)


def _explore(regression: FormRegression, screen: Screen, seeds: Sequence[Fitted]) -> list[Fitted]:
    """Try the neighbours of the best draft that has not had its turn, until none is near the lead. The best first."""
    found: dict[Key, Fitted] = {}
    expanded: set[Key] = set()

    def note(fitted: Fitted) -> None:
        if fitted.score < getattr(found.get(fitted.draft.key), "score", np.inf):
            found[fitted.draft.key] = fitted

    for seed in seeds:
        note(seed)
    for _ in range(EXPANSIONS if found else 0):
        best = min(each.score for each in found.values())
        leading = sorted(found.values(), key=lambda each: each.score)[: 1 + DETOURS]
        if not (waiting := [each for each in leading if each.draft.key not in expanded and each.score < best + NEAR]):
            break
        expanded.add((parent := waiting[0]).draft.key)
        additions = screen.additions(parent, ADDITIONS)
        promising = [draft for change, draft in additions if parent.score + change < best + HOPELESS]
        for draft in (*promising, *screen.substitutions(parent.draft, SUBSTITUTIONS)):
            if draft.key not in expanded and getattr(found.get(draft.key), "score", np.inf) > best + NEAR:
                fitted = regression.fit(draft, best + HOPELESS)
                note(regression.refine(fitted) if fitted.score < best + HOPELESS or not draft.terms else fitted)
                best = min(each.score for each in found.values())
    return sorted(found.values(), key=lambda each: each.score)


def _distinct(regression: FormRegression, ranked: Sequence[Fitted]) -> list[Fitted]:
    """The leading drafts, less those that restate a better one."""
    kept: list[Fitted] = []
    for fitted in ranked:
        if len(kept) == MOST_FORMS or fitted.score > ranked[0].score + NEAR + 2:
            break
        if not any(regression.restates(fitted, other) for other in kept):
            kept.append(fitted)
    return kept


def explains(best: Solution, closed: Solution) -> bool:
    """Whether a form accounts for most of what the library could not. If not, its shapes only imitate the cause."""
    return not best.residuals.large.any() or best.residuals.share.max() < 0.5 * closed.residuals.share.max()


def _score(solution: Solution) -> float:
    return solution.estimate.score
