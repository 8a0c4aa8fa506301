"""From a campaign's record to its next experiments."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from activesindy.acquisition import Situation, propose
from activesindy.acquisition.region import Region
from activesindy.campaign import events
from activesindy.campaign.analysis import Analysis, Conclusion
from activesindy.campaign.events import Event
from activesindy.campaign.log import EventLog
from activesindy.campaign.odes import OdeProblem
from activesindy.campaign.record import Entry, Record
from activesindy.data.arrays import Floats
from activesindy.data.knobs import ROUNDING
from activesindy.data.space import Designs, DesignSpace


def ask(log: EventLog, analysis: Analysis, count: int, budget: float = np.inf) -> tuple[Entry, ...]:
    """Commit `count` more experiments, or as many as the budget leaves. With a cost, it is spent one at a time."""
    space = analysis.settings.space
    while True:
        before = log.read()
        left = budget - spent(space, before.entries)
        allowed = int(min(count, left)) if space.cost is None or left == np.inf else int(_affords(space, left))
        if allowed < 1:
            return ()
        if after := log.write(_plan(before, analysis, allowed, left), based_on=before):
            return after.entries[-allowed:]


def spent(space: DesignSpace, entries: Iterable[Entry]) -> float:
    """What the experiments among the entries cost as they were planned. Without a cost, that is their number."""
    return sum(space.cost_of(entry.planned) for entry in entries if entry.planned)


def situation(record: Record, analysis: Analysis, known: Conclusion | None) -> Situation:
    """What the acquisition is told."""
    space, seed, structures = _space(record, analysis, known), analysis.settings.seed, analysis.problem.structures
    ids, fit = known.guide if known else ([entry.id for entry in record.results()], None)
    # A deterministic oracle gives nothing new for the same settings, and the search never repeats a pending point.
    taken = [*record.having("pending"), *(record.entries[id] for id in record.duplicates())]
    groups = [record.entries[id] for id in ids], taken, record.having("failed")
    finished, pending, failed = (_points(space, entries) for entries in groups)
    rng = np.random.default_rng([seed, 1, len(record.entries)])
    return Situation(space, structures[0].basis, fit, finished, pending, failed, rng, seed, structures)


def _plan(record: Record, analysis: Analysis, count: int, left: float) -> list[Event]:
    """The events that ask for `count` experiments, chosen together, when so much of the budget is `left`."""
    if not analysis.settings.space.reset and count + len(record.having("pending")) > 1:
        raise ValueError(
            "A rig that cannot be reset runs one experiment at a time, since each starts where the last ended. "
            "Ask for one, and tell its result before the next."
        )
    known = analysis.attempt(record)
    now = situation(record, analysis, known)
    now = replace(now, space=_within(now.space, left))
    planned: list[Event] = [known.event()] if known and not record.has_stage(known.key) else []
    for proposal in propose(analysis.settings.strategy, now, count):
        experiment = replace(now.space.experiment(proposal.point), reason=proposal.reason)
        if known:
            experiment = replace(experiment, expected=analysis.problem.expect(known.fit, experiment, now.rng))
        planned.append(events.asked(experiment, modelled=known is not None))
    return planned


def _affords(space: DesignSpace, left: float) -> bool:
    """Whether what is left of a budget pays for any allowed experiment."""
    return space.least_cost <= left * (1 + ROUNDING) and not Region.of(_within(space, left)).is_empty


def _within(space: DesignSpace, left: float) -> DesignSpace:
    """The space without the experiments that cost more than is left."""
    if space.cost is None or left >= (space.cost.most or np.inf):
        return space
    return replace(space, cost=replace(space.cost, most=left))


def _space(record: Record, analysis: Analysis, known: Conclusion | None) -> DesignSpace:
    """The design space, or for a rig that cannot be reset the part of it that starts where the rig is now."""
    space, problem = analysis.settings.space, analysis.problem
    ran = [] if space.reset else [entry for entry in record.entries if entry.planned and entry.readings is not None]
    if not ran or not isinstance(problem, OdeProblem):
        return space
    last = max(ran, key=lambda entry: entry.arrival)
    state = problem.last_state(last, *((known.fit, known.stage.runs) if known else (None, ())))
    held = np.clip(last.experiment.control(last.experiment.times[-1]), space.inputs.low, space.inputs.high)
    return space.starting_at(state, held)


def _points(space: DesignSpace, entries: list[Entry]) -> Floats:
    """(n, dimension): where the experiments among the entries were run, as nearly as the space can say."""
    ran = [(entry.experiment.start, entry.levels, entry.planned.times) for entry in entries if entry.planned]
    read = np.array([entry.planned.is_read for entry in entries if entry.planned])
    return (
        space.points(Designs(*map(np.array, zip(*ran, strict=True))), read) if ran else np.empty((0, space.dimension))
    )
