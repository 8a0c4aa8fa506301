"""What the oracles that need an extra have in common."""

from collections.abc import Collection, Iterable, Mapping
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    if find_spec(module) is None:
        raise ModuleNotFoundError(f"This oracle needs {module}: pip install 'activesindy[{extra}]'", name=module)
    return import_module(module)


def matched(file: str, names: Iterable[str], alias: Mapping[str, str], known: Collection[str], kind: str) -> list[str]:
    """What a model calls some of the user's names. Each must be among the `known` ones of its kind."""
    own = [alias.get(name, name) for name in names]
    if unknown := [name for name in own if name not in known]:
        raise ValueError(
            f"{file} has no {kind} {unknown[0]!r} that can be used that way. The choices include {list(known)[:20]}; "
            "match your names to them with variables={...}."
        )
    return own
