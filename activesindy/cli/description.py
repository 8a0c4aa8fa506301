"""Read the TOML file that describes a campaign."""

from __future__ import annotations

import inspect
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import activesindy as asy
from activesindy.cli.sheets import command_line

Built = TypeVar("Built")

EXAMPLE = """\
acquisition = "fim"  # How experiments are chosen: fim, eig, pes, nes, disagreement, sobol or random.
seed = 0
# petab = "problem.yaml"  # A PEtab problem, in place of [library].

[space]
duration = 6.0       # The length of one experiment, in your unit of time. Or a range: [0.5, 50.0].
samples = 41         # How many times the states are measured, evenly from 0 to the duration.
# samples = [0, 0.25, 0.5, 1, 2, 4, 6]  # Or a fixed schedule.
segments = 3         # Each input is held at one level for each of this many equal segments.
# constraints = ["x + y <= 8"]
# measured = ["x"]   # If only some states, or a mechanism's outputs, are read.
# sensors = 1        # The number of them that one run can measure.
# doses = { x = [0.0, 2.0] }  # An amount to add to a state once in each run, at a time that is chosen too.
# cost = { run = 5.0, time = 1.0, reading = { x = 0.2 } }  # To maximise the information gain per cost.
# goal = ["K"]       # If only some constants matter. Or a forecast:
# goal = { of = ["y"], at = [20.0], given = { x = 1.0, y = 1.0, u = 0.5 } }

[space.states]       # For each state, the range of its initial value, or one fixed value.
x = [0.5, 5.0]
y = [0.5, 5.0]

[space.controls]     # The inputs and their ranges. Leave this empty if there are none.
u = [0.0, 1.0]

[library]            # The terms that the equations may have.
degree = 2           # All products of up to this many states and inputs.
# extra = ["sin(x)"]
# grow = true        # Also find saturations, exponentials, sines and the like.

# [noise]            # What you know of each sensor's noise. The rest is estimated.
# x = 0.02           # A standard deviation, or the name of a column of error bars.
# y = { relative = 0.05 }  # Or { log = true }.

# If you know the equations, state them in place of [library]. Rivals go in [rivals.NAME] tables of the same form.
# [mechanism]
# equations = { x = "u - V*x/(K + x)", y = "V*x/(K + x) - 0.1*y" }
# constants = { V = [0.01, 10.0], K = [0.1, 100.0] }
# Or state a network, with this line in place of the equations:
# reactions = { "-> x" = "u", "x -> y" = "V*x/(K + x)", "y ->" = "0.1*y" }

# If the states are concentrations, this table in place of [library] searches for the reactions.
# [reactions]
# known = ["x -> y"]
"""
KNOWLEDGE = ["library", "reactions", "mechanism", "rivals", "petab"]
SETTINGS = ["space", *KNOWLEDGE, "acquisition", "seed", "method", "noise"]


def database(description: Path) -> Path:
    """Where the campaign of a description keeps its record."""
    return description.with_suffix(".db")


def create(path: Path) -> asy.Campaign:
    """The campaign of a description: a new one, or the stored one if it has the same settings."""
    from activesindy.campaign.settings import PYTHON_ADVICE, OtherSettingsError  # Too slow to load for `--help`.

    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _check_keys(tables, "the file", known=SETTINGS, needed=["space"])
        tables["space"] = _build(asy.DesignSpace, tables["space"], "[space]")
        tables["library"] = _knowledge(tables, path.parent)
        tables["noise"] = _noise(tables.get("noise"))
        if isinstance(options := tables.get("acquisition"), dict):
            kind = type(asy.acquisition.resolve(options.pop("name", "fim")))
            tables["acquisition"] = _build(kind, options, "[acquisition]")
        return asy.Campaign(**tables, path=database(path))
    except OtherSettingsError as error:
        raise ValueError(f"{path}: {str(error).replace(PYTHON_ADVICE, _advice_on_a_change(path))}") from error
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from error


def _advice_on_a_change(path: Path) -> str:
    from activesindy.campaign.store import Store  # Too slow to load for `--help`.

    if not Store(database(path)).read(1):
        return f"It has no experiments yet, so delete it and run `{command_line('init', path)}`."
    return (
        f"Undo the change, or carry the runs into a new campaign: copy {path} to new.toml, then run "
        f"`{command_line('report', database(path), '--csv', 'data')}`, `activesindy init new.toml` and "
        "`activesindy add new.toml data/readings.csv`."
    )


def reopen(path: Path) -> asy.Campaign:
    """The stored campaign, given its description or its database."""
    if path.suffix.lower() != ".toml":
        return asy.Campaign.open(path)
    if not database(path).exists():
        raise ValueError(f"There is no {database(path)}. Start the campaign with: {command_line('init', path)}")
    return create(path)


def equations(path: Path) -> object:
    """The library, mechanism or rivals of a description, whose other settings are ignored."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _check_keys(tables, "the file", known=SETTINGS, needed=[])
        if "petab" in tables or (knowledge := _knowledge(tables, path.parent)) is None:
            raise ValueError("it needs a [library], [reactions], a [mechanism] or [rivals.NAME] tables.")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from error
    return knowledge


def noise(path: Path) -> Any:
    """What a description with valid `equations` states of the noise, as the argument `noise`."""
    try:
        return _noise(tomllib.loads(path.read_text(encoding="utf-8-sig")).get("noise"))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _noise(stated: Any) -> Any:
    if not isinstance(stated, dict):
        return stated
    return {k: _build(asy.Noise, x, f"[noise.{k}]") if isinstance(x, dict) else x for k, x in stated.items()}


def _knowledge(tables: dict[str, Any], folder: Path) -> object:
    """Take out what the tables state of the equations, as the argument `library`."""
    match [(key, tables.pop(key)) for key in KNOWLEDGE if key in tables]:
        case []:
            return None
        case [("library", table)]:
            return _build(asy.Library, table, "[library]")
        case [("reactions", table)]:
            return _build(asy.Reactions, table, "[reactions]")
        case [("mechanism", table)]:
            return _mechanism(table, "mechanism", folder)
        case [("rivals", dict() as rivals)] if rivals:
            return {name: _mechanism(table, f"rivals.{name}", folder) for name, table in rivals.items()}
        case [("petab", str() as name)]:
            return asy.PEtab(folder / name)
    raise ValueError(
        "State the equations in one way: a [library], [reactions], a [mechanism], or a [rivals.NAME] for each rival. "
        'Or name a file in petab = "problem.yaml".'
    )


def _mechanism(table: Any, name: str, folder: Path) -> asy.Mechanism:
    usual = [key for key in inspect.signature(asy.Mechanism).parameters if key != "scheme"]
    match table:
        case {"corrections": {"reactions": search, **others}} if not others:
            table["corrections"] = _build(asy.Reactions, search, f"[{name}.corrections.reactions]")
        case {"corrections": terms}:
            table["corrections"] = _build(asy.Library, terms, f"[{name}.corrections]")
    match table:
        case {"sbml": _}:
            _check_keys(table, f"[{name}]", known=["sbml", "constants", "controls", "corrections"], needed=[])
            return asy.Mechanism.from_sbml(folder / table.pop("sbml"), **table)
        case {"reactions": _}:
            known = {*inspect.signature(asy.Mechanism.from_reactions).parameters, *usual} - {"options", "equations"}
            _check_keys(table, f"[{name}]", sorted(known), needed=[])
            return asy.Mechanism.from_reactions(**table)
    _check_keys(table, f"[{name}]", [*usual, "reactions", "sbml"], needed=["equations"])
    return asy.Mechanism(**table)


def _build(kind: Callable[..., Built], table: Any, label: str) -> Built:
    parameters = inspect.signature(kind).parameters.values()
    needed = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    _check_keys(table, label, [parameter.name for parameter in parameters], needed)
    return kind(**table)


def _check_keys(table: Any, label: str, known: list[str], needed: list[str]) -> None:
    if not isinstance(table, Mapping):
        raise ValueError(f"{label} must be a table, not {table!r}.")
    if unknown := [key for key in table if key not in known]:
        raise ValueError(f"{label} has no setting {unknown[0]!r}. Its settings are {', '.join(known)}.")
    if missing := [key for key in needed if key not in table]:
        raise ValueError(f"{label} needs {' and '.join(missing)}.")
