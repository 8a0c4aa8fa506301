"""A script that simulates an FMU once, given a folder that holds the job and is to hold the result.

An FMU is foreign code that can hang, crash, keep global state or change the working directory, so each run has its
own process. The script imports nothing of this package, so that it starts quickly.
"""

import os
import pickle
import sys
from bisect import bisect_right
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from fmpy import extract, simulation


class InputTable(NamedTuple):
    """The times at which a step must end, and the inputs' values by name from each time on."""

    times: list[float]
    values: list[dict[str, Any]]


class HeldInputs:
    """Stands in for FMPy's `Input`, which cannot mix arrays with scalars, and sets discrete inputs between events."""

    def __init__(
        self, fmu: Any, modelDescription: Any, signals: InputTable, set_input_derivatives: bool = False
    ) -> None:
        self.fmu, self.description, self.schedule = fmu, modelDescription, signals
        self.applied: dict[str, Any] | None = None

    def apply(self, time: float, continuous: bool = True, discrete: bool = True, after_event: bool = False) -> None:
        """Set the inputs at the start, and whenever a step has ended at a switch."""
        values = self.schedule.values[self._reached(time) - 1]
        if self.applied is None or (after_event and values != self.applied):
            simulation.apply_start_values(self.fmu, self.description, values)
            self.applied = values

    def nextEvent(self, time: float) -> float:
        """The next time at which a step must end."""
        row = self._reached(time)
        return self.schedule.times[row] if row < len(self.schedule.times) else np.inf

    def _reached(self, time: float) -> int:
        return bisect_right(self.schedule.times, time * (1 + 1e-9))  # FMPy takes closer times for the same.


def _cap_nominals(size: float) -> None:
    """Make CVode's absolute tolerance suit states of this size. A model that declares no size gets 1."""
    from fmpy import sundials  # Only model exchange needs its libraries.

    solver = sundials.CVodeSolver

    def capped(get_nominals: Any, **settings: Any) -> Any:
        def get_capped(pointer: Any, count: int) -> None:
            get_nominals(pointer, count)
            nominals = np.ctypeslib.as_array(pointer, (count,))
            np.minimum(nominals, size, out=nominals)

        return solver(get_nominals=get_capped, **settings)

    sundials.CVodeSolver = capped


def _fail(unraisable: Any) -> None:
    """End the run on an error in one of CVode's callbacks, which Python would print and then ignore."""
    print(unraisable.exc_value, flush=True)
    os._exit(1)


def _simulate(folder: Path) -> None:
    path, schedule, size, settings = pickle.loads((folder / "job").read_bytes())
    simulation.Input, sys.unraisablehook = HeldInputs, _fail
    if settings["fmi_type"] == "ModelExchange" and size < 1:
        _cap_nominals(size)
    try:
        result = simulation.simulate_fmu(extract(path, folder / "fmu"), input=InputTable(*schedule), **settings)
    except Exception as error:
        sys.exit(str(error))
    np.save(folder / "result.npy", result)


if __name__ == "__main__":
    _simulate(Path(sys.argv[1]))
