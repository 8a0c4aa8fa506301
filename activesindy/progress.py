"""What is said on stderr while a fit, a campaign or a compilation keeps the user waiting."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from time import monotonic
from typing import Any

from tqdm.auto import tqdm

DELAY = 3.0
"""The seconds for which a fit, or any bar in a log, shows nothing."""


class _Bar(tqdm):
    # The usual lock is shared with forked processes, and one that is killed while it holds that hangs all others.
    _lock = threading.RLock()


_counter = ContextVar[Any]("counter", default=None)
_shown = ContextVar("shown", default=frozenset({"fits", "compilation"}))
_say_once = cache(lambda message: _Bar.write(message, file=sys.stderr))


class _Log:
    """Takes a bar's drawings, and prints one as a plain line whenever the wait has doubled."""

    def __init__(self) -> None:
        self._began, self._due = monotonic(), DELAY

    def write(self, text: str) -> None:
        if text.strip() and (seconds := monotonic() - self._began) >= self._due:
            self._due = 2 * seconds
            print(text.strip(), file=sys.stderr, flush=True)


def progress_bar(*items: Any, **options: Any) -> Any:
    """A `tqdm` on a terminal, and a few plain lines anywhere else."""
    return _Bar(*items, **options, **({} if sys.stderr.isatty() else {"file": _Log(), "ncols": 0, "position": 0}))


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
    """Count the steps of one fit once it has taken long. How many it will take is not known beforehand."""
    line, hidden = "Fitting: {n} steps in {elapsed_s:.0f} s", "fits" not in _shown.get()
    with progress_bar(bar_format=line, delay=DELAY, miniters=1, leave=False, disable=hidden) as counter:
        token = _counter.set(counter)
        try:
            yield
        finally:
            _counter.reset(token)


def count_step() -> None:
    """Add a step to the fit that is being shown, if any."""
    if (counter := _counter.get()) is not None:
        counter.update()


def announce_compilation() -> None:
    """Explain the wait, once in a process."""
    if "compilation" in _shown.get():
        _say_once("activesindy is compiling its solvers. This takes about half a minute, and is kept for later runs.")
