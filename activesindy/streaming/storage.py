"""The stored form of what a monitor has learned, with every entry named here.

An entry that is added later must be read with a default. A change of meaning needs a new format, and a step in
`upgraded`. Format 1 held arrays as lists, and no path. Format 2 differs only in its models, which upgrade themselves.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from activesindy.data.arrays import Floats, pack, unpack
from activesindy.equations.flow import VectorField
from activesindy.inference.model import Model
from activesindy.inference.storage import Stored, finding_from_json, finding_to_json
from activesindy.likelihood.fields.rows import NoiseResponse, Rows
from activesindy.likelihood.trajectories.archive import ArchivedRows, Moments
from activesindy.streaming.fields import FieldLearner, FieldState
from activesindy.streaming.filtering import Charts, FilterState, Variances, follow
from activesindy.streaming.ftrl import FTRLLearner, FTRLState
from activesindy.streaming.history import History
from activesindy.streaming.learner import InformationLearner, Predictor, Tracking, WindowState
from activesindy.streaming.regime import Ending, Learner, Setup

FORMAT_VERSION = 3


class Codec(NamedTuple):
    """Turns a value into plain dicts and lists, and back."""

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]

    def optional(self) -> "Codec":
        """For a value that may be None."""
        return Codec(lambda value: value and self.write(value), lambda stored: stored and self.read(stored))

    def each(self, kind: Callable[[Any], Any] = list) -> "Codec":
        """For a list or tuple of such values."""
        return Codec(lambda values: [*map(self.write, values)], lambda stored: kind(map(self.read, stored)))


def _record(kind: Callable[..., Any], arrays: str, renamed: Mapping[str, str] = {}, **others: Codec) -> Codec:
    """For a record with some arrays, named in one string, and other attributes. Some are stored under other names."""
    codecs = dict.fromkeys(arrays.split(), Codec(pack, unpack)) | others
    return Codec(
        lambda value: {renamed.get(name, name): codec.write(getattr(value, name)) for name, codec in codecs.items()},
        lambda stored: kind(**{name: codec.read(stored[renamed.get(name, name)]) for name, codec in codecs.items()}),
    )


_PLAIN = Codec(lambda value: value, lambda stored: stored)
_INTS = Codec(np.ndarray.tolist, partial(np.array, dtype=np.int64))
_MODEL = Codec(Model.to_json, Model.from_json)
_MOMENTS = _record(Moments, "mean variance low high", weight=_PLAIN)
_ARCHIVE = _record(ArchivedRows, "information vector slope", variables=_MOMENTS, terms=_MOMENTS)
_VARIANCES = _record(Variances, "sensor relative process start", {"process": "drift"})
_FILTER = _record(FilterState, "mean covariance outliers")
_RESPONSE = _record(NoiseResponse, "covariance", columns=_INTS, orders=_INTS)
_ROWS = _record(Rows, "table error error_share constant overlap noise extent", response=_RESPONSE)
_RENAMED = {"recent": "samples", "working": "model"}
_FIELD = _record(FieldState, "recent", _RENAMED, blocks=_ROWS.each().each(), working=_MODEL, count=_PLAIN)
_FTRL = _record(FTRLState, "last memory times checkpoints", age=_PLAIN, due=_PLAIN)
HISTORY = _record(History, "times losses coefficients", width=_PLAIN, count=_PLAIN)
ENDINGS = _record(Ending, "", time=_PLAIN, detected=_PLAIN, model=_MODEL).each()


def learner_to_json(learner: Learner) -> Stored:
    return {name: codec.write(part.state) for name, codec, part in _parts(learner)}


def restore(learner: Learner, stored: Stored) -> None:
    """The inverse of `learner_to_json`, into a new learner with the same settings."""
    for name, codec, part in _parts(learner):
        part.state = codec.read(stored[name])


def _parts(learner: Learner) -> list[tuple[str, Codec, FTRLLearner | FieldLearner | InformationLearner]]:
    """The learner and any inside it, each with the name and the form of its stored state."""
    if isinstance(learner, FTRLLearner):
        return [("ftrl", _FTRL, learner), *_parts(learner.detector)]
    if isinstance(learner, FieldLearner):
        return [("field", _FIELD, learner)]
    assert isinstance(learner, InformationLearner)
    entries = {
        "charts": _record(Charts, "shifts centre energy limit"),
        "due": _PLAIN,
        "archive": _ARCHIVE.optional(),
        "tracking": Codec(_tracking_to_json, partial(_tracking_from_json, setup=learner.setup)).optional(),
        "objections": Codec(finding_to_json, finding_from_json).each(tuple),
        "witnesses": Codec(pack, unpack).each(tuple),
    }
    write, read = _record(WindowState, "recent", _RENAMED, **entries)
    return [("window", Codec(write, lambda stored: read({"witnesses": [], **stored})), learner)]


def _tracking_to_json(tracking: Tracking) -> Stored:
    predictor = tracking.predictor
    return {
        "parameters": pack(predictor.field.values),
        "variances": _VARIANCES.write(predictor.variances),
        "has_model_error": predictor.has_process_noise,
        "smooth_inputs": predictor.smooth.tolist(),
        "path": pack(tracking.path),
        "filter": _FILTER.write(tracking.filtered),
        "reviewed": tracking.reviewed,
        "confirmed": tracking.confirmed,
    }


def _tracking_from_json(stored: Stored, setup: Setup) -> Tracking:
    predictor = Predictor(
        VectorField(setup.structure, unpack(stored["parameters"])),
        _VARIANCES.read(stored["variances"]),
        stored["has_model_error"],
        np.array(stored["smooth_inputs"], dtype=bool),
    )
    last = _FILTER.read(stored["filter"])
    return Tracking(predictor, unpack(stored["path"]), last, stored["reviewed"], stored["confirmed"])


def upgraded(stored: Stored, setup: Setup) -> Stored:
    """A stored monitor in the present format, given what its settings amount to."""
    if stored["format"] != 1:
        return stored
    learner = _repacked(stored["learner"])
    ftrl, own = ({"ftrl": learner["own"]}, learner["detector"]) if "own" in learner else ({}, learner)
    own = {"field": _field(own)} if setup.form else {"window": _window(own, setup)}
    return {**stored, "learner": ftrl | own, "history": _repacked(stored["history"])}


def _repacked(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() == {"shape", "values"}:
        return pack(np.reshape(value["values"], value["shape"]))
    if isinstance(value, dict):
        return {name: _repacked(part) for name, part in value.items()}
    return [*map(_repacked, value)] if isinstance(value, list) else value


def _field(old: Stored) -> Stored:
    for response in (rows["response"] for block in old["blocks"] for rows in block):
        response |= {name: unpack(response[name]).astype(int).tolist() for name in ("columns", "orders")}
    return {"samples": old["recent"], "blocks": old["blocks"], "model": old["working"], "count": old["count"]}


def _window(old: Stored, setup: Setup) -> Stored:
    archive, slopes = old["archive"], old["archive"]["slopes"]
    slope = np.sqrt(unpack(slopes["mean"]) ** 2 + unpack(slopes["variance"]))
    return {
        "samples": old["recent"],
        "charts": {**old["charts"], "limit": old["charts"]["bar"]},
        "due": old["due"],
        "archive": {**archive, "slope": pack(slope)} if archive["variables"]["weight"] else None,
        "tracking": old["estimate"] and _tracking(old, setup),
        "objections": [],
    }


def _tracking(old: Stored, setup: Setup) -> Stored:
    estimate, belief = old["estimate"], old["belief"]
    predictor = Predictor(
        VectorField(setup.structure, unpack(estimate["coefficients"]).ravel()),
        Variances(*(unpack(estimate["variances"][name]) for name in ("sensor", "relative", "drift", "ignorance"))),
        True,
        np.full(len(setup.basis.inputs), estimate["gliding"]),
    )
    path = _filtered(predictor, unpack(old["recent"]), unpack(estimate["start"]))
    last = FilterState(*(unpack(belief[name]) for name in ("mean", "covariance", "wary")))
    return _tracking_to_json(Tracking(predictor, path, last, len(path), old["proven"]))


def _filtered(predictor: Predictor, table: Floats, start: Floats) -> Floats:
    """(n_rows, n_states): the filter's path from a start (n_states,), whatever alarms sound on the way."""
    state, charts = FilterState.at(start, np.diag(predictor.variances.start)), Charts.quiet(len(start))
    table, path = predictor.applied(table), start[None]
    while len(path) < len(table):
        path = np.vstack([path, follow(predictor.field, table[len(path) - 1 :], predictor.variances, state, charts)[0]])
    return path
