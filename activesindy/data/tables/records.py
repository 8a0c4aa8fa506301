"""Give each sensor its own column, in tables whose rows are single readings or doses.

The rows stay where they are, so that messages can name them, and those that share a time are merged later.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from activesindy.data.arrays import Ints, Mask
from activesindy.data.tables.limits import MAX_SAMPLES, MAX_STATES, check_size
from activesindy.data.tables.roles import may_be_measured
from activesindy.data.tables.table import TEXT, Column, Table, listed, name_columns, some_rows

_SENSOR = re.compile(
    r"_?(sensor|probe|signal|variable|var|species|analyte|compound|metabolite|observable|quantity|param(eter)?|metric"
    r"|tag|topic|field)([ _]?name|[ _]?(?P<id>id))?|(?P<numbered>ch(annel)?([ _]?(id|name))?|cmt|dvid|ytype)"
    r"|(?P<vague>name|key|state|measurement)",
    re.IGNORECASE,
)
_VALUE = re.compile(r"_?(value|val|reading|result|measurement|dv)s?", re.IGNORECASE)
_NONMEM = ("DV", "MDV", "EVID", "AMT", "CMT", "DVID", "YTYPE", "RATE", "ADDL", "II", "SS", "CENS", "BLQ")
_DOSE_OR_START = ("_dose", "_start")


def from_long(
    table: Table, sensor: str | None, value: str | None, wanted: Collection[str], taken: Collection[str]
) -> Table:
    """A table in which a column names the `sensor` of each `value`, with a column for each sensor; any other as it is.

    `wanted` are names that the caller would read, and `taken` those of the time, the run labels and the inputs.
    """
    free = [column for column in table.columns + table.index if column.spellings.isdisjoint(taken)]
    measured = [column for column in free if may_be_measured(column) and not column.name.endswith(_DOSE_OR_START)]
    values = [table.find(value)] if value else [column for column in measured if _VALUE.fullmatch(column.name)]
    keys = [table.find(sensor)] if sensor else _evident_keys(free, values, wanted)
    values = values or [column for column in measured if column not in keys]
    if not (sensor or value or (keys and len(values) == 1)):
        return table
    for option, found in (("sensor", keys), ("value", values)):
        if len(found) != 1:
            raise ValueError(
                f"{table.source} is a long table. Choose its column with {option}=, from {listed(found or free)}."
            )
    [key], [readings] = keys, values
    columns = _spread(readings, key)
    units = [column for column in free if column.name.lower() in ("unit", "units") and column.kind == "text"]
    for stated in units:
        columns = [replace(column, unit=_one_unit(column, stated)) for column in columns]
    table.notes.append(f"{table.source} was read as a long table, in which {key.header!r} names the sensors.")
    others = [_aside(column) for column in table.columns if column not in (key, readings, *units)]
    return replace(table, columns=(*others, *columns), index=tuple(each for each in table.index if each is not key))


def from_nonmem(table: Table, doses: Sequence[str], named: Collection[str], taken: Collection[str]) -> Table:
    """A table with NONMEM's columns, with only true readings and with AMT as one of the `doses`; any other as it is.

    `named` are all the names that the caller gave, and `taken` those of the time, the run labels and the inputs.
    """
    marks = {column.name.upper(): column for column in table.columns if column.name.upper() in _NONMEM}
    if marks.keys().isdisjoint(("MDV", "EVID")) and not marks.keys() >= {"AMT", "DV"}:
        return table
    numbers = pd.DataFrame({name: column.rough for name, column in marks.items()}).reindex(columns=_NONMEM).fillna(0)
    is_set = {name: numbers[name].to_numpy() != 0 for name in _NONMEM}
    unread = is_set["MDV"] | is_set["EVID"] | (is_set["AMT"] & ("MDV" not in marks))
    for names, cells, problem in (
        (("RATE", "ADDL", "SS"), True, "is not a single dose. List each dose, or give an infusion as an input."),
        (("CENS", "BLQ"), ~unread, "marks a limit. Drop the column, and write such readings as <0.2."),
        (("EVID",), numbers["EVID"].to_numpy() > 2, "resets the system. Label what follows as a run of its own."),
    ):
        for name in (name for name in names if name in marks and marks[name].spellings.isdisjoint(taken)):
            marks[name].refuse(is_set[name] & cells, problem)
    free = [column for column in table.columns if may_be_measured(column) and column.spellings.isdisjoint(taken)]
    given = [column for column in free if column.name.endswith("_dose")]
    others = [column for column in free if column not in marks.values() and not column.name.endswith(_DOSE_OR_START)]
    readings = [marks["DV"]] if "DV" in marks else others
    dosed = pd.Series(np.any([is_set["AMT"], *(np.nan_to_num(column.rough) != 0 for column in given)], axis=0))
    moment = [column.labels.to_numpy() for column in table.columns if column.name.upper() in ("ID", "TIME")]
    # Dose columns mean that a dose comes after the readings at its time.
    if moment and (late := dosed.groupby(moment, dropna=False).cummax().to_numpy() & ~dosed.to_numpy() & ~unread).any():
        table.notes.append(f"Skipped {some_rows(table.rows[late])} of {table.source}: measured just after a dose.")
        unread |= late
    table.notes.append(f"{table.source} has NONMEM's columns, so only its observation rows are measurements.")
    columns = [_only(column, ~unread) if column in readings else _aside(column) for column in table.columns]
    if is_set["AMT"].any() and marks["AMT"].spellings.isdisjoint(taken):
        place = table.columns.index(marks["AMT"])
        columns[place : place + 1] = _doses(_only(marks["AMT"], is_set["AMT"]), table, doses, named)
    return replace(table, columns=tuple(columns))


def _doses(amounts: Column, table: Table, doses: Sequence[str], named: Collection[str]) -> list[Column]:
    """A column for each compartment that gets doses. Its state must be named, or be the only one."""
    places, columns = table.get("CMT"), [amounts]
    if places and places.kind == "text":
        columns = [column.called(f"{column.name}_dose") for column in _spread(amounts, places)]
        if not doses:
            return columns
    elif places and places.labels[amounts.filled].nunique() > 1:
        columns = _spread(amounts, replace(places, name=amounts.name))
    unplaced = [column.name for column in columns if column.spellings.isdisjoint(named)]
    if unplaced and len(columns) == len(doses) == 1 and not table.get(doses[0]):
        table.notes.append(f"Column {amounts.header!r} of {table.source} was taken for {doses[0]}.")
        return [amounts.called(doses[0])]
    if unplaced:
        raise ValueError(
            f"{table.source} does not say which state gets the doses in {unplaced[0]}. Name it as in "
            f"rename={ {unplaced[0]: doses[0] if doses else 'x_dose'} }."
        )
    return columns


def _evident_keys(free: Sequence[Column], values: Sequence[Column], wanted: Collection[str]) -> list[Column]:
    """The columns that name several sensors, or else one that names the only sensor of its file."""
    keys = [column for column in free if column.spellings.isdisjoint(wanted) and _names_sensors(column, values)]
    varied = [key for key in keys if (key.labels[values[0].filled] if values else key.labels).nunique() > 1]
    if varied or not values or not values[0].spellings.isdisjoint(wanted):
        return varied
    return [key for key in keys if key.kind == "text"][:1]


def _names_sensors(column: Column, values: Sequence[Column]) -> bool:
    """Whether its name says so and its labels recur. A name that may be a state's counts only beside `values`."""
    found = _SENSOR.fullmatch(column.name)
    plain = found and (not found["vague"] if column.kind == "text" else found["id"] or found["numbered"])
    if not found or column in values or not (values or plain):
        return False
    labels = column.labels.nunique()
    if column.kind == "text":
        return bool(labels <= len(column.cells) / 2)
    return bool(labels <= min(len(column.cells) / 4, MAX_STATES) and not (column.rough % 1 > 0).any())


def _spread(values: Column, key: Column) -> list[Column]:
    """A column for each label in `key`. Labels that are numbers get its name before them, as in channel2."""
    key.refuse(key.labels.isna().to_numpy() & values.filled, f"does not say what {values.header!r} is. Fill it in.")
    codes, labels = pd.factorize(key.labels.astype(TEXT).str.normalize("NFC").where(values.filled))
    check_size(f"Column {key.header!r} of {key.source}", len(labels), MAX_STATES * MAX_SAMPLES // len(codes), "names")
    key.refuse(np.isin(codes, _misspelt(labels, codes)), "is another spelling of a name. Write each name in one way.")
    headers = [label if key.kind == "text" else key.name + label for label in labels]
    columns = name_columns(key.source, headers, [values.cells.where(codes == code) for code in range(len(labels))])
    return [replace(column, unit=column.unit or values.unit) for column in columns]


def _misspelt(labels: pd.Index, codes: Ints) -> Ints:
    """The labels that differ from an earlier one only in case or form, or that occur once and contain a usual one."""
    plain = labels.astype(str).str.normalize("NFKC").str.casefold().str.strip(". \0")
    once, bare = np.bincount(codes[codes >= 0]) == 1, [re.sub(r"\s", "", label) for label in plain]
    usual = [label for label in compress(bare, ~once) if len(label) > 2]
    strays = once & [any(name in label for name in usual) for label in bare]
    return np.flatnonzero(strays | plain.duplicated() & (plain.str.len() > 2))


def _one_unit(column: Column, stated: Column) -> str:
    own = column.filled & stated.filled
    unit = str(stated.text[own].iloc[0]) if own.any() else column.unit
    stated.refuse(own & (stated.text != unit).to_numpy(bool), f"is not {unit}, the unit of {column.name} before.")
    return unit


def _only(column: Column, kept: Mask) -> Column:
    return replace(column, cells=column.cells.where(kept))


def _aside(column: Column) -> Column:
    return replace(column, aside=not column.name.endswith(_DOSE_OR_START))
