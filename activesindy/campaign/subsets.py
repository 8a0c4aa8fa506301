"""Fit, score and compare subsets of a campaign's results."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from activesindy.campaign.problem import InverseProblem
from activesindy.campaign.record import Entry, Record
from activesindy.campaign.summaries import Summary
from activesindy.inference.infer import Fit
from activesindy.inference.model import Model
from activesindy.likelihood.surprise import Surprise

Ids = tuple[int, ...]

FIT_ERRORS = (ValueError, ArithmeticError)
SURPRISING = 0.02
"""A run with a smaller p-value is weighed before it is fitted with the others."""
NOISIEST = 9.0
"""The largest χ² per degree of freedom that passes for noise: three times the usual size."""


@dataclass(eq=False)
class Subsets:
    """Fits any subset of the results, each once and all from the same warm start."""

    problem: InverseProblem
    record: Record
    seed: int
    start: Model | None = None  # an earlier model, if there is one
    behind_start: Ids = ()  # the runs that the earlier model was fitted on
    _fits: dict[Ids, Fit] = field(default_factory=dict)
    _scores: dict[tuple[Model, Model, int], Surprise] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.entries: dict[int, Entry] = {entry.id: entry for entry in self.record.results()}
        self._first_copy = {id: entry.id for id, entry in self.record.duplicates().items()}

    def present(self, ids: Sequence[int]) -> Ids:
        """What a fit of `ids` uses: equal readings once, and experiments before recordings as acquisitions expect."""
        distinct = {self._first_copy.get(id, id) for id in ids if id in self.entries}
        return tuple(sorted(distinct, key=lambda id: (self.entries[id].planned is None, id)))

    def fit(self, ids: Ids) -> Fit:
        if (ids := self.present(ids)) not in self._fits:
            rng = np.random.default_rng([self.seed, 0, len(ids)])
            self._fits[ids] = self.problem.fit([self.entries[id] for id in ids], rng, self.start)
        return self._fits[ids]

    def attempt(self, ids: Ids) -> Fit | None:
        """The fit, or None if the runs are too scant for one."""
        try:
            return self.fit(ids)
        except FIT_ERRORS:
            return None

    def reference(self, ids: Ids) -> Model:
        """The model of some runs, without a refit if the warm start is that."""
        return self.start if self.start and self.present(ids) == self.behind_start else self.fit(ids).model

    def score(self, model: Model, reference: Model, id: int) -> Surprise:
        """How far a run lies from a model, given the noise of the `reference`."""
        if (key := (model, reference, id)) not in self._scores:
            self._scores[key] = self.problem.score(model, reference, self.entries[id])
        return self._scores[key]

    def is_settled(self, ids: Ids) -> bool:
        return (fit := self.attempt(ids)) is not None and fit.model.verdict == "settled"

    def was_settled(self, ids: Ids) -> bool:
        """Whether the warm start is the model of these runs, and was tested throughout the space."""
        return self.start is not None and self.start.verdict == "settled" and self.present(ids) == self.behind_start

    def have_a_model(self, ids: Ids, trusted: Ids) -> bool:
        """Whether some runs have a model of their own, which leaves little more than the trusted runs' noise."""
        own, reference = self.attempt(ids), self.reference(trusted)
        return own is not None and all(self.score(own.model, reference, id).ratio < NOISIEST for id in ids)

    def surprising(self, trusted: Ids, ids: Sequence[int]) -> Ids:
        """Those of `ids` that the model of the trusted runs does not predict, the worst first."""
        scores = {id: self.score(model := self.reference(trusted), model, id) for id in ids}
        return tuple(sorted((id for id in ids if scores[id].p_value < SURPRISING), key=lambda id: -scores[id].ratio))

    def summaries(self, trusted: Ids, ids: Ids) -> dict[int, Summary]:
        """What each result among `ids` says about the model of the trusted runs."""
        model = self.reference(trusted)
        return {id: self.problem.summary(model, self.entries[id]) for id in ids if id in self.entries}

    def fitted_summaries(self, ids: Ids) -> dict[int, Summary]:
        """What each result among `ids` says about the model of them all, to first order."""
        fitted = self.present(ids)
        found = self.problem.summaries(self.fit(ids), [self.entries[id] for id in fitted])
        return {id: found[fitted.index(self._first_copy.get(id, id))] for id in ids if id in self.entries}

    def settings(self, ids: Ids) -> dict[int, int]:
        """For each result among `ids`, the first of them that had its settings. Recordings count as the oldest."""
        first: dict[int, int] = {}
        found = {}
        for id in sorted((id for id in ids if id in self.entries), key=lambda id: bool(self.entries[id].planned)):
            original = self.entries[id]
            while original.repeats is not None:
                original = self.record.entries[original.repeats]
            found[id] = first.setdefault(original.id, id)
        return found
