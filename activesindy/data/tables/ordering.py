"""Keep the lines of a stream whose times can be believed."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from statistics import median

from activesindy.data.tables.lines import Line

_LEAP = 5
"""A step of this many times the usual one may be a garbled time."""
_WITNESSES = 2
"""The lines that must follow on from a leap before it is believed."""
_MOST_SKIPPED = 20
"""After so many unusable lines in a row, the fault is not a passing one."""


def in_order(lines: Iterable[Line], warn: Callable[[str], None]) -> Iterator[Line]:
    """Yield the readable lines whose time increases, and name the others through `warn`.

    A line that leaps ahead is held back until later ones bear it out, for it would make every true time stale.

    Raises:
        ValueError: If too many lines in a row are unusable.
    """
    last, skipped = -math.inf, 0
    steps: deque[float] = deque(maxlen=15)
    held: list[Line] = []
    for line in lines:
        if line.problem or not line.time > last or (held and line.time == held[-1].time):
            latest = held[-1].time if held else last
            problem = line.problem or f"its time {line.time:.12g} does not follow {latest:.12g}."
            if (skipped := skipped + 1) == _MOST_SKIPPED:
                raise ValueError(f"Stopped at line {line.number}, after {skipped} unusable lines: {problem}")
            warn(f"Skipped line {line.number}: {problem}")
            continue
        for ahead in (other for other in held if other.time >= line.time):
            warn(f"Skipped line {ahead.number}: its time {ahead.time:.12g} is ahead of the lines after it.")
        held, skipped = [*(other for other in held if other.time < line.time), line], 0
        while held and (len(held) > _WITNESSES or (steps and held[0].time - last < _LEAP * median(steps))):
            if last > -math.inf:
                steps.append(held[0].time - last)
            last = held[0].time
            yield held.pop(0)
    if steps and len(held) == 1:
        warn(f"Skipped line {held[0].number}: its time {held[0].time:.12g} jumps ahead, and no later line confirms it.")
    else:
        yield from held
