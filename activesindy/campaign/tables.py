"""A campaign's record and its experiments as tables."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from activesindy.campaign.analysis import Analysis
from activesindy.campaign.readings import time_column
from activesindy.campaign.record import Entry, Record
from activesindy.campaign.regimes import Grouping
from activesindy.data.experiment import Experiment
from activesindy.data.space import DesignSpace


def history(record: Record, analysis: Analysis) -> pd.DataFrame:
    """A row for each experiment and recording; see `Campaign.history`."""
    known, space = analysis.attempt(record), analysis.settings.space
    grouping = known.grouping if known else Grouping()
    regime = {id: number for number, ids in enumerate(grouping.regimes) for id in ids}
    held_back = {id: f"{mark.capitalize()}." for id, mark in (known.held_back(record) if known else {}).items()}
    held_back |= {
        id: f"The same readings as {first.label}, so counted once." for id, first in record.duplicates().items()
    }
    rows = []
    for entry in record.entries:
        done, score = entry.status == "done", analysis.surprise(record, entry)
        rows.append(
            [
                entry.id,
                entry.status,
                "experiment" if entry.planned else "recording",
                regime.get(entry.id) if done else None,
                *((score.ratio, score.p_value) if score else (np.nan, np.nan)),
                *_settings(entry, space),
                entry.experiment.reason,
                f"{held_back.get(entry.id, '') if done else ''} {entry.note}".strip(),
            ]
        )
    starts = [f"{name}(0)" for name in space.state_names]
    levels = [f"{name}[{segment}]" for segment in range(space.segments) for name in space.control_names]
    columns = ["id", "status", "source", "regime", "surprise", "p_value", *starts, *levels, "reason", "note"]
    table = pd.DataFrame(rows, columns=columns).astype({"regime": "Int64"})
    for name, values in _choices(record.entries, space).items():
        table.insert(len(table.columns) - 2, name, values)
    return table


def readings(record: Record, columns: Callable[[Entry], Mapping[str, ArrayLike]]) -> pd.DataFrame:
    """A row for each sample of each run, indexed by the run's id and status."""
    runs = {
        (entry.id, entry.status): pd.DataFrame(columns(entry)) for entry in record.entries if entry.readings is not None
    }
    if not runs:
        return pd.DataFrame(index=pd.MultiIndex.from_tuples([], names=["run", "status"]))
    return pd.concat(runs, names=["run", "status", None]).droplevel(-1)


def waveform(experiment: Experiment) -> pd.DataFrame:
    """The inputs at each sample and each switch, each row held until the next."""
    times = np.union1d(experiment.times, experiment.switches)
    table = np.column_stack([times, experiment.control(times)])
    return pd.DataFrame(table, columns=[time_column(experiment), *experiment.control_names])


def blank_readings(experiment: Experiment, noise: Mapping[str, object]) -> pd.DataFrame:
    """The sample times, and an empty column to be filled in for each sensor and for the error bars in `noise`."""
    names = *experiment.sensors, *(bars for name in experiment.sensors if isinstance(bars := noise.get(name), str))
    return pd.DataFrame({time_column(experiment): experiment.times, **dict.fromkeys(names, np.nan)})


def _choices(entries: Sequence[Entry], space: DesignSpace) -> dict[str, list[float] | list[str]]:
    """A column for each further thing in which the experiments of a space differ."""
    columns: dict[str, list[float] | list[str]] = {}
    if space.is_duration.any():
        columns["duration"] = [entry.experiment.times[-1] for entry in entries]
    for state in space.doses or ():
        given = [{dose.state: dose for dose in entry.planned.doses} if entry.planned else {} for entry in entries]
        columns[f"dose[{state}]"] = [doses[state].amount if doses else np.nan for doses in given]
        columns[f"dose_time[{state}]"] = [doses[state].time if doses else np.nan for doses in given]
    if space.readable.axes:
        columns["sensors"] = [", ".join(entry.experiment.sensors) for entry in entries]
    if space.cost:
        columns["cost"] = [space.cost_of(entry.planned) if entry.planned else 0.0 for entry in entries]
    return columns


def _settings(entry: Entry, space: DesignSpace) -> list[float]:
    """The start and each segment's inputs. A recording's inputs follow no segments."""
    levels = entry.levels if entry.planned else np.full(space.segments * len(space.controls), np.nan)
    return [*entry.experiment.start, *levels.ravel()]
