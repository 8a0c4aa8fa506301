"""The options that settle an ambiguous file, for the commands that read one."""

import argparse
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import activesindy as asy

LIST: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
"""The settings of an option that takes several values, and may be repeated."""

_NUMBER = r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NOISE = re.compile(r"noise=\{(.*?)\}")
_KEYWORD = re.compile(r"\b(time|states|controls|run|decimal|sheet|sensor|value)=('[^']*')?")
_RENAME = re.compile(r"rename=\{'([^']*)': '([^']*)'\}")
_ADVICE = {
    "dayfirst=True": "--dayfirst",
    "dayfirst=False": "--no-dayfirst",
    "time=0.01": "--time 0.01",
    "state Noise(relative=...)": "state a percentage, as in --noise 5%",
    "order=2": "--order 2",
    "time_limit": "--time-limit",
    "give times=, or a table with a time column": "add a time column",
    "exclude it first": "leave it out first, with --exclude REASON",
}


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add an option for each of `FileOptions`."""
    group = parser.add_argument_group("when a file is ambiguous")
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    group.add_argument("--dayfirst", action=argparse.BooleanOptionalAction, help="01/02/2024 is in February")
    group.add_argument("--sheet", **LIST, metavar="NAME", help="the sheets to read")
    group.add_argument("--sensor", metavar="NAME", help="in a long table, the column that names the sensors")
    group.add_argument("--value", metavar="NAME", help="in a long table, the column of readings")
    group.add_argument("--rename", nargs="+", action="extend", type=_pair, metavar="OLD=NEW", help="rename columns")


def keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those options, as the keywords of `read_recording`."""
    return {name: getattr(arguments, name) for name in ("decimal", "dayfirst", "sheet", "sensor", "value", "rename")}


def noise(words: Sequence[str]) -> Any:
    """What follows --noise, as the argument `noise`."""
    stated = {name: _law(size) for name, _, size in (word.rpartition("=") for word in words)}
    if len(stated) < len(words) or ("" in stated and len(stated) > 1):
        raise ValueError("--noise takes one size for all sensors, or one for each, as in --noise A=0.02 B=5%.")
    return stated.get("", stated)


def _law(text: str) -> object:
    if text == "log":
        return asy.Noise(log=True)
    if found := re.fullmatch(f"(?:({_NUMBER})\\+)?({_NUMBER})%", text):
        return asy.Noise(float(found[1]) if found[1] else None, float(found[2]) / 100)
    return asy.Noise(float(text), 0.0) if re.fullmatch(_NUMBER, text) else text


def _pair(text: str) -> tuple[str, str]:
    old, _, new = text.rpartition("=")
    if not (old and new):
        raise argparse.ArgumentTypeError(f"expected OLD=NEW, as in OD600=N, not {text!r}")
    return old, new


def in_shell_terms(message: object) -> str:
    """Spell the keywords and the calls that a message recommends as options."""
    text = _RENAME.sub(r"--rename '\1=\2'", str(message))
    text = _NOISE.sub(lambda found: "--noise " + found[1].replace("': '", "=").replace("', '", "' '"), text)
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
