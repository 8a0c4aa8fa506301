"""Numba kernels that never run stale code from the cache, and that Ctrl-C cannot crash."""

import _signal  # type: ignore[import-not-found]
import hashlib
import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from enum import EnumType
from functools import cached_property, update_wrapper
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast, get_args, get_type_hints

import numba
from numba.core import event

from activesindy.progress import announce_compilation

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract": True, "reassoc": True},
    "no_cfunc_wrapper": True,
}
# The signals whose handlers commonly raise: Ctrl-C, a polite kill and a time limit.
_INTERRUPTS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, name)]
_FUNCTIONS: set[FunctionType] = set()


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk. Sums may be reordered, but NaN and infinity keep their meaning."""
    return cast(Function, _Kernel(cast(FunctionType, function)))


class _Kernel:
    """A compiled function, which Python and other kernels can call."""

    def __init__(self, function: FunctionType) -> None:
        update_wrapper(self, function)
        self.function = function
        _FUNCTIONS.add(function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the kernel, and hold back interrupts until it has returned.

        Numba runs Python code to wrap a kernel's results, and crashes if a signal's handler raises in that code.
        The functions of `signal` would cost more than most kernels, so those that they wrap are used.
        """
        if threading.current_thread() is not threading.main_thread():
            return self._dispatcher(*args, **kwargs)
        handlers = {number: handler for number in _INTERRUPTS if callable(handler := _signal.getsignal(number))}
        arrived: dict[int, Any] = {}
        try:
            for number in handlers:
                _signal.signal(number, arrived.__setitem__)
            return self._dispatcher(*args, **kwargs)
        finally:
            for number, handler in handlers.items():
                _signal.signal(number, handler)
            for number, frame in arrived.items():
                handlers[number](number, frame)

    @property
    def _numba_type_(self) -> Any:
        """What Numba takes this object for when another kernel names it."""
        return numba.typeof(self._dispatcher)

    @cached_property
    def _dispatcher(self) -> Any:
        """Made on first use, when all that the kernel names has been defined."""
        # Numba watches only the kernel's own file. But it files machine code under the function's qualified name.
        digest = hashlib.sha256(repr([_OPTIONS, *_ingredients(self, set())]).encode()).hexdigest()
        self.function.__qualname__ = f"{self.function.__name__}_{digest[:16]}"
        try:
            return numba.njit(self.function, cache=True, **_OPTIONS)
        except RuntimeError:  # No folder can be written, so each process compiles for itself.
            return numba.njit(self.function, **_OPTIONS)


class _Announcer(event.Listener):
    """Hears of each function that Numba does not find in its cache, the user's own included."""

    def on_start(self, event: event.Event) -> None:
        if event.data["dispatcher"].py_func in _FUNCTIONS:
            announce_compilation()

    def on_end(self, event: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


def _ingredients(value: Any, seen: set[_Kernel]) -> Iterator[object]:
    """All that Numba builds into machine code from `value`, in forms whose `repr` is the same in every process."""
    parts: list[Any] = []
    if isinstance(value, _Kernel):
        yield value.function.__name__
        if value not in seen:
            seen.add(value)
            function = value.function
            named = _named(function.__globals__, _names(function.__code__))
            parts = [function.__code__, function.__defaults__, *named, *get_type_hints(function).values()]
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames
        parts = list(value.co_consts)
    elif isinstance(value, EnumType):
        yield dict(value.__members__)
    elif isinstance(value, type) and hasattr(value, "_fields"):  # A kernel finds a record's fields by position.
        yield value.__module__, value.__name__, value._fields
        parts = list(get_type_hints(value).values())
    elif arguments := get_args(value):  # An annotation such as `tuple[Record, int]`.
        parts = list(arguments)
    elif isinstance(value, frozenset):
        yield sorted(map(repr, value))
    else:
        yield pickle.dumps(value) if hasattr(value, "__array__") or callable(value) else value
    for part in parts:
        yield from _ingredients(part, seen)


def _names(code: CodeType) -> list[str]:
    """The globals and attributes that `code` names, with those of the functions nested in it."""
    nested = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)]
    return [*code.co_names, *nested]


def _named(namespace: dict[str, Any], names: list[str]) -> Iterator[object]:
    """What `names` stand for in a module, and in the modules that they lead to."""
    for name in filter(namespace.__contains__, names):
        if isinstance(value := namespace[name], ModuleType):
            yield value.__name__
            yield from _named(vars(value), [other for other in names if other != name])
        else:
            yield value
