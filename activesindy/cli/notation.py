"""The options that settle an ambiguous file, for the commands that read one."""

import argparse
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_KEYWORD = re.compile(r"\b(time|states|controls|run|decimal|sheet)=('[^']*')?")
_ADVICE = {
    "dayfirst=True": "--dayfirst",
    "dayfirst=False": "--no-dayfirst",
    "time=0.01": "--time 0.01",
    "order=2": "--order 2",
    "give times=, or a table with a time column": "add a time column",
    "exclude it first": "leave it out first, with --exclude REASON",
}


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add `--decimal`, `--dayfirst` and `--sheet`."""
    group = parser.add_argument_group("when a file is ambiguous")
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    group.add_argument("--dayfirst", action=argparse.BooleanOptionalAction, help="01/02/2024 is in February")
    group.add_argument("--sheet", nargs="+", action="extend", default=[], metavar="NAME", help="the sheets to read")


def keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those options, as the keywords of `read_recording`."""
    return {"decimal": arguments.decimal, "dayfirst": arguments.dayfirst, "sheet": arguments.sheet}


def in_shell_terms(message: object) -> str:
    """Spell the keywords and the calls that a message recommends as options."""
    text = str(message)
    for python, shell in _ADVICE.items():
        text = text.replace(python, shell)
    return _KEYWORD.sub(lambda found: f"--{found[1]} {found[2] or 'NAME'}", text)


@contextmanager
def advising_options() -> Iterator[None]:
    """Put the advice of an error in the shell's terms."""
    try:
        yield
    except ValueError as error:
        raise ValueError(in_shell_terms(error)) from error
