"""Tell a changed system from a bad run, and both from a model that was merely incomplete.

Once a model has settled, each new run is scored against it. A surprise alone decides nothing. The runs are refitted
together and apart, and only if one set of equations cannot explain them all are the new ones held back, until later
runs show whether the rig is still the old one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Protocol, Self

import numpy as np
from scipy.special import chdtrc

from activesindy.campaign.events import StoredGrouping
from activesindy.data.arrays import Floats
from activesindy.inference.model import Model

Ids = tuple[int, ...]

SUSPICIOUS = 0.05
"""A run with a smaller p-value is worth a refit."""
DRIFTING = 3.0
"""So are runs that together moved a coefficient by more standard errors."""
UNCLEAR = 1e-3
"""Runs that agree with the older ones less than this keep the verdict open."""
CHANGED = 1e-5
"""Several runs that agree with each other, and less than this with the older ones, start a regime."""
CONFLICTING = 1e-7
"""Runs that agree less than this are not fitted with the older ones."""
NOISIEST = 9.0
"""The largest χ² per degree of freedom that passes for noise: three times the usual size."""
TERM_PRICE = 10.0
"""The χ² that a further term must earn, and the margin by which a run prefers one model to another."""
LEAST_CHANGE = 0.02
"""Coefficients that move by a smaller share have not changed, however precise the data."""
MOST_DOUBTFUL = 3


class Misfit(Protocol):
    """How far a run lies from a model."""

    @property
    def chi2(self) -> float: ...
    @property
    def dof(self) -> int: ...
    @property
    def p_value(self) -> float: ...


class Scorer(Protocol):
    """Fits and scores the runs of a campaign by id. Every score assumes the noise of the trusted runs."""

    def model(self, ids: Ids) -> Model | None:
        """The model of some runs, or None if they cannot be fitted."""

    def misfit(self, model: Model, id: int) -> Misfit: ...


@dataclass(frozen=True)
class Grouping:
    """Which runs belong together, by id.

    Attributes:
        regimes: The runs of each regime, the current one last. An excluded run keeps its place.
        doubtful: The latest runs, if it is still unclear where they belong.
        aside: Bad runs, which are in no regime.
        blended: Whether the doubtful runs agree well enough with the current regime to be fitted with it meanwhile.
        watching: Whether the current regime has had a settled model, against which to score new runs.
    """

    regimes: tuple[Ids, ...] = ((),)
    doubtful: Ids = ()
    aside: Ids = ()
    blended: bool = False
    watching: bool = False

    @classmethod
    def from_json(cls, stored: StoredGrouping) -> Self:
        ids = tuple(map(tuple, stored["regimes"])), tuple(stored["doubtful"]), tuple(stored["aside"])
        return cls(*ids, stored["blended"], stored["watching"])

    def to_json(self) -> StoredGrouping:
        return {
            "regimes": self.regimes,
            "doubtful": self.doubtful,
            "aside": self.aside,
            "blended": self.blended,
            "watching": self.watching,
        }

    def unplaced(self, ids: Sequence[int]) -> Ids:
        """Those of `ids` that are in no regime and were not set aside."""
        placed = {*chain(*self.regimes), *self.aside}
        return tuple(id for id in ids if id not in placed)

    def without(self, ids: Ids) -> Self:
        """With `ids` taken out of the current regime."""
        return replace(self, regimes=(*self.regimes[:-1], tuple(id for id in self.regimes[-1] if id not in ids)))

    def admitting(self, ids: Sequence[int], rejected: Sequence[int] = ()) -> Self:
        """With `ids` in the current regime, but for the `rejected` ones, which are set aside."""
        current = (*self.regimes[-1], *(id for id in ids if id not in rejected))
        aside = (*(id for id in self.aside if id not in ids), *rejected)
        return replace(self, regimes=(*self.regimes[:-1], current), aside=aside, doubtful=(), blended=False)


def same_terms(one: Model, other: Model) -> bool:
    """Whether two models differ at most in their coefficients."""
    return one.posterior.has_terms_of(other.posterior)


def drift(before: Model, after: Model) -> float:
    """By how many standard errors the further runs in `after` moved a coefficient. It needs no refit."""
    shift, old, new = _compared(before, after)
    # Each fit estimates the noise anew, so the difference of two close variances means little.
    variance = np.maximum(old.diagonal() - new.diagonal(), old.diagonal() / 4)
    return float(np.max(np.abs(shift) / np.sqrt(variance), initial=0.0))


def _compared(one: Model, other: Model) -> tuple[Floats, Floats, Floats]:
    """How far the fitted parameters moved (k,), and their two covariances (k, k). Empty unless the terms agree."""
    first = one.posterior
    labels = [name for name, place in first.labels.items() if first.errors[place] > 0 and same_terms(one, other)]
    (old, before), (new, after) = first.marginal(labels), other.posterior.marginal(labels)
    return new - old, before, after


@dataclass(frozen=True)
class Inquiry:
    """Decides on doubtful runs, given the `reference` model of the current regime's `trusted` runs."""

    grouping: Grouping
    trusted: Ids
    reference: Model
    trial: Scorer

    def review(self, fresh: Ids) -> Grouping:
        """Place new runs, oldest first."""
        first = next((place for place, id in enumerate(fresh) if self.is_suspicious(id)), len(fresh))
        rest = replace(self, grouping=self.grouping.admitting(fresh[:first]), trusted=self.trusted + fresh[:first])
        return rest.decide(fresh[first:]) if first < len(fresh) else rest.grouping

    def decide(self, doubtful: Ids) -> Grouping:
        """Admit the runs, start a regime with them, set some aside, or leave them in doubt."""
        for first in range(len(doubtful) - 1):
            if self._is_new_regime(doubtful[first:]):
                return self._changed(doubtful[:first], doubtful[first:])

        agreement, joint = self.agreement(doubtful), self.trial.model(self.trusted + doubtful)
        overdue = len(doubtful) >= MOST_DOUBTFUL
        # Each run is also judged alone, or good ones would carry a bad one in with them.
        coherent = self._is_coherent(doubtful) and not self._spoil(doubtful) and not any(map(self.conflicts, doubtful))
        # New terms can mimic a change where only one run has been, so they must hold up in further runs.
        if joint and coherent and agreement >= UNCLEAR and (overdue or same_terms(joint, self.reference)):
            return self.grouping.admitting(doubtful)
        if coherent and agreement >= CONFLICTING:
            waiting = len(doubtful) < 2 * MOST_DOUBTFUL
            return (
                replace(self.grouping, doubtful=doubtful, blended=True)
                if waiting
                else self.grouping.admitting(doubtful)
            )

        bad = self._bad(doubtful)
        if doubtful[-1] not in bad and len(doubtful) > 1 and (overdue or not self._could_be_new(doubtful)):
            return self.grouping.admitting(doubtful, bad)
        if len(bad) < MOST_DOUBTFUL:
            return replace(self.grouping, doubtful=doubtful)
        # Too many to be accidents, yet no equations explain them: the sensors got worse, or the library falls short.
        if agreement >= CONFLICTING or (joint and joint.verdict == "inadequate"):
            return self.grouping.admitting(doubtful)
        return self._changed((), doubtful)

    def conflicts(self, id: int) -> bool:
        """Whether no one set of equations explains both a run and the trusted ones."""
        return self.is_suspicious(id) and (self.agreement((id,)) < CONFLICTING or self._spoil((id,)))

    def is_suspicious(self, id: int) -> bool:
        """Whether a run lies far enough from the reference to be worth a refit."""
        return self.trial.misfit(self.reference, id).p_value < SUSPICIOUS

    def agreement(self, doubtful: Ids) -> float:
        """The p-value of a Chow test: is one model for all the runs as good as one for the old and one for the new?"""
        joint, own = self.trial.model(self.trusted + doubtful), self.trial.model(doubtful)
        if joint is None:
            return 0.0
        if own is None:  # Too scant to be fitted alone, as when a sensor was out.
            return min(self.trial.misfit(self.reference, id).p_value for id in doubtful)
        new, old = (model.posterior.marginal([*own.posterior.labels])[0] for model in (own, self.reference))
        if same_terms(own, self.reference) and np.allclose(new, old, rtol=LEAST_CHANGE, atol=0):
            return 1.0
        apart = self._chi2(self.reference, self.trusted) + self._chi2(own, doubtful)
        gain = (self._chi2(joint, self.trusted + doubtful) - apart) / max(1.0, self._noisiness(own, doubtful))
        terms = max(len(own.posterior.labels), len(self.reference.posterior.labels), 1)
        gain += TERM_PRICE * max(0, len(joint.posterior.labels) - terms)
        if not np.isfinite(gain):
            return 0.0
        # Most changes are of one coefficient, and a test for just that sees smaller ones.
        single = min(gain, _largest_single_change(self.reference, own))
        return float(min(chdtrc(terms, max(gain, 0.0)), terms * chdtrc(1, max(single, 0.0))))

    def _is_coherent(self, ids: Ids) -> bool:
        """Whether some equations explain each of these runs."""
        own = self.trial.model(ids)
        return own is not None and all(self._noisiness(own, (id,)) < NOISIEST for id in ids)

    def _spoil(self, ids: Ids) -> bool:
        """Whether these runs bend the joint fit to other terms, and even those do not explain them."""
        joint = self.trial.model(self.trusted + ids)
        if joint is None or same_terms(joint, self.reference):
            return joint is None
        return any(self.trial.misfit(joint, id).p_value < CONFLICTING for id in ids)

    def _is_new_regime(self, ids: Ids) -> bool:
        """Whether other equations explain these runs from first to last, on the evidence of more than one."""
        own = self.trial.model(ids)
        if own is None or own.verdict == "inadequate" or not self._is_coherent(ids):
            return False
        gains = [self._preference(own, id) for id in ids]
        shared = min(gains[0], gains[-1]) > 0 and sum(gains) - max(gains) > TERM_PRICE + len(own.posterior.labels) / 2
        return shared and self.agreement(ids) < CHANGED

    def _could_be_new(self, ids: Ids) -> bool:
        """Whether the last run fits the others as well as it fits the old model, and so cannot decide between them."""
        own = self.trial.model(ids)
        return own is not None and self._is_coherent(ids) and self._preference(own, ids[-1]) > -TERM_PRICE

    def _changed(self, before: Ids, since: Ids) -> Grouping:
        grouping, own = self.grouping.admitting(before, self._bad(before)), self.trial.model(since)
        *earlier, old = grouping.regimes
        # The change may have passed unnoticed at first.
        while own and len(old) > 1 and old[-1] in self.trusted + before and self._preference(own, old[-1]) > 0:
            old, since = old[:-1], (old[-1], *since)
        return Grouping((*earlier, old, since), aside=grouping.aside)

    def _bad(self, ids: Ids) -> list[int]:
        return [id for id in ids if self._noisiness(self.reference, (id,)) > NOISIEST or self.conflicts(id)]

    def _preference(self, own: Model, id: int) -> float:
        gain = self._chi2(self.reference, (id,)) - self._chi2(own, (id,))
        return gain / max(1.0, self._noisiness(own, (id,)))

    def _chi2(self, model: Model, ids: Ids) -> float:
        return sum(self.trial.misfit(model, id).chi2 for id in ids)

    def _noisiness(self, model: Model, ids: Ids) -> float:
        return self._chi2(model, ids) / max(1, sum(self.trial.misfit(model, id).dof for id in ids))


def _largest_single_change(one: Model, other: Model) -> float:
    """The χ² gained by letting just one coefficient differ between two independent fits with the same terms."""
    shift, before, after = _compared(one, other)
    if not len(shift):
        return 0.0
    errors = np.sqrt((before + after).diagonal())
    precision, shift = np.linalg.pinv((before + after) / np.outer(errors, errors)), shift / errors
    return float(np.max((precision @ shift) ** 2 / precision.diagonal()))
