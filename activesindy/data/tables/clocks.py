"""Find the column that gives the time, and read it."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from activesindy.data.arrays import Floats
from activesindy.data.tables.dates import DAY, dates_from_numbers, read_dates, read_durations
from activesindy.data.tables.numbers import DecimalMark, read_numbers
from activesindy.data.tables.table import Column, Table, listed

_UNITS = r"[mµμun]?s|secs?|(milli|micro)?seconds?|millis|micros|mins?|minutes?|h|hrs?|hours?|d|days?|weeks?|years?"
_TIME = re.compile(
    r"((elapsed|relative|rel|test|run|sample|sim|unix|epoch)[ _]?)?"
    rf"(time([ _]?stamp)?|elapsed|zeit|temps|tiempo|tempo|tijd|时间|時間)([ _./]?({_UNITS}|\d+))?|(?-i:t(\.\d+)?)",
    re.IGNORECASE,
)
_PERHAPS_TIME = re.compile(rf"(?=..)({_UNITS})|months?|date([ _]?time)?|datum|(?-i:t)[ _/]({_UNITS})", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Clock:
    """The time of each row.

    Attributes:
        column: Where the times come from.
        times: (n_rows,) numbers or dates.
        unit: "s" for dates and durations, and otherwise the unit in the header.
    """

    column: Column
    times: pd.Series
    unit: str


def read_clocks(table: Table, time: str, decimal: DecimalMark | None, dayfirst: bool | None) -> list[Clock]:
    """Read a table's one clock, or its several if each sensor has its own to the left of it."""
    columns = _side_by_side(table)
    if time != "t" and all(time not in (column.header, column.name) for column in columns):
        columns = [table.find(time)]
    return [_read(column, table, decimal, dayfirst) for column in columns or [_evident(table)]]


def tells_time(column: Column) -> bool:
    """Whether a column's name makes it a clock, and so no measurement."""
    return bool(_TIME.fullmatch(column.name)) or _is_date(column)


def _evident(table: Table) -> Column:
    columns = table.columns + table.index
    numeric = [column for column in columns if column.kind == "numbers"]
    for candidates in (
        [column for column in columns if column.name == "t"][:1],
        [column for column in numeric if _TIME.fullmatch(column.name)],
        [column for column in columns if column.kind == "durations"],
        [column for column in columns if column.kind == "dates"],
        [column for column in numeric if _PERHAPS_TIME.fullmatch(column.name)],
        [column for column in numeric if column.name == "T" and _ticks(column)],
        [column for column in table.index if column.header == "index" and column.cells.dtype.kind == "f"],
    ):
        if len(candidates) > 1:
            raise ValueError(f"{table.source} has several time columns: {listed(candidates)}. Choose with time=.")
        if candidates:
            [column] = candidates
            if column.kind == "numbers" and not _TIME.fullmatch(column.name):
                table.notes.append(f"Column {column.header!r} of {table.source} was taken for the time.")
            return column
    raise ValueError(f"{table.source} has no evident time column among {listed(columns)}. Name it with time=.")


def _ticks(column: Column) -> bool:
    """Tell a clock called T from a temperature: it has a unit of time, or rises from 0 or in even steps."""
    if column.unit:
        return bool(re.fullmatch(_UNITS, column.unit))
    values = pd.to_numeric(column.cells.astype(str).str.replace(",", "."), errors="coerce").to_numpy(float)
    values = values[np.isfinite(values)]
    steps = np.diff(values)
    if not len(steps) or (steps > 0).mean() < 0.75:
        return False
    return bool(values[0] == 0 or np.isclose(steps, np.median(steps), atol=0).mean() > 0.75)


def _side_by_side(table: Table) -> list[Column]:
    """Find headers such as "time, x, time, y" and "t_x, x, t_y, y"."""
    stems = {}
    for column, sensor in zip(table.columns, table.columns[1:], strict=False):
        own = re.escape(sensor.name)
        stem = re.sub(rf"^{own}[ _]|[ _]{own}$", "", column.name)
        if _TIME.fullmatch(stem) and sensor.kind == "numbers" and not tells_time(sensor):
            stems[column] = re.sub(r"[ _.]?\d+$", "", stem)
    return [*stems] if len(stems) > 1 and len(set(stems.values())) == 1 else []


def _read(column: Column, table: Table, decimal: DecimalMark | None, dayfirst: bool | None) -> Clock:
    days = [other for other in table.columns if other.kind == "dates"]
    hours = [other for other in table.columns if other.kind == "durations" and other.cells.dtype.kind != "m"]
    if len(days) == len(hours) == 1 and column in days + hours:
        dates = read_dates(days[0], dayfirst)
        if dates.equals(dates.dt.normalize()):
            times = dates + pd.to_timedelta(read_durations(hours[0], time_of_day=True), unit="s").to_numpy()
            return Clock(column, times, "s")
    if column.kind == "dates":
        return Clock(column, read_dates(column, dayfirst), "s")
    if column.kind == "durations":
        return Clock(column, pd.Series(_past_midnight(read_durations(column)), table.rows), "s")
    if column.kind != "numbers":
        raise ValueError(f"{table.source}: the time column {column.header!r} holds no numbers or dates.")
    values = read_numbers(column, table, decimal)
    if _is_date(column) and (dates := dates_from_numbers(values)) is not None:
        return Clock(column, dates.set_axis(table.rows), "s")
    return Clock(column, pd.Series(values, table.rows), column.unit)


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
