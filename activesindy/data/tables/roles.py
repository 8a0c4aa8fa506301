"""Tell the measurements in a table from its run labels and row counters."""

import re

import numpy as np
import pandas as pd

from activesindy.data.tables.clocks import Timing, counts_rows, tells_time
from activesindy.data.tables.table import Column, Table, listed

_RUN = re.compile(
    r"(run|trial|experiment|expt?|batch|replicate|rep|trajectory|traj|episode|series|test|shot|subject)"
    r"([ _]?(id|no\.?|nr\.?|num(ber)?|name|label|#))?|id",
    re.IGNORECASE,
)


def find_labels(table: Table, clock: Timing, free: list[Column]) -> Column | None:
    """Find the column among `free` that labels the runs, by its name or because it changes where time restarts."""
    times = clock.times.to_numpy()
    restarts, one_pass = times[1:] < times[:-1], bool((times[1:] > times[:-1]).all())
    named = [column for column in free if _RUN.fullmatch(column.name) and _can_label(column, one_pass)]
    varied = [column for column in named if _labels(column).nunique() > 1]
    if len(varied) > 1:
        raise ValueError(f"{table.source} has several columns that may label runs: {listed(varied)}. Choose with run=.")
    if named:
        column = (varied or named)[0]
        if one_pass:
            table.notes.append(f"Column {column.header!r} of {table.source} was taken to label the runs.")
        return column
    if not 0 < restarts.sum() < len(times) / 3:
        return None
    for column in free:
        codes = pd.factorize(_labels(column))[0]
        if not np.array_equal(codes[1:] != codes[:-1], restarts):
            continue
        if column.kind == "text" and sum(other.kind == "numbers" for other in table.columns if other in free) == 1:
            raise ValueError(
                f"{table.source}: column {column.header!r} may name runs or sensors. "
                f"Pass run={column.header!r}, or give each sensor its own column."
            )
        if column.kind == "text" or np.isin(np.diff(column.whole_numbers), (0, 1)).all():
            return column
    return None


def read_labels(column: Column) -> pd.Series:
    """Read (n_rows,) run labels. A label that is written only once, as in merged cells, holds for the rows below."""
    labels = _labels(column)
    if labels.dropna().is_unique:
        labels = labels.ffill()
    column.refuse(labels.isna().to_numpy(), "names no run. Fill it in.")
    return labels


def find_sensors(table: Table, free: list[Column]) -> list[Column]:
    """Pick the columns among `free` that are states by default, and note the others."""
    sensors = []
    for column in free:
        if column in table.index or column.kind in ("dates", "durations"):
            continue
        if reason := _why_no_sensor(column):
            table.notes.append(f"Left out column {column.header!r} of {table.source}: {reason}.")
        else:
            sensors.append(column)
    return sensors


def _why_no_sensor(column: Column) -> str:
    if column.kind == "nothing":
        return "it is empty"
    if column.kind == "text":
        return "it holds text" + (" (if it labels runs, name it with run=)" if _labels(column).nunique() > 1 else "")
    if tells_time(column):
        return "it is a second clock (if it is a state, name it with states=)"
    if column.cells.dtype.kind == "b":
        return "it holds true and false (if it is an input, name it with controls=)"
    if column.header.startswith("Unnamed: "):
        return "it has no name"
    if counts_rows(column):
        return "it counts the rows (if it is a state, name it with states=)"
    return ""


def _can_label(column: Column, one_pass: bool) -> bool:
    """Whether each value covers several rows and, if the time never goes back, never returns as a reading would."""
    codes, labels = pd.factorize(_labels(column).dropna())
    return 0 < len(labels) <= len(column.cells) / 2 and not (one_pass and (np.diff(codes) < 0).any())


def _labels(column: Column) -> pd.Series:
    numbers, values = pd.factorize(column.stored)
    spelled = np.array([*(f"{value:.15g}" for value in values), None], object)[numbers]
    return column.text.astype(object).where(column.matches(".+"), spelled)
