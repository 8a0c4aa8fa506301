"""Find the column that gives the time, and read it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from activesindy.data.arrays import Floats, Mask
from activesindy.data.tables.dates import (
    DAY,
    clock_changes,
    dates_from_numbers,
    read_dates,
    read_durations,
    read_spelled,
)
from activesindy.data.tables.numbers import read_numbers
from activesindy.data.tables.steps import Step, stated_step
from activesindy.data.tables.table import SPELLED, TIME_UNIT, Column, Table, listed, name_columns, some_rows

_TIME = re.compile(
    r"((elapsed|relative|rel|test|run|sample|sim|unix|epoch)[ _]?)?"
    rf"(time([ _]?stamp)?|elapsed|zeit|temps|tiempo|tempo|tijd|时间|時間)([ _./]?({TIME_UNIT}|\d+))?"
    r"|(?-i:t|tout|X_Value)(\.\d+)?",
    re.IGNORECASE,
)
_PERHAPS_TIME = re.compile(
    rf"(?=..)({TIME_UNIT})|months?|date([ _]?time)?|datum|(?-i:t)[ _/]({TIME_UNIT})", re.IGNORECASE
)

_COUNTER = re.compile(
    r"index|idx|level_\d|row|line|record|id|no\.|nr\.?|#|seq(uence)?"
    r"|(sample|scan|frame|point)s?([ _]?(no\.?|nr\.?|num(ber)?|index|#))?",
    re.IGNORECASE,
)
_GIVE_STEP = "give the time between samples, as in time=0.01"


@dataclass(frozen=True, eq=False)
class Timing:
    """The time of each row."""

    column: Column
    times: pd.Series  # (n_rows,) numbers or dates
    unit: str
    dated: bool = False  # they are dates, times of day or counted samples, so that their 0 says nothing of a run
    step: float = 1.0  # the time that one unit in the column stands for

    @property
    def endless(self) -> Mask:
        """(n_rows,): where the column says infinity. In `times`, that is a missing time."""
        return _endless(self.column)


def read_clocks(table: Table, time: str, measured: Sequence[str] = ()) -> list[Timing]:
    """Read a table's one clock, or its several if each sensor has its own to the left of it.

    `time` is "t" for an evident clock, a column's name, or the time between rows. `measured` names other columns.
    """
    taken = [table.get(name) for name in measured]
    free = [column for column in table.columns + table.index if column not in taken]
    if re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", time) and table.get(time) is None:
        return [_counted(table, free, Step(float(time)))]
    columns = [column for column in _side_by_side(table) if column in free]
    if time != "t" and all(time not in (column.header, column.name) for column in columns):
        columns = [table.find(time)]
    columns = columns if len(columns) > 1 or time != "t" else _evident(table, free)
    if columns and not _may_count_samples(columns[0]):
        return [_read(column, table) for column in columns]
    if step := stated_step(table):
        table.notes.append(f"The samples of {table.source} are {step} apart, as the file states.")
        return [_counted(table, columns or free, step)]
    if not columns:
        raise ValueError(
            f"{table.source} has no evident time column among {listed(free or table.columns)}. "
            f"Name it with time=, or {_GIVE_STEP}. If time runs across, begin its row with Time."
        )
    [column, *_] = columns
    if _named_as_counter(column):
        raise ValueError(f"{table.source}: column {column.header!r} counts samples. In its place, {_GIVE_STEP}.")
    table.notes.append(f"Rates are per unit of {column.header!r}. If that only counts samples, {_GIVE_STEP}.")
    return [_read(column, table) for column in columns]


def counts_rows(column: Column) -> bool:
    """Whether a column only numbers the rows."""
    values = column.whole_numbers
    if len(values) < 2 or np.isnan(values).any():
        return False
    steps = np.diff(values)
    in_order = len(values) > 4 and ((steps == 1) | (values[1:] == values[0])).all() and (steps == 1).mean() > 0.75
    shuffled = len(values) > 10 and (np.diff(np.sort(values)) == 1).all()
    named = _named_as_counter(column) and ((steps > 0).mean() > 0.75 or len(np.unique(values)) == len(values))
    return bool(named or in_order or shuffled)


def tells_time(column: Column) -> bool:
    """Whether a column's name makes it a clock, and so no measurement."""
    return bool(_TIME.fullmatch(column.name)) or _is_date(column)


def names_time(header: str) -> bool:
    """Whether a header may be a clock's, by its name or its unit."""
    [column] = name_columns("", [header], [pd.Series()])
    return bool(tells_time(column) or _PERHAPS_TIME.fullmatch(column.name) or re.fullmatch(TIME_UNIT, column.unit))


def _named_as_counter(column: Column) -> bool:
    return bool(_COUNTER.fullmatch(column.name) or _COUNTER.fullmatch(column.unit))


def _may_count_samples(column: Column) -> bool:
    """Whether a column that was to be the clock numbers the rows, and nothing says that it is in units of time."""
    says_time = _TIME.fullmatch(column.name) or _PERHAPS_TIME.fullmatch(column.name) or column.unit
    return (not says_time or _named_as_counter(column)) and _counts_samples(column)


def _counts_samples(column: Column) -> bool:
    return counts_rows(column) and bool(np.median(np.diff(column.whole_numbers)) == 1)


def _counted(table: Table, free: Sequence[Column], step: Step) -> Timing:
    """Time the rows by their counter, which shows lost samples, or else by their place."""
    if not 0 < step.size < np.inf:
        raise ValueError(f"The time between samples must be positive, not {step}.")
    column = next((column for column in free if _counts_samples(column)), None)
    if column is None:
        places = np.arange(len(table.rows), dtype=float)
        if table.numbered and len(places) > 1:
            gaps = np.diff(table.rows)
            places[1:] = np.cumsum(np.ceil(gaps / gaps.min()))
            if (gaps > gaps.min()).any():
                rows = some_rows(table.rows[1:][gaps > gaps.min()])
                table.notes.append(f"The lines without numbers before {rows} of {table.source} count as samples.")
        column = Column(pd.Series(places, table.rows), table.source, "the row")
    return Timing(column, pd.Series(column.whole_numbers * step.size, table.rows), step.unit, step.size != 1, step.size)


def _evident(table: Table, columns: Sequence[Column]) -> list[Column]:
    """The column that is evidently the time, if there is one."""
    numeric = [column for column in columns if column.kind == "numbers"]
    for candidates in (
        [column for column in columns if column.name == "t"][:1],
        [column for column in numeric if _TIME.fullmatch(column.name)],
        [column for column in columns if column.kind == "durations"],
        [column for column in columns if column.kind == "dates"],
        [column for column in numeric if _PERHAPS_TIME.fullmatch(column.name)],
        [column for column in numeric if column.name == "T" and _is_clock_like(column)],
        [column for column in numeric if re.fullmatch(TIME_UNIT, column.unit) and _rises(column, evenly=False)][:1],
        [column for column in table.index if column.header == "index" and column.cells.dtype.kind == "f"],
    ):
        if len(candidates) > 1:
            raise ValueError(f"{table.source} has several time columns: {listed(candidates)}. Choose with time=.")
        if candidates:
            [column] = candidates
            if column.kind == "numbers" and not _TIME.fullmatch(column.name):
                table.notes.append(f"Column {column.header!r} of {table.source} was taken for the time.")
            return candidates
    return []


def _is_clock_like(column: Column) -> bool:
    """Tell a clock called T from a temperature: it has a unit of time, or rises from 0 or in even steps."""
    if column.unit:
        return bool(re.fullmatch(TIME_UNIT, column.unit))
    return _rises(column, evenly=True)


def _rises(column: Column, *, evenly: bool) -> bool:
    values = column.rough[np.isfinite(column.rough)]
    steps = np.diff(values)
    if (steps > 0).sum() <= 0.75 * (len(steps) if evenly else np.count_nonzero(steps)):
        return False
    return bool(not evenly or values[0] == 0 or np.isclose(steps, np.median(steps), rtol=1e-3, atol=0).mean() > 0.75)


def _side_by_side(table: Table) -> list[Column]:
    """Find headers such as "time, x, time, y" and "t_x, x, t_y, y"."""
    stems = {}
    for column, sensor in zip(table.columns, table.columns[1:], strict=False):
        own = re.escape(sensor.name)
        stem = re.sub(rf"^{own}[ _]|[ _]{own}$", "", column.name)
        if _TIME.fullmatch(stem) and sensor.kind == "numbers" and not tells_time(sensor):
            stems[column] = re.sub(r"[ _.]?\d+$", "", stem)
    return [*stems] if len(stems) > 1 and len(set(stems.values())) == 1 else []


def _read(column: Column, table: Table) -> Timing:
    if column.kind == "durations" and column.cells.dtype.kind != "m" and column.matches(SPELLED).any():
        values, unit = read_spelled(column)
        table.notes.append(f"The times of {table.source} count in {unit}.")
        return Timing(column, pd.Series(values, table.rows), unit)
    if (dates := _dates(column, table)) is not None:
        return Timing(column, _without_clock_changes(dates, table).set_axis(table.rows), "s", dated=True)
    if column.kind == "durations":
        seconds = pd.Series(_past_midnight(read_durations(column)), table.rows)
        return Timing(column, seconds, "s", dated=bool(seconds.min() > DAY / 24))  # Those are times of day.
    if column.kind != "numbers" and not _endless(column).all():
        raise ValueError(f"{table.source}: the time column {column.header!r} holds no numbers or dates.")
    finite = replace(column, cells=column.cells.mask(endless)) if (endless := _endless(column)).any() else column
    return Timing(column, pd.Series(read_numbers(finite, table), table.rows), column.unit)


def _endless(column: Column) -> Mask:
    return np.isposinf(column.stored) | column.matches(r"\+?inf(inity)?")


def _dates(column: Column, table: Table) -> pd.Series | None:
    """The dates that a column gives, alone or with the table's one column of days and one of hours."""
    days = [other for other in table.columns if other.kind == "dates"]
    hours = [other for other in table.columns if other.kind == "durations" and other.cells.dtype.kind != "m"]
    if len(days) == len(hours) == 1 and column in days + hours:
        dates = read_dates(days[0], table.dayfirst)
        if dates.equals(dates.dt.normalize()):
            return dates + pd.to_timedelta(read_durations(hours[0], time_of_day=True), unit="s").to_numpy()
    if column.kind == "numbers" and _is_date(column):
        return dates_from_numbers(read_numbers(column, table))
    return read_dates(column, table.dayfirst) if column.kind == "dates" else None


def _without_clock_changes(dates: pd.Series, table: Table) -> pd.Series:
    """The dates as the clock of the first row would show them, if daylight saving time never began or ended."""
    if not (changes := clock_changes(dates)).any():
        return dates
    table.notes.append(
        f"The clock of {table.source} moves by an hour in {some_rows(table.rows[changes != 0])}. This was taken for "
        "daylight saving time, and the later times were corrected. If it was not, give the times as numbers."
    )
    return dates - pd.to_timedelta(np.cumsum(changes), unit="s").to_numpy()


def _past_midnight(seconds: Floats) -> Floats:
    """Add a day wherever that turns a step back into a step of the usual length."""
    known = np.flatnonzero(np.isfinite(seconds))
    steps = np.diff(seconds[known])
    midnights = np.zeros(len(seconds))
    if len(steps):
        midnights[known[1:]] = (steps < 0) & (np.abs(steps + DAY) <= 2 * np.median(steps))
    return seconds + DAY * np.cumsum(midnights)


def _is_date(column: Column) -> bool:
    return bool(re.fullmatch(r"date([ _]?time)?|datum", column.name, re.IGNORECASE))
