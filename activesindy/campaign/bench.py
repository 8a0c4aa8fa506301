"""Fit and score any subset of a campaign's results, in order to decide which belong together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter

import numpy as np

from activesindy.campaign import regimes
from activesindy.campaign.ledger import Entry
from activesindy.campaign.odes import Belief
from activesindy.campaign.regimes import Grouping, Ids, Inquiry
from activesindy.campaign.study import Study
from activesindy.discovery.fitting import Fit
from activesindy.discovery.model import Model
from activesindy.discovery.prediction import Surprise

FIT_ERRORS = (ValueError, ArithmeticError)


@dataclass(eq=False)
class Bench:
    """Fits any subset of the results, each once and all from the same warm start."""

    study: Study
    entries: Mapping[int, Entry]
    seed: int
    start: Belief | None
    _yardstick: Belief | Fit | None = None
    _fits: dict[Ids, Fit] = field(default_factory=dict)
    _misfits: dict[tuple[Model, int], Surprise] = field(default_factory=dict)

    def present(self, ids: Ids) -> Ids:
        """Those of `ids` that are not excluded, with the experiments before the recordings as acquisitions expect."""
        return tuple(sorted(self.entries.keys() & ids, key=lambda id: (self.entries[id].planned is None, id)))

    def fit(self, ids: Ids) -> Fit:
        if (ids := self.present(ids)) not in self._fits:
            rng = np.random.default_rng([self.seed, 0, len(ids)])
            self._fits[ids] = self.study.fit([self.entries[id] for id in ids], rng, self.start)
        return self._fits[ids]

    def model(self, ids: Ids) -> Model | None:
        try:
            return self.fit(ids).model
        except FIT_ERRORS:
            return None

    def misfit(self, model: Model, id: int) -> Surprise:
        assert self._yardstick is not None
        if (model, id) not in self._misfits:
            self._misfits[model, id] = self.study.score(model, self._yardstick, self.entries[id])
        return self._misfits[model, id]

    def regroup(self, grouping: Grouping, fitted: Ids) -> Grouping:
        """Place the results that are new since the warm start, which was fitted on `fitted`."""
        while len(grouping.regimes) > 1 and not self.present(grouping.regimes[-1]):
            grouping = replace(grouping, regimes=grouping.regimes[:-1], watching=True)
        placed = grouping.regimes
        vouched = [id for id, entry in self.entries.items() if entry.vouched and not any(id in ids for ids in placed)]
        grouping = grouping.admitting(vouched)
        fresh, trusted = grouping.unplaced(list(self.entries)), self.present(grouping.regimes[-1])
        if not trusted:
            return Grouping().admitting(list(self.entries))
        if not grouping.watching:
            return grouping.admitting(fresh)

        self._yardstick = self.start if self.start and trusted == fitted else self.fit(trusted)
        reference = self._yardstick.model
        # A better model may explain a run that an earlier one could not.
        cleared = [id for id in self.present(grouping.aside) if self.misfit(reference, id).p_value > regimes.SUSPICIOUS]
        # A recording may be of any age, so it is no evidence of what the rig does now.
        recordings = [id for id in fresh if self.entries[id].planned is None]
        alien = [id for id in recordings if Inquiry(grouping, trusted, reference, self).conflicts(id)]
        grouping = grouping.admitting(cleared + recordings, alien)
        return Inquiry(grouping, trusted, reference, self).review(grouping.unplaced(fresh))

    def look_back(self, grouping: Grouping, past: Sequence[tuple[Ids, Belief]]) -> Grouping:
        """Look for a change that was too small to show in one run, given recent beliefs and the runs behind them."""
        current = self.present(grouping.regimes[-1])
        suspects = []
        for runs, belief in past if grouping.watching and not grouping.doubtful else ():
            since = tuple(id for id in self.entries if id in current and id not in runs)
            if set(runs) < set(current) and all(
                self.entries[id].planned and not self.entries[id].vouched for id in since
            ):
                suspects.append((regimes.drift(belief.model, self.fit(current).model), runs, belief, since))
        if not suspects or (worst := max(suspects, key=itemgetter(0)))[0] < regimes.DRIFTING:
            return grouping
        _, runs, self._yardstick, since = worst
        self._misfits.clear()
        return Inquiry(grouping.without(since), runs, self._yardstick.model, self).decide(since)

    def guide(self, grouping: Grouping) -> Ids:
        """The doubtful runs, if they could be the start of a new regime: the next experiment should then probe it."""
        own = self.model(grouping.doubtful) if grouping.doubtful and not grouping.blended else None
        plausible = own and all(self.misfit(own, id).p_value > regimes.UNCLEAR for id in grouping.doubtful)
        return self.present(grouping.doubtful) if plausible else ()
