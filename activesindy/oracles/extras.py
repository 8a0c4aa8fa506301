"""Packages that only some oracles need."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    if find_spec(module) is None:
        raise ModuleNotFoundError(f"This oracle needs {module}: pip install 'activesindy[{extra}]'", name=module)
    return import_module(module)
