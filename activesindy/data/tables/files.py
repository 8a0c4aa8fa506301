"""Open a file of any supported format."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.parquet

from activesindy.data.tables.grids import Grid, read_sheets, read_text
from activesindy.data.tables.layout import find_table, holds_series
from activesindy.data.tables.limits import MAX_MEGABYTES, MAX_SAMPLES, check_size
from activesindy.data.tables.matlab import read_matlab
from activesindy.data.tables.numbers import DecimalMark, read_numbers
from activesindy.data.tables.table import Table, from_frame

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")


def read_table(
    path: str | PathLike[str], *, decimal: DecimalMark | None = None, sheet: str | None = None
) -> pd.DataFrame:
    """Read the table in a delimited text file, a workbook, a Parquet file or a MATLAB file.

    Args:
        path: The file. Titles, export details and empty rows around the table are skipped.
        decimal: The decimal mark, needed only if the numbers leave it open.
        sheet: The sheet to read, needed only if several hold data.

    Returns:
        (n_rows, n_columns), indexed by the line or sheet row. Columns are named without their units, which are in
        `attrs["units"]`. Columns of numbers are float64, with NaN where there is no reading; others are as written.

    Raises:
        ValueError: If there is no table, or a number is unreadable or ambiguous. The message names the cell.
    """
    [table] = open_tables(Path(path), [] if sheet is None else [sheet])
    index = [column for column in table.index if all(column.name != other.name for other in table.columns)]
    columns = [table.find(column.header) for column in (*index, *table.columns)]
    frame = pd.DataFrame(
        {
            column.name: read_numbers(column, table, decimal)
            if column.kind in ("numbers", "nothing") or column.matches("|nan|[-+]?inf").all()
            else column.cells.array
            for column in columns
        },
        table.rows.rename(None),
    )
    frame.attrs["units"] = {column.name: column.unit for column in columns if column.unit}
    return frame


def open_tables(path: Path, sheets: Sequence[str]) -> list[Table]:
    """Open the one table in a file, or one for each of the named sheets of a workbook."""
    check_size(str(path), path.stat().st_size // 10**6, MAX_MEGABYTES, "megabytes of data")
    if path.suffix.lower() in _PARQUET:
        return [from_frame(_read_parquet(path), str(path))]
    if path.suffix.lower() == ".mat":
        return [read_matlab(path)]
    if path.suffix.lower() in _WORKBOOKS:
        return [find_table(grid) for grid in _choose_sheets(path, sheets)]
    return [find_table(read_text(path))]


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        check_size(str(path), pyarrow.parquet.read_metadata(path).num_rows, MAX_SAMPLES, "rows")
        return pd.read_parquet(path)
    except pyarrow.ArrowException as error:
        raise ValueError(f"{path} cannot be opened as Parquet: {error}") from error


def _choose_sheets(path: Path, wanted: Sequence[str]) -> list[Grid]:
    grids = read_sheets(path)
    for name in wanted:
        if name not in grids:
            raise ValueError(f"{path} has no sheet {name!r}. Its sheets are {', '.join(map(repr, grids))}.")
    if wanted:
        return [grids[name] for name in wanted]
    names = [name for name, grid in grids.items() if holds_series(grid)]
    if len(names) > 1:
        raise ValueError(f"{path} has data on the sheets {', '.join(map(repr, names))}. Choose with sheet=.")
    return [grids[names[0]] if names else max(grids.values(), key=lambda grid: len(grid.cells))]
