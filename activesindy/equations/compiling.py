"""The one set of Numba options that every kernel uses."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def compiled(function: Kernel) -> Kernel:
    """Compile on first use and cache on disk. Sums may be reordered, but NaN and infinity keep their meaning."""
    compiler: Any = numba.njit
    options = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}, "no_cfunc_wrapper": True}
    return cast(Kernel, compiler(function, cache=True, **options))
