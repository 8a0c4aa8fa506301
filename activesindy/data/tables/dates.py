"""Read cells as dates, and as times such as 12:30:05."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from activesindy.data.arrays import Floats
from activesindy.data.tables.table import DURATION, SPELLED, Column

DAY = 86_400
_SHORT_YEAR = r"(\d\d?[-/.]\d\d?[-/.])(\d\d)"
_SECONDS = {"d": DAY, "h": 3600, "min": 60, "s": 1, "ms": 1e-3}
_NO_DATE = r"[^\d]*"
_HOUR = 3600
_CLOCK_CHANGES = {(3, 8): 1, (3, 25): 1, (4, 1): -1, (10, 1): 1, (10, 25): -1, (11, 1): -1}
"""The hours by which clocks move in Europe, North America or Australia, on the first Sunday from each (month, day)."""


def read_dates(column: Column, dayfirst: bool | None) -> pd.Series:
    """Read a column as dates, in UTC if they carry a time zone. Cells without digits become NaT."""
    if column.cells.dtype.kind == "M":
        return pd.to_datetime(column.cells, utc=True).dt.tz_localize(None)
    written = ~column.matches(_NO_DATE)
    text = column.text.where(written).str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    if dayfirst is None:
        column.refuse(
            column.matches(_SHORT_YEAR + r"\b.*"),
            "has a two-digit year. If that comes last, say what comes first: dayfirst=True or dayfirst=False.",
        )
    readings = [
        pd.to_datetime(text, format=layout, errors="coerce", utc=True).dt.tz_localize(None)
        for layout in _layouts(text[written].iloc[0], dayfirst)
    ]
    best = max(readings, key=pd.Series.count)
    column.refuse(
        written & best.isna().to_numpy() | ~np.isnan(column.stored),
        "cannot be read as a date like the others. Write dates as 2024-01-31 12:00:00.",
    )
    for rival in readings:
        # Within one day, both readings give the same intervals.
        if rival.count() == best.count() and (rival - best).nunique() > 1:
            column.refuse(
                written & (rival != best).to_numpy(),
                "may give the day or the month first. Say which: dayfirst=True or dayfirst=False.",
            )
    return best


def read_durations(column: Column, time_of_day: bool = False) -> Floats:
    """Read cells such as 1:30:05.2 as (n_rows,) seconds. Cells without digits become NaN."""
    if column.cells.dtype.kind == "m":
        return np.asarray(column.cells.dt.total_seconds().to_numpy(np.float64, na_value=np.nan))
    fits = column.matches(DURATION)
    column.refuse(~fits & ~column.matches(_NO_DATE) | ~np.isnan(column.stored), "is not a time such as 12:30:05.")
    parts = column.text.str.lower().str.replace(",(\\d)", ".\\1", regex=True).str.extract(f"^{DURATION}$")
    days, first, second, third, fraction = parts.iloc[:, :5].astype("Float64").to_numpy(float, na_value=np.nan).T
    half = parts[5].fillna("").to_numpy(str)
    two_parts, rest = fits & np.isnan(third), DAY * np.nan_to_num(days) + np.nan_to_num(fraction)
    hours = np.where(half == "", first, first % 12 + 12 * (half == "pm"))
    with_hours = rest + 3600 * hours + 60 * second + np.nan_to_num(third)
    without = np.where(two_parts, rest + 60 * first + second, with_hours)
    if time_of_day or not two_parts.any() or (half != "").any():
        return np.asarray(with_hours)
    # Among cells with hours, as in 58:00 before 1:00:00, the wrong reading makes the times leap.
    leaps = np.abs(np.diff(with_hours[fits])).sum(), np.abs(np.diff(without[fits])).sum()
    if (fits & ~two_parts).any() and not np.isclose(*leaps):
        return np.asarray(without if leaps[1] < leaps[0] else with_hours)
    form = f"{column.header} ({column.unit})".lower()
    if re.search(r"\bm\w*:s|\(min", form) or np.isfinite(fraction[two_parts]).any():
        return np.asarray(without)
    column.refuse(
        two_parts & (not re.search(r"h\w*:m|\(h", form)),
        "may be hours and minutes, or minutes and seconds. End the header with (hh:mm) or (mm:ss).",
    )
    return np.asarray(with_hours)


def read_spelled(column: Column) -> tuple[Floats, str]:
    """Read cells such as 0 h 10 min as (n_rows,) numbers and their unit, which is seconds if there are several."""
    fits = column.matches(SPELLED)
    column.refuse(~fits & column.filled & (column.rough != 0), "is not a time such as 1 h 10 min.")
    text = column.text.str.lower().str.replace(",", ".").reset_index(drop=True)
    parts = text.str.extractall(r"([\d.]+) ?(ms|[dhms])")
    numbers, units = parts[0].astype(float), parts[1].replace("m", "min")
    if units.nunique() > 1:
        numbers, units = numbers * units.map(_SECONDS), pd.Series(["s"])
    totals = numbers.groupby(level=0).sum().reindex(text.index).to_numpy(float)
    return np.where(fits, totals, column.rough), units.iloc[0]


def dates_from_numbers(values: Floats) -> pd.Series | None:
    """Recognise a spreadsheet's day numbers (45322.5) and packed dates (20240131)."""
    known = values[np.isfinite(values)]
    if ((known > 10_000) & (known < 80_000)).all():
        return pd.to_datetime(pd.Series(values), unit="D", origin="1899-12-30").dt.round("ms")
    if ((known > 1e7) & (known < 3e7) & (known % 1 == 0)).all():
        dates = pd.to_datetime(pd.Series(values).astype("Int64").astype("string"), format="%Y%m%d", errors="coerce")
        return dates if dates.count() == len(known) else None
    return None


def clock_changes(dates: pd.Series) -> Floats:
    """(n_rows,): the seconds by which daylight saving time moved the clock just before each row, if it did.

    The step to that row must be the usual one plus or minus an hour, and end on a night when clocks move that way. With
    rows over half an hour apart, one lost row would look the same, so no change is recognised.
    """
    known, changes = np.flatnonzero(dates.notna()), np.zeros(len(dates))
    steps = dates.iloc[known].diff().dt.total_seconds().to_numpy()[1:]
    if not (steps > 0).any() or (usual := np.median(steps[steps > 0])) > _HOUR / 2:
        return changes
    suspect = np.abs(np.abs(steps - usual) - _HOUR) <= min(usual / 2, 60)
    for row, hours in zip(known[1:][suspect], np.sign(steps - usual)[suspect], strict=True):
        date = dates.iloc[row]
        moves = [_CLOCK_CHANGES.get((date.month, date.day - days)) for days in range(7)]
        on_the_hour = 60 * date.minute + date.second <= 1.5 * usual
        if date.day_name() == "Sunday" and 1 <= date.hour <= 4 and on_the_hour and hours in moves:
            changes[row] = hours * _HOUR
    return changes


def _layouts(example: str, dayfirst: bool | None) -> list[str]:
    if short := re.match(_SHORT_YEAR + r"\b", example):
        layouts = _layouts(f"{short[1]}20{short[2]}{example[short.end() :]}", dayfirst)
        return [layout.replace("%Y", "%y") for layout in layouts]
    # pandas finds the hour only where the 12-hour and the 24-hour clock agree.
    example = re.sub(r"(?i)(?<![\d:.])\d\d?((?::[\d.]+)* ?)[ap]m\b", r"11\1AM", example)
    if re.match(r"\d{4}", example):
        orders = [False]
    elif dayfirst is None:
        # No country writes the month first with points.
        orders = [True] if re.match(r"\d\d?\.", example) else [False, True]
    else:
        orders = [dayfirst]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guesses = [guess_datetime_format(example, dayfirst=order) for order in orders]
    # pandas takes dayfirst as a hint, so an order that was stated must be checked.
    layouts = [guess for guess in guesses if guess and not (dayfirst is not None and _swapped(guess, dayfirst))]
    return ["ISO8601", *dict.fromkeys(layouts)]


def _swapped(layout: str, dayfirst: bool) -> bool:
    return bool(re.match("%m.%d" if dayfirst else "%d.%m", layout))
