"""The one way from data to a verdict: start, search, weigh and check."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.findings import Finding
from activesindy.equations.structure import Structure
from activesindy.inference import checks
from activesindy.inference.forms.drafts import unshaped
from activesindy.inference.model import Kind, Model
from activesindy.inference.moves import MOVES, explains
from activesindy.inference.optima import DISTINCT, NO_OPTIMA, Optima, despite_failure, failure
from activesindy.inference.optimiser import Estimate, retune
from activesindy.inference.posterior import Posterior
from activesindy.inference.profiles import profiled
from activesindy.inference.reactions.growth import with_rivals
from activesindy.inference.search import Candidate, Move, Solution, by_score, choose_terms, search
from activesindy.inference.selection import WINDOW
from activesindy.inference.trajectories.chain_starts import resumed
from activesindy.inference.trajectories.dead_times import with_dead_times_of
from activesindy.inference.trajectories.orders import OrderSearch, is_overfitted, open_loop_shapes
from activesindy.likelihood.quadratic import Quadratic
from activesindy.progress import showing_steps

MOST_REVISIONS = 7
NETWORK_REVISIONS = 2
"""A network that so many revisions have not mended lacks reactions, and more would only set their effects aside."""
MOST_OPTIMA = 3
_DISCOUNTING_ROUNDS = 3


class Start(NamedTuple):
    """An estimate to search from, and other θ (n_parameters,) whose terms are worth a try.

    One that a search over the ranges found comes with the `optima` of that search.
    """

    estimate: Estimate
    others: Sequence[Floats] = ()
    optima: Optima = NO_OPTIMA


class Observations(Protocol):
    """One kind of data, as `infer` sees it."""

    @property
    def kind(self) -> Kind: ...

    def starts(self, structure: Structure, guess: Model | None, rng: np.random.Generator) -> Iterator[Iterable[Start]]:
        """Groups of starts, the cheapest first. The next is only asked for while no fit is acceptable."""

    def moves(self, structure: Structure) -> Sequence[Move]:
        """Those that only this kind of data has, and that the user's structure allows. They come before the shapes."""

    def revised(self, best: Solution) -> tuple[Self, Structure | None] | None:
        """How the best fit shows that the data should be read, or None if they are read so already.

        That is the data, perhaps without a glitch, and a structure whose noise model and transforms all rivals take.
        With no structure the fits stand, and the data have only gained a finding.
        """

    def extra_covariance(self, best: Solution) -> Floats | float:
        """(k, k) or 0: what the likelihood leaves out of the uncertainty of the parameters that were fitted."""

    def findings(self, best: Solution) -> Iterable[Finding]:
        """What only this kind of data can show."""


Data = TypeVar("Data", bound=Observations)


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, with what the choice of the next experiment needs.

    Attributes:
        model: The fitted model.
        solutions: The estimate and the evidence behind each of `model.posteriors` that could be fitted.
    """

    model: Model
    solutions: tuple[Solution, ...]

    @property
    def quadratic(self) -> Quadratic:
        """What the data say about all parameters of the best structure."""
        return self.solutions[0].quadratic

    @property
    def candidates(self) -> list[tuple[float, Solution, Floats]]:
        """Each set of terms of each solution: its probability, that solution, and its θ (n_parameters,)."""
        return [
            (weight, solution, member)
            for solution in self.solutions
            for weight, member in zip(solution.posterior.weights, solution.posterior.members, strict=True)
        ]


@showing_steps()
def infer(
    structures: Sequence[Structure], data: Observations, guess: Model | None = None, *, rng: np.random.Generator
) -> Fit:
    """Fit rival structures to the same readings, and judge the result. It depends on nothing but the arguments.

    Args:
        structures: One or more, with different names.
        data: What was observed.
        guess: An earlier model, to start from.
        rng: Draws the starts.
    """
    return judge(structures, *solve(structures, data, guess, rng), guess)


def judge(
    structures: Sequence[Structure], data: Observations, solutions: Sequence[Solution], guess: Model | None = None
) -> Fit:
    """The second half of `infer`: weigh and check what `solve` returned."""
    with np.errstate(all="ignore"):
        first, *rivals = _weighed(solutions)
        # A published problem's likelihood is that of its open-loop runs, however slight the process noise.
        forced = first.estimate.likelihood.has_process_noise and first.estimate.structure.noise.literal
        inexact = first.estimate.structure.complete and (forced or first.residuals.large.any())
        if first.estimate.structure.rules:
            # Profiles of its many constants would cost more than its search did.
            extra = (first.residuals.autocorrelation_time - 1) * first.posterior.laplace.covariance
            best = replace(first, posterior=first.posterior.widened(extra + data.extra_covariance(first)))
        elif first.residuals.patterned or inexact:
            best = _discounted(first)
        else:
            best = replace(first, posterior=profiled(first).widened(data.extra_covariance(first)))
        weights = best.posterior.weights * first.posterior.weights.sum() / best.posterior.weights.sum()
        best = replace(best, posterior=replace(best.posterior, weights=weights))
        model = _model([best, *rivals], structures, data.kind)
        if failed := failure(model.searches, best.estimate.structure.name):
            return Fit(model.with_findings(failed, *despite_failure(data.findings(best))), (best, *rivals))
        found = [
            *checks.check(best, model.posteriors, guess),
            *data.findings(best),
            *checks.dropped(first, best, structures),
        ]
        return Fit(model.with_findings(*found), (best, *rivals))


def solve(
    structures: Sequence[Structure], data: Data, guess: Model | None, rng: np.random.Generator
) -> tuple[Data, list[Solution]]:
    """`infer` without the verdict: the data as they were read in the end, and the optima, the best first."""
    with np.errstate(all="ignore"):  # Rivals may overflow. They then score infinity, and lose.
        solutions = _solve(structures, data, guess, rng)
        for count in range(MOST_REVISIONS):
            # What a fit leaves says nothing about the data if a better one may exist.
            best = solutions[0]
            wanting = best.residuals.patterned or (count >= NETWORK_REVISIONS and not best.residuals.acceptable)
            unfinished = best.optima.outcome != "finished" or (best.estimate.structure.rules and wanting)
            if unfinished or (revised := data.revised(best)) is None:
                break
            data, read = revised
            if read is None:
                break
            guess = _model(solutions, structures, data.kind)
            structures = [each.read_with(read.noise, read.transforms) for each in structures]
            solutions = _solve(structures, data, guess, rng, searched=True)
    return data, solutions


def _solve(
    structures: Sequence[Structure],
    data: Observations,
    guess: Model | None,
    rng: np.random.Generator,
    *,
    searched: bool = False,
) -> list[Solution]:
    """The distinct optima of all structures, the best first. The ranges of a complete one are only `searched` once."""
    found = [each for structure in structures for each in _searched(structure, data, guess, rng, searched)]
    if not found:
        raise ValueError(
            "The equations diverge, or are undefined, wherever the fit tried them. Check the ranges of their constants."
        )
    return sorted(found, key=by_score)


def _searched(
    structure: Structure, data: Observations, guess: Model | None, rng: np.random.Generator, searched: bool
) -> list[Solution]:
    """Search from an earlier model's shapes if they still fit, and otherwise also from the structure's own starts."""
    carried, moves = list[Candidate](), data.moves(structure)
    structure = with_dead_times_of(guess.structure, structure) if guess and moves else structure
    finish = partial(_finished, moves=moves, earlier=guess)
    trusted = guess is not None and checks.has_passed(guess)
    if guess and guess.structure.hidden:
        resuming = structure.open_order and (trusted or structure.inputs)
        if carried := _chosen(next(data.starts(resumed(guess.structure, structure), guess, rng)) if resuming else ()):
            return _distinct(OrderSearch(structure, search(carried, moves)[:1], moves, finish, trusted).ranked())
        guess = guess if structure.hidden else None
    elif guess and structure.growing and guess.structure.shaped:
        if grown := _with_shapes_of(guess.structure, structure):
            carried = _chosen(islice(next(data.starts(grown, guess, rng)), 1))
        guess = None
    groups = () if carried and carried[0].residuals.acceptable else data.starts(structure, guess, rng)
    own, optima = _from_starts(groups, moves, once=searched and structure.complete)
    if not (fits := [*own[:1], *carried]):
        return []
    found = OrderSearch(structure, fits, moves, finish, trusted).ranked() if structure.open_order else finish(fits)
    if structure.rules:
        solutions = _networks(found, own if structure.complete else (), finish)
    else:
        solutions = _distinct(sorted([*found, *own[1:]], key=by_score))
    return [replace(each, optima=optima) for each in solutions]


def _from_starts(
    groups: Iterable[Iterable[Start]], moves: Sequence[Move], *, once: bool
) -> tuple[list[Candidate], Optima]:
    """The fits from one group after another, the best first, until one is acceptable, or just `once` there is any."""
    fits, optima = list[Candidate](), NO_OPTIMA
    for group in map(list, groups):
        fits, optima = sorted([*fits, *_chosen(group)], key=by_score), group[0].optima if group else optima
        fits[:1] = search(fits[:1], moves)[:1] if fits and moves else fits[:1]
        if (fits and once) or (optima.outcome == "finished" and any(each.residuals.acceptable for each in fits)):
            break
    return fits, optima


def _networks(
    found: list[Candidate], stated: Sequence[Candidate], finish: Callable[[Sequence[Candidate]], list[Candidate]]
) -> list[Solution]:
    """The networks that were `found`, and those that the other optima of a `stated` one call for, with their rivals."""
    others = (finish([Candidate.chosen(each.estimate)]) for each in _distinct(stated)[1:])
    searches = {each[0].estimate: each for each in (found, *others)}
    leaders = _distinct(sorted((each[0] for each in searches.values()), key=by_score))
    return [with_rivals(*searches[each.estimate]) for each in leaders]


def _size(candidate: Candidate) -> int:
    return len(candidate.structure.fitted(candidate.estimate.values))


def _vetted(candidate: Candidate, earlier: Model | None) -> Candidate:
    """Mark one that has the terms of an earlier model which passed."""
    structure = candidate.structure
    if not (structure.growing and earlier and checks.has_passed(earlier)):
        return candidate
    labels = {*map(structure.label, structure.fitted(candidate.estimate.values))}
    return replace(candidate, vetted=True) if labels == earlier.posterior.labels.keys() else candidate


def _finished(fits: Sequence[Candidate], moves: Sequence[Move], earlier: Model | None) -> list[Candidate]:
    """The best model that shapes lead to from some fits with the same states, and its rivals."""
    first, structure = fits[0], fits[0].structure
    if is_overfitted(first):
        return [first]
    shapes = [open_loop_shapes] if structure.hidden else MOVES
    found = search([_vetted(each, earlier) for each in fits], shapes)
    if moves and found[0].structure.shaped and (moved := search(found[:1], moves)[0]) is not found[0]:
        found = search([moved], shapes)
    if structure.shaped or structure.hidden or (structure.rules and not structure.complete):
        return found
    # Shapes that explain little only imitate the cause, and are kept only if they do so with fewer numbers.
    return found if explains(found[0].residuals, first.residuals) or _size(found[0]) < _size(first) else [first]


def _with_shapes_of(earlier: Structure, structure: Structure) -> Structure | None:
    """A structure with the terms that a search added to an earlier one, if that began with the same rates."""
    base = unshaped(earlier)
    if base.basis.terms != structure.basis.terms or base.constants != structure.constants:
        return None
    return structure.adding(earlier.shaped, (each for each in earlier.constants if each not in base.constants))


def _chosen(starts: Iterable[Start]) -> list[Candidate]:
    found = [each for start in starts if np.isfinite((each := choose_terms(start.estimate, start.others)).score)]
    if not found or found[0].structure.optional.any() or not found[0].structure.complete:
        return found
    # A mechanism's constants are those of its highest optimum. A lower but broader one counts as a tie at most.
    best = min(found, key=lambda each: each.estimate.cost)
    others = (replace(e, estimate=replace(e.estimate, score=max(e.score, best.score))) for e in found if e is not best)
    return [best, *others]


def _distinct(ranked: Sequence[Candidate]) -> list[Solution]:
    kept: list[Solution] = []
    for solution in (each.solution() for each in ranked if each.score < ranked[0].score + WINDOW):
        form = attrgetter("posterior.structure.shaped", "posterior.structure.states")
        optima = [other for other in kept if form(other) == form(solution)]
        if len(optima) < MOST_OPTIMA and all(_apart(solution.posterior, other.posterior) for other in optima):
            kept.append(solution)
    return kept


def _apart(first: Posterior, second: Posterior) -> bool:
    if not np.array_equal(first.support, second.support):
        return False
    gaps = np.abs(first.best - second.best)[first.support] - DISTINCT * np.maximum(first.errors, second.errors)
    return bool(np.any(gaps[(first.structure.is_constant & first.structure.shared)[first.support]] > 0))


def _discounted(solution: Solution) -> Solution:
    """Choose the terms again, with the larger noise that a pattern in the residuals calls for."""
    best, residuals = solution.estimate, solution.residuals
    # A mechanism is judged by its free runs, and a fit with process noise can lie beyond a ridge from their optimum.
    origins = [solution.origin] if solution.origin else []
    only_origin = origins and best.structure.noise.literal
    for _ in range(_DISCOUNTING_ROUNDS):
        begun = origins if only_origin else (best, *origins)
        starts = (replace(e, likelihood=e.likelihood.inflated(e.values, residuals)) for e in begun)
        cautious = min((choose_terms(start, retune=False) for start in starts), key=by_score)
        if np.count_nonzero(values := cautious.estimate.values) >= np.count_nonzero(best.values):
            break
        # The dropped terms were hiding part of the pattern.
        best = retune(replace(best, values=values))
        residuals = best.likelihood.residuals(best.values)
    return replace(cautious.solution(), estimate=best, residuals=residuals, optima=solution.optima)


def _weighed(solutions: Sequence[Solution]) -> list[Solution]:
    """The solutions with probabilities that add up to 1. Residuals that move together are less evidence."""
    best, odds = solutions[0], []
    for each in solutions:
        gap = (each.score - best.score) / best.residuals.autocorrelation_time
        odds.append(each.posterior.weights / each.posterior.weights[0] * np.exp(-gap / 2))
    total, pairs = sum(own.sum() for own in odds), zip(solutions, odds, strict=True)
    return [replace(each, posterior=replace(each.posterior, weights=own / total)) for each, own in pairs]


def _model(solutions: Sequence[Solution], structures: Sequence[Structure], kind: Kind) -> Model:
    fitted, residuals = {each.estimate.structure.name for each in solutions}, solutions[0].residuals
    unfit = (Posterior.point(each, each.fixed, np.nan) for each in structures if each.name not in fitted)
    posteriors = (*(each.posterior for each in solutions), *(replace(each, weights=np.zeros(1)) for each in unfit))
    rig = residuals.tested, residuals.noise, residuals.process_noise
    searches = {each.estimate.structure.name: each.optima for each in solutions if each.optima.tried}
    return Model(posteriors, (), *rig, {}, kind, noise_laws=residuals.noise_laws, searches=searches)
