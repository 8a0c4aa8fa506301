"""The default learner of ODEs and maps: a filter predicts, alarms call for a test, and reviews refit the model."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.basis import Basis
from activesindy.equations.flow import VectorField
from activesindy.inference.model import Model
from activesindy.streaming import alarm
from activesindy.streaming.enrichment import lacking
from activesindy.streaming.filtering import Belief, follow
from activesindy.streaming.refitting import Estimate, Review, readable
from activesindy.streaming.regime import Ending, Setup
from activesindy.streaming.splitting import Split, find_split
from activesindy.streaming.storage import from_plain, to_plain
from activesindy.streaming.summary import Summary

WARM_UP = 24
"""The samples that the first fit of a regime waits for."""
MOST_RECENT = 4096
"""The samples that are kept. Beyond that the older half is summarised."""
_MOST_REGRESSORS = 4_000_000
_GROWTH = 1.5
_STALE = 500.0
"""An alarm this loud, with no change behind it, calls for a refit."""


@dataclass(eq=False)
class State:
    """One regime so far."""

    recent: Floats
    archive: Summary
    charts: alarm.Charts
    working: Model
    due: int = WARM_UP  # the count of recent samples at which the next review comes
    estimate: Estimate | None = None
    belief: Belief | None = None
    proven: bool = False  # whether the last two reviews settled on the same terms


class InformationLearner:
    """Accumulates the Fisher information of the whole library, and searches it for the best terms."""

    def __init__(self, setup: Setup) -> None:
        self.setup, n = setup, len(setup.basis.states)
        affordable = max(_MOST_REGRESSORS // (n * setup.basis.free.size), 256)
        self.capacity = int(min(MOST_RECENT, affordable, max(2 * setup.memory, 512)))
        self.state = self._begin(np.empty((0, setup.row_size)))

    @property
    def working_model(self) -> Model:
        return self.state.working

    def advance(self, table: Floats) -> tuple[Floats, Ending | None]:
        state = self.state
        losses, alarmed = self._predict(table[: state.due - len(state.recent)])
        state.recent = np.concatenate([state.recent, table[: len(losses)]])
        scheduled = len(state.recent) >= state.due
        if not (alarmed or scheduled):
            return losses, None
        review = self._review(state.recent)
        if review and state.estimate and (split := find_split(review, state.proven)):
            return losses, self._end(split)
        if scheduled or state.charts.level > _STALE:
            self._adopt(review)
        return losses, None

    def model(self) -> Model:
        review = self._review(self.state.recent)
        return _verdict_on(review) if review else self.working_model

    def to_json(self) -> Any:
        return to_plain(self.state)

    def restore(self, stored: Any) -> None:
        self.state = from_plain(State, stored)

    def _begin(self, recent: Floats) -> State:
        basis = self.setup.basis
        charts = alarm.Charts.quiet(len(basis.states))
        return State(recent, Summary.none(basis), charts, self.setup.blank_model(), max(len(recent) + 1, WARM_UP))

    def _predict(self, table: Floats) -> tuple[Floats, bool]:
        """Filter until the end or an alarm. Returns each row's largest squared residual, and whether one sounded."""
        state, discrete = self.state, self.setup.kind == "map"
        if state.estimate is None or state.belief is None:
            return np.full(len(table), np.nan), False
        field, variances = _field(self.setup.basis, state.estimate), state.estimate.variances
        rows = state.estimate.as_applied(np.concatenate([state.recent[-1:], table]))
        trail, belief = follow(field, discrete, rows, variances, state.belief)
        sounded = alarm.listen(trail.residuals[1:], trail.path[:-1], state.charts)
        if 0 <= sounded < len(table) - 1:
            trail, belief = follow(field, discrete, rows[: sounded + 2], variances, state.belief)
        state.belief = belief
        return np.fmax.reduce(trail.residuals[1:] ** 2, axis=1), sounded >= 0

    def _review(self, table: Floats) -> Review | None:
        """The samples as the working model sees them; None if a first model has too few to go on."""
        if estimate := self.state.estimate:
            return Review(self.setup, table, self.state.archive, estimate)
        return Review.fresh(self.setup, table) if readable(self.setup, table) else None

    def _adopt(self, review: Review | None) -> None:
        """Refit, summarise the older half of a full buffer, and plan the next review."""
        state = self.state
        cut = len(state.recent) // 2 if len(state.recent) >= self.capacity else 0
        if review:
            review = review.refitted()
            earlier, model = state.working, review.model()
            same = np.array_equal(earlier.posterior.support, model.posterior.support)
            state.proven = same and earlier.verdict == model.verdict == "settled"
            state.estimate, state.belief, state.working = review.estimate, review.track.belief, model
            if cut:
                state.archive = review.summary_until(cut)
                state.estimate = replace(review.estimate, start=review.track.path[cut].copy())
        state.recent = state.recent[cut:].copy()
        wait = min(len(state.recent) * (1.0 if cut else _GROWTH - 1), self.setup.memory / 2)
        state.due = min(len(state.recent) + round(wait), self.capacity)

    def _end(self, split: Split) -> Ending:
        """Close the regime. Samples that could belong to either side go to neither."""
        recent, before = self.state.recent, self._review(self.state.recent[: split.earliest + 1])
        assert before is not None
        self.state = self._begin(recent[split.latest + 1 :].copy())
        return Ending(float(recent[split.row, 0]), float(recent[-1, 0]), _verdict_on(before))


def _verdict_on(review: Review) -> Model:
    """The model that users see. A look beyond the library is too costly for every review."""
    best = review.refitted()
    return best.model(lacking(best))


@lru_cache(maxsize=16)
def _field(basis: Basis, estimate: Estimate) -> VectorField:
    """Setting one up costs more than filtering a sample."""
    return VectorField.of(basis, estimate.coefficients)
