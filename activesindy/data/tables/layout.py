"""Find the header and the rows of data among titles, export details and remarks."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from activesindy.data.arrays import Ints
from activesindy.data.tables.clocks import names_time
from activesindy.data.tables.grids import Grid
from activesindy.data.tables.limits import MAX_PREAMBLE
from activesindy.data.tables.sheets import upright
from activesindy.data.tables.table import TIME_UNIT, Column, Table, name_columns

# A clock's unit may also be the form of its cells, such as hh:mm, or TS for a time stamp.
_TIME_UNIT = re.compile(rf"(?!d$)(?:{TIME_UNIT})|TS|UTC|(?i:[ymdhs]{{2,4}}([-/.: ][ymdhs]{{2,4}})+)")
_UNIT = re.compile(
    r"[(\[].*[)\]]|[kMcmµμun]?(m|g|[lL]|V|A|W|N|J|K|M|Pa|Hz|mol|bar|rad)|deg|rpm|ppm|.*[°%/²³].*"
    r"|(?i:(m?volt|amp(ere)?|watt|ohm|newton|pascal|kelvin|met(er|re)|gram|degree|radian|count|sample)s?|deg ?[cfk])"
)
_SUMMARY_ROWS = 10


def find_table(grid: Grid, separator: str = "") -> Table:
    """Cut the table out of a grid. Without a header, the columns are called column1, column2 and so on."""
    if not grid.readings.any():
        raise ValueError(f"{grid.source} has no rows of numbers.")
    heading = _find_heading(grid := upright(grid))
    grid = _without_repeated_details(grid, heading)
    below = np.arange(max(heading, default=-1) + 1, len(grid.cells))
    has_readings = grid.readings[below].any(axis=1)
    if not has_readings.any():
        raise ValueError(f"{grid.source} has no rows of numbers below its header.")
    end = _find_end(grid, heading, below[has_readings])
    body, remarks = below[has_readings & (below < end)], below[~has_readings & (below < end)]
    columns, details = _columns(grid, heading, body), _details(grid, heading, body[0])
    # Below the units, a logger may say more about each column.
    _refuse_second_table(grid, heading, remarks[(remarks < body[-1]) & ((remarks > body[0]) | (len(heading) < 2))])
    grid.skip(slice(end, None), "the table has ended")
    grid.skip(remarks, "no numbers there")
    kept = _complete_rows(columns)
    grid.skip(body[kept:], "cut short")
    columns = _columns(grid, heading, body[:kept]) if kept < len(body) else columns
    return Table(grid.source, columns, (), separator, details, numbered=True, notes=grid.notes)


def _find_heading(grid: Grid) -> list[int]:
    """Find the row of names and the row of units below it, as far as they exist."""
    header = _find_header(grid)
    if header is None:
        return []
    # The row of units may be the fuller one, as where the clock has no name. Single letters may be names, though.
    units, (corner, *names) = grid.labels(header), grid.labels(max(header - 1, 0))
    spelled = all(_is_unit(unit) and (len(unit) > 1 or not corner) for unit in units)
    if header and spelled and len(set(names) - {""}) == len(names) > 0:
        return [header - 1, header]
    for below in range(header + 1, min(header + MAX_PREAMBLE, len(grid.cells))):
        if grid.readings[below, grid.used].any():
            # Units such as 1/s look like readings, but no row of data has a unit for its time.
            texts = map(_unbracket, compress(grid.texts(below), grid.numeric))
            return [header, below] if any(map(_TIME_UNIT.fullmatch, texts)) else [header]
        if _are_units(grid.labels(below)):
            return [header, below]
    return [header]


def _find_header(grid: Grid) -> int | None:
    """Pick the fullest row of names above the first clean row of data."""
    readings, words = grid.readings[: 2 * MAX_PREAMBLE], grid.words[: 2 * MAX_PREAMBLE]
    numeric, used = grid.numeric, grid.used
    margin = ~np.logical_or.accumulate(used)
    clean = (readings[:, numeric].sum(axis=1) >= min(2, numeric.sum())) & ~words[:, numeric | margin].any(axis=1)
    above = np.arange(clean.argmax() if clean.any() else len(clean))
    candidates = [int(row) for row in above if words[row].any() and not readings[row, numeric.argmax()]]
    return max(
        candidates,
        key=lambda row: (
            (readings[row] | words[row])[used].sum(),
            len(set(labels := grid.labels(row))) == len(labels) or not _are_units(labels),
            words[row, used].sum(),
            not _are_units(labels),
            names_time(labels[0]) and len(set(labels)) == len(labels) and not readings[row].any(),
            row,
        ),
        default=None,
    )


def _without_repeated_details(grid: Grid, heading: list[int]) -> Grid:
    """A logger may write its details again before each stretch. They begin with the same words, in place of a time."""
    first, top = grid.cells.iloc[:, 0], min(heading, default=0)
    again = first.isin(first.iloc[:top]).to_numpy(bool) & grid.words[:, 0] & grid.numeric[0]
    return grid[~again | (np.arange(len(again)) <= max(heading, default=0))]


def _find_end(grid: Grid, heading: list[int], body: Ints) -> int:
    """Find the first row of a summary below the table, or else the number of rows."""
    first = int(grid.readings[body[0]].argmax())
    lines = grid.cells.index.to_numpy()
    # The table goes on while its first column does, and after that until a gap, a remark or a label such as "Mean".
    last = body[grid.readings[body, first]][-1]
    below = np.arange(last + 1, len(lines))
    spacing = np.median(np.diff(lines[body[0] : last + 1])) if last > body[0] else 1
    labelled = grid.words[below, first] & ~grid.cells.iloc[below, first].duplicated(keep=False).to_numpy()
    breaks = below[(lines[below] - lines[below - 1] > spacing) | ~grid.readings[below].any(axis=1) | labelled]
    # A short table, with none of the same names, is a summary too.
    names = {text for row in heading[:1] for text in grid.texts(row) if text}
    titles = np.flatnonzero((grid.words.sum(axis=1) > 1) & ~grid.readings.any(axis=1))
    for row in titles[titles > body[len(body) // 2]]:
        set_apart = lines[row] - lines[row - 1] > spacing or not grid.readings[row - 1].any()
        if set_apart and (body > row).sum() <= _SUMMARY_ROWS and names and names.isdisjoint(grid.texts(row)):
            return int(min([row, *breaks]))
    return int(min(breaks, default=len(lines)))


def _details(grid: Grid, heading: list[int], first: int) -> tuple[str, ...]:
    """The lines above the data, with a value that is repeated for each channel given once."""
    lines = [grid.texts(row) for row in range(min(first, MAX_PREAMBLE))]
    # A setting may also stand beside the names, with its value below it.
    lines += map(list, zip(*(grid.texts(row) for row in heading), strict=True))
    return tuple(" ".join(dict.fromkeys(filter(None, cells))) for cells in lines)


def _columns(grid: Grid, heading: list[int], body: Ints) -> tuple[Column, ...]:
    measured = np.asarray(grid.readings[body].any(axis=0))
    if heading:
        headers = grid.texts(heading[0])
        headers[0] = re.sub(r"^#(?=[^\W\d])", "", headers[0])
    else:
        headers = [f"column{place + 1}" if used else "" for place, used in enumerate(measured)]
    kept = [place for place, text in enumerate(headers) if text or measured[place]]
    names = [headers[place] or f"Unnamed: {place}" for place in kept]
    units = grid.texts(heading[1]) if len(heading) > 1 else [""] * len(headers)
    columns = dict(zip(kept, name_columns(grid.source, names, [grid.cells.iloc[body, p] for p in kept]), strict=True))
    for place, column in columns.items():
        if heading and pd.isna(grid.cells.iloc[heading[0], place]):
            column.refuse(
                grid.readings[body, place],
                "lies beyond the header. Name every column, and quote numbers that contain the separator.",
            )
    return tuple(replace(column, unit=column.unit or _unbracket(units[place])) for place, column in columns.items())


def _refuse_second_table(grid: Grid, heading: list[int], remarks: Ints) -> None:
    """A logger may repeat its header, but rows under another header must not be read under the first."""
    measured = grid.readings[max(heading, default=0) :].any(axis=0)
    known = [grid.texts(row) for row in heading]
    for row in remarks[grid.words[remarks][:, measured].all(axis=1)]:
        # A row such as "OVER, OVER" names nothing.
        if grid.texts(row) not in known and len(set(grid.labels(row))) > 1:
            raise ValueError(
                f"{grid.source}, row {grid.cells.index[row]} starts a second table with other columns. "
                "Put it in a file of its own, or delete it."
            )


def _complete_rows(columns: Sequence[Column]) -> int:
    """Count the rows up to where a logger was stopped. Other short lines may have slipped, and are refused."""
    absent = np.array([column.cells.isna() for column in columns])
    ragged = [place for place, column in enumerate(columns) if absent[place].any() and column.kind == "numbers"]
    short = np.asarray(absent[ragged].any(axis=0))
    # After the line that was being written come at most the bare times of reads that never took place.
    end = int(np.flatnonzero(~(short & absent[1:].all(axis=0))).max(initial=0))
    end += not short[end]
    for place in ragged:
        columns[place].refuse(
            absent[place, :end], "is absent, because the line is too short. Write NaN where a value is missing."
        )
    return end


def _are_units(texts: list[str]) -> bool:
    filled = [text for text in texts if text]
    if any(text.lower() in ("t", "time") for text in filled):
        return False
    units = sum(bool(_UNIT.fullmatch(text)) for text in filled)
    return 2 * units >= len(filled) or any(_TIME_UNIT.fullmatch(text) for text in filled)


def _is_unit(text: str) -> bool:
    return bool(_UNIT.fullmatch(text) or _TIME_UNIT.fullmatch(text))


def _unbracket(unit: str) -> str:
    return (unit[1:-1] if unit.startswith(("(", "[")) else unit).strip("- ")
