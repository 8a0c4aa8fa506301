"""Tables as instruments and spreadsheets save them.

A file becomes a grid of cells (`grids`), in which the table is found (`layout`). Its columns are given their roles
(`clocks`, `roles`) and read (`numbers`, `dates`), and its rows are sorted into runs (`runs`).
"""

from activesindy.data.tables.files import read_table

__all__ = ["read_table"]
