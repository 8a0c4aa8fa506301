"""Records of arrays as JSON. A record's own annotations say what to rebuild, so a file can name no code."""

from dataclasses import is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.inference.model import Model

_DTYPES: dict[Any, type] = {Floats: float, Ints: np.int64, Mask: bool}


def to_plain(value: Any) -> Any:
    """Plain dicts and lists, from which `from_plain` rebuilds the value to the last bit."""
    if isinstance(value, Model):
        return value.to_json()
    if isinstance(value, np.ndarray):
        return {"shape": list(value.shape), "values": value.ravel().tolist()}
    if is_dataclass(value) or isinstance(value, tuple):
        return {name: to_plain(getattr(value, name)) for name in get_type_hints(type(value))}
    return [to_plain(item) for item in value] if isinstance(value, list) else value


def from_plain(kind: Any, stored: Any) -> Any:
    """The value of a type: a number, an array, a `Model`, or a list, option or record of those."""
    if kind is Model:
        return Model.from_json(stored)
    if kind in _DTYPES:
        return np.array(stored["values"], dtype=_DTYPES[kind]).reshape(stored["shape"])
    if get_origin(kind) is list:
        return [from_plain(get_args(kind)[0], item) for item in stored]
    if get_origin(kind) is UnionType:
        return None if stored is None else from_plain(get_args(kind)[0], stored)
    if kind in (bool, int, float):
        return kind(stored)
    return kind(**{name: from_plain(hint, stored[name]) for name, hint in get_type_hints(kind).items()})
