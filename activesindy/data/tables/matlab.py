"""The variables of a MATLAB file as a table."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io.matlab import MatReadError, loadmat

from activesindy.data.tables.limits import MAX_COLUMNS, check_size
from activesindy.data.tables.table import Table, from_frame

_ADVICE = "Save plain vectors or matrices with save -v7, or a table with writetable."


def read_matlab(path: Path) -> Table:
    """The longest vectors are the columns, a matrix x gives x1, x2 and so on, and single numbers are details."""
    try:
        variables = [*_variables(loadmat(path, simplify_cells=True))]
    except (MatReadError, NotImplementedError, ValueError, TypeError, IndexError, OSError, zlib.error) as error:
        raise ValueError(f"{path} cannot be opened as a MATLAB file. {_ADVICE}") from error
    arrays = [(name, value) for name, value in variables if value.dtype.kind in "biufc" and value.ndim <= 2]
    length = max((size for _, value in arrays for size in value.shape), default=0)
    if length < 2:
        raise ValueError(f"{path} holds no vectors of numbers. {_ADVICE}")
    series = [(name, value if len(value) == length else value.T) for name, value in arrays if length in value.shape]
    check_size(str(path), sum(value.size for _, value in series) // length, MAX_COLUMNS, "columns")
    frames = [
        pd.DataFrame(value, columns=[name] if value.ndim == 1 else [f"{name}{k + 1}" for k in range(value.shape[1])])
        for name, value in series
    ]
    table = from_frame(pd.concat(frames, axis=1).set_axis(range(1, length + 1)), str(path))
    if others := [name for name, value in variables if value.ndim and name not in dict(series)]:
        table.notes.append(f"Left out {', '.join(others)} of {path}: only arrays of {length:,} samples were read.")
    return replace(table, details=tuple(f"{name} = {value}" for name, value in arrays if not value.ndim))


def _variables(struct: Mapping[str, object]) -> Iterator[tuple[str, np.ndarray]]:
    """Every variable, and every field of a struct under the field's own name."""
    for name, value in struct.items():
        if isinstance(value, Mapping):
            yield from _variables(value)
        elif not name.startswith("__"):
            yield name, np.asarray(value, object if isinstance(value, list) else None)
