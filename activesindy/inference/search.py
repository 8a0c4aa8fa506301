"""The one search over models. Moves propose edits, the likeliest are refitted, and the winner is edited in turn."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.structure import Structure
from activesindy.inference import optimiser
from activesindy.inference.optima import NO_OPTIMA, Optima
from activesindy.inference.optimiser import Estimate, optimise
from activesindy.inference.posterior import Posterior
from activesindy.inference.screening import screened_quadratic
from activesindy.inference.selection import MOST_MEMBERS, WINDOW, rank, weigh
from activesindy.inference.trajectories.open_loop import no_worse
from activesindy.likelihood.protocol import Residuals
from activesindy.likelihood.quadratic import Quadratic

ROUNDS = 8
"""The most models that one search stands on."""
MOST_REFITS = 4
"""The most edits of one move that get a fit of their own in each round."""
MARGIN = 12.0
"""A model that leads by this score is a clear winner, and one that trails by more to first order is not refitted."""
FEW_READINGS = 300
"""With fewer, the noise is so uncertain that each rival must be judged by its own estimate of it."""

by_score = attrgetter("score")
"""The key that sorts the likeliest first. A score is −2 log posterior probability, up to a constant of the data."""


class Edit(NamedTuple):
    """A model that a move proposes. It may differ in its terms, its constants, its states or its noise model."""

    estimate: Estimate  # where its fit begins
    change: float = -np.inf  # the change of score that it promises to first order; −inf if there is no such estimate
    retune: bool = True  # whether its noise may be much unlike that of the model that it edits


Move = Callable[["Candidate", Sequence["Candidate"]], Iterable[Edit]]
"""From the best model so far, and the best of each structure that was tried, to edits of the former."""


@dataclass(frozen=True, eq=False)
class Solution:
    """Where a search ended in one structure."""

    estimate: Estimate  # the best fit
    quadratic: Quadratic  # the likelihood about it
    posterior: Posterior  # its terms and their rivals
    residuals: Residuals  # what it leaves unexplained
    origin: Estimate | None = None  # where the search of a complete structure began
    optima: Optima = NO_OPTIMA  # those of the search over the ranges of its constants, if there was one

    @property
    def score(self) -> float:
        return self.estimate.score


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fitted model in a search. What moves ask of it is worked out on first use.

    Attributes:
        estimate: The fit.
        hints: Other θ (n_parameters,), whose terms are worth trying too.
        retune: Whether the noise is estimated, or stays as it is.
        origin: See `Solution`.
        vetted: Whether its terms passed every check on fewer data, so that a search need not look as far.
        passed: The fits in its structure that the search stood on before it.
        neighbours: The refitted edits of each move that has been made from it.
    """

    estimate: Estimate
    hints: Sequence[Floats] = ()
    retune: bool = True
    origin: Estimate | None = None
    vetted: bool = False
    passed: tuple[Estimate, ...] = ()
    neighbours: dict[Move, list["Candidate"]] = field(default_factory=dict)

    @classmethod
    def fitted(cls, start: Estimate, hints: Sequence[Floats] = (), *, retune: bool = True) -> Self:
        """The best fit of the terms that a start has."""
        estimate = no_worse(optimiser.retune(start) if retune else optimise(start), start)
        return cls(estimate, hints, retune, start if start.structure.complete else None)

    @classmethod
    def chosen(cls, estimate: Estimate) -> Self:
        """A fit whose terms are the outcome of a search already."""
        return cls(estimate, neighbours={other_terms: []})

    @property
    def structure(self) -> Structure:
        return self.estimate.structure

    @property
    def score(self) -> float:
        return self.estimate.score

    @property
    def identity(self) -> tuple[Structure, bytes]:
        return self.structure, self._terms(self.estimate.values)

    @cached_property
    def residuals(self) -> Residuals:
        return self.estimate.likelihood.residuals(self.estimate.values)

    @cached_property
    def quadratic(self) -> Quadratic:
        return screened_quadratic(self.estimate.likelihood, self.estimate.values, self.hints)

    @cached_property
    def ranking(self) -> tuple[Floats, Floats]:
        """The best sets of terms (n, n_parameters) to first order, with their scores (n,) less that of its own."""
        values, own = self.estimate.values, self.identity[1]
        members, scores = rank(self.quadratic, self.structure, [values, *self.hints], values)
        level = min((s for m, s in zip(members, scores, strict=True) if self._terms(m) == own), default=np.inf)
        return members, scores - level

    def needs_retuning(self, gain: float) -> bool:
        """Whether an edit that lowers its χ² by so much may have other noise. Process noise hides most of a gain."""
        return gain > MARGIN or self.estimate.likelihood.has_process_noise or not self.residuals.acceptable

    def solution(self) -> Solution:
        """With the posterior over the terms of its structure."""
        gaps = {self._terms(member): (gap, member) for member, gap in zip(*self.ranking, strict=True)}
        # A rival's own fit outranks the first-order score. One that would still win counts as a tie.
        for rival in self.neighbours.get(other_terms, ()):
            gaps[rival.identity[1]] = rival.score - self.score, rival.estimate.values
        # Their constants may lie too far off for the first order to show how well they fit.
        for earlier in self.passed:
            if (gap := earlier.score - self.score) < gaps.get(key := self._terms(earlier.values), (np.inf,))[0]:
                gaps[key] = gap, earlier.values
        gaps.pop(self.identity[1], None)
        rivals = sorted(((max(gap, 0.0), each) for gap, each in gaps.values() if gap < WINDOW), key=lambda r: r[0])
        kept_gaps, kept = zip(*[(0.0, self.estimate.values), *rivals][:MOST_MEMBERS], strict=True)
        posterior = weigh(self.quadratic, self.structure, np.array(kept), np.array(kept_gaps))
        return Solution(self.estimate, self.quadratic, posterior, self.residuals, self.origin)

    def _terms(self, values: Floats) -> bytes:
        return values[self.structure.optional].astype(bool).tobytes()


def search(starts: Iterable[Candidate], moves: Sequence[Move] = ()) -> list[Candidate]:
    """The best model that moves lead to from the best of some starts, and then its rivals in other structures.

    `other_terms` is always the first move, and a move is only made once those before it bring nothing better.
    """
    known = {each.structure: each for each in sorted(starts, key=by_score, reverse=True)}
    best, visited = min(known.values(), key=by_score), set()
    while True:
        visited.add(best.identity)
        for move in (move for move in (other_terms, *moves) if move not in best.neighbours):
            best.neighbours[move] = [*_refitted(best, move(best, [*known.values()]), known)]
            winner = min([best, *best.neighbours[move]], key=by_score)
            if winner.identity not in visited and len(visited) < ROUNDS:
                break
        else:
            others = (each for own in best.neighbours.values() for each in own if each.structure is not best.structure)
            return sorted([best, *others], key=by_score)
        if winner.structure is best.structure:
            settled = Candidate.fitted(winner.estimate, [*best.ranking[0][:MOST_REFITS]], retune=best.retune)
            known[best.structure] = winner = replace(settled, origin=best.origin, passed=(*best.passed, best.estimate))
        best = winner


def choose_terms(start: Estimate, hints: Sequence[Floats] = (), *, retune: bool = True) -> Candidate:
    """The search within the structure of a start. For the arguments, see `Candidate`."""
    return search([Candidate.fitted(start, hints, retune=retune)])[0]


def other_terms(best: Candidate, _: Sequence[Candidate]) -> Iterator[Edit]:
    """The move that adds, drops and swaps the optional terms of a structure. Reactions have moves of their own."""
    if best.structure.rules or not np.isfinite(best.quadratic.vector.sum()):  # A start may overflow.
        return
    present, few = best.structure.active(best.estimate.values), best.estimate.likelihood.count < FEW_READINGS
    for member, gap in zip(*best.ranking, strict=True):
        changes = np.count_nonzero(best.structure.active(member) != present)
        # A loser that differs by one term is too near for the linearisation to mislead.
        if gap < MARGIN and (changes > 1 or (changes == 1 and gap < 0)):
            yield Edit(replace(best.estimate, values=member), gap, few and best.retune)


def _refitted(best: Candidate, edits: Iterable[Edit], known: dict[Structure, Candidate]) -> Iterator[Candidate]:
    """Fit the most promising edits until one wins clearly. Those of another structure choose their terms anew."""
    for start, _, retune in sorted(edits, key=attrgetter("change"))[:MOST_REFITS]:
        if start.structure is best.structure:
            fit = optimise(start, bar=best.score + WINDOW)
            rival = Candidate(optimiser.retune(fit) if retune and fit.score < best.score + WINDOW else fit)
        elif start.structure in known:
            rival = known[start.structure]
        else:
            rival = known[start.structure] = choose_terms(start, retune=retune)
        yield rival
        if rival.score < best.score - MARGIN:
            return
