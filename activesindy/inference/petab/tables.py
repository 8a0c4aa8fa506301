"""The rows of PEtab's tables. Each knows where it stands, so that an error can say so."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product

import sympy
from petab.v1 import C, is_valid_identifier, split_parameter_replacement_list
from petab.v1.math import sympify_petab

from activesindy.equations.text import listed
from activesindy.inference.petab.files import Files

_EMPTY = ("", "nan", "NaN")
_COLUMNS = {
    "parameter_file": [*C.PARAMETER_DF_REQUIRED_COLS, C.OBJECTIVE_PRIOR_TYPE, C.OBJECTIVE_PRIOR_PARAMETERS],
    "condition_files": [C.CONDITION_ID],
    "observable_files": [*C.OBSERVABLE_DF_REQUIRED_COLS, C.OBSERVABLE_TRANSFORMATION, C.NOISE_DISTRIBUTION],
    "measurement_files": [*C.MEASUREMENT_DF_REQUIRED_COLS, C.PREEQUILIBRATION_CONDITION_ID],
}
"""Those of each table that must not go unnoticed. The first holds an identifier in every row."""


@dataclass(frozen=True)
class Row:
    """The cells that are not empty, by column. Its `line` counts from 1 at the header, as a spreadsheet's rows do."""

    file: str
    line: int
    cells: Mapping[str, str]

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give the row as the place of any ValueError within."""
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{self.file}, row {self.line}: {str(error).rstrip('.')}.") from None

    def text(self, column: str) -> str:
        if column not in self.cells:
            raise ValueError(f"{column} is missing")
        return self.cells[column]

    def choice(self, column: str, options: Collection[str], default: str | None = None) -> str:
        if (text := self.text(column) if default is None else self.cells.get(column, default)) not in options:
            raise ValueError(f"{column} is {text!r}, but must be one of {listed([*filter(None, options)], 12)}")
        return text

    def number(self, column: str) -> float:
        """The finite number in a column."""
        match self.values(column, 1):
            case [float() as number]:
                return number
        raise ValueError(f"{column} is {self.cells[column]!r}, which is not a number")

    def values(self, column: str, count: int) -> tuple[str | float, ...]:
        """The `count` finite numbers or identifiers in a column, which has semicolons between them."""
        text = self.text(column) if count else self.cells.get(column)
        try:
            values = tuple(split_parameter_replacement_list(text))
        except ValueError:
            raise ValueError(f"{column} is {text!r}, which is not a number or an identifier") from None
        if len(values) != count:
            raise ValueError(f"{column} needs {count} value{'s' * (count != 1)}, but has {len(values)}")
        if any(isinstance(value, float) and not math.isfinite(value) for value in values):
            raise ValueError(f"{column} is {self.cells[column]!r}, which is not finite")
        return values

    def formula(self, column: str) -> sympy.Expr:
        """The formula in a column, with symbols that carry no assumptions, and whole numbers as integers."""
        text = self.text(column)
        try:
            formula = sympify_petab(text)
        except (ValueError, TypeError, ArithmeticError, AssertionError, RecursionError) as error:
            raise ValueError(f"{column} cannot be read: {error}") from None
        whole = {x: sympy.Integer(x) for x in formula.atoms(sympy.Float) if abs(x) < 1e6 and float(x).is_integer()}
        return formula.xreplace(whole | {symbol: sympy.Symbol(symbol.name) for symbol in formula.free_symbols})


def rows_of(files: Files, kind: str) -> Iterator[Row]:
    """The rows of all files of one kind."""
    for name, text in files[kind].items():
        reader = csv.reader(io.StringIO(text), delimiter="\t", strict=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in line]) for line in reader if "".join(line).strip()]
        except csv.Error as error:
            raise ValueError(f"{name}, row {reader.line_num}: {error}.") from None
        if len(lines) < 2:
            raise ValueError(f"{name} has no rows.")
        _check_header(name, header := lines[0][1], _COLUMNS[kind])
        for line, cells in lines[1:]:
            row = Row(name, line, {key: cell for key, cell in zip(header, cells, strict=False) if cell not in _EMPTY})
            if "" in row.cells or any(cells[len(header) :]):
                raise ValueError(f"{name}, row {line}: a cell has no header. Columns are separated by tabs.")
            yield row


def rows_by_id(files: Files, kind: str) -> dict[str, Row]:
    """The rows of all files of one kind, by their identifiers."""
    rows, column = dict[str, Row](), _COLUMNS[kind][0]
    for row in rows_of(files, kind):
        with row.blamed():
            if not is_valid_identifier(id := row.text(column)):
                raise ValueError(f"{column} is {id!r}, but may have only letters, digits and _, and no digit first")
            if (first := rows.setdefault(id, row)).cells != row.cells:
                raise ValueError(f"{id} is already in row {first.line} of {first.file}")
    return rows


def _check_header(name: str, header: Sequence[str], defined: Sequence[str]) -> None:
    if twice := [column for column in header if column and header.count(column) > 1]:
        raise ValueError(f"{name} has the column {twice[0]} twice.")
    # PEtab allows further columns, so a misspelt optional one would be passed over.
    for column, meant in product(header, defined):
        if meant not in header and re.sub(r"[\W_]", "", column).lower() == meant.lower():
            raise ValueError(f"{name} has the column {column!r}, which PEtab spells {meant}.")
    if defined[0] not in header:
        raise ValueError(f"{name} has no column {defined[0]}. Its first row must name the columns, with tabs between.")
