"""A campaign's record: the state that its events add up to, kept in step with a store that processes share."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from activesindy.campaign import events
from activesindy.campaign.events import Added, Asked, Change, Concluded, Event, Status, settings_in
from activesindy.campaign.store import Store
from activesindy.data.arrays import Floats, Mask, unpack
from activesindy.data.experiment import Experiment, Response
from activesindy.data.space import DesignSpace


@dataclass(frozen=True, eq=False)
class Entry:
    """One experiment or added recording, and what became of it.

    Attributes:
        experiment: The settings as they were run.
        planned: The settings that were asked for. None for a recording.
        status: "pending", "done", "failed" or "excluded".
        readings: (n_samples, ...), once there are any. A censored one is its limit; see `experiment.sides`.
        note: Why it failed or was excluded, or the user's remark.
        stage: The index of the stage whose model proposed it, if there was a model.
        arrival: Rises with the order in which results came in.
        vouched: Whether the user wants it fitted even if it contradicts the model.
        updated: When its status last changed, in UTC.
        corrects: The id of the run whose readings it replaces, if it is a correction.
        repeats: The id of the experiment whose settings it repeats, if it was asked for to check that.
    """

    experiment: Experiment
    planned: Experiment | None
    status: Status = "pending"
    readings: Floats | None = None
    note: str = ""
    stage: int | None = None
    arrival: int = 0
    vouched: bool = False
    updated: str = ""
    corrects: int | None = None
    repeats: int | None = None

    @property
    def id(self) -> int:
        return self.experiment.id

    @property
    def label(self) -> str:
        """What messages call it."""
        return f"{'experiment' if self.planned else 'recording'} {self.id}"

    @property
    def original(self) -> int:
        """The id under which this run was first recorded."""
        return self.id if self.corrects is None else self.corrects

    @cached_property
    def fingerprint(self) -> bytes:
        """A key that is equal for equal readings."""
        return b"" if self.readings is None else self.readings.tobytes()

    @property
    def measured(self) -> Mask:
        """(n_samples,): the samples at which anything was read."""
        assert self.readings is not None
        return np.asarray(np.isfinite(self.readings).reshape(len(self.readings), -1).any(axis=1))

    @cached_property
    def levels(self) -> Floats:
        """(n_segments, n_controls): the inputs that were applied in the middle of each planned segment."""
        plan = self.planned or self.experiment
        return self.experiment.control((plan.switches + np.append(plan.switches[1:], plan.times[-1])) / 2)

    def check_open(self) -> None:
        """Refuse a second result."""
        if self.readings is not None:
            raise ValueError(f"{self.label.capitalize()} already has a result. To correct it, exclude it first.")

    def handout(self) -> Experiment:
        """A copy of the experiment, which an oracle may overwrite without harm."""
        return deepcopy(self.experiment)


@dataclass(frozen=True, eq=False)
class Record:
    """The state after some events. It is never changed in place, so an interrupt cannot leave it half updated."""

    names: tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]  # of the states, inputs and measured columns
    position: int = 1  # the number of events so far, the settings included
    entries: tuple[Entry, ...] = ()  # the experiments and recordings; an id is an index
    stages: tuple[Concluded, ...] = field(default=(), repr=False)  # the beliefs that led to proposals

    def having(self, status: Status) -> list[Entry]:
        return [entry for entry in self.entries if entry.status == status]

    def results(self) -> list[Entry]:
        """The entries that are done, in the order in which their results came in."""
        return sorted(self.having("done"), key=lambda entry: entry.arrival)

    def duplicates(self) -> dict[int, Entry]:
        """For each result that equals an earlier one to the bit, that earlier one. It is no further evidence."""
        first: dict[bytes, Entry] = {}
        originals = {entry.id: first.setdefault(entry.fingerprint, entry) for entry in self.results()}
        return {id: original for id, original in originals.items() if original.id != id}

    def has_stage(self, key: list[list[int]]) -> bool:
        """Whether the latest stored stage was concluded from the results that `key` identifies."""
        return bool(self.stages) and self.stages[-1]["key"] == key

    def entry(self, id: int) -> Entry:
        """The entry with an id, or a ValueError that says which there are."""
        if not 0 <= id < len(self.entries):
            known = f"the ids run from 0 to {len(self.entries) - 1}" if self.entries else "none was asked for yet"
            raise ValueError(f"There is no experiment {id}: {known}.")
        return self.entries[id]

    def after(self, *new: Event) -> Self:
        """The state after more events. A ValueError says why one of them is not allowed."""
        record = self
        for event in new:
            if event["type"] == "stage":
                record = replace(record, position=record.position + 1, stages=(*record.stages, event))
            else:
                entry = replace(record._changed_by(event), updated=event["time"])
                entries = (*record.entries[: entry.id], entry, *record.entries[entry.id + 1 :])
                record = replace(record, position=record.position + 1, entries=entries)
        return record

    def _changed_by(self, event: Change) -> Entry:
        if event["type"] == "asked" or event["type"] == "added":
            return self._new(event)
        entry = self.entry(event["id"])
        if event["type"] == "restored":
            if entry.status == "pending":
                raise ValueError(f"Experiment {entry.id} is pending, so there is nothing to restore.")
            self._check_counted_once(entry)
            status: Status = "pending" if entry.readings is None else "done"
            return replace(entry, status=status, note="", vouched=entry.status == "done")
        if event["type"] == "told":
            entry.check_open()
            actual = replace(entry.experiment, **settings_in(event["actual"], self.names[0], self.names[2]))
            entry = replace(entry, experiment=actual, readings=unpack(event["readings"]), arrival=self.position)
        elif entry.status == event["status"]:
            raise ValueError(f"{entry.label.capitalize()} is already marked as {entry.status}.")
        return replace(entry, status=event["status"], note=event["note"])

    def _check_counted_once(self, entry: Entry) -> None:
        """A result and its corrections are one run, so only one of them may be in the fit."""
        for other in self.having("done"):
            if other.id != entry.id and other.original == entry.original:
                raise ValueError(
                    f"{other.label.capitalize()} is another version of this run, and only one may count. To replace "
                    f"{other.label}, exclude it first."
                )

    def _new(self, event: Asked | Added) -> Entry:
        states, controls, measured = self.names
        settings = settings_in(event["settings"], states, measured)
        experiment = Experiment(
            len(self.entries), states, controls, reason=event["reason"], measured=measured, **settings
        )
        if event["type"] == "added":
            readings, corrects = unpack(event["readings"]), event.get("corrects")
            entry = Entry(experiment, None, "done", readings, arrival=self.position, corrects=corrects)
            self._check_counted_once(entry)
            return entry
        if bands := event["expected"]:
            experiment = replace(experiment, expected=Response(**{name: unpack(band) for name, band in bands.items()}))
        stage = len(self.stages) - 1 if event["modelled"] else None
        return Entry(experiment, experiment, stage=stage, repeats=event.get("repeats"))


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


def points(space: DesignSpace, entries: Sequence[Entry]) -> Floats:
    """(n, dimension): where the experiments among the entries were run, as nearly as the space can say."""
    ran = [replace(each.planned, start=each.experiment.start, levels=each.levels) for each in entries if each.planned]
    return np.reshape([space.point(experiment) for experiment in ran], (len(ran), space.dimension))
