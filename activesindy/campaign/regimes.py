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

from activesindy.discovery.model import Model

Ids = tuple[int, ...]

SUSPICIOUS = 0.05
"""A run with a smaller p-value is worth a refit."""
UNCLEAR = 1e-3
"""Runs that agree with the older ones less than this keep the verdict open."""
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


class Trial(Protocol):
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

    def unplaced(self, ids: Sequence[int]) -> Ids:
        """Those of `ids` that are in no regime and were not set aside."""
        placed = {*chain(*self.regimes), *self.aside}
        return tuple(id for id in ids if id not in placed)

    def admitting(self, ids: Sequence[int], rejected: Sequence[int] = ()) -> Self:
        """With `ids` in the current regime, but for the `rejected` ones, which are set aside."""
        current = (*self.regimes[-1], *(id for id in ids if id not in rejected))
        aside = (*(id for id in self.aside if id not in ids), *rejected)
        return replace(self, regimes=(*self.regimes[:-1], current), aside=aside, doubtful=(), blended=False)


def review(grouping: Grouping, trusted: Ids, reference: Model, fresh: Ids, trial: Trial) -> Grouping:
    """Place the `fresh` runs, oldest first, given the `reference` model of the current regime's `trusted` runs."""
    odd = [id for id in fresh if trial.misfit(reference, id).p_value < SUSPICIOUS]
    if not odd:
        return grouping.admitting(fresh)
    first = fresh.index(odd[0])
    return _Inquiry(grouping.admitting(fresh[:first]), trusted + fresh[:first], reference, trial).into(fresh[first:])


def conflicts(trusted: Ids, reference: Model, id: int, trial: Trial) -> bool:
    """Whether no one set of equations explains both a run and the trusted ones."""
    suspicious = trial.misfit(reference, id).p_value < SUSPICIOUS
    return suspicious and _Inquiry(Grouping(), trusted, reference, trial).agreement((id,)) < CONFLICTING


def same_terms(one: Model, other: Model) -> bool:
    """Whether two models differ at most in their coefficients."""
    return np.array_equal(one.posterior.support, other.posterior.support)


@dataclass(frozen=True)
class _Inquiry:
    grouping: Grouping
    trusted: Ids
    reference: Model
    trial: Trial

    def into(self, doubtful: Ids) -> Grouping:
        agreement, joint = self.agreement(doubtful), self.trial.model(self.trusted + doubtful)
        overdue = len(doubtful) >= MOST_DOUBTFUL
        if joint and agreement >= CONFLICTING and self._is_coherent(doubtful):
            # New terms can mimic a change where only one run has been, so they must hold up in further runs.
            clear = agreement >= UNCLEAR and same_terms(joint, self.reference)
            if clear or overdue:
                return self.grouping.admitting(doubtful)
            return replace(self.grouping, doubtful=doubtful, blended=True)

        for first in range(len(doubtful) - 1):
            if self._is_new_regime(doubtful[first:]):
                return self._changed(doubtful[:first], doubtful[first:])
        bad = self._bad(doubtful)
        if doubtful[-1] not in bad and len(doubtful) > 1 and (overdue or not self._could_be_new(doubtful)):
            return self.grouping.admitting(doubtful, bad)
        if len(bad) < MOST_DOUBTFUL:
            return replace(self.grouping, doubtful=doubtful)
        # Too many to be accidents, yet no equations explain them: the sensors got worse, or the library falls short.
        if agreement >= CONFLICTING or (joint and joint.verdict == "inadequate"):
            return self.grouping.admitting(doubtful)
        return self._changed((), doubtful)

    def agreement(self, doubtful: Ids) -> float:
        """The p-value of a Chow test: is one model for all the runs as good as one for the old and one for the new?"""
        joint, own = self.trial.model(self.trusted + doubtful), self.trial.model(doubtful)
        if joint is None or own is None:
            return 0.0
        if np.allclose(own.coefficients, self.reference.coefficients, rtol=LEAST_CHANGE, atol=0):
            return 1.0
        apart = self._chi2(self.reference, self.trusted) + self._chi2(own, doubtful)
        gain = (self._chi2(joint, self.trusted + doubtful) - apart) / max(1.0, self._noisiness(own, doubtful))
        terms = max(len(own.posterior.support), len(self.reference.posterior.support), 1)
        gain += TERM_PRICE * max(0, len(joint.posterior.support) - terms)
        return float(chdtrc(terms, max(gain, 0.0))) if np.isfinite(gain) else 0.0

    def _is_coherent(self, ids: Ids) -> bool:
        """Whether some equations explain each of these runs."""
        own = self.trial.model(ids)
        return own is not None and all(self._noisiness(own, (id,)) < NOISIEST for id in ids)

    def _is_new_regime(self, ids: Ids) -> bool:
        own = self.trial.model(ids)
        if own is None or own.verdict == "inadequate" or not self._is_coherent(ids):
            return False
        margin = TERM_PRICE + len(own.posterior.support)
        preferred = all(self._preference(own, id) > margin for id in (ids[0], ids[-1]))
        return preferred and self.agreement(ids) < CONFLICTING

    def _could_be_new(self, ids: Ids) -> bool:
        """Whether the last run fits the others as well as it fits the old model, and so cannot decide between them."""
        own = self.trial.model(ids)
        return own is not None and self._is_coherent(ids) and self._preference(own, ids[-1]) > -TERM_PRICE

    def _changed(self, before: Ids, since: Ids) -> Grouping:
        old = self.grouping.admitting(before, self._bad(before))
        return Grouping((*old.regimes, since), aside=old.aside)

    def _bad(self, ids: Ids) -> list[int]:
        return [
            id
            for id in ids
            if self._noisiness(self.reference, (id,)) > NOISIEST
            or conflicts(self.trusted, self.reference, id, self.trial)
        ]

    def _preference(self, own: Model, id: int) -> float:
        gain = self._chi2(self.reference, (id,)) - self._chi2(own, (id,))
        return gain / max(1.0, self._noisiness(own, (id,)))

    def _chi2(self, model: Model, ids: Ids) -> float:
        return sum(self.trial.misfit(model, id).chi2 for id in ids)

    def _noisiness(self, model: Model, ids: Ids) -> float:
        return self._chi2(model, ids) / max(1, sum(self.trial.misfit(model, id).dof for id in ids))
