"""Read cells as numbers, whichever decimal mark they use."""

from dataclasses import replace

import numpy as np
import pandas as pd

from activesindy.data.arrays import Floats
from activesindy.data.tables.table import ERROR_BAR, Column, DecimalMark, Table, matches, some_rows

_FAULT = r"\PN*|#div/0!|err(or)?[ :]*\d+|-?1[.,]#[a-z]+\d*"
_SPACES = "[ '’\xa0\u2009\u202f]"
_AMBIGUOUS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_BEYOND = r"(?:[<>]=?|[≤≥]) *"
_SWITCH = {"on": 1.0, "true": 1.0, "off": 0.0, "false": 0.0}


def read_numbers(column: Column, table: Table) -> Floats:
    """Read a column as (n_rows,) numbers. Infinities and words such as OVER become NaN, with a note."""
    if column.cells.dtype.kind in "mM":
        raise ValueError(f"{column.source}: column {column.header!r} holds times, not measurements.")
    values = column.stored.copy()
    if column.matches(".+").any():
        text = _tidy(column)
        if column.matches(f".*{ERROR_BAR}").any():
            table.notes.append(f"Left out the error bars in column {column.header!r} of {column.source}.")
        marks = [table.decimal] if table.decimal else _marks_in_use(column, table)
        for mark in marks:
            fits = matches(text, _number(mark))
            digits = text[fits].str.replace(f"{_SPACES}|[{_other(mark)}]", "", regex=True).str.replace(",", ".")
            values[fits] = digits.str.replace("[dD]", "e", regex=True).astype("float64[pyarrow]").to_numpy(np.float64)
        if len(marks) > 1:
            column.refuse(
                matches(text, _AMBIGUOUS),
                "may have decimals or thousands. Give the decimal mark: decimal='.' or decimal=','.",
            )
        column.refuse(
            np.isnan(values) & ~column.matches(_FAULT),
            f"is not a plain number such as -12{marks[0]}5. Correct the cell, empty it, or leave the column out.",
        )
    faults = np.isinf(values) | ~np.isfinite(values) & ~column.matches("|nan")
    if faults.any():
        example = column.text[faults].iloc[0] or "inf"
        table.notes.append(
            f"Column {column.header!r} of {column.source} has no reading in {some_rows(table.rows[faults])} "
            f"({example[:30]!r})."
        )
    return np.where(faults, np.nan, values)


def read_readings(column: Column, table: Table) -> tuple[Floats, Floats]:
    """Read a sensor's column, in which a reading such as <0.2 is censored.

    Returns:
        The numbers (n_rows,), and on which side of its number each reading lies: -1 below, 1 above and otherwise 0.
    """
    censored = column.matches(_BEYOND + r"[-+−]?[.,]?\d.*")
    if not censored.any():
        return read_numbers(column, table), np.zeros(len(censored))
    table.notes.append(
        f"Column {column.header!r} of {column.source} gives only a limit in {some_rows(table.rows[censored])} "
        f"({column.text[censored].iloc[0][:30]!r})."
    )
    cells = column.cells.astype(object).mask(censored, column.text.str.replace(f"^{_BEYOND}", "", regex=True).array)
    sides = np.select([~censored, column.matches("[<≤].*")], [0.0, -1.0], 1.0)
    return read_numbers(replace(column, cells=cells), table), sides


def read_levels(column: Column, table: Table) -> Floats:
    """Read an input as (n_rows,) numbers. It may also be a switch: on or true is 1, and off or false is 0."""
    switched = column.matches("|".join(_SWITCH))
    if not switched.any():
        return read_numbers(column, table)
    column.refuse(~switched & column.filled, "is mixed with on and off. Write the whole column as numbers.")
    return np.asarray(column.text.str.lower().map(_SWITCH).to_numpy(np.float64, na_value=np.nan))


def _marks_in_use(column: Column, table: Table) -> list[DecimalMark]:
    """Go by the column's own plain cases, then by the other columns'. Two marks mean that nothing settles it."""
    marks = _evident_marks(column)
    if not marks and matches(_tidy(column), _AMBIGUOUS).any():
        marks = {mark for other in table.columns if other.kind == "numbers" for mark in _evident_marks(other)}
    if not marks and table.separator in ("", ",", " ") and not column.matches(".*,.*").any():
        marks = {"."}
    return sorted(marks, reverse=True) or [".", ","]


def _evident_marks(column: Column) -> set[DecimalMark]:
    text = _tidy(column)
    point, comma = matches(text, _number(".")), matches(text, _number(","))
    only: dict[DecimalMark, bool] = {".": bool((point & ~comma).any()), ",": bool((comma & ~point).any())}
    return {mark for mark, seen in only.items() if seen}


def _number(mark: DecimalMark) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}(([{_other(mark)}]|{_SPACES})\d{{3}})+)"
    return rf"[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)|[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)[ed][-+]?\d+"


def _other(mark: DecimalMark) -> str:
    return "," if mark == "." else "."


def _tidy(column: Column) -> pd.Series:
    return column.text.str.replace("−", "-").str.replace(f"{ERROR_BAR}$", "", regex=True)
