"""Running a program so that it ends when nobody waits for it any longer."""

import math
import multiprocessing
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from time import monotonic, sleep

from activesindy.oracles import watchdog

QUOTED_BYTES = 2000
"""How much of the end of a failed program's messages goes into the error."""

_watchdogs: set[Popen[bytes]] = set()


def run_program(
    arguments: Sequence[str], *, name: str, folder: Path, output: Path, log: Path, timeout: float | None = None
) -> None:
    """Run a program in a folder, with its standard output and its errors appended to files, or raise if it fails."""
    deadline = monotonic() + (timeout or math.inf)
    # Files, unlike pipes, neither fill up nor stay open for as long as some grandchild lives.
    with _watching() as watcher, output.open("ab") as stdout, log.open("ab") as stderr:
        process = Popen(arguments, cwd=folder, stdin=DEVNULL, stdout=stdout, stderr=stderr, process_group=0)
        try:
            assert watcher.stdin
            watcher.stdin.write(b"%d\n" % process.pid)
            # A campaign's own time limit can interrupt this loop, but not one long wait.
            while process.poll() is None:
                if watcher.poll():
                    raise KeyboardInterrupt
                if monotonic() > deadline:
                    raise TimeoutError(f"{name} ran past its limit of {timeout:g} s.{log_tail(log)}")
                sleep(watchdog.POLL_SECONDS)
        finally:
            if process.returncode is None:
                watchdog.kill_tree(process.pid)
                process.wait()
        if process.returncode and watcher.wait():  # The watchdog killed it, so the experiment is not to blame.
            raise KeyboardInterrupt
    if process.returncode:
        raise RuntimeError(f"{name} ended with status {process.returncode}.{log_tail(log)}")


def interrupt_programs() -> None:
    """Pass a KeyboardInterrupt on to every thread that waits for a program. Python gives it to the main one only."""
    for watcher in _watchdogs.copy():
        watcher.kill()


def log_tail(log: Path) -> str:
    """The end of a program's messages, to append to an error."""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - QUOTED_BYTES))
        text = file.read().decode(errors="replace").strip()
    return f" It said:\n{text}" if text else ""


@contextmanager
def _watching() -> Iterator[Popen[bytes]]:
    """A watchdog that is ready for a program's id. Its exit status is not zero if the program is to be given up."""
    # A pool's worker outlives a killed campaign, so its parent is watched too.
    owners = [os.getpid(), *([parent.pid] if (parent := multiprocessing.parent_process()) else [])]
    command = [sys.executable, "-P", watchdog.__file__, *map(str, owners)]
    with Popen(command, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as watcher:
        try:
            _watchdogs.add(watcher)
            assert watcher.stdout
            if not watcher.stdout.readline():
                if watcher.wait() < 0:  # A signal ended it.
                    raise KeyboardInterrupt
                raise OSError(f"{sys.executable} could not run {watchdog.__file__}.")
            yield watcher
        finally:
            _watchdogs.discard(watcher)
            watcher.kill()
