"""Part a table whose runs stand side by side."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from activesindy.data.tables.clocks import tells_time
from activesindy.data.tables.table import Column, Table, name_columns

_NUMBERED_RUN = re.compile(
    r"(?:^|[ _.:-]+)\(?((?:run|trial|rep(?:licate)?|experiment|batch)[ _#]*\d+)\)?(?:$|[ _.:-]+)", re.IGNORECASE
)
_PREFIXED = re.compile(r"(.+?): *(.+)")
_COPY = re.compile(r"\.\d+$")


def side_by_side(table: Table, states: Sequence[str]) -> list[Table]:
    """A table for each run that has all the named `states`, or else the table itself.

    Runs are blocks of columns with the same names. Unless the headers call them runs, as in "x run 2", each needs a
    clock of its own: "Tank 1: level" and "Tank 2: level" on one clock are two states.
    """
    blocks: dict[str, list[Column]] = {}
    seen = Counter[str]()
    for column in table.columns:
        if column.header.startswith("Unnamed: ") and column.kind == "nothing":
            continue
        if numbered := _NUMBERED_RUN.search(column.name):
            label, name = numbered[1], _NUMBERED_RUN.sub(" ", column.name).strip() or "value"
        elif prefixed := _PREFIXED.fullmatch(column.name):
            label, name = prefixed.groups()
        else:
            # pandas tells copies of a header apart by ".1", which hides the unit before it.
            [bare] = name_columns(table.source, [_COPY.sub("", column.header)], [column.cells])
            column, name = replace(column, unit=column.unit or bare.unit), bare.name
            seen[name] += 1
            label = f"block {seen[name]}"
        header = f"{name} ({column.unit})" if column.unit else name
        blocks.setdefault(label, []).append(replace(column, header=header, name=name))
    shared = [] if "block 2" in blocks else blocks.pop("block 1", [])
    called_runs = all(_NUMBERED_RUN.fullmatch(label) for label in blocks)
    timed = all(any(map(tells_time, columns)) for columns in blocks.values())
    if len(blocks) < 2 or len({_names(columns) for columns in blocks.values()}) > 1 or not (called_runs or timed):
        return [table]
    runs = [
        replace(table, source=f"{table.source} ({label})", columns=(*shared, *columns))
        for label, columns in blocks.items()
    ]
    if not all(run.get(name) for run in runs for name in states):
        return [table]
    table.notes.append(
        f"{table.source} was read as {len(runs)} runs side by side (if they are states, name them with states=)."
    )
    return runs


def _names(columns: Sequence[Column]) -> frozenset[str]:
    return frozenset(column.name for column in columns if column.kind != "text")
