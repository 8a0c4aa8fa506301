"""Find the header and the rows of data among titles, export details and remarks."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from activesindy.data.arrays import Ints, Mask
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

    @cached_property
    def late_rows(self) -> Ints:
        """The later half of the rows with readings, which export details do not reach."""
        rows = np.flatnonzero(self.readings.any(axis=1))
        return rows[len(rows) // 2 :]

    @cached_property
    def numeric(self) -> Mask:
        """(n_columns,), true where readings outnumber words."""
        readings, words = self.readings[self.late_rows].sum(axis=0), self.words[self.late_rows].sum(axis=0)
        return np.asarray((readings > 0) & (readings >= words))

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
    heading = _find_heading(sketch)
    body = np.flatnonzero(has_readings)
    body = body[body > max(heading, default=-1)]
    if not len(body):
        raise ValueError(f"{grid.source} has no rows of numbers below its header.")
    table = Table(grid.source, _columns(grid.source, sketch, heading, body), separator=grid.separator)
    remarks = np.flatnonzero(~has_readings)
    remarks = remarks[remarks > max(heading, default=-1)]
    _refuse_second_table(grid.source, sketch, heading, remarks[remarks < body[-1]])
    if len(remarks):
        table.notes.append(f"Skipped {some_rows(sketch.cells.index[remarks])} of {grid.source}: no numbers there.")
    return _without_ragged_rows(table)


def _find_heading(sketch: _Sketch) -> list[int]:
    """Find the row of names and the row of units below it, as far as they exist."""
    header = _find_header(sketch)
    if header is None:
        return []
    below = header + 1
    if below == len(sketch.cells):
        return [header]
    texts = sketch.texts(below)
    if sketch.readings[below].any():
        # Units such as 1/s look like readings, but no row of data has a unit for its time.
        has_units = any(_TIME_UNIT.fullmatch(_unbracket(text)) for text in compress(texts, sketch.numeric))
    else:
        has_units = _are_units(texts)
    return [header, below] if has_units else [header]


def _find_header(sketch: _Sketch) -> int | None:
    """Pick the fullest row of names above the first clean row of data."""
    readings, words = sketch.readings[: 2 * MAX_PREAMBLE], sketch.words[: 2 * MAX_PREAMBLE]
    numeric, used = sketch.numeric, (sketch.readings | sketch.words)[sketch.late_rows].any(axis=0)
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


def _columns(source: str, sketch: _Sketch, heading: list[int], body: Ints) -> tuple[Column, ...]:
    measured = np.asarray(sketch.readings[body].any(axis=0))
    if heading:
        headers = [re.sub(r"^#(?=[^\W\d])", "", text) for text in sketch.texts(heading[0])]
    else:
        headers = [f"column{place + 1}" if used else "" for place, used in enumerate(measured)]
    kept = [place for place, text in enumerate(headers) if text or measured[place]]
    names = [headers[place] or f"Unnamed: {place}" for place in kept]
    units = sketch.texts(heading[1]) if len(heading) > 1 else [""] * len(headers)
    columns = []
    for place, column in zip(
        kept, name_columns(source, names, [sketch.cells.iloc[body, p] for p in kept]), strict=True
    ):
        if heading and pd.isna(sketch.cells.iloc[heading[0], place]):
            column.refuse(
                sketch.readings[body, place],
                "lies beyond the header. Name every column, and quote numbers that contain the separator.",
            )
        columns.append(replace(column, unit=column.unit or _unbracket(units[place])))
    return tuple(columns)


def _refuse_second_table(source: str, sketch: _Sketch, heading: list[int], remarks: Ints) -> None:
    """A logger may repeat its header, but rows under another header must not be read under the first."""
    measured = sketch.readings[max(heading, default=0) :].any(axis=0)
    known = [sketch.texts(row) for row in heading]
    for row in remarks[sketch.words[remarks][:, measured].all(axis=1)]:
        if sketch.texts(row) not in known:
            raise ValueError(
                f"{source}, row {sketch.cells.index[row]} starts a second table with other columns. "
                "Put it in a file of its own, or delete it."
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
