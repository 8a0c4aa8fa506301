"""Tell a changed system from a spoilt run, and both from equations that fall short.

A run that contradicts a settled model decides nothing. It is held in doubt until settings have been repeated. If old
settings now give another result, the system has changed. If the surprising settings now agree with the model, the run
was spoilt. If both results stand, the model is at fault, and must be fitted to them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

from scipy.special import chdtri

from activesindy.campaign.events import StoredGrouping
from activesindy.campaign.subsets import Ids, Subsets
from activesindy.inference.model import Model

DOUBTED = 0.02
"""Runs that agree with the others less than this keep the verdict open."""
CONTRADICTING = 1e-4
"""The p-value below which runs may be called spoilt or changed, if a repeat supports that."""
NOISIEST = 9.0
"""The largest χ² per degree of freedom that passes for noise: three times the usual size."""
LOOK_BACK = 6
"""Over how many runs a small change can build up and still be traced to its start."""
MOST_DOUBTFUL = 8
"""With so many runs in doubt, no more are repeated."""


@dataclass(frozen=True)
class Grouping:
    """Which runs belong together, by id.

    Attributes:
        regimes: The runs of each regime, the current one last. An excluded run keeps its place.
        doubtful: The latest runs, if it is still unclear where they belong.
        aside: Spoilt runs, and recordings that contradict the experiments. They are in no regime.
        upheld: Surprising runs that their repeats bore out. They are not doubted again.
        watching: Whether the current regime has had a settled model, against which to score new runs.
    """

    regimes: tuple[Ids, ...] = ((),)
    doubtful: Ids = ()
    aside: Ids = ()
    upheld: Ids = ()
    watching: bool = False

    @classmethod
    def from_json(cls, stored: StoredGrouping) -> Self:
        ids = tuple(stored["doubtful"]), tuple(stored["aside"]), tuple(stored.get("upheld", ()))
        return cls(tuple(map(tuple, stored["regimes"])), *ids, stored["watching"])

    def to_json(self) -> StoredGrouping:
        return {
            "regimes": self.regimes,
            "doubtful": self.doubtful,
            "aside": self.aside,
            "upheld": self.upheld,
            "watching": self.watching,
        }

    @property
    def current(self) -> Ids:
        return self.regimes[-1]

    def admitting(self, ids: Sequence[int], rejected: Sequence[int] = ()) -> Self:
        """With `ids` in the current regime and none in doubt, but for the `rejected` ones, which are set aside."""
        current = (*self.current, *(id for id in ids if id not in rejected))
        aside = (*(id for id in self.aside if id not in ids), *rejected)
        return replace(self, regimes=(*self.regimes[:-1], current), aside=aside, doubtful=())

    def doubting(self, ids: Ids) -> Self:
        """With `ids` in doubt, and out of the current regime."""
        return replace(self, regimes=(*self.regimes[:-1], tuple(k for k in self.current if k not in ids)), doubtful=ids)


def regroup(runs: Subsets, grouping: Grouping) -> Grouping:
    """Place the results that an earlier grouping lacks or doubts, in the order in which they came in."""
    while len(grouping.regimes) > 1 and not runs.present(grouping.current):
        grouping = replace(grouping, regimes=grouping.regimes[:-1], watching=True)
    if not runs.present(grouping.current):
        grouping = Grouping()
    doubted, placed = grouping.doubtful, set(chain(*grouping.regimes))
    grouping = grouping.admitting([id for id, entry in runs.entries.items() if entry.vouched and id not in placed])
    fresh = [id for id in runs.entries if id not in {*chain(*grouping.regimes), *grouping.aside}]
    # A recording may be of any age, so it is no evidence of what the rig does now.
    recordings = [id for id in fresh if runs.entries[id].planned is None]
    trusted, watching = grouping.current, grouping.watching
    grouping = grouping.admitting(recordings, [id for id in recordings if watching and _is_foreign(runs, trusted, id)])
    experiments = tuple(id for id in fresh if id not in recordings)
    for place, id in enumerate(experiments):
        if not watching and grouping.current and (place or recordings):
            trusted, watching = grouping.current, _is_settled(runs, grouping.current)
        if watching and (id in doubted or _is_surprising(runs, trusted, id)):
            grouping = Doubt(runs, replace(grouping.doubting(experiments[place:]), watching=True)).resolved()
            break
        grouping = grouping.admitting([id])
    if grouping.doubtful:
        return grouping
    grouping = replace(grouping, watching=grouping.watching or _is_settled(runs, grouping.current))
    suspects = _since_a_change(runs, grouping) if grouping.watching else _odd_one_out(runs, grouping)
    return Doubt(runs, replace(grouping.doubting(suspects), watching=True)).resolved() if suspects else grouping


@dataclass(frozen=True, eq=False)
class Doubt:
    """Weighs the doubtful runs of a grouping against the trusted ones, which are those of its current regime."""

    runs: Subsets
    grouping: Grouping

    def resolved(self) -> Grouping:
        """Admit the runs, start a regime with them, set some aside, or leave them in doubt."""
        grouping, doubtful = self.grouping, self.grouping.doubtful
        if self.agreement(doubtful) >= DOUBTED:
            return grouping.admitting(doubtful)
        since, support = self._change
        # The reference has errors of its own, the larger the fewer runs it rests on.
        if support > 1 + 1 / max(len(grouping.current), 1) and self.agreement(since) < CONTRADICTING:
            return self._changed(doubtful[: -len(since)], since)
        spoilt = [id for id in self._contradicting if any(map(self._is_as_expected, self._repeats_of([id])))]
        if spoilt and self.agreement(tuple(id for id in doubtful if id not in spoilt)) >= DOUBTED:
            return grouping.admitting(doubtful, spoilt)
        # A fit that hides the disagreement in its coefficients would pass for settled, so then the doubt must stay.
        if self.wanted or self.blends(doubtful):
            return grouping
        return replace(grouping.admitting(doubtful), upheld=grouping.upheld + doubtful, watching=False)

    @cached_property
    def wanted(self) -> Ids:
        """The experiments whose repeats would decide, the most telling first."""
        doubtful, entries = self.grouping.doubtful, self.runs.entries
        if len(doubtful) >= MOST_DOUBTFUL:
            return ()
        again = tuple(id for id in self._contradicting if entries[id].repeats is None and not self._repeats_of([id]))
        # A change that hides in the noise of one run may take several repeats to show.
        slight = self._least_p_value(doubtful) >= CONTRADICTING or self.blends(doubtful) or self._change[1] > 1
        if self._repeats_of(self.grouping.current) and not slight:
            return again
        old = [id for id in self.runs.present(self.grouping.current) if entries[id].planned][-LOOK_BACK:]
        if not old or (own := self.own_model(doubtful)) is None:
            return (*again, *old[-1:])
        control = min(old, key=lambda id: self._preference(own, id))
        return (*again, control) if self._repeats_of(self.grouping.current) else (control, *again)

    @cached_property
    def reference(self) -> Model:
        return self.runs.reference(self.grouping.current)

    def blends(self, ids: Ids) -> bool:
        """Whether the trusted terms still explain the trusted runs together with these."""
        joint = self.runs.attempt(self.grouping.current + ids) if self._explains(self.reference, ids) else None
        if joint is None or joint.model.verdict == "inadequate" or not joint.solutions[0].residuals.acceptable:
            return False
        return same_terms(joint.model, self.reference)

    def agreement(self, ids: Ids) -> float:
        """The p-value of some runs, if they obey the equations of the trusted ones."""
        if not ids:
            return 1.0
        trusted, surprise = self.grouping.current, len(ids) * self._least_p_value(ids)
        if self.blends(ids):
            return self.runs.change(trusted, ids)
        if surprise < CONTRADICTING or not self.runs.attempt(trusted + ids):
            return surprise
        return min(surprise, self.runs.change(trusted, ids))

    def own_model(self, ids: Ids) -> Model | None:
        """That of some runs alone, if it explains each of them."""
        own = self.runs.attempt(ids)
        return own.model if own and self._explains(own.model, ids) else None

    @cached_property
    def _contradicting(self) -> Ids:
        suspects = (id for id in self.grouping.doubtful if _is_surprising(self.runs, self.grouping.current, id))
        return tuple(id for id in suspects if self.agreement((id,)) < CONTRADICTING)

    @cached_property
    def _change(self) -> tuple[Ids, float]:
        """The latest runs for which other equations hold, and the support for those where the old ones were seen to.

        The support is the χ² by which repeats of old settings prefer them, over the most that chance would give.
        """
        doubtful, controls = self.grouping.doubtful, self._repeats_of(self.grouping.current)
        for since in (doubtful[first:] for first in range(len(doubtful) - 1) if set(controls) & set(doubtful[first:])):
            if (own := self.own_model(since)) and self._preference(own, since[0]) > 0:
                break
        else:
            return (), 0.0
        repeats = [id for id in controls if id in since]
        originals = {original for id in repeats if (original := self.runs.entries[id].repeats) in self.runs.entries}
        then, now = (sum(self._preference(own, id) for id in ids) for ids in (originals, repeats))
        return since, now / chdtri(max(len(own.posterior.labels), 1), DOUBTED) if then < 0 else 0.0

    def _is_as_expected(self, id: int) -> bool:
        return not _is_surprising(self.runs, self.grouping.current, id) and self.agreement((id,)) >= DOUBTED

    def _changed(self, before: Ids, since: Ids) -> Grouping:
        grouping = self.grouping.admitting(before, [id for id in before if id in self._contradicting])
        (*earlier, old), own = grouping.regimes, self.runs.fit(since).model
        # The change may have passed unnoticed at first.
        while len(old) > 1 and old[-1] in self.runs.entries and self._preference(own, old[-1]) > 0:
            old, since = old[:-1], (old[-1], *since)
        return Grouping((*earlier, old, since), aside=grouping.aside)

    def _repeats_of(self, ids: Sequence[int]) -> Ids:
        return tuple(id for id in self.grouping.doubtful if self.runs.entries[id].repeats in ids)

    def _least_p_value(self, ids: Ids) -> float:
        return min(self.runs.score(self.reference, self.reference, id).p_value for id in ids)

    def _explains(self, model: Model, ids: Ids) -> bool:
        return all(self.runs.score(model, self.reference, id).ratio < NOISIEST for id in ids)

    def _preference(self, own: Model, id: int) -> float:
        """The χ² by which a run prefers a model to the reference. A noisy run counts for less."""
        old, new = (self.runs.score(model, self.reference, id) for model in (self.reference, own))
        return (old.chi2 - new.chi2) / max(1.0, min(old.ratio, new.ratio))


def same_terms(one: Model, other: Model) -> bool:
    """Whether two models differ at most in their coefficients."""
    return one.posterior.has_terms_of(other.posterior)


def _is_settled(runs: Subsets, ids: Ids) -> bool:
    return (fit := runs.attempt(ids)) is not None and fit.model.verdict == "settled"


def _is_surprising(runs: Subsets, trusted: Ids, id: int) -> bool:
    reference = runs.reference(trusted)
    return runs.score(reference, reference, id).p_value < DOUBTED


def _is_foreign(runs: Subsets, trusted: Ids, id: int) -> bool:
    """Whether a recording contradicts the trusted runs, and no further terms reconcile them."""
    if not _is_surprising(runs, trusted, id):
        return False
    doubt = Doubt(runs, Grouping((trusted,)))
    return doubt.agreement((id,)) < CONTRADICTING and (doubt.blends((id,)) or not _is_settled(runs, (*trusted, id)))


def _doubtable(runs: Subsets, grouping: Grouping) -> Ids:
    """The experiments of the current regime since the last that is beyond doubt."""
    ids: Ids = ()
    for entry in (runs.entries[id] for id in grouping.current if id in runs.entries):
        ids = () if entry.vouched or entry.id in grouping.upheld else (*ids, entry.id) if entry.planned else ids
    return ids


def _since_a_change(runs: Subsets, grouping: Grouping) -> Ids:
    """The runs after the likeliest change that was too small to show in one of them, if there is one."""
    recent, current = _doubtable(runs, grouping)[-LOOK_BACK:], grouping.current
    cuts = [(tuple(id for id in current if id not in recent[k:]), recent[k:]) for k in range(len(recent))]
    tests = [(runs.change(before, since), before, since) for before, since in cuts if runs.present(before)]
    p_value, before, since = min(tests, default=(1.0, (), ()))
    return since if p_value < DOUBTED and runs.attempt(before) else ()


def _odd_one_out(runs: Subsets, grouping: Grouping) -> Ids:
    """The run without which the first few would settle, if there is one."""
    ids, fit = _doubtable(runs, grouping), runs.attempt(grouping.current)
    if grouping.upheld or not 3 <= len(ids) <= LOOK_BACK or fit is None or fit.solutions[0].residuals.acceptable:
        return ()
    worst = max(ids, key=lambda id: runs.score(fit.model, fit.model, id).ratio)
    return (worst,) if _is_settled(runs, tuple(id for id in grouping.current if id != worst)) else ()
