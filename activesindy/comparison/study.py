"""Acquisitions × systems × seeds, in one call."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from itertools import product
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from activesindy.acquisition import Acquisition, resolve, to_json
from activesindy.campaign.settings import Settings
from activesindy.comparison.folder import held_out_runs, load, save
from activesindy.comparison.held_out import HeldOutRuns
from activesindy.comparison.identity import digest, label
from activesindy.comparison.measures import Holdout
from activesindy.comparison.problem import Problem
from activesindy.comparison.trial import Key, run_trial
from activesindy.data.space import DesignSpace
from activesindy.inference.ensemble import EnsembleSINDy
from activesindy.oracles.noise import Errors
from activesindy.progress import progress_bar
from activesindy.systems import FORMS, MECHANISMS, SYSTEMS, System

COLUMNS = [
    *Key._fields,
    *("experiments", "failed", "l1_loss", "l2_loss", "relative_error", "exact", "verdict"),
    *("prediction_error", "horizon", "information", "error_bound", "seconds"),
]

Subject = str | System | Callable[..., Any]


def compare(
    acquisitions: Iterable[str | Acquisition] | Mapping[str, str | Acquisition],
    systems: Subject | Iterable[Subject] | Mapping[str, Subject],
    space: DesignSpace | None = None,
    library: object = None,
    *,
    noise: Errors | None = None,
    seeds: int | Iterable[int] = 10,
    budget: int = 8,
    method: str | EnsembleSINDy = "likelihood",
    path: str | PathLike[str] | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Run a campaign for every acquisition, system and seed, all with the same fitter and budget.

    Seeds are paired: with the same seed, each acquisition's n-th experiment gets the same noise. The seeds run in
    order, so an interrupted comparison is smaller but still balanced. Only the calling process writes to `path`, so
    workers need no shared disk.

    Args:
        acquisitions: Names or objects, or a mapping from your own labels to them. An object is labelled with its class
            and the options that differ from their defaults.
        systems: One or several, or a mapping from your own names to them. Each is a `System` or the name of a built-in
            one, any oracle that a campaign can run, or a right-hand side `f(t, x)` or `f(t, x, u)`, such as a torch
            module for torchdiffeq.
        space: The experiments that the oracles can run. A `System` has its own, and its own library and noise.
        library: The prior knowledge for campaigns on the oracles, as for `Campaign`.
        noise: The standard deviation of the sensors, as for `Noisy`, if the oracles are exact. The input noise
            `space.misses` is then added too. The errors of a `Simulator` or `Noisy` are drawn anew for each seed.
        seeds: How many, or which ones.
        budget: The number of experiments in each campaign, whatever they cost. No campaign stops early.
        method: How equations are fitted, as for `Campaign`.
        path: A folder that keeps the held-out runs, and each campaign as it finishes. A later call runs only those that
            it lacks, and refuses a folder whose results came from other settings, code or oracles.
        n_jobs: As in joblib. By default one, or what an enclosing `joblib.parallel_config` says.
        progress: Whether to show a progress bar.

    Returns:
        A row for each system, acquisition, seed and number of `experiments`, of which `failed` gave no result. It holds
        the measures of `Holdout.score` and the `verdict`; the `information` in nats that the experiments hold on the
        true coefficients and the `error_bound` on their relative error, which do not depend on the fit; and the CPU
        `seconds` that choosing and fitting took in that round.

        With F the Fisher information on the logarithms of the k true coefficients, `information` is ½ log det(I + F)
        and `error_bound` is √(tr (I + F)⁻¹ / k). They are far less noisy than the losses, but give no credit for ruling
        out wrong terms, and are NaN for a system without noise. For a mechanism, the constants take the place of the
        coefficients, matched by name, and `exact` says whether the true mechanism is the most probable.

        For an oracle, `prediction_error` is measured on 16 held-out runs, and `horizon` is NaN. The columns that need
        the true equations are NaN too, unless the oracle is a `Simulator` of equations as text whose terms the library
        holds.
    """
    rivals, chosen, subjects = _acquisitions(acquisitions), _seeds(seeds), _subjects(systems)
    problems = _problems(subjects, space, library, noise)
    if not isinstance(budget, Integral) or budget < 1:
        raise ValueError(f"budget must be a whole number from 1 up, but got {budget!r}.")
    for problem, acquisition in product(problems.values(), rivals.values()):
        Settings.checked(problem.space, problem.library, acquisition, 0, method)
    folder = None if path is None else Path(path).expanduser()
    settings = _settings(rivals, problems.values(), int(budget), method) if folder else {}
    finished = dict(load(folder, settings)) if folder else {}  # This refuses a folder before any oracle runs.

    holdouts: dict[str, Holdout | HeldOutRuns] = {}
    for (_, subject), (name, problem) in zip(subjects, problems.items(), strict=True):
        if isinstance(subject, System):
            holdouts[name] = Holdout.of(subject)
            continue
        holdouts[name] = runs = held_out_runs(folder, problem) if folder else HeldOutRuns.measure(problem)
        runs.warn_if_unpaired()
        if folder:
            settings[f"the digest of the held-out runs of {name!r}"] = digest(runs.to_json())
            finished = dict(load(folder, settings))

    keys = [Key(*parts) for parts in product(problems, rivals, chosen)]
    # Seeds come first, so that whatever an interruption leaves is already a fair comparison.
    missing = sorted((key for key in keys if key not in finished), key=lambda key: key.seed)
    trial = joblib.delayed(run_trial)
    trials = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(
        trial(key, problems[key.system], holdouts[key.system], rivals[key.acquisition], budget, method)
        for key in missing
    )
    for key, rows in progress_bar(trials, total=len(keys), initial=len(keys) - len(missing), disable=not progress):
        finished[key] = rows
        if folder:
            save(folder, settings, key, rows)
    return pd.DataFrame([row for key in keys for row in finished[key]], columns=COLUMNS)


def _acquisitions(given: object) -> dict[str, Acquisition]:
    resolved = [(name, item, resolve(item)) for name, item in _named(given)]
    labels = [name or label(item) for name, item, _ in resolved]
    _check_distinct("acquisition", labels, "Label them, as {'label': acquisition}.")
    return {name: acquisition for name, (*_, acquisition) in zip(labels, resolved, strict=True)}


def _subjects(given: object) -> list[tuple[str | None, Any]]:
    """Each system or oracle, with the name that the user gave it."""
    items, built_in = _named(given), SYSTEMS | FORMS | MECHANISMS
    for _, item in items:
        if not (isinstance(item, System) or callable(item) or (isinstance(item, str) and item in built_in)):
            raise ValueError(
                f"Expected an oracle, a System or one of {', '.join(built_in)}, but got {item!r}. "
                "Put equations as text in a Simulator."
            )
    return [(name, built_in[item]() if isinstance(item, str) else item) for name, item in items]


def _problems(
    subjects: list[tuple[str | None, Any]], space: DesignSpace | None, library: object, noise: Errors | None
) -> dict[str, Problem]:
    problems = [
        Problem.of_system(name, item)
        if isinstance(item, System)
        else Problem.of_oracle(name, item, space, library, noise)
        for name, item in subjects
    ]
    _check_distinct("system", [problem.name for problem in problems], "Rename them, as {'name': system}.")
    if all(isinstance(item, System) for _, item in subjects) and any(
        each is not None for each in (space, library, noise)
    ):
        raise ValueError("space, library and noise are for oracles. To change a System's own, use dataclasses.replace.")
    return {problem.name: problem for problem in problems}


def _named(given: object) -> list[tuple[str | None, Any]]:
    if isinstance(given, Mapping):
        return [(str(name), item) for name, item in given.items()]
    return [(None, item) for item in _listed(given)]


def _seeds(given: int | Iterable[int]) -> list[int]:
    seeds = list(range(given)) if isinstance(given, Integral) else _listed(given)
    if not all(isinstance(seed, Integral) and int(seed) >= 0 for seed in seeds):
        raise ValueError(f"seeds must be a count, or whole numbers from 0 up, but got {given!r}.")
    _check_distinct("seed", seeds, "A repeated seed would count twice.")
    return [int(seed) for seed in seeds]


def _listed(given: object) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not (isinstance(given, str) or callable(given)) else [given]


def _check_distinct(kind: str, names: list[Any], remedy: str) -> None:
    if not names:
        raise ValueError(f"A comparison needs at least one {kind}.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"The {kind} {repeated[0]!r} is given more than once. {remedy}")


def _settings(
    acquisitions: Mapping[str, Acquisition], problems: Iterable[Problem], budget: int, method: object
) -> dict[str, Any]:
    """All that the results depend on, under the labels that a refusal shows."""
    settings: dict[str, Any] = {
        "the version of activesindy": version("activesindy"),
        "the budget": budget,
        "the method": method if isinstance(method, str) else _fingerprint(method),
    }
    for name, acquisition in acquisitions.items():
        settings[f"the acquisition {name!r}"] = to_json(acquisition) or _fingerprint(acquisition)
    for problem in problems:
        settings |= problem.settings()
    return settings


def _fingerprint(value: object) -> str:
    return f"{label(value)} with code and options of digest {digest(value)}"
