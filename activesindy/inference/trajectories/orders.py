"""The search over hidden states. Linear models propose orders, and each is searched and scored like any structure."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from weakref import WeakKeyDictionary

import numpy as np

from activesindy.data.findings import Code
from activesindy.equations.chains import MOST_HIDDEN, Chains, lengths_of
from activesindy.equations.structure import Structure
from activesindy.inference.forms.growth import new_shapes
from activesindy.inference.optimiser import optimise
from activesindy.inference.posterior import CLOSE
from activesindy.inference.search import MARGIN, Candidate, Edit, Move, by_score, choose_terms, search
from activesindy.inference.selection import WINDOW
from activesindy.inference.trajectories.chain_starts import Lags, dead_times_of, started, with_lags
from activesindy.inference.trajectories.dead_times import curved_inputs, late_curves, longest, other_pasts
from activesindy.inference.trajectories.disturbances import coloured_noise
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.inference.trajectories.excuses import additions
from activesindy.inference.trajectories.linear_models import LinearModel, Regressions
from activesindy.inference.trajectories.noise_moves import noisy_inputs, rig_faults
from activesindy.likelihood.trajectories.inputs import staircases
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood

REACH = 0.25
"""A model that trails by more than this for each reading would not catch up with other terms or shapes."""
MOST_IMITATED = 0.4
"""An order is tried unless higher ones gain more than this share of what all hidden states do."""
FEW_CURVES = 1
"""A model with no more nonlinear terms than this would not be simpler in other coordinates."""
MOST_CURVES = 5
LEAST_ROWS = 15
"""Shorter runs could begin in hidden states that explain anything."""
READINGS = (other_pasts, curved_inputs, late_curves, noisy_inputs)
"""The moves that read the inputs in another way."""
_LACKING = WeakKeyDictionary[Candidate, bool]()

Finish = Callable[[Sequence[Candidate]], list[Candidate]]
"""From some fits with the same states to the best model that a search reaches, and then its rivals."""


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
    finish: Finish
    trusted: bool = False

    def ranked(self) -> list[Candidate]:
        """The best model, and then its rivals: other forms in its own coordinates, and the best of each other order."""
        first = _best(self.starts)
        # A law of several states, or of none that are driven, can be so far from any polynomial that shapes come first.
        finished = self.finish(self.starts) if len(self.plain.states) > 1 or not self._driven else None
        models = self._proposals(finished[0] if finished else first)
        hoped = min((each.score for each in models), default=np.inf)
        early = finished or _is_clean(first) or first.score < hoped + self._reach
        found = [finished or (self.finish(self.starts) if early else [first])]
        for model in sorted(models, key=lambda each: sum(each.lengths)):
            if is_overfitted(best := _best([own[0] for own in found])):
                break
            slack = self._reach * self._driven * (1 if _is_clean(best) else 2)
            if model.score > best.score + slack or self._is_known(model):
                continue
            if sum(model.lengths) > _order(best) and not _may_lack_state(best):
                continue
            read = _excused(best, READINGS) if best.score - model.score < 4 * self._reach else best
            if read.score < best.score and (_is_clean(read) or read.score < model.score):
                break  # The search is made again once the inputs are read in that way.
            favoured = all(
                model.score < each.score - WINDOW for each in models if sum(each.lengths) < sum(model.lengths)
            )
            own = self._searched(*self._start(model), best, favoured=favoured)
            # With no input to answer, hidden states can imitate any term, so they have to leave nothing.
            found += [own] * (self._driven or _is_clean(own[0]) or not own[0].structure.hidden)
        if not early and first.score < _best([own[0] for own in found]).score + self._reach:
            found[0] = self.finish(self.starts)
        found += self._shortened(found, models)
        found += self._lagged(found)
        found = sorted(self._unexcused(found), key=lambda own: own[0].score)
        others = {lengths_of(own[0].structure): own[0] for own in reversed(found)}
        return [*found[0], *(each for each in others.values() if each is not found[0][0])]

    def _proposals(self, first: Candidate) -> list[LinearModel]:
        """The best linear model of each order that is likely. One of a lower order may only lack a shape."""
        closed = self.trusted or not (self._driven or first.structure.hidden)
        if is_overfitted(first) or (closed and _is_clean(first)):
            return []
        hopeful = self._is_open and (first.structure.hidden or _may_lack_state(first))
        if not (hopeful and (ranked := self._regressions.ranked())):
            return []
        best, orders = ranked[0], {each.lengths: each for each in reversed(ranked)}.values()
        # Where there is hardly any noise, each further state gains much by imitating what is not linear.
        behind = max(self._reach, MOST_IMITATED * (min(orders, key=lambda each: sum(each.lengths)).score - best.score))
        return [
            each
            for each in orders
            if each.score < best.score + (behind if sum(each.lengths) < sum(best.lengths) else WINDOW)
        ]

    def _shortened(self, found: list[list[Candidate]], models: Sequence[LinearModel]) -> Iterator[list[Candidate]]:
        """The fits of the orders that the regressions passed over, below that of a good fit or of a failed proposal."""
        best, tried = _best([own[0] for own in found]), {lengths_of(own[0].structure) for own in found}
        failed = self._driven and models and not (best.structure.hidden or _is_clean(best))
        lengths = min((each.lengths for each in models), key=sum) if failed else lengths_of(best.structure)
        while (failed or _is_clean(best)) and not self.trusted and sum(lengths) > len(lengths) + 1:
            shorter = (tuple(n - (k == sensor) for k, n in enumerate(lengths)) for sensor in range(len(lengths)))
            model = min(chain(*map(self._regressions.with_lengths, filter(all, shorter))), key=by_score)
            if (lengths := model.lengths) not in tried and np.isfinite(model.score):
                yield (own := self._searched(*self._start(model), best, favoured=False))
                best = _best([best, own[0]])

    def _lagged(self, found: list[list[Candidate]]) -> Iterator[list[Candidate]]:
        """The fits in which a lag takes over part of a dead time. The regressions cannot tell those two apart."""
        best, fits = _best([own[0] for own in found]), sorted((own[0] for own in found), key=by_score, reverse=True)
        orders = {_order(each): each for each in fits if 0 <= _order(best) - _order(each) <= 1}
        for _, fit in sorted(orders.items()) if self._is_open and _is_clean(best) else ():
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
        return not late and (self.trusted or _is_simple([first]) or not first.structure.hidden)

    def _start(self, model: LinearModel) -> tuple[Chains, Lags]:
        return self._regressions.chains(model), self._regressions.dead_times(model, self.plain.inputs)

    def _searched(self, chains: Chains, lags: Lags, other: Candidate, *, favoured: bool) -> list[Candidate]:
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
        if is_overfitted(first) or _excused(first, READINGS).score < first.score - self._reach:
            return [first]
        if _is_simple(found := self.finish([first])):
            return found
        plain, lags = self.plain.read_with(first.structure.noise), dead_times_of(first)
        rest = sorted((choose_terms(started(plain, series, *form, lags)) for form in forms), key=by_score)
        # A higher order than the best so far has to show promise before much time goes into it.
        higher = _order(first) > _order(other) and other.score < found[0].score + MARGIN
        for each in rest[: 1 if higher else None]:
            own = self.finish([each]) if each.score < min(first.score, other.score) + self._reach else [each]
            if _is_simple(found := own if own[0].score < found[0].score - MARGIN / 2 else found):
                break
        return found

    def _unexcused(self, found: list[list[Candidate]]) -> list[list[Candidate]]:
        """Without the models whose further states only imitate an input between rows, a fault or a disturbance."""
        best = _best([own[0] for own in found])
        left = best.residuals
        if is_overfitted(best):
            return found
        disturbed = best.structure.inputs and left.ample and left.large.any() and not left.patterned
        excuses = (*READINGS, rig_faults, *([coloured_noise] if disturbed else ()))
        for simpler in sorted((own[0] for own in found), key=_order):
            if (
                _order(simpler) < _order(best)
                and _excused(simpler, excuses).score < best.score + MARGIN / 2 < simpler.score
            ):
                return [own for own in found if _order(own[0]) <= _order(simpler)]
        return found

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


def _best(candidates: Sequence[Candidate]) -> Candidate:
    return min(candidates, key=by_score)


def is_overfitted(fit: Candidate) -> bool:
    """Whether hidden states and many terms still leave a pattern. More of either would only imitate its cause."""
    return (
        bool(fit.structure.hidden)
        and fit.structure.curved(fit.estimate.values).sum() > MOST_CURVES
        and fit.residuals.patterned
    )


def _order(fit: Candidate) -> int:
    return len(fit.structure.states)


def _excused(fit: Candidate, moves: Sequence[Move]) -> Candidate:
    """The best fit that some moves lead to."""
    return search([Candidate.chosen(fit.estimate)], moves)[0]


def _follows_inputs(fit: Candidate, simpler: Candidate) -> bool:
    """Whether further states could be the plant's. Those that only model a disturbance spoil the free runs."""
    if fit.residuals.acceptable or not np.ptp(of_runs(fit).series.controls, axis=0).any():
        return True
    runs = (of_runs(each).shoot(each.estimate.values) for each in (fit, simpler))
    own, other = (np.inf if each is None else each.path_deviance() for each in runs)
    return bool(own < other + REACH * of_runs(fit).count)


def _may_lack_state(fit: Candidate) -> bool:
    """A regression can gain from further states by imitating a nonlinear term. A score test about the fit cannot."""
    if fit not in _LACKING:
        lags = (each for each in additions(fit.estimate) if each.code is Code.MISSING_STATE)
        _LACKING[fit] = not _is_clean(fit) or of_runs(fit).is_forced or any(each.lead < CLOSE for each in lags)
    return _LACKING[fit]


def _is_clean(fit: Candidate) -> bool:
    return fit.residuals.acceptable and not fit.residuals.patterned


def _is_simple(found: Sequence[Candidate]) -> bool:
    """Whether the best of some fits leaves only the sensors' noise, with hardly any nonlinear terms."""
    return _is_clean(found[0]) and found[0].structure.curved(found[0].estimate.values).sum() <= FEW_CURVES
