"""The built-in acquisitions by name, and how they are stored."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, cast

from activesindy import acquisition as package
from activesindy.acquisition.fisher.fim import FIM, RELATIVE_ERROR
from activesindy.acquisition.protocol import Acquisition

ACQUISITIONS = {
    "fim": "FIM",
    "pes": "PES",
    "nes": "NES",
    "eig": "EIG",
    "disagreement": "Disagreement",
    "sobol": "Sobol",
    "random": "Random",
}
"""The name of each built-in acquisition's class, which is only loaded once it is asked for."""


def resolve(acquisition: str | Acquisition) -> Acquisition:
    """The built-in acquisition of a name, on its defaults, or the object itself once it is seen to be one."""
    if isinstance(acquisition, str):
        if acquisition not in ACQUISITIONS:
            raise ValueError(f"There is no acquisition {acquisition!r}. Choose from {', '.join(ACQUISITIONS)}.")
        return from_json({"name": acquisition, "options": {}})
    if isinstance(acquisition, type):
        raise TypeError(f"Pass an instance, {acquisition.__name__}(), and not the class.")
    if not isinstance(acquisition, Acquisition):
        raise TypeError(f"An acquisition is a name or an object with a method build(situation), not {acquisition!r}.")
    return acquisition


def ignores_goal(acquisition: Acquisition) -> bool:
    """Whether a built-in acquisition scores all unknowns alike, whatever the goal. The baselines score nothing."""
    if isinstance(acquisition, FIM):
        return acquisition.metric != RELATIVE_ERROR
    if isinstance(acquisition, package.SurrogateSearch):
        return ignores_goal(acquisition.gain)
    return _name(acquisition) not in (None, "sobol", "random")


def to_json(acquisition: Acquisition) -> dict[str, Any] | None:
    """A built-in acquisition as its name and options, or None if any part of it is the user's own code."""
    if (name := _name(acquisition)) is None or not is_dataclass(acquisition):
        return None
    options = {option.name: getattr(acquisition, option.name) for option in fields(acquisition)}
    inner = {key: to_json(value) for key, value in options.items() if isinstance(value, Acquisition)}
    if None in inner.values() or any(map(callable, options.values())):
        return None
    return {"name": name, "options": options | inner}


def from_json(stored: Mapping[str, Any]) -> Acquisition:
    """The inverse of `to_json`."""
    options = {key: from_json(value) if isinstance(value, dict) else value for key, value in stored["options"].items()}
    return cast(Acquisition, getattr(package, ACQUISITIONS[stored["name"]])(**options))


def _name(acquisition: Acquisition) -> str | None:
    """The name of a built-in acquisition. A user's class has none, even if it derives from one or shares its name."""
    kind = type(acquisition)
    named = (name for name, title in ACQUISITIONS.items() if title == kind.__name__ and getattr(package, title) is kind)
    return next(named, None)
