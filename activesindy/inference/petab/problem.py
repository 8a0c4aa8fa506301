"""`PEtab`: a model, its measurements and its unknown parameters, read from files."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from activesindy.equations.parameters import Parameter
from activesindy.equations.text import listed
from activesindy.inference.petab.files import Files, read_files
from activesindy.likelihood.trajectories.density import log_likelihood


class PEtab:
    """A parameter estimation problem in version 1 of the PEtab format, for `fit` and for a `Campaign`.

    A ValueError gives the table and the row of a fault, or names what is not supported. Nothing is fetched from a URL.

    Args:
        path: The problem's YAML file.

    Attributes:
        structure: The model under its conditions. Its `inputs` are what they set, and its `outputs` the observables.
        recording: The measurements, with a run for each condition and pre-equilibration.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self._translate(read_files(Path(path).expanduser()))

    @property
    def parameters(self) -> pd.DataFrame:
        """A row for each estimated parameter, with the `low` and `high` end of its range on the linear scale."""
        ranges = {each.name: (each.low, each.high) for each in self.structure.constants}
        return pd.DataFrame(ranges.values(), pd.Index(list(ranges), name="constant"), ["low", "high"])

    def log_likelihood(self, parameters: Mapping[str, float]) -> float:
        """The log density of the measurements, without any prior; −inf if the model cannot be integrated.

        Args:
            parameters: The value of each estimated parameter on the linear scale. It may lie beyond its bounds.
        """
        given, names = dict(parameters), [each.name for each in self.structure.constants]
        if missing := [name for name in names if name not in given]:
            raise ValueError(f"Every estimated parameter needs a value, and there is none for {listed(missing, 8)}.")
        for name, value in given.items():
            if name not in names:
                raise ValueError(f"{name} is not one of the estimated parameters, which are {listed(names, 20)}.")
            if not isinstance(value, Real) or not math.isfinite(value):
                raise ValueError(f"{name} needs a finite number, not {value!r}.")
        structure = replace(self.structure, constants=tuple(_about(name, float(given[name])) for name in names))
        with np.errstate(all="ignore"):
            return log_likelihood(structure, structure.fixed, self.recording.states, self.recording.runs)

    def to_json(self) -> dict[str, Any]:
        """The text of its files."""
        return {kind: dict(texts) for kind, texts in self._files.items()}

    @classmethod
    def from_json(cls, stored: Files) -> Self:
        """The inverse of `to_json`."""
        problem = object.__new__(cls)
        problem._translate(stored)
        return problem

    def _translate(self, files: Files) -> None:
        from activesindy.inference.petab.translation import translate

        self._files, (self.structure, self.recording) = files, translate(files)

    def __repr__(self) -> str:
        structure, runs = self.structure, self.recording.runs
        count = sum(np.count_nonzero(~np.isnan(run.states)) for run in runs)
        parts = {"States": structure.states, "Inputs": structure.inputs, "Observables": tuple(structure.outputs)}
        parts["Estimated"] = tuple(each.name for each in structure.constants)
        lines = [f"  {title}: {listed(names, 12)}" for title, names in parts.items() if names]
        return "\n".join([f"PEtab problem with {count} measurements in {len(runs)} run{'s' * (len(runs) > 1)}", *lines])


def _about(name: str, value: float) -> Parameter:
    """A parameter that has this value in the middle of its range."""
    width = abs(value) / 2 or 1.0
    return Parameter(name, value - width, value + width, linear=True)
