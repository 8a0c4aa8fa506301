"""Open DataFrames and files as tables with a column for each sensor, under the user's names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias, TypedDict

import pandas as pd
import pyarrow
import pyarrow.dataset

from activesindy.data.tables.blocks import side_by_side
from activesindy.data.tables.cells import read_sheets, read_text
from activesindy.data.tables.grids import Grid
from activesindy.data.tables.layout import find_table
from activesindy.data.tables.limits import MAX_MEGABYTES, MAX_PREAMBLE, MAX_SAMPLES, check_size
from activesindy.data.tables.matlab import read_matlab
from activesindy.data.tables.records import from_long, from_nonmem
from activesindy.data.tables.table import DecimalMark, Table, from_frame, listed

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")

Source: TypeAlias = pd.DataFrame | str | PathLike[str]


class FileOptions(TypedDict, total=False):
    """How any table is written; see `fit`."""

    decimal: DecimalMark | None
    dayfirst: bool | None
    sheet: str | Sequence[str]
    sensor: str | None
    value: str | None
    rename: Mapping[str, str] | None


def open_data(
    data: Source | Sequence[Source], wanted: Sequence[str], taken: Sequence[str], options: FileOptions
) -> list[Table]:
    """The tables in which to look for the `wanted` states and doses. `taken` names the time, the runs and inputs."""
    if unknown := options.keys() - FileOptions.__optional_keys__:
        raise TypeError(f"{min(unknown)} is not an option for reading a table.")
    if options.get("decimal") not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {options['decimal']!r}.")
    rename = {str(old): str(new) for old, new in dict(options.get("rename") or {}).items()}
    # DV is a concentration, so it is not evident that an amount adds to it.
    doses = [name for name in dict.fromkeys(wanted) if name.endswith("_dose") and name != "DV_dose"]
    wanted, taken = ([*names, *(old for old in rename if rename[old] in names)] for names in (wanted, taken))
    tables = []
    for table in _open(data, as_names(options.get("sheet", ()))):
        table = replace(table, decimal=options.get("decimal"), dayfirst=options.get("dayfirst"))
        table = from_nonmem(table, doses, [*wanted, *rename], taken)
        table = from_long(table, options.get("sensor"), options.get("value"), wanted, taken)
        tables += side_by_side(table, [name for name in wanted if any(name in c.spellings for c in table.columns)])
    for old in rename:
        if not any(table.get(old) for table in tables):
            raise ValueError(f"There is no column {old!r} to rename among {listed(tables[0].columns)}.")
    return [_renamed(table, rename) for table in tables]


def as_names(names: str | Sequence[str]) -> tuple[str, ...]:
    """One name or several, as a tuple."""
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _open(data: Source | Sequence[Source], sheets: Sequence[str]) -> list[Table]:
    sources = data if isinstance(data, list | tuple) else [data]
    if not sources:
        raise ValueError("The list of data is empty. Give at least one DataFrame or path.")
    tables = []
    for place, source in enumerate(sources):
        if isinstance(source, pd.DataFrame):
            name = f"data[{place}]" if len(sources) > 1 else "the DataFrame"
            tables.append(replace(from_frame(source, name), keeps_headers=True))
        elif isinstance(source, str | PathLike):
            tables += open_tables(Path(source).expanduser(), sheets)
        else:
            raise TypeError(f"Expected a DataFrame, a path or a list of them, not {type(source).__name__}.")
        check_size("The recording", sum(len(table.rows) for table in tables), MAX_SAMPLES, "rows")
    return tables


def open_tables(path: Path, sheets: Sequence[str]) -> list[Table]:
    """Open the table in a file or a folder of Parquet files, or one for each named sheet or MATLAB struct."""
    check_size(str(path), path.stat().st_size // 10**6, MAX_MEGABYTES, "megabytes of data")
    if path.suffix.lower() in _PARQUET or path.is_dir():
        return [from_frame(_read_parquet(path), str(path))]
    if path.suffix.lower() == ".mat":
        return read_matlab(path)
    if path.suffix.lower() in _WORKBOOKS:
        return [find_table(grid) for grid in _choose_sheets(path, sheets)]
    cells, separator = read_text(path)
    return [find_table(Grid.of(str(path), cells), separator)]


def _read_parquet(path: Path) -> pd.DataFrame:
    """The files of a folder are the parts of one table, and a subfolder such as run=2 gives a column."""
    found = path.rglob("[!._]*") if path.is_dir() else [path]
    if not (files := [str(file) for file in found if file.suffix.lower() in _PARQUET and file.is_file()]):
        raise ValueError(f"{path} is a folder with no Parquet files. List the files to read.")
    files.sort(key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), file))
    try:
        parts = pyarrow.dataset.dataset(files, partitioning="hive", partition_base_dir=str(path))
        check_size(str(path), parts.count_rows(), MAX_SAMPLES, "rows")
        # Otherwise a column that the first file lacks would be lost.
        schemas = [parts.schema, *(part.physical_schema for part in parts.get_fragments())]
        return parts.replace_schema(pyarrow.unify_schemas(schemas, promote_options="permissive")).to_table().to_pandas()
    except pyarrow.ArrowException as error:
        raise ValueError(f"{path} cannot be opened as Parquet: {error}") from error


def _choose_sheets(path: Path, wanted: Sequence[str]) -> list[Grid]:
    sheets = read_sheets(path)
    if unknown := [name for name in wanted if name not in sheets]:
        raise ValueError(f"{path} has no sheet {unknown[0]!r}. Its sheets are {', '.join(map(repr, sheets))}.")
    # Notes and lists of settings have no readings side by side.
    tops = {name: Grid.of(name, cells.head(MAX_PREAMBLE)).readings for name, cells in sheets.items() if not wanted}
    if len(found := [name for name, readings in tops.items() if (readings.sum(axis=1) > 1).sum() > 1]) > 1:
        raise ValueError(f"{path} has data on the sheets {', '.join(map(repr, found))}. Choose with sheet=.")
    names = wanted or found or [max(sheets, key=lambda name: len(sheets[name]))]
    return [Grid.of(f"{path}, sheet {name!r}" if len(sheets) > 1 else str(path), sheets[name]) for name in names]


def _renamed(table: Table, rename: Mapping[str, str]) -> Table:
    new = {column: column.called(name) for old, name in rename.items() if (column := table.get(old))}
    columns, index = (tuple(new.get(column, column) for column in part) for part in (table.columns, table.index))
    return replace(table, columns=columns, index=index)
