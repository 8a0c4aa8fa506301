"""A script that kills a program on Ctrl-C, or once a process that waits for it has died, however it died.

Its arguments are the ids of the waiting processes, and it reads the program's id from standard input. It imports
nothing of this package, so that it starts quickly.
"""

import os
import signal
import sys
import time
from contextlib import suppress

import psutil

POLL_SECONDS = 0.01


def kill_tree(pid: int) -> None:
    """Kill a program's process group, which holds its orphans, and its descendants, which may have left the group."""
    family = []
    with suppress(psutil.NoSuchProcess):
        program = psutil.Process(pid)
        family = [program, *program.children(recursive=True)]
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the latter for a group that has just ended.
            os.killpg(pid, signal.SIGKILL)
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def _watch(owners: list[psutil.Process]) -> None:
    if sys.platform != "win32":  # These reach the owners' whole group, and the watchdog must outlive the owners.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    print("ready", flush=True)
    pid = int(input())
    with suppress(psutil.NoSuchProcess):
        program = psutil.Process(pid)
        try:
            while _is_alive(program):
                if not all(map(_is_alive, owners)):
                    sys.exit(1)
                time.sleep(POLL_SECONDS)
        except (KeyboardInterrupt, SystemExit):
            kill_tree(pid)
            raise


if __name__ == "__main__":
    _watch([psutil.Process(int(pid)) for pid in sys.argv[1:]])
