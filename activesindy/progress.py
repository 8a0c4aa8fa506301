"""What is said on stderr while a fit or a compilation keeps the user waiting."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from time import monotonic

from tqdm import tqdm

DELAY = 3.0
"""The seconds for which a fit shows nothing."""
REFRESH = 0.5


class _StepCounter:
    """One line that counts the steps of a long fit. How many it will take is not known beforehand."""

    def __init__(self) -> None:
        self._began, self._steps, self._due, self._line = monotonic(), 0, DELAY, ""

    def count(self) -> None:
        self._steps += 1
        if (seconds := monotonic() - self._began) >= self._due:
            self._due, self._line = seconds + REFRESH, f"Fitting: {self._steps} steps in {seconds:.0f} s"
            print(f"\r{self._line}", end="", file=sys.stderr, flush=True)

    def erase(self) -> None:
        if self._line:
            print(f"\r{' ' * len(self._line)}\r", end="", file=sys.stderr, flush=True)


_counter = ContextVar[_StepCounter | None]("counter", default=None)
_shown = ContextVar("shown", default=frozenset({"fits", "compilation"}))


@contextmanager
def reporting(progress: bool, *, own_bar: bool = False) -> Iterator[None]:
    """Say nothing unless `progress` is true. Fits do not draw over a caller's own bar."""
    hidden = {"fits", "compilation"} if not progress else {"fits"} if own_bar else set()
    token = _shown.set(_shown.get() - hidden)
    try:
        yield
    finally:
        _shown.reset(token)


@contextmanager
def showing_steps() -> Iterator[None]:
    """Show the steps of one fit once it has taken long, and erase them when it ends."""
    counter = _StepCounter()
    token = _counter.set(counter if "fits" in _shown.get() else None)
    try:
        yield
    finally:
        _counter.reset(token)
        counter.erase()


def count_step() -> None:
    """Add a step to the fit that is being shown, if any."""
    if counter := _counter.get():
        counter.count()


def announce_compilation() -> None:
    """Explain the wait, once in a process."""
    if "compilation" in _shown.get():
        _say_once("activesindy is compiling its solvers. This takes about half a minute, and is kept for later runs.")


@cache
def _say_once(message: str) -> None:
    if counter := _counter.get():
        counter.erase()
    tqdm.write(message, file=sys.stderr)
