"""What the campaigns of a comparison run on: a system with known equations, or any oracle with its design space."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from activesindy.comparison.truth import known_system
from activesindy.data.experiment import Oracle, is_right_hand_side
from activesindy.data.fields.space import FieldSpace
from activesindy.data.space import DesignSpace
from activesindy.equations.knowledge import Knowledge, as_knowledge, knowledge_to_json
from activesindy.oracles import Noisy, Simulator, Uniform
from activesindy.oracles.noise import Errors
from activesindy.oracles.simulator import Running
from activesindy.systems import System
from activesindy.systems.system import misses_of

SOURCES = ("noise", "start_noise", "input_noise")


@dataclass(frozen=True, eq=False)
class Problem:
    """An oracle apart from its errors, so that each seed can draw its own and held-out runs need have none.

    Attributes:
        name: What tables and plots call it.
        oracle: What runs experiments. Only the equations of a `Simulator` count.
        errors: The options of `Noisy` that make it imperfect. Empty if it is to be run as it is.
        space: The experiments that can be run.
        library: What a campaign is told.
        truth: The true equations, if a model's coefficients can be held against them.
    """

    name: str
    oracle: Oracle
    errors: Mapping[str, Errors]
    space: DesignSpace
    library: Knowledge
    truth: System | None

    @classmethod
    def of_system(cls, name: str | None, system: System) -> Self:
        """The problem of finding a system's equations."""
        simulator = system.oracle()
        return cls(name or system.name, simulator, _errors(simulator), system.space, system.library, system)

    @classmethod
    def of_oracle(cls, name: str | None, given: Any, space: object, library: object, noise: Errors | None) -> Self:
        """Take an oracle or a right-hand side apart. With `noise` it is exact, and gets that and the space's misses."""
        if not isinstance(space, DesignSpace) or isinstance(space, FieldSpace):
            raise TypeError(f"An oracle needs space=, the DesignSpace of an ODE, but got {type(space).__name__}.")
        oracle, errors = _apart(Simulator(given) if is_right_hand_side(given) else given)
        if noise is not None:
            if errors:
                raise ValueError(f"The oracle adds its own noise, {errors}, so leave noise= out.")
            errors = _errors(Noisy(oracle, noise=noise, **misses_of(space)))
        name = name or _name(oracle)
        knowledge = as_knowledge(library, (*space.state_names, *space.control_names))
        sensors = errors.get("noise", 0.0)
        truth = known_system(name, oracle, space, knowledge, sensors) if isinstance(oracle, Simulator) else None
        return cls(name, oracle, errors, space, knowledge, truth)

    def settings(self) -> dict[str, Any]:
        """All that results depend on, as JSON values, except for what only running the oracle can show."""
        truth = self.truth
        return {
            f"the right-hand side of {self.name!r}": truth and dict(truth.equations),
            f"the noise of {self.name!r}": _plain(self.errors.get("noise", {})),
            f"the input noise of {self.name!r}": [_plain(self.errors.get(source, {})) for source in SOURCES[1:]],
            f"the space of {self.name!r}": self.space.to_json(),
            f"the library of {self.name!r}": knowledge_to_json(self.library),
            f"the constants, outputs and starts of {self.name!r}": truth
            and [dict(truth.constants), dict(truth.outputs), dict(truth.starts)],
        }


def _apart(oracle: Oracle) -> tuple[Oracle, dict[str, Errors]]:
    """What runs the experiments, and the errors that `Simulator` or `Noisy` puts around it."""
    if isinstance(oracle, Simulator):
        return oracle, _errors(oracle)
    if not isinstance(oracle, Noisy):
        return oracle, {}
    inner = oracle.oracle
    if isinstance(inner, Simulator) and _errors(inner):  # These errors must stay too, so it counts as a function.
        return inner.__call__, _errors(oracle)
    return inner.simulator if isinstance(inner, Running) else inner, _errors(oracle)


def _errors(oracle: Simulator | Noisy) -> dict[str, Errors]:
    sizes = {source: getattr(oracle, source) for source in SOURCES}
    return {source: size for source, size in sizes.items() if _plain(size)}


def _plain(size: Errors) -> Any:
    """As a JSON value, which is false if there is no error."""
    if isinstance(size, Uniform):
        return (width := _plain(size.half_width)) and {"half_width": width}
    if isinstance(size, Mapping):
        return {name: float(value) for name, value in sorted(size.items()) if value}
    return np.asarray(size, dtype=float).tolist() if np.any(size) else {}


def _name(oracle: Oracle) -> str:
    named = oracle.dynamics if isinstance(oracle, Simulator) and callable(oracle.dynamics) else oracle
    name: str = getattr(named, "__name__", type(named).__name__)
    return name if name.isidentifier() and not name.startswith("_") else "oracle"
