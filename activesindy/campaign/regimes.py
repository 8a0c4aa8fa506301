"""Tell a changed system from an outlier run, and both from equations that fall short.

The posterior over labellings of the runs decides. Until its odds are decisive the runs in question stay in doubt, and
the campaign repeats the settings on which the leading labellings disagree most.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

from activesindy.campaign.events import StoredGrouping
from activesindy.campaign.labellings import Labelling, weigh
from activesindy.campaign.subsets import SURPRISING, Ids, Subsets
from activesindy.campaign.summaries import Summary
from activesindy.inference.model import Model

DECISIVE = 0.99
"""The probability at which a change starts a regime."""
OUTLYING = 0.95
"""The probability at which an outlier is set aside. A mistake costs only one run."""
DOUBTED = 0.02
"""The probability at which a change or an outlier keeps the verdict open."""
LOOK_BACK = 6
"""Over how many runs a small change can build up and still be traced to its start."""
MOST_ROUNDS = 8
"""A doubt that goes back so many rounds gets no more repeats."""


@dataclass(frozen=True)
class Grouping:
    """Which runs belong together, by id.

    Attributes:
        regimes: The runs of each regime, the current one last. An excluded run keeps its place.
        doubtful: The runs of which it is still unclear where they belong.
        aside: Outlier runs, and recordings that contradict the experiments. They are in no regime.
        upheld: Surprising runs that their repeats bore out.
        watching: Whether the current regime has had a settled model, against which to score new runs.
        wanted: The experiments whose repeats would end the doubt, the most telling first. It is not stored.
        provisional: Whether the doubtful runs are near enough to the others to be fitted meanwhile. It is not stored.
    """

    regimes: tuple[Ids, ...] = ((),)
    doubtful: Ids = ()
    aside: Ids = ()
    upheld: Ids = ()
    watching: bool = False
    wanted: Ids = ()
    provisional: bool = False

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

    def in_order(self, runs: Subsets) -> Self:
        """With the current regime in the order in which its results came in."""
        current = sorted(self.current, key=lambda id: runs.record.entries[id].arrival)
        return replace(self, regimes=(*self.regimes[:-1], tuple(current)))

    def without(self, ids: Sequence[int]) -> Self:
        """With `ids` out of the current regime."""
        return replace(self, regimes=(*self.regimes[:-1], tuple(id for id in self.current if id not in ids)))


def regroup(runs: Subsets, grouping: Grouping) -> Grouping:
    """Place the results that an earlier grouping lacks or doubts, in the order in which they came in."""
    if not runs.entries:
        return Grouping()
    while len(grouping.regimes) > 1 and not runs.present(grouping.current):
        grouping = replace(grouping, regimes=grouping.regimes[:-1], watching=True)
    if not runs.present(grouping.current):
        grouping = Grouping()
    grouping = replace(grouping, watching=grouping.watching or runs.was_settled(grouping.current))
    placed = set(chain(*grouping.regimes))
    grouping = grouping.admitting([id for id, entry in runs.entries.items() if entry.vouched and id not in placed])
    fresh = [id for id in runs.entries if id not in {*chain(*grouping.regimes), *grouping.aside}]
    # A recording may be of any age, so it is no evidence of what the rig does now.
    recordings = [id for id in fresh if runs.entries[id].planned is None]
    trusted, watching = grouping.current, grouping.watching
    grouping = grouping.admitting(recordings, [id for id in recordings if watching and _is_foreign(runs, trusted, id)])
    experiments = [id for id in fresh if id not in recordings]
    # The first part of a batch may settle, and then the rest is judged by that.
    for place in range(not recordings, len(experiments)):
        if not watching:
            watching = _can_judge(runs, trusted := grouping.current + tuple(experiments[:place]))
    grouping = grouping.admitting(experiments).in_order(runs)
    recent = _recent(runs, grouping, experiments)
    if not watching and not runs.is_settled(grouping.current):
        watching = bool(trusted := _settled_without_one(runs, grouping, recent))

    watching = watching and not _lacked_terms(runs, trusted, grouping.current)
    # A fit of all the runs would hide a large surprise in its noise or its terms, so that is weighed first.
    if watching and (suspects := runs.surprising(trusted, [id for id in recent if id not in trusted])):
        judged = _judged(runs, grouping, runs.summaries(trusted, grouping.current), recent, suspects)
        if judged.wanted or len(judged.regimes) > len(grouping.regimes):
            return judged
        grouping = judged.admitting(judged.doubtful).in_order(runs)
    if not (grouping.watching or _can_judge(runs, grouping.current)):
        return grouping
    return _judged(runs, grouping, runs.fitted_summaries(grouping.current), recent, ())


def _judged(
    runs: Subsets, grouping: Grouping, summaries: Mapping[int, Summary], recent: Sequence[int], suspects: Ids
) -> Grouping:
    """Weigh the runs of the current regime, and then start another, hold some in doubt, or set outliers aside."""
    settings = runs.settings(grouping.current)
    order, recent = list(settings), [id for id in recent if id in settings]
    posterior = weigh(summaries, settings, recent, suspects)
    change = sum(chance for each, chance in posterior.items() if each.changed)
    outlier = {id: sum(chance for each, chance in posterior.items() if id in each.outliers) for id in recent}
    best = max(posterior, key=lambda each: posterior[each] * bool(each.changed)) if change >= DOUBTED else Labelling()
    start = min(map(order.index, best.changed), default=len(order))
    if change >= DECISIVE:
        aside = [id for id in order[:start] if id in best.outliers]
        past = grouping.without([*aside, *order[start:]])
        return regroup(runs, Grouping((*past.regimes, tuple(order[start:])), aside=(*past.aside, *aside)))

    # Once a run has been repeated, more repeats say little about whether it is an outlier.
    tries = Counter(settings.values())
    doubtful = [id for id in order if id in best.changed or outlier.get(id, 0) >= DOUBTED]
    if best.changed or any(tries[settings[id]] == 1 for id in doubtful):
        # The chance that a repeat would give another result. Of the old runs, the one least like the new tells most.
        differs = {id: outlier[id] for id in doubtful if outlier[id] >= 1 - DECISIVE}
        if best.changed and (old := [id for id in order[:start] if runs.entries[id].planned and id not in doubtful]):
            differs[max(old, key=lambda id: sum(summaries[id].distance(summaries[k]) for k in best.changed))] = change
        wanted = sorted(differs, key=lambda id: (tries[settings[id]], abs(differs[id] - 0.5)))
        rounds = len({runs.entries[id].stage for id in order[order.index(doubtful[0]) :]})
        doubting = replace(grouping.without(doubtful), doubtful=tuple(doubtful), watching=True)
        return replace(doubting, wanted=tuple(wanted) * (rounds < MOST_ROUNDS), provisional=not suspects)

    aside = [id for id in doubtful if outlier[id] >= OUTLYING]
    surprises = Counter(settings[id] for id in suspects if id not in doubtful)
    upheld = [id for id in suspects if surprises[settings[id]] > 1 and id not in grouping.upheld]
    grouping = grouping.without(aside).admitting((), aside)
    return replace(grouping, upheld=(*grouping.upheld, *upheld), watching=not upheld)


def same_terms(one: Model, other: Model) -> bool:
    """Whether two models differ at most in their coefficients."""
    return one.posterior.has_terms_of(other.posterior)


def _can_judge(runs: Subsets, ids: Ids) -> bool:
    """Whether later runs are tested against the fit of these, though it may be untested in parts of the space.

    The fit of a network is not used in that way, since a start in such a part often shows a new reaction.
    """
    return runs.is_settled(ids) and not runs.fit(ids).model.structure.rules


def _is_foreign(runs: Subsets, trusted: Ids, id: int) -> bool:
    """Whether a recording deviates from the trusted runs, and no further terms reconcile them."""
    if not runs.surprising(trusted, [id]):
        return False
    ids = (*trusted, id)
    # It has no repeat, so a missing term takes half of the probability that it deviates.
    posterior = weigh(runs.summaries(trusted, ids), {id: id} | runs.settings(trusted), [id], [id])
    if 2 * posterior[Labelling(outliers=frozenset([id]))] < DECISIVE:
        return False
    return not runs.is_settled(ids) or same_terms(runs.fit(ids).model, runs.reference(trusted))


def _lacked_terms(runs: Subsets, trusted: Ids, ids: Ids) -> bool:
    """Whether the trusted runs settle no model, and other terms than theirs explain all the runs.

    No term can hide a change once one of the trusted runs has been repeated.
    """
    repeated = any(first in trusted for id, first in runs.settings(ids).items() if id not in trusted)
    if not repeated or runs.is_settled(trusted):
        return False
    fit, reference = runs.attempt(ids), runs.reference(trusted)
    if fit is None or same_terms(fit.model, reference) or not fit.solutions[0].residuals.acceptable:
        return False
    return all(runs.score(fit.model, reference, id).p_value > SURPRISING / len(ids) for id in runs.present(ids))


def _recent(runs: Subsets, grouping: Grouping, unplaced: Sequence[int]) -> list[int]:
    """The experiments that may be relabelled: the unplaced ones, and the latest since one that the user vouched for."""
    ids: list[int] = []
    for entry in (runs.entries[id] for id in grouping.current if id in runs.entries and id not in unplaced):
        ids = [] if entry.vouched else [*ids, entry.id] if entry.planned else ids
    return [id for id in grouping.current if id in ids[-LOOK_BACK:] or id in unplaced]


def _settled_without_one(runs: Subsets, grouping: Grouping, recent: Sequence[int]) -> Ids:
    """The first few runs without the one that fits worst, if only that keeps them from settling."""
    fit = runs.attempt(grouping.current)
    if grouping.upheld or not 3 <= len(recent) <= LOOK_BACK or fit is None or fit.solutions[0].residuals.acceptable:
        return ()
    if fit.model.structure.rules:
        return ()  # The run that a network fits worst is, as a rule, the only one that shows some reaction.
    others = grouping.without([max(recent, key=lambda id: runs.score(fit.model, fit.model, id).ratio)]).current
    return others if runs.is_settled(others) else ()
