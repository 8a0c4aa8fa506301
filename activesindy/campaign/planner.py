"""From the record to the next experiments."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from activesindy.acquisition import Situation, propose
from activesindy.campaign import ledger as events
from activesindy.campaign.analysis import Analyst, Findings
from activesindy.campaign.bench import FIT_ERRORS
from activesindy.campaign.ledger import Entry, Ledger
from activesindy.campaign.odes import OdeStudy
from activesindy.campaign.settings import Settings
from activesindy.campaign.store import Event
from activesindy.campaign.study import Study
from activesindy.data.arrays import Floats
from activesindy.data.space import DesignSpace
from activesindy.data.space import Settings as Batch


@dataclass(frozen=True, eq=False)
class Planner:
    """Works out proposals. It changes nothing: the caller commits the events that it returns."""

    settings: Settings
    study: Study
    analyst: Analyst

    def plan(self, ledger: Ledger, count: int) -> list[Event]:
        """The events that ask for `count` experiments, chosen together."""
        if not self.settings.space.reset and count + len(ledger.having("pending")) > 1:
            raise ValueError(
                "A rig that cannot be reset runs one experiment at a time, since each starts where the last ended. "
                "Ask for one, and tell its result before the next."
            )
        findings = self.findings(ledger)
        situation = self.situation(ledger, findings)
        planned = self.analyst.record(ledger, findings) if findings else []
        for proposal in propose(self.settings.strategy, situation, count):
            experiment = replace(situation.space.experiment(proposal.point), reason=proposal.reason)
            if findings:
                experiment = replace(experiment, expected=self.study.expect(findings.fit, experiment, situation.rng))
            planned.append(events.asked(experiment, modelled=findings is not None))
        return planned

    def findings(self, ledger: Ledger) -> Findings | None:
        """The conclusions so far, or None if there are none. Data that cannot be fitted yet call for more data."""
        if not ledger.having("done"):
            return None
        try:
            return self.analyst.findings(ledger)
        except FIT_ERRORS as error:
            warnings.warn(f"The results so far cannot be fitted, so no model guides the next: {error}", stacklevel=4)
            return None

    def situation(self, ledger: Ledger, findings: Findings | None) -> Situation:
        """What the acquisition is told."""
        space = self._space(ledger, findings)
        ids, fit = findings.guide if findings else ([entry.id for entry in ledger.results()], None)
        # A deterministic oracle gives nothing new for the same settings, and the search never repeats a pending point.
        taken = [*ledger.having("pending"), *(ledger.entries[id] for id in ledger.repeats())]
        groups = [ledger.entries[id] for id in ids], taken, ledger.having("failed")
        finished, pending, failed = (_points(space, entries) for entries in groups)
        rng = np.random.default_rng([self.settings.seed, 1, len(ledger.entries)])
        structures = self.study.structures
        return Situation(
            space, structures[0].basis, fit, finished, pending, failed, rng, self.settings.seed, structures
        )

    def _space(self, ledger: Ledger, findings: Findings | None) -> DesignSpace:
        """The design space, or for a rig that cannot be reset the part of it that starts where the rig is now."""
        space = self.settings.space
        ran = [] if space.reset else [entry for entry in ledger.entries if entry.planned and entry.readings is not None]
        if not ran or not isinstance(self.study, OdeStudy):
            return space
        last = max(ran, key=lambda entry: entry.arrival)
        state = self.study.last_state(last, *((findings.fit, findings.stage.runs) if findings else (None, ())))
        held = np.clip(last.experiment.control(last.experiment.times[-1]), space.inputs.low, space.inputs.high)
        return space.starting_at(state, held)


def _points(space: DesignSpace, entries: list[Entry]) -> Floats:
    """(n, dimension): where the experiments among the entries were run, as nearly as the space can say."""
    ran = [(entry.experiment.start, entry.levels, entry.planned.times) for entry in entries if entry.planned]
    return space.points(Batch(*map(np.array, zip(*ran, strict=True)))) if ran else np.empty((0, space.dimension))
