"""Find the table in a file."""

from os import PathLike

import pandas as pd


def read_table(path: str | PathLike[str]) -> pd.DataFrame:
    """Read a CSV file. The index holds the line of each row."""
    table = pd.read_csv(path, float_precision="round_trip")
    return table.set_axis(table.index + 2)
