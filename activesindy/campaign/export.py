"""A campaign's tables as CSV files. An export replaces no file that the user has written or edited."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from os import PathLike
from pathlib import Path

import pandas as pd

from activesindy.data.writing import write_file, write_files
from activesindy.inference.model import Model

FORMULA_STARTS = ("=", "+", "-", "@")
CHECKSUMS = ".activesindy-export"


def parted(readings: pd.DataFrame, left_out: Sequence[int], marks: Mapping[int, str]) -> dict[str, pd.DataFrame]:
    """The readings that may be fitted together, and apart from them the runs that are `left_out` or not done.

    The `marks` of some runs take the place of their status.
    """
    taken = set(readings.columns)
    run = next(name for name in ("run", "run id", "run number", "run label") if name not in taken)
    index, table = readings.index, readings.reset_index(names=[run, "run status" if "status" in taken else "status"])
    table.iloc[:, 1] = [marks.get(id, status) for id, status in index]
    usable = index.isin(["done"], level="status") & ~index.isin(left_out, level="run")
    return {"readings": table[usable], "left-out": table[~usable]}


def of_mechanisms(model: Model | None, folder: Path) -> dict[str, pd.DataFrame]:
    """The constants and the rivals' probabilities, if a model has any, or if an export in a folder holds older ones."""
    constants = model.constants if model else pd.DataFrame(columns=["value", "low", "high"])
    chances = model.probabilities if model else pd.Series(name="probability")
    found = {"constants": (constants.rename_axis("constant"), 1), "probabilities": (chances.rename_axis("rival"), 2)}
    return {
        name: table.reset_index()
        for name, (table, fewest) in found.items()
        if len(table) >= fewest or _was_exported(folder / f"{name}.csv")
    }


def write_tables(tables: Mapping[str, pd.DataFrame], folder: Path) -> None:
    """Write tables as CSV files by name, all or none. Only an earlier export's unedited files are replaced."""
    files = {folder / f"{name}.csv": _as_csv(table) for name, table in tables.items()}
    present = {path: path.read_bytes() for path in files if path.exists()}
    record = folder / CHECKSUMS
    known = record.read_bytes().split() if record.exists() else []
    for path, content in present.items():
        if content != files[path] and _checksum(content) not in known:
            raise ValueError(
                f"{path} is not from an earlier export, or was edited since. Move it, or choose another folder."
            )
    folder.mkdir(parents=True, exist_ok=True)
    # The record goes first and lists both versions, so an export that is cut short can be repeated.
    checksums = sorted({_checksum(content) for content in [*present.values(), *files.values()]})
    write_files({record: b"\n".join(checksums), **files})


def write_csv(table: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Write one table as a CSV file."""
    write_file(path, _as_csv(table))


def _was_exported(path: Path) -> bool:
    record = path.with_name(CHECKSUMS)
    return path.exists() and record.exists() and _checksum(path.read_bytes()) in record.read_bytes().split()


def _checksum(content: bytes) -> bytes:
    return sha256(content).hexdigest().encode()


def _as_csv(table: pd.DataFrame) -> bytes:
    """A table in which a spreadsheet shows text as text, and reads none of it as a formula."""
    inert = table.rename(columns=_inert).apply(
        lambda column: column if column.dtype.kind != "O" else column.map(_inert)
    )
    return str(inert.to_csv(index=False, float_format="%.15g")).encode(errors="replace")


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS) else cell
