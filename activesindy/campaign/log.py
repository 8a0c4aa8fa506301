"""Keep a campaign's record in step with a store that other processes may write to as well."""

from collections.abc import Sequence
from dataclasses import replace

from activesindy.campaign import events
from activesindy.campaign.events import Event
from activesindy.campaign.record import Entry, Record
from activesindy.campaign.store import Store
from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment


class EventLog:
    """The one way in which a campaign's record is read and changed."""

    def __init__(self, store: Store, empty: Record) -> None:
        self.store = store
        self.last_read = empty

    def read(self) -> Record:
        """The record now, with whatever other processes have added."""
        known = self.last_read
        self.last_read = record = known.after(*self.store.read(known.position))
        return record

    def write(self, new: Sequence[Event], *, based_on: Record | None = None) -> Record | None:
        """Check events against the record, commit them together, and return the new record.

        Args:
            new: What happened.
            based_on: The record from which a proposal was worked out. If other experiments were proposed since, it
                may repeat one of them, so nothing is written and None is returned.
        """
        while True:
            before = self.read()
            if based_on is not None and len(before.entries) != len(based_on.entries):
                return None
            after = before.after(*new)
            if self.store.append(before.position, new):
                self.last_read = after
                return after

    def add(self, runs: Sequence[tuple[Experiment, Floats]], corrects: int | None = None) -> tuple[Entry, ...]:
        """Record runs from outside the campaign. The same data twice would pass for twice the evidence."""
        while True:
            before = self.read()
            known = {entry.fingerprint: entry.label for entry in before.results()}
            for experiment, readings in runs:
                if twin := known.get(readings.tobytes()):
                    raise ValueError(f"The campaign already has these readings, as {twin}.")
                known[readings.tobytes()] = experiment.reason or "another of the new runs"
            if after := self.write([events.added(*run, corrects) for run in runs], based_on=before):
                return after.entries[-len(runs) :]

    def tell(self, entry: Entry, actual: Experiment, readings: Floats, note: str) -> Entry:
        """Record a result. Readings never change, so those that correct earlier ones become a recording."""
        if entry.readings is not None:
            correction = replace(actual, reason=f"Corrects {entry.label}. {note}".strip())
            return self.add([(correction, readings)], entry.original)[0]
        self.write([events.told(actual, readings, "done", note)])
        return self.read().entry(entry.id)
