"""What defines a campaign, and how that is stored and compared."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import cache
from importlib.metadata import version
from numbers import Integral
from pathlib import Path
from typing import Any, Self

from activesindy import acquisition as acquisitions
from activesindy.acquisition import Acquisition
from activesindy.acquisition.fisher.goals import check_goal
from activesindy.acquisition.registry import ignores_goal
from activesindy.campaign import petab
from activesindy.campaign.fields import FieldProblem
from activesindy.campaign.odes import OdeProblem
from activesindy.campaign.problem import InverseProblem
from activesindy.campaign.store import Store
from activesindy.campaign.structures import structures_for
from activesindy.data.arrays import plain
from activesindy.data.fields.space import FieldSpace
from activesindy.data.limits import Constraint
from activesindy.data.space import DesignSpace
from activesindy.equations.fields.terms import field_library
from activesindy.equations.knowledge import (
    DEFAULT,
    Knowledge,
    as_knowledge,
    knowledge_from_json,
    knowledge_to_json,
    usual_starts,
)
from activesindy.equations.library import Library
from activesindy.equations.noise import NoiseOption, Statement, statements, statements_from_json, statements_to_json
from activesindy.equations.structure import Structure
from activesindy.inference.ensemble import EnsembleSINDy
from activesindy.inference.petab.problem import PEtab
from activesindy.inference.trajectories.fitting import check_method, resolve_method
from activesindy.likelihood.fields.weak import WeakForm

PACKAGES = ("activesindy", "botorch", "gpytorch", "numpy", "pysindy", "scipy", "torch")
PYTHON_ADVICE = "Continue it with Campaign.open, or choose another path and add the readings.csv of its export."


class OtherSettingsError(ValueError):
    """A stored campaign was begun with other settings."""


@dataclass(frozen=True)
class Settings:
    """The arguments of a `Campaign`, checked and resolved."""

    space: DesignSpace
    library: Knowledge | PEtab
    acquisition: Acquisition
    seed: int
    method: str | EnsembleSINDy
    noise: Mapping[str, Statement] = field(default_factory=dict)

    @classmethod
    def checked(
        cls, space: DesignSpace, library: object, acquisition: str | Acquisition, seed: int, method: str | EnsembleSINDy
    ) -> Self:
        """Refuse bad arguments, before any file is made."""
        if not isinstance(space, DesignSpace):
            raise TypeError(f"space must be a DesignSpace, not {space!r}. To reopen a file, use Campaign.open.")
        if not isinstance(seed, Integral) or seed < 0:
            raise ValueError(f"seed must be a whole number from 0 up, not {seed!r}.")
        ensemble, chosen = resolve_method(method), acquisitions.resolve(acquisition)
        acquisitions.check_limits(space)
        if isinstance(space, FieldSpace):
            if method != "likelihood":
                raise ValueError("Fields are fitted in one way only, so leave method out.")
            acquisitions.for_fields(chosen)
            terms: Knowledge | PEtab = field_library(library, len(space.grid))
        else:
            if isinstance(library, PEtab):
                terms, space = library, petab.completed(space, library)
                structures: tuple[Structure, ...] = (petab.bound(space, library)[0],)
            else:
                terms = as_knowledge(library, (*space.state_names, *space.control_names))
                structures = structures_for(space, terms)
            check_method(ensemble, structures)
            check_goal(space, structures)
            if space.goal and ignores_goal(chosen):
                raise ValueError(f"{acquisition!r} does not support a goal. Leave the goal out, or choose 'fim'.")
        return cls(space, terms, chosen, int(seed), method)

    def stating(self, noise: NoiseOption) -> Self:
        """With what the user knows of the sensors' noise."""
        if noise is None or noise == {}:
            return self
        if isinstance(self.space, FieldSpace):
            raise ValueError("The noise of fields is always estimated, so leave noise out.")
        if isinstance(self.library, PEtab):
            raise ValueError("A PEtab problem states its own noise, so leave noise out.")
        stated = replace(self, noise=statements(noise, self.space.measured_names))
        if taken := {*stated.noise.values()} & {"t", *self.space.state_names, *self.space.control_names}:
            raise ValueError(f"{taken.pop()} is the time, a state or an input, so it cannot hold error bars.")
        check_method(resolve_method(self.method), stated.problem().structures)
        return stated

    @property
    def strategy(self) -> Acquisition:
        """The acquisition, in the form that suits the space."""
        return acquisitions.for_fields(self.acquisition) if isinstance(self.space, FieldSpace) else self.acquisition

    def problem(self) -> InverseProblem:
        """What reads and fits the results."""
        if isinstance(space := self.space, FieldSpace):
            library = field_library(self.library, len(space.grid))
            return FieldProblem(WeakForm.of(space.field_names, space.grid, True, library))
        if isinstance(self.library, PEtab):
            structure, earlier = petab.bound(space, self.library)
            return OdeProblem(space, (structure,), self.method, earlier=earlier)
        usual = usual_starts(self.library, space.measured_names)
        structures = (each.read_with(each.noise.stating(self.noise)) for each in structures_for(space, self.library))
        return OdeProblem(space, tuple(structures), self.method, usual)

    def to_json(self) -> dict[str, Any]:
        """Plain dicts and lists. The user's own objects appear as `{"object": the name of their class}`."""
        known = self.library
        stored = {
            "space": self.space.to_json(),
            "library": {"petab": known.to_json()} if isinstance(known, PEtab) else knowledge_to_json(known),
            "acquisition": acquisitions.to_json(self.acquisition) or _named(self.acquisition),
            "seed": self.seed,
            "method": self.method if isinstance(self.method, str) else _ensemble(self.method),
            "noise": statements_to_json(self.noise),
        }
        return dict(plain(stored))

    @classmethod
    def from_json(
        cls,
        stored: Mapping[str, Any],
        acquisition: Acquisition | None,
        constraints: Sequence[Constraint],
        method: EnsembleSINDy | None,
    ) -> Self:
        """The inverse of `to_json`, given the user's own objects again."""
        given = {"acquisition": acquisition, "method": method}
        missing = [f"{key}= (a {own})" for key, value in given.items() if value is None and (own := _own(stored[key]))]
        functions = [rule["function"] for rule in stored["space"]["constraints"] if not isinstance(rule, str)]
        if functions and not constraints:
            missing.append(f"constraints= (the functions {', '.join(functions)})")
        if missing:
            raise ValueError(
                f"This campaign uses your own objects, which cannot be stored. Pass {' and '.join(missing)}."
            )
        fitter = stored["method"] if isinstance(stored["method"], str) else method or EnsembleSINDy(**stored["method"])
        known = stored["library"]
        return cls.checked(
            (FieldSpace if "grid" in stored["space"] else DesignSpace).from_json(stored["space"], constraints),
            PEtab.from_json(known["petab"]) if "petab" in known else knowledge_from_json(known),
            acquisition or acquisitions.from_json(stored["acquisition"]),
            stored["seed"],
            method or fitter,
        ).stating(statements_from_json(stored.get("noise", {})))

    def open_store(self, path: Path | None) -> tuple[Self, Store]:
        """A new store for these settings, or the one at `path` if it has the same, and the settings that it has.

        A campaign that was begun before the default library could grow keeps its closed one.
        """
        store = Store(path)
        store.create({"type": "settings", "settings": self.to_json(), "versions": versions()})
        stored: Mapping[str, Any] = store.first()["settings"]
        kept = replace(self, library=Library()) if self.library is DEFAULT and "grow" not in stored["library"] else self
        if differences := list(_differences(_completed(stored), kept.to_json(), "")):
            raise OtherSettingsError(
                f"{path} holds a campaign with other settings: {'; '.join(differences)}. {PYTHON_ADVICE}"
            )
        return kept, store


@cache
def versions() -> dict[str, str]:
    """The installed versions of the packages that decide a campaign's numbers."""
    return {package: version(package) for package in PACKAGES}


def _completed(stored: Mapping[str, Any]) -> Any:
    """Stored settings with the default of each option that did not exist when they were stored."""
    options = {option.name: option for option in fields(DesignSpace) if "grid" not in stored["space"]}
    defaults = {name: option.default for name, option in options.items() if option.default is not MISSING}
    defaults |= {name: option.default_factory() for name, option in options.items() if callable(option.default_factory)}
    library = known if "petab" in (known := stored["library"]) else knowledge_to_json(knowledge_from_json(known))
    completed = {"space": defaults | stored["space"], "library": library}
    if not _own(stored["acquisition"]):
        completed["acquisition"] = acquisitions.to_json(acquisitions.from_json(stored["acquisition"])) or {}
    if isinstance(stored["method"], Mapping):
        completed["method"] = _ensemble(EnsembleSINDy()) | dict(stored["method"])
    return plain({"noise": {}, **stored, **completed})


def _differences(stored: Any, given: Any, name: str) -> Iterator[str]:
    both_dicts = isinstance(stored, Mapping) and isinstance(given, Mapping)
    # The order of the states and of the inputs is that of the columns.
    ordered = name in ("space.states", "space.controls")
    if both_dicts and (list(stored) == list(given) if ordered else name == "space" or stored.keys() == given.keys()):
        for key in {**stored, **given}:
            yield from _differences(stored.get(key), given.get(key), f"{name}.{key}".lstrip("."))
    elif stored is None and name.endswith(".scheme"):  # Earlier versions kept only the equations of an SBML file.
        return
    elif both_dicts or stored != given:
        there, here = (json.dumps(value, ensure_ascii=False) for value in (stored, given))
        of_files = name.startswith("library") and ("petab" in name or '{"petab"' in (there[:8], here[:8]))
        yield f"{name} differs" if of_files else f"{name} is {there} there and {here} here"


def _named(own: object) -> dict[str, str]:
    return {"object": type(own).__name__}


def _own(stored: object) -> str | None:
    """The class of the user's own object in a stored setting, if it holds one."""
    if not isinstance(stored, Mapping):
        return None
    return stored.get("object") or next(filter(None, map(_own, stored.values())), None)


def _ensemble(method: EnsembleSINDy) -> dict[str, Any]:
    options = {option.name: getattr(method, option.name) for option in fields(method)}
    return {name: _named(value) if hasattr(value, "fit") else value for name, value in options.items()}
