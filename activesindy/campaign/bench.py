"""Fit and score any subset of a campaign's results, in order to decide which belong together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter

import numpy as np

from activesindy.campaign import regimes
from activesindy.campaign.problem import Problem
from activesindy.campaign.record import Entry
from activesindy.campaign.regimes import Grouping, Ids, Inquiry
from activesindy.inference.infer import Fit
from activesindy.inference.model import Model
from activesindy.likelihood.surprise import Surprise

FIT_ERRORS = (ValueError, ArithmeticError)
MOST_CUTS = 6
"""At how many places the runs behind a first settled model are cut in two and compared."""


@dataclass(eq=False)
class Bench:
    """Fits any subset of the results, each once and all from the same warm start."""

    problem: Problem
    entries: Mapping[int, Entry]
    seed: int
    start: Model | None
    _fits: dict[Ids, Fit] = field(default_factory=dict)

    def present(self, ids: Ids) -> Ids:
        """Those of `ids` that are not excluded, with the experiments before the recordings as acquisitions expect."""
        return tuple(sorted(self.entries.keys() & ids, key=lambda id: (self.entries[id].planned is None, id)))

    def fit(self, ids: Ids) -> Fit:
        if (ids := self.present(ids)) not in self._fits:
            rng = np.random.default_rng([self.seed, 0, len(ids)])
            self._fits[ids] = self.problem.fit([self.entries[id] for id in ids], rng, self.start)
        return self._fits[ids]

    def model(self, ids: Ids) -> Model | None:
        try:
            return self.fit(ids).model
        except FIT_ERRORS:
            return None

    def regroup(self, grouping: Grouping, fitted: Ids) -> Grouping:
        """Place the results that are new since the warm start, which was fitted on `fitted`."""
        while len(grouping.regimes) > 1 and not self.present(grouping.regimes[-1]):
            grouping = replace(grouping, regimes=grouping.regimes[:-1], watching=True)
        placed = grouping.regimes
        vouched = [id for id, entry in self.entries.items() if entry.vouched and not any(id in ids for ids in placed)]
        grouping = grouping.admitting(vouched)
        if not self.present(grouping.regimes[-1]):
            grouping = Grouping().admitting(vouched)
        if not grouping.watching:
            grouping = self._until_settled(grouping)
            if grouping.unplaced(list(self.entries)) == grouping.doubtful:
                return grouping

        fresh, trusted = grouping.unplaced(list(self.entries)), self.present(grouping.regimes[-1])
        inquiry = self._inquiry(grouping, trusted, self.start if trusted == fitted else None)
        # A better model may explain a run that an earlier one could not.
        cleared = [id for id in self.present(grouping.aside) if not inquiry.is_suspicious(id)]
        # A recording may be of any age, so it is no evidence of what the rig does now.
        recordings = [id for id in fresh if self.entries[id].planned is None]
        grouping = grouping.admitting(cleared + recordings, list(filter(inquiry.conflicts, recordings)))
        return replace(inquiry, grouping=grouping).review(grouping.unplaced(fresh))

    def look_back(self, grouping: Grouping, past: Sequence[tuple[Ids, Model]]) -> Grouping:
        """Look for a change that was too small to show in one run, given recent beliefs and the runs behind them."""
        current = self.present(grouping.regimes[-1])
        suspects = []
        for runs, belief in past if grouping.watching and not grouping.doubtful else ():
            since = tuple(id for id in self.entries if id in current and id not in runs)
            if set(runs) < set(current) and all(map(self._is_testable, since)):
                suspects.append((regimes.drift(belief, self.fit(current).model), runs, belief, since))
        if not suspects or (worst := max(suspects, key=itemgetter(0)))[0] < regimes.DRIFTING:
            return grouping
        _, runs, belief, since = worst
        return self._inquiry(grouping.without(since), runs, belief).decide(since)

    def guide(self, grouping: Grouping) -> Ids:
        """The doubtful runs, if they could be the start of a new regime: the next experiment should then probe it."""
        own = self.model(grouping.doubtful) if grouping.doubtful and not grouping.blended else None
        if own is None:
            return ()
        trial = _Trial(self, self.fit(grouping.regimes[-1]).model)
        plausible = all(trial.misfit(own, id).p_value > regimes.UNCLEAR for id in grouping.doubtful)
        return self.present(grouping.doubtful) if plausible else ()

    def _until_settled(self, grouping: Grouping) -> Grouping:
        """Admit new results in their order until a model settles, so that a batch is watched as single runs are."""
        fresh = grouping.unplaced(list(self.entries))
        recordings = [id for id in fresh if self.entries[id].planned is None]
        for ids in filter(None, [recordings, *([id] for id in fresh if id not in recordings)]):
            grouping = grouping.admitting(ids)
            if self._is_settled(grouping):
                break
        return self._vetted(replace(grouping, watching=True)) if self._is_settled(grouping) else grouping

    def _is_settled(self, grouping: Grouping) -> bool:
        model = self.model(grouping.regimes[-1])
        return model is not None and model.verdict == "settled"

    def _vetted(self, grouping: Grouping) -> Grouping:
        """Look for a change among the runs behind a first settled model, which nothing has compared so far."""
        current = self.present(grouping.regimes[-1])
        order = tuple(id for id in self.entries if id in current and self._is_testable(id))
        suspects = []
        for cut in range(0, len(order), len(order) // MOST_CUTS + 1):
            since = order[cut:]
            before = tuple(id for id in current if id not in since)
            if before and self.model(before) and self.model(since):
                inquiry = self._inquiry(grouping.without(since), before)
                suspects.append((inquiry.agreement(since), inquiry, since))
        if not suspects or (worst := min(suspects, key=itemgetter(0)))[0] >= regimes.UNCLEAR:
            return grouping
        _, inquiry, since = worst
        return inquiry.decide(since)

    def _is_testable(self, id: int) -> bool:
        return self.entries[id].planned is not None and not self.entries[id].vouched

    def _inquiry(self, grouping: Grouping, trusted: Ids, belief: Model | None = None) -> Inquiry:
        yardstick = belief or self.fit(trusted).model
        return Inquiry(grouping, trusted, yardstick, _Trial(self, yardstick))


@dataclass(frozen=True, eq=False)
class _Trial:
    """A bench that scores runs by the noise of one fit."""

    bench: Bench
    yardstick: Model
    _misfits: dict[tuple[Model, int], Surprise] = field(default_factory=dict)

    def model(self, ids: Ids) -> Model | None:
        return self.bench.model(ids)

    def misfit(self, model: Model, id: int) -> Surprise:
        if (model, id) not in self._misfits:
            self._misfits[model, id] = self.bench.problem.score(model, self.yardstick, self.bench.entries[id])
        return self._misfits[model, id]
