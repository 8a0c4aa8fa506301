"""Names for the array types that the package passes around, and the form in which files hold an array."""

import base64
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


class PackedArray(TypedDict):
    """An array of any shape as JSON, exact to the bit."""

    shape: list[int]
    float64: str


def pack(array: Floats) -> PackedArray:
    return {"shape": list(array.shape), "float64": base64.b64encode(array.astype("<f8").tobytes()).decode()}


def unpack(stored: PackedArray) -> Floats:
    return np.frombuffer(base64.b64decode(stored["float64"]), "<f8").reshape(stored["shape"]).astype(float)
