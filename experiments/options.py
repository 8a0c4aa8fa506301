"""The options that every study takes."""

import argparse
from pathlib import Path


def read_options(description: str, **defaults: object) -> argparse.Namespace:
    """Read `--quick`, `--out` and a further option for each default, and make the folder for the results."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="run only enough to show the main finding")
    parser.add_argument("--out", type=Path, default=Path("results"), help="the folder for tables and figures")
    for name, default in defaults.items():
        kind = {"nargs": "+"} if isinstance(default, list) else {"type": type(default)}
        parser.add_argument(f"--{name.replace('_', '-')}", default=default, help=" ", **kind)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    return options
