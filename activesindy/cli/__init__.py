"""The `activesindy` command. Each module listed in `COMMANDS` adds its subcommands through `register`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

COMMANDS = ("demo", "fit", "lab", "watch")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return the exit status."""
    parser = argparse.ArgumentParser(
        prog="activesindy", description="Find differential equations from few experiments."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        import_module(f"{__name__}.{name}").register(commands)
    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except (ValueError, OSError) as error:
        print(f"activesindy: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
