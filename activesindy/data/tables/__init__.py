"""Tables as instruments and spreadsheets save them.

A file becomes a grid of cells (`grids`), in which the table is found (`layout`). Its columns are given their roles
(`blocks`, `clocks`, `steps`, `roles`) and read (`numbers`, `dates`), and its rows are sorted into runs (`runs`). A
stream is read by the same rules as its lines arrive (`lines`).
"""

from activesindy.data.tables.files import read_table

__all__ = ["read_table"]
