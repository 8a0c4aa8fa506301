"""Tell the measurements in a table from its run labels and row counters."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from activesindy.data.arrays import Floats
from activesindy.data.tables.clocks import Timing, counts_rows, names_time, tells_time
from activesindy.data.tables.table import SPREAD, Column, Table, listed

_RUN = re.compile(
    r"(run|trial|experiment|expt?|batch|replicate|rep|trajectory|traj|episode|series|test|shot|subject)"
    r"([ _]?(id|no\.?|nr\.?|num(ber)?|name|label|#))?|id",
    re.IGNORECASE,
)
# These may also be states, so they count only beside the column that they are named after.
_PERHAPS_SPREAD = r"se|err(or)?s?|sigma|σ|unc|ci\d*"


def find_labels(table: Table, clock: Timing, free: list[Column]) -> Column | None:
    """Find the column among `free` that labels the runs, by its name or because it changes where time restarts."""
    times = clock.times.to_numpy()
    restarts, one_pass = times[1:] < times[:-1], bool((times[1:] > times[:-1]).all())
    steady = int(clock.endless.sum())
    named = [column for column in free if _RUN.fullmatch(column.name) and _can_label(column, one_pass, steady)]
    varied = [column for column in named if column.labels.nunique() > 1]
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
        codes = pd.factorize(column.labels)[0]
        if not np.array_equal(codes[1:] != codes[:-1], restarts):
            continue
        if column.kind == "text" and sum(other.kind == "numbers" for other in table.columns if other in free) == 1:
            raise _runs_or_sensors(column)
        if column.kind == "text" or np.isin(np.diff(column.whole_numbers), (0, 1)).all():
            return column
    return None


def refuse_turns(table: Table, clock: Timing, labels: Column | None, free: list[Column]) -> None:
    """Refuse a run in which labels alternate from one time to the next, with far smoother readings under each."""
    for column in free:
        codes = pd.factorize(column.labels if column.kind == "text" else column.whole_numbers)[0]
        if not 0 < codes.max() < len(codes) / 4:
            continue
        runs = pd.factorize(labels.labels.ffill())[0] if labels else np.zeros(len(codes))
        changes, ticks = (_steps(values, runs) > 0 for values in (codes, clock.times.to_numpy().astype(float)))
        # Whole numbers may be counts, unless they change every time.
        if changes.mean() > (0.1 if column.kind == "text" else 0.95) and ticks.mean() > 0.9:
            for values in (each.rough for each in table.columns if may_be_measured(each)):
                if 0 < 3 * _steps(values, runs, codes).mean() < _steps(values, runs).mean():
                    raise _runs_or_sensors(column)


def _steps(values: Floats, *groups: Floats) -> pd.Series:
    """The sizes of the steps from each value to the next in its group."""
    return pd.Series(values).dropna().groupby([*map(pd.Series, groups)]).diff().abs().dropna()


def _runs_or_sensors(column: Column) -> ValueError:
    return ValueError(
        f"{column.source}: column {column.header!r} may name runs or sensors. Pass run={column.header!r}, or "
        f"sensor={column.header!r} to give each sensor its own column."
    )


def may_be_measured(column: Column) -> bool:
    """Whether a column holds numbers, and is not evidently a clock, a counter, a run label or an error bar."""
    other = names_time(column.header) or _RUN.fullmatch(column.name) or _is_error_bar(column, ())
    return column.kind == "numbers" and not (other or column.aside or counts_rows(column))


def read_labels(column: Column) -> pd.Series:
    """Read (n_rows,) run labels. A label that is written only once, as in merged cells, holds for the rows below."""
    labels = column.labels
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
        if reason := _why_no_sensor(column, table):
            table.notes.append(f"Left out column {column.header!r} of {table.source}: {reason}.")
        else:
            sensors.append(column)
    return sensors


def find_error_bars(sensor: Column, free: Sequence[Column]) -> Column | None:
    """The one column among `free` that is named as the error bars of a sensor, such as A_sd for A."""
    own, found = _words(sensor) - {"mean", "avg"}, []
    for column in (each for each in free if each.kind == "numbers" and _is_error_bar(each, [sensor])):
        rest = {word for word in _words(column) if not re.fullmatch(f"{SPREAD}|(?i:{_PERHAPS_SPREAD})", word)}
        found += [column] * (rest == own)
    return found[0] if len(found) == 1 else None


def _why_no_sensor(column: Column, table: Table) -> str:
    if column.kind == "nothing":
        return "it is empty"
    if column.kind == "text":
        return "it holds text" + (" (if it labels runs, name it with run=)" if column.labels.nunique() > 1 else "")
    if tells_time(column):
        return "it is a second time column (if it is a state, name it with states=)"
    if column.cells.dtype.kind == "b":
        return "it holds true and false (if it is an input, name it with controls=)"
    if column.header.startswith("Unnamed: "):
        return "it has no name"
    if counts_rows(column):
        return "it counts the rows (if it is a state, name it with states=)"
    if _is_error_bar(column, table.columns):
        return "it holds error bars (if it is a state, name it with states=)"
    return (
        "it is not the long table's column of values (if it is an input, name it with controls=)"
        if column.aside
        else ""
    )


def _is_error_bar(column: Column, others: Sequence[Column]) -> bool:
    words = _words(column)
    rest = {word for word in words if not re.fullmatch(_PERHAPS_SPREAD, word, re.IGNORECASE)}
    stem = re.sub(f"(?:{SPREAD}|err)$|^(?:{SPREAD}|err)", "", column.name)
    if any(re.fullmatch(SPREAD, word) for word in words) or any(column.name != stem == each.name for each in others):
        return True
    return set() < rest < words and any(rest == _words(other) - {"mean", "avg"} for other in others)


def _words(column: Column) -> set[str]:
    return set(re.findall(r"[^\W_]+|±", column.name))


def _can_label(column: Column, one_pass: bool, steady: int) -> bool:
    """Whether each value covers several rows and, if the time never goes back, never returns as a reading would.

    So many rows are at a `steady` state, and each of those may be a whole run.
    """
    codes, labels = pd.factorize(column.labels.dropna())
    return 0 < len(labels) <= (len(column.cells) + steady) / 2 and not (one_pass and (np.diff(codes) < 0).any())
