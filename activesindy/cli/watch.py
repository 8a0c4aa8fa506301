"""`activesindy watch`: follow a log, and say when its equations change."""

import argparse
import contextlib
import signal
import sys
import textwrap
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

import activesindy as asy
from activesindy.cli import notation
from activesindy.cli.notation import LIST
from activesindy.cli.outputs import check_picture, write_picture

if TYPE_CHECKING:
    from activesindy.data.tables.lines import Line

_BLOCK = 256
_SAVE_EVERY = 100_000
"""The samples between two saves of the state."""


class _OpenLog(NamedTuple):
    """The names in a log, its lines, how many to take at once, and the date of time 0 if a monitor must keep one."""

    states: Sequence[str]
    controls: Sequence[str]
    lines: "Iterator[Line]"
    at_once: int
    origin: str | None = None


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "watch",
        help="Follow a log, and say when its equations change.",
        description="Identify the equations of a file or a live stream, and report each change when it is detected.",
    )
    parser.add_argument("file", nargs="?", default="-", metavar="FILE", help="default: plain CSV on standard input")
    parser.add_argument("--state", type=Path, metavar="JSON", help="save the monitor here, and resume from it")
    parser.add_argument("--plot", type=Path, metavar="IMAGE", help="draw the loss and the coefficients at the end")
    parser.add_argument("--overwrite", action="store_true", help="let --plot replace a file")

    columns = parser.add_argument_group("columns")
    columns.add_argument("--time", default="t", metavar="NAME", help="the time (default: t, or an evident one)")
    columns.add_argument("--states", **LIST, metavar="NAME", help="what is measured (default: all the rest)")
    columns.add_argument("--controls", **LIST, metavar="NAME", help="inputs, held until the next row")
    columns.add_argument("--run", dest="labels", metavar="NAME", help="the column of run labels, if ambiguous")

    learning = parser.add_argument_group("learning")
    learning.add_argument("--degree", type=int, default=3, help="the highest polynomial degree (default: 3)")
    learning.add_argument("--extra", **LIST, metavar="TERM", help="such as 'sin(x)'")
    learning.add_argument("--map", action="store_true", help="fit a discrete-time model, with one step per row")
    learning.add_argument("--method", choices=("information", "ftrl"), default="information")
    learning.add_argument("--false-alarms", type=float, default=1e-6, metavar="RATE", help="per row (default: 1e-6)")
    learning.add_argument("--memory", type=float, metavar="ROWS", help="forget older rows, to follow slow drift")

    notation.add_options(parser)
    parser.set_defaults(run=watch)


def watch(arguments: argparse.Namespace) -> None:
    """Feed the log to a monitor. Its state is saved however the log ends."""
    _check_outputs(arguments)
    stored = asy.OnlineSINDy.load(arguments.state) if arguments.state and arguments.state.exists() else None
    origin = stored.origin if stored else None
    with notation.advising_options():
        source = _standard_input(arguments) if arguments.file == "-" else _file(arguments, origin)
    monitor = _monitor(arguments, source, stored)
    reporter, saved = _Reporter(monitor), monitor.samples
    lines, n_states = _until_stopped(source.lines), len(source.states)
    fresh = _later_than(monitor.time, lines)
    try:
        while block := [*islice(fresh, source.at_once)]:
            states, controls = [line.values[:n_states] for line in block], [line.values[n_states:] for line in block]
            reporter.tell(monitor.update([line.time for line in block], states, controls))
            if arguments.state and monitor.samples >= saved + _SAVE_EVERY:
                monitor.save(arguments.state)
                saved = monitor.samples
    finally:
        if arguments.state:
            monitor.save(arguments.state)
        lines.close()
    reporter.finish()
    if arguments.plot:
        write_picture(arguments.plot, asy.plots.stream(monitor))


def _later_than(last: float, lines: "Iterator[Line]") -> "Iterator[Line]":
    """Pass over the rows up to a time, and say how many they were as soon as that is known."""
    skipped = 0
    while (line := next(lines, None)) and line.time <= last:
        skipped += 1
    if skipped:
        print(
            f"Skipped {skipped:,} of the rows as already seen. If they are new, their clock has restarted: give them "
            "later times, or another --state.",
            file=sys.stderr,
        )
    if line:
        yield line
        yield from lines


def _until_stopped(lines: "Iterator[Line]") -> "Generator[Line, None, None]":
    """Let Ctrl-C or a request to terminate end the log, but never in the middle of an update."""
    waiting = stopped = False

    def stop(*_: object) -> None:
        nonlocal stopped
        stopped = True
        if waiting:
            raise KeyboardInterrupt

    earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with contextlib.suppress(KeyboardInterrupt, StopIteration):
            while not stopped:
                waiting = True
                line = next(lines)
                waiting = False
                yield line
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


class _Reporter:
    """Prints each change at once, and its terms when the new equations are known."""

    def __init__(self, monitor: "asy.OnlineSINDy") -> None:
        self.monitor = monitor
        self.announced = self.explained = len(monitor.changes)

    def tell(self, new: Sequence[object]) -> None:
        if not new and self.explained == self.announced:
            return
        changes = self.monitor.changes
        for index in range(self.explained, len(changes)):
            change = changes[index]
            if index == self.announced:
                _say(f"{repr(change).splitlines()[0]}. Until then:", repr(change.before))
                self.announced += 1
            if change is not changes[-1] or change.after.verdict == "settled":
                self._explain(change)

    def finish(self) -> None:
        monitor = self.monitor
        if self.explained < self.announced:
            self._explain(replace(monitor.changes[-1], after=monitor.model))
        _say(f"Samples: {monitor.samples:,}. Changes: {len(monitor.changes)}. The equations now:", repr(monitor.model))

    def _explain(self, change: "asy.streaming.Change") -> None:
        terms = textwrap.dedent(repr(change).partition("\n")[2])
        _say(f"What changed at t = {change.time:.12g}:", terms or "The data do not yet show which terms changed.")
        self.explained += 1


def _say(heading: str, body: str) -> None:
    print(heading, textwrap.indent(body, "  "), sep="\n", flush=True)


def _check_outputs(arguments: argparse.Namespace) -> None:
    """Refuse now, rather than after hours of watching."""
    outputs = [path for path in (arguments.state, arguments.plot) if path]
    for path in outputs:
        if not path.parent.is_dir():
            raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
    if len({path.resolve() for path in (*outputs, Path(arguments.file))}) <= len(outputs):
        raise ValueError("The log, --state and --plot need different files.")
    check_picture("--plot", arguments.plot)
    if arguments.plot and arguments.plot.exists() and not arguments.overwrite:
        raise ValueError(f"{arguments.plot} exists. Choose another name, or add --overwrite.")


def _monitor(arguments: argparse.Namespace, source: _OpenLog, stored: "asy.OnlineSINDy | None") -> "asy.OnlineSINDy":
    asked = asy.OnlineSINDy(
        source.states,
        asy.Library(degree=arguments.degree, extra=arguments.extra),
        controls=source.controls,
        kind="map" if arguments.map else "ode",
        method=arguments.method,
        false_alarms=arguments.false_alarms,
        memory=arguments.memory,
    )
    if stored is None:
        asked.origin = source.origin
        return asked
    if differing := [name for name, value in stored.settings.items() if asked.settings.get(name) != value]:
        raise ValueError(f"{arguments.state} was saved with other {', '.join(differing)}. Use those, or a new file.")
    if stored.origin != source.origin:
        clock = "dates" if stored.origin else "numbers"
        raise ValueError(f"{arguments.state} is timed by {clock}, and this log is not. Use a new file for --state.")
    print(f"Resuming after t = {stored.time:.12g}. Rows up to then are skipped.", file=sys.stderr)
    return stored


def _file(arguments: argparse.Namespace, earlier_origin: str | None) -> _OpenLog:
    """Dates count from the first that the saved monitor saw, so that the next day's file follows on."""
    import numpy as np  # These are too slow to load for `--help`.
    import pandas as pd

    from activesindy.data.recordings import read_recording
    from activesindy.data.tables.lines import Line
    from activesindy.data.tables.ordering import in_order

    options = {"time": arguments.time, **notation.keywords(arguments)}
    columns = {"states": arguments.states or None, "controls": arguments.controls, "run": arguments.labels}
    recording = read_recording(arguments.file, origin=earlier_origin, **columns, **options)
    if len(recording.runs) > 1:
        raise ValueError(f"{arguments.file} holds {len(recording.runs)} runs. Use `fit` for several runs.")
    for note in recording.notes:
        _warn(note)
    [run] = recording.runs
    # A monitor takes one sample at each time, so replicates are averaged.
    samples = pd.DataFrame(np.hstack([run.states, run.controls])).groupby(run.times).mean()
    numbers = np.asarray(run.rows)[np.searchsorted(run.times, samples.index)]
    usable = in_order(map(Line, numbers, samples.index, samples.to_numpy()), _warn)
    return _OpenLog(recording.states, recording.controls, usable, _BLOCK, recording.origin)


def _standard_input(arguments: argparse.Namespace) -> _OpenLog:
    """Each line is passed on as it arrives. One that is garbled must not end a watch, so it is named and skipped."""
    from activesindy.data.tables.lines import read_stream
    from activesindy.data.tables.ordering import in_order

    stream = cast(BufferedIOBase, sys.stdin.buffer)
    states, lines = read_stream(stream, arguments.time, arguments.states, arguments.controls, arguments.decimal or ".")
    return _OpenLog(states, arguments.controls, in_order(lines, _warn), 1)


def _warn(note: str) -> None:
    print(notation.in_shell_terms(note), file=sys.stderr)
