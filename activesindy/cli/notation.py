"""The options that settle an ambiguous file, for the commands that read one."""

import argparse
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add `--decimal`, `--dayfirst` and `--sheet`."""
    group = parser.add_argument_group("when a file is ambiguous")
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    group.add_argument("--dayfirst", action=argparse.BooleanOptionalAction, help="01/02/2024 is in February")
    group.add_argument("--sheet", nargs="+", action="extend", default=[], metavar="NAME", help="the sheets to read")


def keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those options, as the keywords of `read_recording`."""
    return {"decimal": arguments.decimal, "dayfirst": arguments.dayfirst, "sheet": arguments.sheet}


@contextmanager
def advising_options() -> Iterator[None]:
    """Spell the keywords that an error recommends as options."""
    try:
        yield
    except ValueError as error:
        message = str(error).replace("dayfirst=True", "--dayfirst").replace("dayfirst=False", "--no-dayfirst")
        keyword = re.compile(r"\b(time|states|controls|run|decimal|sheet)=('[^']*')?")
        raise ValueError(keyword.sub(lambda found: f"--{found[1]} {found[2] or 'NAME'}", message)) from error
