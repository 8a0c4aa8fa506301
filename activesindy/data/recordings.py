"""Turn tables into the runs that a fit reads."""

from collections.abc import Sequence
from os import PathLike

import numpy as np
import pandas as pd

from activesindy.data.tables import read_table
from activesindy.data.trajectory import Recording, Trajectory

Source = pd.DataFrame | str | PathLike[str]


def read_recording(
    data: Source | Sequence[Source],
    time: str = "t",
    states: Sequence[str] | None = None,
    controls: Sequence[str] = (),
    run: str | None = None,
) -> Recording:
    """Read runs from DataFrames or files. The states default to every other column."""
    sources = data if isinstance(data, list | tuple) else [data]
    tables = [source if isinstance(source, pd.DataFrame) else read_table(source) for source in sources]
    if states is None:
        states = [name for name in tables[0] if name not in (time, run, *controls)]
    parts = [part for table in tables for _, part in (table.groupby(run, sort=False) if run else [(None, table)])]
    runs = tuple(
        Trajectory(
            part[time].to_numpy(np.float64),
            part[list(states)].to_numpy(np.float64),
            part[list(controls)].to_numpy(np.float64),
            label=f"run {number}" if len(parts) > 1 else "",
            rows=part.index,
        )
        for number, part in enumerate(parts, 1)
    )
    return Recording(tuple(states), tuple(controls), runs)
