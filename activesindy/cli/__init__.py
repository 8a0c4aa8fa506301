"""The `activesindy` command. Each module listed in `COMMANDS` adds its subcommands through `register`."""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module

COMMANDS = ("demo", "fit", "lab", "watch")
OBJECTS_PER_COLLECTION = 200_000


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return the exit status."""
    # Imports make a million objects that live to the end. Searching them for garbage would take a third of a command.
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    parser = argparse.ArgumentParser(
        prog="activesindy", description="Find differential equations from few experiments."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        import_module(f"{__name__}.{name}").register(commands)
    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return 141
    except (ValueError, OSError) as error:
        print(f"activesindy: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
