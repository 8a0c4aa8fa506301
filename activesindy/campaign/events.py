"""What a campaign stores. These schemas are the file format: a key may be added as optional, but never renamed."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import compress
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np

from activesindy.data.arrays import Floats, PackedArray, pack, unpack
from activesindy.data.doses import Dose
from activesindy.data.experiment import Experiment

Status = Literal["pending", "done", "failed", "excluded"]
Json = Mapping[str, object]
Arrays = Mapping[str, PackedArray]

SETTINGS = ("start", "times", "switches", "levels")
_OF_RESULTS = ("sides", "errors")


class Created(TypedDict):
    """The first event of every campaign."""

    type: Literal["settings"]
    settings: Json
    versions: Mapping[str, str]


class _New(TypedDict):
    time: str
    settings: Arrays
    reason: str


class Asked(_New):
    """A new experiment. `modelled` says that the latest stage proposed it, and `repeats` whose settings it has."""

    type: Literal["asked"]
    expected: Arrays | None
    modelled: bool
    repeats: NotRequired[int | None]


class Added(_New):
    """A recording that was made outside the campaign, or that corrects the readings of a run."""

    type: Literal["added"]
    readings: PackedArray
    corrects: NotRequired[int | None]


class _Outcome(TypedDict):
    time: str
    id: int
    status: Status
    note: str


class Told(_Outcome):
    """A result, with the settings that were actually run."""

    type: Literal["told"]
    actual: Arrays
    readings: PackedArray


class Marked(_Outcome):
    """An experiment failed or was excluded."""

    type: Literal["marked"]


class Restored(TypedDict):
    """A failure or an exclusion was taken back."""

    type: Literal["restored"]
    time: str
    id: int


class StoredGrouping(TypedDict):
    """Which runs belonged together, by id."""

    regimes: Sequence[Sequence[int]]
    doubtful: Sequence[int]
    aside: Sequence[int]
    upheld: NotRequired[Sequence[int]]
    watching: bool


class Concluded(TypedDict):
    """The stage behind the next proposals. `key` holds the ids of the results, and of those that were vouched for."""

    type: Literal["stage"]
    key: list[list[int]]
    grouping: StoredGrouping
    runs: Sequence[int]
    effective_dimension: float
    belief: Json


Change = Asked | Added | Told | Marked | Restored
Event = Change | Concluded


def asked(experiment: Experiment, *, modelled: bool, repeats: int | None = None) -> Asked:
    bands = vars(experiment.expected) if experiment.expected else {}
    expected = {name: pack(band) for name, band in bands.items()} or None
    return {"type": "asked", **_new(experiment), "expected": expected, "modelled": modelled, "repeats": repeats}


def added(experiment: Experiment, readings: Floats, corrects: int | None = None) -> Added:
    return {"type": "added", **_new(experiment), "readings": pack(readings), "corrects": corrects}


def told(actual: Experiment, readings: Floats, status: Status, note: str) -> Told:
    outcome = _Outcome(time=_now(), id=actual.id, status=status, note=note)
    return {"type": "told", **outcome, "actual": _settings(actual), "readings": pack(readings)}


def marked(id: int, status: Status, note: str) -> Marked:
    return {"type": "marked", "time": _now(), "id": id, "status": status, "note": note}


def restored(id: int) -> Restored:
    return {"type": "restored", "time": _now(), "id": id}


def settings_in(stored: Arrays, states: tuple[str, ...], measured: tuple[str, ...]) -> dict[str, Any]:
    """The attributes of an experiment that an event holds, given the names of its states and columns."""
    settings: dict[str, Any] = dict.fromkeys(_OF_RESULTS) | {name: unpack(array) for name, array in stored.items()}
    if "read" in settings:
        settings["unread"] = tuple(compress(measured, settings.pop("read") == 0))
    table = settings["doses"].tolist() if "doses" in settings else []
    return settings | {"doses": tuple(Dose(states[int(state)], time, amount) for state, time, amount in table)}


def _new(experiment: Experiment) -> _New:
    return {"time": _now(), "settings": _settings(experiment), "reason": experiment.reason}


def _settings(experiment: Experiment) -> Arrays:
    names = *SETTINGS, *(name for name in (*_OF_RESULTS, "held") if getattr(experiment, name) is not None)
    read = {"read": pack(experiment.is_read.astype(float))} if experiment.unread else {}
    table = [(experiment.state_names.index(state), time, amount) for state, time, amount in experiment.doses]
    doses = {"doses": pack(np.array(table))} if table else {}
    return {name: pack(getattr(experiment, name)) for name in names} | read | doses


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
