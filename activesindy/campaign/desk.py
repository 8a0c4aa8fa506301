"""The operations on a campaign's record, which the user's calls and the closed loop share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from activesindy.campaign import ledger as events
from activesindy.campaign.journal import Journal
from activesindy.campaign.ledger import Entry
from activesindy.campaign.planner import Planner
from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment


@dataclass(frozen=True, eq=False)
class Desk:
    """Commits proposals and the outcomes of oracles."""

    journal: Journal
    planner: Planner

    def propose(self, count: int, budget: float = np.inf) -> tuple[Entry, ...]:
        """Ask for `count` more experiments, or as many as the budget leaves."""
        while True:
            before = self.journal.read()
            allowed = int(min(count, budget - sum(entry.planned is not None for entry in before.entries)))
            if allowed < 1:
                return ()
            if after := self.journal.write(self.planner.plan(before, allowed), based_on=before):
                return after.entries[-allowed:]

    def add(self, runs: Sequence[tuple[Experiment, Floats]], corrects: int | None = None) -> tuple[Entry, ...]:
        """Record runs from outside the campaign. The same data twice would pass for twice the evidence."""
        while True:
            before = self.journal.read()
            known = {entry.fingerprint: entry.label for entry in before.results()}
            for experiment, readings in runs:
                if twin := known.get(readings.tobytes()):
                    raise ValueError(f"The campaign already has these readings, as {twin}.")
                known[readings.tobytes()] = experiment.reason or "another of the new runs"
            if after := self.journal.write([events.added(*run, corrects) for run in runs], based_on=before):
                return after.entries[-len(runs) :]

    def tell(self, entry: Entry, actual: Experiment, readings: Floats, note: str) -> Entry:
        """Record a result. Readings never change, so those that correct earlier ones become a recording."""
        if entry.readings is not None:
            correction = replace(actual, reason=f"Corrects {entry.label}. {note}".strip())
            return self.add([(correction, readings)], entry.original)[0]
        self.journal.write([events.told(actual, readings, "done", note)])
        return self.journal.read().entry(entry.id)

    def accept(self, experiment: Experiment, result: ArrayLike) -> Exception | None:
        """Record what an oracle returned. If that makes the run a failure, return the cause."""
        try:
            actual, readings = self.planner.study.read(experiment, result)
        except (ValueError, OSError) as error:
            self.reject(experiment, f"The oracle's result was refused. {error}")
            return error
        # Scattered gaps are missing readings. A run that ends in NaN has broken down, perhaps well before.
        fault = None
        if np.isnan(readings[-2:]).all():
            fault = ValueError("The oracle's result ends in NaN. Restore the run to fit the readings before that.")
        elif np.isnan(readings).all(axis=0).any():
            fault = ValueError("The oracle's result has only NaN for a state. Restore the run to fit the others.")
        if self.journal.read().entry(experiment.id).readings is None:  # Someone may have told it by hand meanwhile.
            self.journal.write([events.told(actual, readings, "failed" if fault else "done", str(fault or ""))])
        return fault

    def reject(self, experiment: Experiment, reason: str) -> None:
        """Record that an oracle gave no result."""
        if self.journal.read().entry(experiment.id).status == "pending":
            self.journal.write([events.marked(experiment.id, "failed", reason)])

    def verdict(self) -> str | None:
        """The present verdict, or None if there is no model."""
        findings = self.planner.findings(self.journal.read())
        return findings.stage.model.verdict if findings else None
