"""The monitor that users hold."""

import json
import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats
from activesindy.data.fields.grids import Periodic, read_grid
from activesindy.data.writing import write_file
from activesindy.equations.knowledge import as_library
from activesindy.equations.library import Library
from activesindy.inference.model import Model
from activesindy.likelihood.fields.weak import WeakForm
from activesindy.streaming import ftrl, storage
from activesindy.streaming.fields import FieldLearner
from activesindy.streaming.history import History
from activesindy.streaming.learner import InformationLearner
from activesindy.streaming.regime import Change, Ending, Learner, Setup
from activesindy.streaming.samples import Values, as_table

SHORTEST_MEMORY = 50


class OnlineSINDy:
    """Learns equations from a stream in constant memory, and notices when they change.

    The results do not depend on how the samples are cut into blocks, but blocks are faster. A single reading far from
    its prediction is left out as an outlier, and so are up to ten extreme ones in a row.

    Args:
        states: The names of what is measured.
        library: The candidate terms. By default cubic. It does not grow.
        controls: The names of the inputs. Each value is held until the next sample, unless the data show
            a smooth signal.
        kind: "ode", or "map" for a system that takes one step from each sample to the next.
        grid: The coordinates of one or two axes by name. With it the states are fields, as in `fit_field`.
        periodic: Whether the fields wrap around, or the names of the axes along which they do.
        method: "information", or "ftrl" or an `FTRL` for the update of Li, Wu and Liu.
        false_alarms: How many false alarms per sample are acceptable. A higher rate shortens the delay a little.
        memory: Follow slow drift by forgetting: a sample counts 1/e as much once this many more have come. While
            the drift shows in the residuals, the model is not settled.

    Attributes:
        origin: For a stream that is timed by dates, the date of time 0 as text. It is saved with the monitor.
    """

    def __init__(
        self,
        states: str | Sequence[str],
        library: Library | None = None,
        *,
        controls: str | Sequence[str] = (),
        kind: Literal["ode", "map"] = "ode",
        grid: Mapping[str, ArrayLike] | None = None,
        periodic: Periodic = False,
        method: Literal["information", "ftrl"] | ftrl.FTRL = "information",
        false_alarms: float = 1e-6,
        memory: float | None = None,
    ) -> None:
        states, controls, method = _names(states), _names(controls), ftrl.FTRL() if method == "ftrl" else method
        _check_options(states, kind, method, false_alarms, memory)
        limits = float(false_alarms), float(memory or math.inf)
        place: dict[str, Any] = {}
        if grid is None:
            library = as_library(library, (*states, *controls))
            if library.grow:
                raise ValueError("A monitor's library cannot grow. Leave grow out, and add the terms that it names.")
            if library.derivatives:
                raise ValueError("The library has spatial derivatives, so the monitor needs grid={'x': coordinates}.")
            structure = replace(library.structure(states, controls), discrete=kind == "map")
            setup = Setup(structure, kind, *limits)
        else:
            if controls or kind != "ode":
                raise ValueError("Fields obey PDEs without inputs. Leave out grid, or else controls and kind.")
            form, (points, wraps) = WeakForm.of(states, grid, periodic, library), read_grid(grid, periodic)
            setup = Setup(form.structure, "field", *limits, form)
            place = {"grid": {name: axis.tolist() for name, axis in points.items()}, "periodic": sorted(wraps)}
        self._settings = {
            "states": list(states),
            "library": library and library.to_json(),
            "controls": list(controls),
            "kind": kind,
            "method": asdict(method) if isinstance(method, ftrl.FTRL) else method,
            "false_alarms": limits[0],
            "memory": memory and limits[1],
            **place,
        }
        self._learner: Learner = FieldLearner(setup, setup.form) if setup.form else InformationLearner(setup)
        if isinstance(method, ftrl.FTRL):
            self._learner = ftrl.FTRLLearner(setup, method, self._learner)
        self._setup = setup
        self._history, self._previous = History.none(setup.basis), self._nothing_yet
        self._endings: list[Ending] = []
        self._model: Model | None = None
        self.origin: str | None = None

    def update(self, t: ArrayLike, x: Values, controls: Values | None = None) -> list[Change]:
        """Process one sample or a block. Input that is refused changes nothing.

        Args:
            t: One time, or (n_samples,). Times must increase, and may be uneven.
            x: (n_states,) or (n_samples, n_states), then the grid's axes for fields; or a dict, Series or DataFrame
                by name, which may hold the controls too. NaN is a missing reading.
            controls: (n_controls,) or (n_samples, n_controls), or by name. NaN keeps the last value.

        Returns:
            The changes that these samples revealed.
        """
        table, known = as_table(self._setup, t, x, controls, self._previous), len(self._endings)
        while len(table):
            coefficients = self._learner.coefficients
            losses, ending = self._learner.advance(table)
            taken, table = table[: len(losses)], table[len(losses) :]
            self._history.record(taken[:, 0], losses, coefficients)
            self._previous = np.append(taken[-1, 0], taken[-1, taken.shape[1] - len(self._setup.controls) :])
            self._endings += [ending] if ending else []
            self._model = None
        return self.changes[known:] if len(self._endings) > known else []

    @property
    def model(self) -> Model:
        """The equations since the last change. Reading it after new samples refits, as `fit` does."""
        self._model = self._model or self._learner.model()
        return self._model

    @property
    def changes(self) -> list[Change]:
        """Every change so far, the earliest first."""
        if not self._endings:
            return []
        following = [*(ending.model for ending in self._endings[1:]), self._learner.working_model()]
        return [Change(e.time, e.detected, e.model, after) for e, after in zip(self._endings, following, strict=True)]

    @property
    def samples(self) -> int:
        """The number of samples processed."""
        return self._history.count

    @property
    def time(self) -> float:
        """The time of the last sample; −∞ before the first."""
        return float(self._previous[0])

    @property
    def settings(self) -> dict[str, Any]:
        """What the monitor was made with, as plain dicts and lists."""
        return deepcopy(self._settings)

    @property
    def history(self) -> pd.DataFrame:
        """The whole stream in at most 512 rows, indexed by the time at which the stretch of each ends.

        `loss` is the largest in the stretch: a squared standardised prediction error, or with FTRL the paper's loss.
        The other columns, named "state: term", hold the coefficients as they were known then.
        """
        return self._history.table(self._setup.basis)

    def best_ftrl(
        self, t: ArrayLike, x: Values, controls: Values | None = None, values: Sequence[float] = ftrl.GRID
    ) -> ftrl.FTRL:
        """The paper's grid search, scored on one-step-ahead loss over a block of samples. The monitor is left as it is.

        Each of the four settings tries all `values`, by default the powers of ten from 10⁻⁸ to 10.
        """
        return ftrl.search(self._setup, as_table(self._setup, t, x, controls, self._nothing_yet), values)

    def save(self, path: str | PathLike[str]) -> None:
        """Write everything as JSON. An earlier file stays whole until the new one is complete."""
        stored = {
            "format": storage.FORMAT_VERSION,
            "settings": self._settings,
            "learner": storage.learner_to_json(self._learner),
            "history": storage.HISTORY.write(self._history),
            "previous": self._previous.tolist(),
            "endings": storage.ENDINGS.write(self._endings),
            "origin": self.origin,
        }
        write_file(path, json.dumps(stored))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a monitor that `save` wrote. It goes on exactly as the saved one would have."""
        try:
            stored = json.loads(Path(path).read_bytes())
            if stored["format"] not in range(1, storage.FORMAT_VERSION + 1):
                raise ValueError(f"it has format {stored['format']}")
            settings, library, method = stored["settings"], stored["settings"]["library"], stored["settings"]["method"]
            settings["library"] = library and Library.from_json(library)
            settings["method"] = ftrl.FTRL(**method) if isinstance(method, dict) else method
            monitor = cls(**settings)
            stored = storage.upgraded(stored, monitor._setup)
            storage.restore(monitor._learner, stored["learner"])
            monitor._history = storage.HISTORY.read(stored["history"])
            monitor._endings = storage.ENDINGS.read(stored["endings"])
            monitor._previous = np.array(stored["previous"], dtype=float)
            monitor.origin = stored["origin"]
        except (ValueError, LookupError, TypeError) as error:
            cause = f"it has no entry {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is not a monitor that this version can read: {cause}.") from error
        return monitor

    def __repr__(self) -> str:
        states = ", ".join(self._setup.basis.states)
        return f"OnlineSINDy({states}; samples: {self.samples:,}; changes: {len(self._endings)})"

    @property
    def _nothing_yet(self) -> Floats:
        """The time and the controls before the first sample."""
        return np.append(-np.inf, np.full(len(self._setup.controls), np.nan))


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    listed = (names,) if isinstance(names, str) else tuple(names)
    if not all(isinstance(name, str) and name for name in listed):
        raise TypeError(f"States and controls are given by name, as in ['x', 'y'], not as {names!r}.")
    return listed


def _check_options(states: Sequence[str], kind: object, method: object, false_alarms: object, memory: object) -> None:
    if not states:
        raise ValueError("Name at least one state.")
    if kind not in ("ode", "map"):
        raise ValueError(f"kind is 'ode' or 'map', not {kind!r}. For fields, give grid.")
    if method != "information" and not isinstance(method, ftrl.FTRL):
        raise ValueError(f"method is 'information', 'ftrl' or an FTRL, not {method!r}.")
    if not isinstance(false_alarms, Real) or not 1e-100 <= float(false_alarms) <= 0.01:
        raise ValueError(f"false_alarms is a rate per sample, from 1e-100 to 0.01, not {false_alarms!r}.")
    if memory is not None and not (isinstance(memory, Real) and float(memory) >= SHORTEST_MEMORY):
        raise ValueError(f"memory is a number of samples from {SHORTEST_MEMORY} up, or None, not {memory!r}.")
