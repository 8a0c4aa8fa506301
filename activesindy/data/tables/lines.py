"""Read a table from a stream, as its lines arrive."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from io import BufferedIOBase
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from activesindy.data.arrays import Floats
from activesindy.data.tables.cells import split_lines
from activesindy.data.tables.clocks import read_clocks
from activesindy.data.tables.numbers import read_levels, read_numbers, read_readings
from activesindy.data.tables.roles import find_sensors
from activesindy.data.tables.table import TEXT, DecimalMark, Table, from_frame

_Numbered = tuple[int, str]
_CHUNK_BYTES = 2**16


class Line(NamedTuple):
    """One sample, or why its line cannot be read."""

    number: int  # its line in the stream, from 1
    time: float  # NaN if there is a problem
    values: Floats  # (n_states + n_controls,), with NaN for a missing or censored reading
    problem: str = ""


def read_stream(
    stream: BufferedIOBase, time: str, states: Sequence[str], controls: Sequence[str], decimal: DecimalMark
) -> tuple[list[str], Iterator[Line]]:
    """Read names and then numbers parted by commas. Nothing is inferred from lines that are yet to come.

    Returns:
        The names of the states, which by default are all columns with no other role, and the lines below the header.
    """
    batches = _arrivals(stream)
    (_, header), *first = next(batches, [(0, "")])
    try:
        names = [name.strip() for name in _cells(header)]
        # No row has come yet, so these stand for the numbers that every column must hold.
        table = from_frame(pd.DataFrame([[0.0] * len(names), [1.0] * len(names)], columns=names), "Standard input")
        timing, *others = read_clocks(table, time, [*states, *controls])
        if others:
            raise ValueError("Standard input has several time columns.")
        inputs = [*map(table.find, controls)]
        free = [column for column in table.columns if column.name and column not in (timing.column, *inputs)]
        states = states or [column.name for column in find_sensors(table, free)]
        sensors = [*map(table.find, states)]
    except ValueError as error:
        raise ValueError(
            f"{error} It must begin with names separated by commas. Only files may have other formats."
        ) from error

    def parse(batch: list[_Numbered], count: int) -> list[Line]:
        rows = {number: _cells(line) for number, line in batch}
        if odd := {*map(len, rows.values())} - {len(names)}:
            raise ValueError(f"it has {odd.pop()} cells, and the header has {len(names)}.")
        cells = pd.DataFrame([*rows.values()], [*rows], dtype=TEXT)
        filled = {old: replace(old, source="", cells=cells[place]) for place, old in enumerate(table.columns)}
        part, clock = Table("", (*filled.values(),), decimal=decimal), filled.get(timing.column)
        ticks = read_numbers(clock, part) if clock else count + np.arange(len(rows))
        values = [np.where(sides, np.nan, x) for x, sides in (read_readings(filled[each], part) for each in sensors)]
        values += [read_levels(filled[column], part) for column in inputs]
        return [*map(Line, rows, (ticks * timing.step).tolist(), np.column_stack(values))]

    def lines(batches: Iterable[list[_Numbered]], count: int) -> Iterator[Line]:
        """A batch that cannot be read is halved until the lines at fault stand alone."""
        for batch in filter(None, batches):
            try:
                yield from parse(batch, count)
            except ValueError as error:
                if half := len(batch) // 2:
                    yield from lines([batch[:half], batch[half:]], count)
                else:
                    yield Line(batch[0][0], np.nan, np.empty(0), str(error).removeprefix(f", row {batch[0][0]}, "))
            count += len(batch)

    return [*states], lines(chain([first], batches), 0)


def _arrivals(stream: BufferedIOBase) -> Iterator[list[_Numbered]]:
    """Yield all the lines that are waiting, because reading many takes hardly longer than reading one."""
    count, rest = 0, b""
    while (chunk := stream.read1(_CHUNK_BYTES)) or rest:
        *lines, rest = (rest + (chunk or b"\n")).split(b"\n")
        texts = enumerate((line.decode("utf-8-sig", errors="replace").strip() for line in lines), count + 1)
        if batch := [(number, text) for number, text in texts if text and not text.startswith("#")]:
            yield batch
        count += len(lines)


def _cells(line: str) -> list[str]:
    try:
        return next(split_lines("", [line], ","))[1]
    except ValueError as error:
        raise ValueError("the line cannot be split into cells. Check its quotes.") from error
