"""Before any experiment: which constants of a mechanism a design space can determine, and how well."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from activesindy.acquisition.search.cube import sobol_points
from activesindy.acquisition.search.region import Region
from activesindy.campaign.structures import structures_for
from activesindy.data import limits
from activesindy.data.arrays import Floats, Ints
from activesindy.data.findings import Code, Finding
from activesindy.data.space import DesignSpace
from activesindy.equations.mechanism import Mechanism
from activesindy.equations.structure import Structure
from activesindy.inference.identifiability import VAGUE, flat_groups
from activesindy.likelihood.trajectories.noise import NoiseLevels
from activesindy.likelihood.trajectories.preview import Preview

DRAWS = 32
"""So many sets of constants stand for the ranges."""
IDEAL_RUNS, IDEAL_SHARPNESS = 16, 1e5
"""What so many runs leave open, with so many times their information, is beyond the space."""
MAX_EXPERIMENTS = 100
_FINE = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class Outlook:
    """How well experiments in a design space could identify a mechanism's constants.

    Attributes:
        constants: A row for each. `determinable` says whether any such experiments could identify it. `error` is its
            median relative standard error over the ranges, and `best` and `worst` are the 10% and 90% points.
        findings: The constants that are not identifiable, with the reason, and then those that would stay imprecise.
    """

    constants: pd.DataFrame
    findings: tuple[Finding, ...]

    def __repr__(self) -> str:
        notes = [finding.message for finding in self.findings] or ["These experiments can determine every constant."]
        table = self.constants.replace(np.inf, np.nan).to_string(float_format="{:.1%}".format, na_rep="")
        return "\n".join([table, *notes])


def outlook(
    space: DesignSpace,
    mechanism: Mechanism,
    experiments: int = 8,
    *,
    noise: float | Mapping[str, float] | None = None,
    seed: int = 0,
) -> Outlook:
    """Analyse which constants a design space could identify, before any data and from their ranges alone.

    The analysis is local, so it does not detect two distant sets of constants that fit equally well. A fit does.

    Args:
        space: The experiments that the rig can run.
        mechanism: The equations. Any corrections are taken to be absent.
        experiments: How many are planned. A space-filling design is assumed, so a campaign usually does better.
        noise: The standard deviation of every sensor, or of each by name. By default, 2% of the signal's standard
            deviation.
        seed: Picks the constants and the experiments.
    """
    if not isinstance(space, DesignSpace) or not isinstance(mechanism, Mechanism):
        raise TypeError("outlook takes a DesignSpace and one Mechanism. Ask about each of several rivals in turn.")
    count, (structure,) = limits.count(experiments, "experiments", 1, MAX_EXPERIMENTS), structures_for(space, mechanism)
    columns = np.flatnonzero(structure.is_constant & structure.active(structure.fixed))
    used = {structure.parameters[column].name for column in columns}
    if not (names := [name for name in mechanism.constants if name in used]):
        raise ValueError("The mechanism has no constant with a range, so there is nothing to determine.")
    given = {} if noise is None else noise if isinstance(noise, Mapping) else dict.fromkeys(space.measured_names, noise)
    rng, sensors = np.random.default_rng(seed), limits.by_name(given, "noise", limits.positive, space.measured_names)
    points = _filling(space, max(count, IDEAL_RUNS), rng)
    draws = 2 * sobol_points(DRAWS, len(structure.constants), rng) - 1
    values = structure.at(draws)
    information = partial(_information, space, structure, columns, sensors)
    planned = [runs for own in values if len(runs := information(own, points[:count], 1.0))]
    # The errors of a coarse integration would pass for information on what is confounded.
    ideal = [runs for own in values if len(runs := information(own, points[:IDEAL_RUNS], _FINE))]
    if not planned or not ideal:
        raise ValueError("The mechanism diverges in this space for all the constants that were tried.")

    groups = min((_beyond_reach(structure, columns, runs) for runs in ideal), key=lambda found: sum(map(len, found)))
    errors = pd.DataFrame([_errors(structure, columns, runs) for runs in planned])
    table = pd.DataFrame(errors[names].quantile([0.5, 0.1, 0.9]).to_numpy().T, names, ["error", "best", "worst"])
    table.insert(0, "determinable", [not any(name in group for group in groups) for name in names])
    table.loc[~table.determinable, "error":] = np.inf
    return Outlook(table.rename_axis("constant"), tuple(_findings(table, groups, count)))


def _filling(space: DesignSpace, count: int, rng: np.random.Generator) -> Floats:
    """(count, dimension): allowed points, spread evenly."""
    region = Region.of(space)
    points = np.vstack([region.allowed(sobol_points(4 * count, space.dimension, rng)), region.members(rng)])
    return space.evenly_timed(points[np.arange(count) % len(points)])


def _information(
    space: DesignSpace,
    structure: Structure,
    columns: Ints,
    sensors: Mapping[str, float],
    values: Floats,
    points: Floats,
    accuracy: float,
) -> Floats:
    """(n_runs, k, k): the information on the constants in `columns` (k,) of each run that does not diverge.

    The runs are integrated to the share `accuracy` of the guessed noise.
    """
    if (preview := Preview.guessed(space, structure, values, points)) is None:
        return np.zeros((0, len(columns), len(columns)))
    still = preview.noise.process
    with np.errstate(all="ignore"):
        prediction = replace(preview, noise=NoiseLevels(accuracy * preview.noise.sensor, still)).predict(values, points)
        guessed = zip(structure.observables, preview.noise.sensor, strict=True)
        sensor = np.array([sensors.get(name, level) for name, level in guessed])
        preview = replace(preview, noise=NoiseLevels(sensor, still))
        rows = preview.expand(values, prediction, columns).regressors.reshape(len(points), -1, len(columns))
        information: Floats = rows.mT @ rows
    return information[~prediction.diverged & np.isfinite(information).all(axis=(1, 2))]


def _covariance(structure: Structure, columns: Ints, runs: Floats) -> tuple[Floats, Ints]:
    """The posterior covariance (n, n) after runs with this information (n_runs, k, k), and its columns (n,)."""
    shared = structure.shared[columns]
    copies = np.append(columns[shared], np.tile(columns[~shared], len(runs)))
    joint, first, own = np.zeros((len(copies), len(copies))), shared.sum(), np.sum(~shared)
    for run, information in enumerate(runs):
        places = np.append(np.arange(first), first + own * run + np.arange(own))
        joint[np.ix_(places, places)] += information
    sizes, axes = np.linalg.eigh(joint)
    # Rounding lends a flat direction a trace of the sharpest one's information.
    sizes[sizes < 1e-13 * sizes.max()] = 0.0
    return (axes / (1 + sizes)) @ axes.T, copies


def _beyond_reach(structure: Structure, columns: Ints, runs: Floats) -> list[tuple[str, ...]]:
    """The groups of constants that even ideal data leave open."""
    covariance, copies = _covariance(structure, columns, IDEAL_SHARPNESS * runs)
    named = (dict.fromkeys(structure.parameters[column].name for column in copies[g]) for g in flat_groups(covariance))
    return list(dict.fromkeys(map(tuple, named)))


def _errors(structure: Structure, columns: Ints, runs: Floats) -> dict[str, float]:
    """The relative standard error of each constant; for one with a value in each run, that of the median run."""
    covariance, copies = _covariance(structure, columns, runs)
    errors, constants = np.sqrt(covariance.diagonal()), {column: structure.parameters[column] for column in columns}
    return {c.name: float(np.median(errors[copies == column])) * c.relative_width for column, c in constants.items()}


def _findings(table: pd.DataFrame, groups: list[tuple[str, ...]], count: int) -> Iterator[Finding]:
    for names in (group for group in groups if table.index.isin(group).any()):
        if len(names) > 1:
            message = (
                f"Only a combination of {', '.join(names)} is identifiable in this space. Fix one, or measure more."
            )
            yield Finding(Code.CONFOUNDED_CONSTANTS, "doubt", message, names)
        else:
            message = f"No experiment in this space shows {names[0]}. Fix it, or measure more."
            yield Finding(Code.UNDETERMINED_CONSTANT, "doubt", message, names)
    if vague := tuple(table.index[table.determinable & (table.error > VAGUE)]):
        message = f"Over most of the ranges, {count} experiments would leave {', '.join(vague)} poorly determined."
        yield Finding(Code.VAGUE_CONSTANTS, "doubt", message, vague)
