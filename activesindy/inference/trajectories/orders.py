"""The choice of the number of hidden states. Linear models propose orders, and `search` runs once for each.

An order is not a `Move`. A move's edits are compared as soon as they are fitted, but an order can only be judged after
its own search over dead times and non-polynomial terms, in each form of its coordinates. And a higher order that has
the best score is still refused if its further states only imitate a fault, a disturbance or a smooth input.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from operator import attrgetter

import numpy as np

from activesindy.data.findings import Code
from activesindy.equations.chains import MOST_HIDDEN, Chains, lengths_of
from activesindy.equations.structure import Structure
from activesindy.inference.forms.growth import new_shapes
from activesindy.inference.optimiser import optimise
from activesindy.inference.posterior import CLOSE
from activesindy.inference.search import MARGIN, Candidate, Edit, Move, by_score, choose_terms, search
from activesindy.inference.selection import WINDOW
from activesindy.inference.trajectories.chain_starts import started, with_lags
from activesindy.inference.trajectories.dead_times import INPUT_MOVES, Lags, dead_times_of, longest, other_pasts
from activesindy.inference.trajectories.disturbances import coloured_noise
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.inference.trajectories.excuses import additions
from activesindy.inference.trajectories.linear_models import LinearModel, Regressions
from activesindy.inference.trajectories.noise_moves import rig_faults
from activesindy.likelihood.trajectories.inputs import staircases
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood

REACH = 0.25
"""A model whose score trails by more than this per reading would not catch up with other terms."""
MOST_IMITATED = 0.4
"""An order is tried unless higher ones gain more than this share of what all hidden states gain."""
FEW_CURVES = 1
"""A model with no more nonlinear terms than this would not be simpler in other coordinates."""
MOST_CURVES = 5
"""With more nonlinear terms, a model that has hidden states and correlated residuals is overfitted."""
LEAST_ROWS = 15
"""The shortest runs that allow for hidden states. In shorter ones, their unknown starts could explain anything."""

Ranking = list[Candidate]
"""The best model that a search reached, and then its rivals, which have the same states."""

_linear_order = attrgetter("order")


def open_loop_shapes(best: Candidate, tried: Sequence[Candidate]) -> Iterator[Edit]:
    """`new_shapes` about the fit without process noise. On a hidden state, that noise can take up most of a term."""
    likelihood = best.estimate.likelihood
    if best.structure.inputs and likelihood.has_process_noise:
        free = optimise(replace(best.estimate, likelihood=likelihood.with_process_noise(False)), noise=True)
        if np.isfinite(free.score) and not (start := Candidate(free)).residuals.jumps:
            return (edit._replace(retune=True) for edit in new_shapes(start, [start]))
    return new_shapes(best, tried)


@dataclass(frozen=True, eq=False)
class OrderSearch:
    """The search from some fits of one order to the best of all orders.

    Attributes:
        plain: The user's structure.
        starts: Fits that have the same states. The user's own, or those of an earlier model.
        moves: Those to make on each order before orders are compared.
        finish: The rest of the search, which is only made for the orders that could win.
        trusted: Whether an earlier model passed its checks. Then only residuals reopen its order and its coordinates.
    """

    plain: Structure
    starts: Sequence[Candidate]
    moves: Sequence[Move]
    finish: Callable[[Sequence[Candidate]], Ranking]
    trusted: bool = False
    _lacking: dict[Candidate, bool] = field(default_factory=dict)

    def ranked(self) -> list[Candidate]:
        """The best model, and then its rivals: other forms in its own coordinates, and the best of each other order."""
        first = _best(self.starts)
        # A law of several states, or of none that are driven, can be so far from any polynomial that shapes come first.
        finished = self.finish(self.starts) if len(self.plain.states) > 1 or not self._driven else None
        models = self._proposals(finished[0] if finished else first)
        hoped = min((each.score for each in models), default=np.inf)
        if not finished and (_is_clean(first) or first.score < hoped + self._reach):
            finished = self.finish(self.starts)
        found = [finished or [first]]
        found += list(self._proposed(found[0][0], models))
        if not finished and first.score < _leader(found).score + self._reach:
            found[0] = self.finish(self.starts)
        found += list(self._shortened(found, models))
        found += list(self._lagged(found))
        winner, *others = sorted(_without_imitations(found), key=lambda own: own[0].score)
        by_order = {lengths_of(own[0].structure): own[0] for own in reversed([winner, *others])}
        return [*winner, *(each for each in by_order.values() if each is not winner[0])]

    def _proposals(self, first: Candidate) -> list[LinearModel]:
        """The best linear model of each order that is likely. One of a lower order may only lack a nonlinear term."""
        closed = self.trusted or not (self._driven or first.structure.hidden)
        if is_overfitted(first) or (closed and _is_clean(first)):
            return []
        hopeful = self._is_open and (first.structure.hidden or self._may_lack_state(first))
        if not (hopeful and (ranked := self._regressions.ranked())):
            return []
        best, orders = ranked[0], {each.lengths: each for each in reversed(ranked)}.values()
        # Where there is hardly any noise, each further state gains much by imitating what is not linear.
        behind = max(self._reach, MOST_IMITATED * (min(orders, key=_linear_order).score - best.score))
        return [each for each in orders if each.score < best.score + (behind if each.order < best.order else WINDOW)]

    def _proposed(self, best: Candidate, models: Sequence[LinearModel]) -> Iterator[Ranking]:
        """Search the orders of the linear models, from the lowest up, where they could beat the best fit so far."""
        for model in sorted(models, key=_linear_order):
            if is_overfitted(best):
                return
            slack = self._reach * self._driven * (1 if _is_clean(best) else 2)
            if model.score > best.score + slack or self._is_known(model):
                continue
            if model.order > _order(best) and not self._may_lack_state(best):
                continue
            reread = _after(best, INPUT_MOVES) if best.score - model.score < 4 * self._reach else best
            if reread.score < best.score and (_is_clean(reread) or reread.score < model.score):
                return  # The search is made again once the inputs are read in that way.
            favoured = all(model.score < each.score - WINDOW for each in models if each.order < model.order)
            own = self._searched(*self._start(model), best, favoured=favoured)
            # With no input to answer, hidden states can imitate any term, so they have to leave only noise.
            if self._driven or _is_clean(own[0]) or not own[0].structure.hidden:
                yield own
                best = _best([best, own[0]])

    def _shortened(self, found: Sequence[Ranking], models: Sequence[LinearModel]) -> Iterator[Ranking]:
        """Search the orders that the regressions passed over, below that of a good fit or of a failed proposal."""
        best, tried = _leader(found), {lengths_of(own[0].structure) for own in found}
        failed = self._driven and models and not (best.structure.hidden or _is_clean(best))
        lengths = min(models, key=_linear_order).lengths if failed else lengths_of(best.structure)
        while (failed or _is_clean(best)) and not self.trusted and sum(lengths) > len(lengths) + 1:
            shorter = (tuple(n - (k == sensor) for k, n in enumerate(lengths)) for sensor in range(len(lengths)))
            model = min(chain(*map(self._regressions.with_lengths, filter(all, shorter))), key=by_score)
            if (lengths := model.lengths) not in tried and np.isfinite(model.score):
                yield (own := self._searched(*self._start(model), best, favoured=False))
                best = _best([best, own[0]])

    def _lagged(self, found: Sequence[Ranking]) -> Iterator[Ranking]:
        """Search the models in which a lag takes over part of a dead time. Regressions cannot tell the two apart."""
        best, fits = _leader(found), sorted((own[0] for own in found), key=by_score, reverse=True)
        if not (self._is_open and _is_clean(best)):
            return
        orders = {_order(each): each for each in fits if 0 <= _order(best) - _order(each) <= 1}
        for _, fit in sorted(orders.items()):
            if fit.structure.delays and len(fit.structure.hidden) < MOST_HIDDEN and np.isfinite(fit.score):
                for start in with_lags(fit):
                    yield (own := self._searched(*start, best, favoured=bool(best.structure.shaped)))
                    best = _best([best, own[0]])

    def _is_known(self, model: LinearModel) -> bool:
        """Whether the starts stand for this model already."""
        first = _best(self.starts)
        if model.lengths != lengths_of(first.structure):
            return False
        late = any(model.lags) and not (first.structure.delays or _is_clean(first))
        return not late and (self.trusted or _is_simple(first) or not first.structure.hidden)

    def _start(self, model: LinearModel) -> tuple[Chains, Lags]:
        return self._regressions.chains(model), self._regressions.dead_times(model, self.plain.inputs)

    def _searched(self, chains: Chains, lags: Lags, other: Candidate, *, favoured: bool) -> Ranking:
        """The best fit of one order and its rivals, in the first form of chains unless another is clearly better.

        An order that the linear models have not `favoured` over lower ones must beat the `other` fit without shapes.
        """
        forms, series = chains.forms(), self._likelihood.series
        first = choose_terms(started(self.plain, series, *next(forms), lags))
        if not first.score < other.score + 2 * self._reach * favoured:
            return [first]
        if _order(first) > _order(other) and not _follows_inputs(first, other):
            return [other]
        first = search([first], (*self.moves, other_pasts) if first.structure.delays else self.moves)[0]
        if is_overfitted(first) or _after(first, INPUT_MOVES).score < first.score - self._reach:
            return [first]
        found = self.finish([first])
        # Other coordinates would not catch up with a fault of the rig that does without the further states.
        if _is_simple(found[0]) or (
            _order(first) > _order(other) and _after(other, [rig_faults]).score < found[0].score - MARGIN
        ):
            return found
        plain, lags = self.plain.read_with(first.structure.noise), dead_times_of(first)
        rest = sorted((choose_terms(started(plain, series, *form, lags)) for form in forms), key=by_score)
        # A higher order than the best so far has to show promise before much time goes into it.
        higher = _order(first) > _order(other) and other.score < found[0].score + MARGIN
        for each in rest[: 1 if higher else None]:
            own = self.finish([each]) if each.score < min(first.score, other.score) + self._reach else [each]
            found = own if own[0].score < found[0].score - MARGIN / 2 else found
            if _is_simple(found[0]):
                break
        return found

    def _may_lack_state(self, fit: Candidate) -> bool:
        """Whether a score test leaves a further state open. Nonlinear terms mislead a regression, but not this."""
        if not _is_clean(fit) or of_runs(fit).is_forced:
            return True
        if fit not in self._lacking:
            lags = (each for each in additions(fit.estimate) if each.code is Code.MISSING_STATE)
            self._lacking[fit] = any(each.lead < CLOSE for each in lags)
        return self._lacking[fit]

    @property
    def _likelihood(self) -> TrajectoryLikelihood:
        return of_runs(self.starts[0])

    @cached_property
    def _is_open(self) -> bool:
        """Whether the runs allow for hidden states."""
        series = self._likelihood.series
        stated = series.jumps is not None or series.steady is not None or series.has_starts
        short = len(series) < LEAST_ROWS * len(series.stretches)
        return not (stated or short or series.columns(self.plain.states).hidden.any())

    @cached_property
    def _driven(self) -> bool:
        """Whether an input changes within a run."""
        series = self._likelihood.series
        return bool(np.diff(series.controls, axis=0)[series.connected[:-1]].any())

    @property
    def _reach(self) -> float:
        return REACH * self._likelihood.count

    @cached_property
    def _regressions(self) -> Regressions:
        series, first = self._likelihood.series, _best(self.starts)
        timed = self.moves and (first.structure.delays or first.structure.hidden or not _is_clean(first))
        return Regressions(
            series.columns(self.plain.states), staircases(series, self.plain), longest(series) * bool(timed)
        )


def is_overfitted(fit: Candidate) -> bool:
    """Whether hidden states and many terms still leave a pattern. More of either would only imitate its cause."""
    return (
        bool(fit.structure.hidden)
        and fit.structure.curved(fit.estimate.values).sum() > MOST_CURVES
        and fit.residuals.patterned
    )


def _without_imitations(found: Sequence[Ranking]) -> Sequence[Ranking]:
    """Drop the models whose further states only imitate an input between rows, a fault or a disturbance."""
    best = _leader(found)
    if is_overfitted(best):
        return found
    left = best.residuals
    disturbed = best.structure.inputs and left.ample and left.large.any() and not left.patterned
    moves = (*INPUT_MOVES, rig_faults, *([coloured_noise] if disturbed else ()))
    for simpler in sorted((own[0] for own in found), key=_order):
        if _order(simpler) < _order(best) and _after(simpler, moves).score < best.score + MARGIN / 2 < simpler.score:
            return [own for own in found if _order(own[0]) <= _order(simpler)]
    return found


def _best(candidates: Iterable[Candidate]) -> Candidate:
    return min(candidates, key=by_score)


def _leader(rankings: Iterable[Ranking]) -> Candidate:
    return _best(own[0] for own in rankings)


def _order(fit: Candidate) -> int:
    return len(fit.structure.states)


def _after(fit: Candidate, moves: Sequence[Move]) -> Candidate:
    """The best fit that some moves lead to."""
    return search([Candidate.chosen(fit.estimate)], moves)[0]


def _follows_inputs(fit: Candidate, simpler: Candidate) -> bool:
    """Whether further states could be the plant's. Those that model a disturbance simulate worse in open loop."""
    if fit.residuals.acceptable or not np.ptp(of_runs(fit).series.controls, axis=0).any():
        return True
    runs = (of_runs(each).shoot(each.estimate.values) for each in (fit, simpler))
    own, other = (np.inf if each is None else each.path_deviance() for each in runs)
    return bool(own < other + REACH * of_runs(fit).count)


def _is_clean(fit: Candidate) -> bool:
    """Whether its residuals are small and uncorrelated."""
    return fit.residuals.acceptable and not fit.residuals.patterned


def _is_simple(fit: Candidate) -> bool:
    """Whether a fit leaves only the sensors' noise, with hardly any nonlinear terms."""
    return _is_clean(fit) and fit.structure.curved(fit.estimate.values).sum() <= FEW_CURVES
