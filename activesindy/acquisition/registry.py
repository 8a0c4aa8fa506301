"""The built-in acquisitions by name, and how they are stored."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from activesindy.acquisition.baselines import Random, Sobol
from activesindy.acquisition.disagreement import Disagreement
from activesindy.acquisition.eig.gain import EIG
from activesindy.acquisition.entropy.loop import NES, PES
from activesindy.acquisition.fisher.fim import FIM, RELATIVE_ERROR
from activesindy.acquisition.protocol import Acquisition

ACQUISITIONS: Mapping[str, Callable[..., Acquisition]] = {
    "fim": FIM,
    "pes": PES,
    "nes": NES,
    "eig": EIG,
    "disagreement": Disagreement,
    "sobol": Sobol,
    "random": Random,
}


def resolve(acquisition: str | Acquisition) -> Acquisition:
    """The built-in acquisition of a name, on its defaults, or the object itself once it is seen to be one."""
    if isinstance(acquisition, str):
        if acquisition not in ACQUISITIONS:
            raise ValueError(f"There is no acquisition {acquisition!r}. Choose from {', '.join(ACQUISITIONS)}.")
        return ACQUISITIONS[acquisition]()
    if isinstance(acquisition, type):
        raise TypeError(f"Pass an instance, {acquisition.__name__}(), and not the class.")
    if not isinstance(acquisition, Acquisition):
        raise TypeError(f"An acquisition is a name or an object with a method build(situation), not {acquisition!r}.")
    return acquisition


def ignores_goal(acquisition: Acquisition) -> bool:
    """Whether a built-in acquisition scores all unknowns alike, whatever the goal. The baselines score nothing."""
    gain = acquisition.gain if isinstance(acquisition, PES | NES) else acquisition
    if isinstance(gain, FIM):
        return gain.metric != RELATIVE_ERROR
    return type(gain) in ACQUISITIONS.values() and not isinstance(gain, Sobol | Random)


def to_json(acquisition: Acquisition) -> dict[str, Any] | None:
    """A built-in acquisition as its name and options, or None if any part of it is the user's own code."""
    name = next((name for name, kind in ACQUISITIONS.items() if type(acquisition) is kind), None)
    if name is None or not is_dataclass(acquisition):
        return None
    options = {option.name: getattr(acquisition, option.name) for option in fields(acquisition)}
    inner = {key: to_json(value) for key, value in options.items() if isinstance(value, Acquisition)}
    if None in inner.values() or any(map(callable, options.values())):
        return None
    return {"name": name, "options": options | inner}


def from_json(stored: Mapping[str, Any]) -> Acquisition:
    """The inverse of `to_json`."""
    options = {key: from_json(value) if isinstance(value, dict) else value for key, value in stored["options"].items()}
    return ACQUISITIONS[stored["name"]](**options)
