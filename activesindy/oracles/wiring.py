"""Between an experiment and a simulator's states: where those that it does not set begin, and what its sensors read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats
from activesindy.equations.expressions import parse_with


@dataclass(frozen=True)
class Wiring:
    """The formulas that join one kind of experiment to some equations.

    Attributes:
        states: All that have an equation, with those that the experiment sets first.
        controls: The inputs.
        constants: The numbers that the formulas may use.
        starts: The start of each further state, in the inputs.
        sensors: What each measured name reads: a state, or a formula in the states and inputs.
    """

    states: tuple[str, ...]
    controls: tuple[str, ...]
    constants: Mapping[str, float]
    starts: tuple[str, ...]
    sensors: tuple[str, ...]

    def begin(self, start: Floats, levels: Floats) -> Floats:
        """The whole state (..., n_states), from the part that is set (..., n_set) and the first inputs."""
        return np.concatenate([start, self._evaluate(self.starts, self.controls, levels, 0.0)], axis=-1)

    def read(self, times: Floats, states: Floats, controls: Floats) -> Floats:
        """The readings (..., n_times, n_measured) of states and controls (..., n_times, n)."""
        variables = np.concatenate([states, controls], axis=-1)
        return self._evaluate(self.sensors, self.states + self.controls, variables, times)

    def _evaluate(self, texts: tuple[str, ...], names: tuple[str, ...], values: Floats, times: ArrayLike) -> Floats:
        formulas = _compiled(texts, names, tuple(self.constants.items()))
        table = np.empty((*values.shape[:-1], len(texts)))
        for place, column in enumerate(formulas(times, *np.moveaxis(values, -1, 0))):
            table[..., place] = column
        return table


@lru_cache(maxsize=128)
def _compiled(
    texts: tuple[str, ...], names: tuple[str, ...], constants: tuple[tuple[str, float], ...]
) -> Callable[..., Sequence[ArrayLike]]:
    formulas = [sympy.Symbol(text) if text in names else parse_with(text, names, dict(constants)) for text in texts]
    clock = sympy.Dummy() if "t" in names else sympy.Symbol("t")
    compiled: Callable[..., Sequence[ArrayLike]]
    compiled = sympy.lambdify([clock, *map(sympy.Symbol, names)], formulas, ["scipy", "numpy"], dummify=True)
    return compiled
