"""Give a row for each time to sheets that have a column, or a whole plate, for each."""

import re
from string import ascii_uppercase

import numpy as np
import pandas as pd

from activesindy.data.tables.clocks import names_time
from activesindy.data.tables.grids import Grid
from activesindy.data.tables.limits import MAX_COLUMNS
from activesindy.data.tables.table import DATE, DURATION, SPELLED, Column, some_rows

# How a plate's title may give its time, as a header and a cell. The first that fits counts.
_TITLES = (
    r"()(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[ T,]+[\d:]+(?: ?[ap]m)?)",
    rf"(time *[(\[][a-z:]+[)\]])?[ :=]*(?<![\w.,])({DURATION}|{SPELLED})\b",
    r"\b((?:time|t)(?: *[(\[]\w+[)\]])?)[ :=]+(\d[\d.,]*)",
)
_NOT_WELLS = re.compile(r"(?!row|well)[a-z_ ]+", re.IGNORECASE)
# Only so many full rows may stand above the row of times, or of a plate's numbers.
_ABOVE = 6


def upright(grid: Grid) -> Grid:
    """The grid with its time running down the rows, which is the grid itself if it does so already."""
    counts = grid.readings.sum(axis=1)
    for top in np.flatnonzero(counts >= max(2, counts.max() / 2))[:_ABOVE]:
        if rows := _plates(grid, top) or _across(grid, top):
            return Grid.of(
                grid.source, pd.DataFrame(rows.values(), [*rows], dtype=object).where(pd.notna, ""), grid.notes
            )
    return grid


def _across(grid: Grid, top: int) -> dict[int, list[object]]:
    """The columns by their number, if row `top` holds times and each row below it a name and readings."""
    places, texts, lines = np.flatnonzero(grid.readings[top]), grid.texts(top), grid.cells.index
    times, lead = [texts[place] for place in places], places[0]
    is_timed = all(re.fullmatch(f"{DATE}|{DURATION}|{SPELLED}", time, re.IGNORECASE) for time in times)
    clock = next(filter(names_time, texts[:lead]), "Time" if is_timed else "")
    named = grid.words[:, :lead].any(axis=1) & ((grid.readings | grid.words)[:, places].sum(axis=1) > 1)
    end = top + 1 + int(np.append(named[top + 1 :], False).argmin())
    if not clock or len(set(times)) < max(len(times), 3) or not grid.readings[top + 1 : end][:1].any():
        return {}
    # A table whose first column holds words has rows of this kind too, but more of them, or with the same names.
    below = [grid.texts(row)[:lead] for row in range(top + 1, min(len(lines), top + MAX_COLUMNS))]
    labels = below[: end - top - 1]
    names = [label[0] for label in labels]
    names = names if all(names) and len(set(names)) == len(names) else [" ".join(label).strip() for label in labels]
    if len(set(names)) < end - top - 1:
        return {}
    if any(texts[:lead]) and texts[:lead] in below:
        again = lines[top + 1 + below.index(texts[:lead])]
        raise ValueError(f"{grid.source}, row {again} starts a second table. Put it in a file of its own.")
    if 2 * grid.readings[top:end].sum() < grid.readings[top:].sum():
        return {}
    grid.notes.append(f"Time runs across {grid.source}, in row {lines[top]}, so notes refer to its columns as rows.")
    grid.skip(slice(end, None), "the table has ended")
    # A column whose time is missing or garbled comes along, to be noted or refused like any such row.
    timed = ~grid.words[top] | [bool(re.search(r"\d", text)) for text in texts]
    places = np.flatnonzero(timed & grid.readings[top:end].any(axis=0) & np.logical_or.accumulate(grid.words[top + 1]))
    return {0: [clock, *names], **{int(place) + 1: [*grid.cells.iloc[top:end, place]] for place in places}}


def _plates(grid: Grid, top: int) -> dict[int, list[object]]:
    """A row for each plate by its first line, if row `top` numbers the columns of wells that are read repeatedly."""
    header, lines = grid.texts(top), grid.cells.index.to_numpy()
    numbers = {place: int(n[1]) for place, text in enumerate(header) if (n := re.fullmatch(r"(\d+)([.,]0+)?", text))}
    if len(numbers) < 2 or 0 in numbers or (np.diff([*numbers.values()]) != 1).any():
        return {}
    lead, plates = min(numbers), _plate_rows(grid, top, [*numbers])
    plates = [plate for plate in plates if grid.readings[[*plate.values()]].any()]
    if len(plates) < 2:
        return {}
    cells, rows = grid.cells.to_numpy(object), {}
    firsts, lasts = ([choose(plate.values()) for plate in plates] for choose in (min, max))
    for plate, first, last in zip(plates, firsts, [firsts[0] - firsts[1] + lasts[0], *lasts], strict=False):
        beside = {header[place]: cells[first, place] for place in np.flatnonzero(grid.readings[first, :lead])}
        title = " | ".join(" ".join(grid.texts(row)) for row in range(max(last + 1, 0), first))
        stated = [{found[1] or "Time": found[2]} for form in _TITLES if (found := re.search(form, title, re.I))]
        if not beside and not stated:
            if 2 * sum(map(len, plates)) < grid.readings.any(axis=1).sum():
                return {}
            raise ValueError(f"{grid.source}, row {lines[first]} starts a plate with no time. Title it Time: 5 min.")
        wells = {f"{letter}{n}": cells[row, place] for letter, row in plate.items() for place, n in numbers.items()}
        rows[lines[first]] = (beside or stated[0]) | wells
    grid.notes.append(f"{grid.source} was read as a plate at each of {len(rows)} times, from {some_rows([*rows])}.")
    table = pd.DataFrame(rows.values(), dtype=object)
    return {0: [name or "Time" for name in table]} | dict(zip(rows, table.to_numpy().tolist(), strict=True))


def _plate_rows(grid: Grid, top: int, wells: list[int]) -> list[dict[str, int]]:
    """The rows of each plate by their letters, which are written, or else count the lines from its time."""
    lines, beside = grid.cells.index.to_numpy(), Column(grid.cells.iloc[:, wells[0] - 1])
    rows = top + 1 + np.flatnonzero(beside.matches("[a-p]")[top + 1 :])
    if len(rows) and not _NOT_WELLS.fullmatch(grid.texts(top)[wells[0] - 1]):
        letters = beside.text.iloc[rows].str.upper().to_numpy(str)
        plates = np.split(np.arange(len(rows)), np.flatnonzero(letters[1:] <= letters[:-1]) + 1)
        return [dict(zip(letters[plate], rows[plate], strict=True)) for plate in plates]
    rows = np.flatnonzero(grid.readings.any(axis=1) & ~grid.words[:, : wells[0]].any(axis=1))
    rows = rows[rows > top]
    starts = np.flatnonzero(grid.readings[rows, : wells[0]].any(axis=1))
    heights = np.unique(np.diff(lines[rows[starts]]))
    if len(heights) != 1 or heights[0] > len(ascii_uppercase) or len(rows) < 2 * len(starts):
        return []
    return [
        {ascii_uppercase[depth]: row for row in plate if (depth := lines[row] - lines[plate[0]]) < heights[0]}
        for plate in np.split(rows, starts)[1:]
    ]
