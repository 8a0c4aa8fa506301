"""Find the header and the rows of data among titles, export details and remarks."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from activesindy.data.arrays import Mask
from activesindy.data.tables.grids import Grid
from activesindy.data.tables.limits import MAX_PREAMBLE
from activesindy.data.tables.numbers import NO_READING
from activesindy.data.tables.table import DATE, DURATION, QUANTITY, Column, Table, name_columns, some_rows

_READING = f"{QUANTITY}|{DATE}|{DURATION}"
_TIME_UNIT = re.compile(r"[mµμun]?s|secs?|seconds?|min|minutes?|h|hrs?|hours?|days?|years?|hh:mm(:ss)?|mm:ss", re.I)
_UNIT = re.compile(r"[(\[].*[)\]]|[kMcmµμun]?(m|g|[lL]|V|A|W|N|J|K|M|Pa|Hz|mol|bar|rad)|deg|rpm|ppm|.*[°%/²³].*")


@dataclass(frozen=True, eq=False)
class _Sketch:
    """The rows of a grid that are not blank, and what each cell holds.

    Attributes:
        cells: (n_rows, n_columns).
        readings: (n_rows, n_columns), true for numbers, dates and times.
        words: (n_rows, n_columns), true for other text, except the usual marks for a missing value.
    """

    cells: pd.DataFrame
    readings: Mask
    words: Mask

    @classmethod
    def of(cls, cells: pd.DataFrame) -> "_Sketch":
        columns = [Column("", "", "", "", column) for _, column in cells.items()]
        readings, blanks = np.zeros((2, *cells.shape), bool)
        for place, column in enumerate(columns):
            readings[:, place] = column.matches(_READING) | ~np.isnan(column.stored)
            blanks[:, place] = column.matches(NO_READING)
        words = ~readings & ~blanks
        filled = (readings | words).any(axis=1)
        return cls(cells[filled], readings[filled], words[filled])

    def texts(self, row: int) -> list[str]:
        return [_spell(cell) for cell in self.cells.iloc[row]]


def holds_series(grid: Grid) -> bool:
    """Whether a sheet has readings side by side, as notes and lists of settings do not."""
    return bool((_Sketch.of(grid.cells.head(MAX_PREAMBLE)).readings.sum(axis=1) > 1).sum() > 1)


def find_table(grid: Grid) -> Table:
    """Cut the table out of a grid. Without a header, the columns are called column1, column2 and so on."""
    sketch = _Sketch.of(grid.cells)
    has_readings = sketch.readings.any(axis=1)
    if not has_readings.any():
        raise ValueError(f"{grid.source} has no rows of numbers.")
    header = _find_header(sketch)
    below = np.arange(len(sketch.cells)) > (-1 if header is None else header)
    body, remarks = below & has_readings, below & ~has_readings
    if not body.any():
        raise ValueError(f"{grid.source} has no rows of numbers below its header.")
    measured = sketch.readings[body].any(axis=0)
    if header is None:
        headers = [f"column{place + 1}" if used else "" for place, used in enumerate(measured)]
    else:
        headers = [re.sub(r"^#(?=[^\W\d])", "", text) for text in sketch.texts(header)]
    kept = [place for place, text in enumerate(headers) if text or measured[place]]
    columns = name_columns(
        grid.source,
        [headers[place] or f"Unnamed: {place}" for place in kept],
        [sketch.cells.iloc[body, place] for place in kept],
    )
    if header is not None and remarks[header + 1]:
        units = sketch.texts(header + 1)
        if _are_units(units):
            remarks[header + 1] = False
            columns = tuple(
                replace(column, unit=column.unit or _unbracket(units[place]))
                for column, place in zip(columns, kept, strict=True)
            )
    table = Table(grid.source, columns, separator=grid.separator)
    if remarks.any():
        table.notes.append(f"Skipped {some_rows(sketch.cells.index[remarks])} of {grid.source}: no numbers there.")
    named = np.ones(len(headers), bool) if header is None else sketch.cells.iloc[header].notna().to_numpy()
    for column, place in zip(columns, kept, strict=True):
        if not named[place]:
            column.refuse(
                sketch.readings[body, place],
                "lies beyond the header. Name every column, and quote numbers that contain the separator.",
            )
    return _without_ragged_rows(table)


def _find_header(sketch: _Sketch) -> int | None:
    """Pick the fullest row of names above the first clean row of data."""
    readings, words = sketch.readings[: 2 * MAX_PREAMBLE], sketch.words[: 2 * MAX_PREAMBLE]
    lower = slice(np.flatnonzero(sketch.readings.any(axis=1))[: 2 * MAX_PREAMBLE].max() // 2, None)
    lower_data = sketch.readings[lower].any(axis=1)
    found, written = (cells[lower][lower_data].sum(axis=0) for cells in (sketch.readings, sketch.words))
    numeric, used = (found > 0) & (found >= written), found + written > 0
    clean = (readings[:, numeric].sum(axis=1) >= min(2, numeric.sum())) & ~words[:, numeric].any(axis=1)
    above = np.arange(clean.argmax() if clean.any() else len(clean))
    candidates = [int(row) for row in above if words[row].any() and not readings[row, numeric.argmax()]]
    return max(
        candidates,
        key=lambda row: (
            (readings[row] | words[row])[used].sum(),
            words[row, used].sum(),
            not _are_units(sketch.texts(row)),
            row,
        ),
        default=None,
    )


def _without_ragged_rows(table: Table) -> Table:
    """Refuse a short line, whose values may have slipped sideways, unless a logger was stopped while writing it."""
    short = np.zeros(len(table.rows), bool)
    for column in table.columns:
        absent = column.cells.isna().to_numpy()
        if absent.any() and column.kind == "numbers":
            short |= absent
            column.refuse(absent[:-1], "is absent, for the line is too short. Write NaN where a value is missing.")
    if not short.any():
        return table
    table.notes.append(f"Skipped row {table.rows[-1]} of {table.source}: the line is cut short.")
    return replace(table, columns=tuple(replace(column, cells=column.cells.iloc[:-1]) for column in table.columns))


def _are_units(texts: list[str]) -> bool:
    filled = [text for text in texts if text]
    if any(text.lower() in ("t", "time") for text in filled):
        return False
    units = sum(bool(_UNIT.fullmatch(text)) for text in filled)
    return 2 * units >= len(filled) or any(_TIME_UNIT.fullmatch(text) for text in filled)


def _unbracket(unit: str) -> str:
    return (unit[1:-1] if unit.startswith(("(", "[")) else unit).strip("- ")


def _spell(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return "" if pd.isna(cell) else " ".join(str(cell).split())
