"""Readings whose standard deviation is stated, or whose noise is Gaussian on their logarithm.

About an expected reading h, noise of σ on log y is noise of σh on the working reading h + h log(y/h). The Kalman filter
takes that like any other, and its steps are those of Gauss and Newton on the logarithms.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import sympy

from activesindy.data.arrays import Floats, Ints
from activesindy.equations.flow import VectorField
from activesindy.equations.smooth import Expansion
from activesindy.equations.structure import Structure
from activesindy.likelihood.trajectories.noise import NoiseLevels
from activesindy.likelihood.trajectories.series import Series

DEEPEST = 1e-6
"""Below this share of a reading the logarithm goes on as a straight line, so that a path may cross zero."""
LEAST_DEVIATION = 1e-100


class Weighed(NamedTuple):
    """Readings as the filter takes them.

    Attributes:
        series: With the profile of the stated deviations and the logarithms.
        noise: With the root mean square of each sensor's stated deviations.
        misfits: (n_rows, n_observables), the working readings less the expected ones.
        correction: What −2 log of the density of the readings has beyond that of the working ones.
    """

    series: Series
    noise: NoiseLevels
    misfits: Floats
    correction: float = 0.0


class Slopes(NamedTuple):
    """The derivatives of the log of each stated deviation, which are 0 for other readings."""

    by_reading: Floats  # (n_rows, n_observables), by what its own sensor is expected to read
    by_parameter: Floats  # (n_rows, n_observables, n_columns), while that stays as it is

    @classmethod
    def of(cls, structure: Structure, stated: Expansion, outputs: Floats) -> Self:
        """From the deviations and the derivatives (n_rows, n_outputs, n_states + n_columns) of the outputs.

        A deviation follows the states as far as they move its own sensor. The score leaves out any other way.
        """
        n, places = len(structure.states), [structure.observables.index(name) for name, _ in structure.noise.deviations]
        states = np.broadcast_to(np.eye(n, outputs.shape[-1]), (len(outputs), n, outputs.shape[-1]))
        by_state, by_parameter = np.split(np.concatenate([states, outputs], axis=1)[:, places], [n], axis=-1)
        found = cls(*(np.zeros((len(outputs), len(structure.observables), *k)) for k in ((), by_parameter.shape[-1:])))
        with np.errstate(all="ignore"):
            along = np.nan_to_num(np.sum(stated.by_state * by_state, axis=-1) / np.sum(by_state**2, axis=-1))
            found.by_reading[:, places] = along / stated.values
            direct = stated.by_parameter - along[..., None] * by_parameter
            found.by_parameter[:, places] = direct / stated.values[..., None]
        return cls._make(np.nan_to_num(part, posinf=0.0, neginf=0.0) for part in found)


def expand_deviations(field: VectorField, arguments: Floats, series: Series, columns: Ints) -> Expansion | None:
    """Those that the structure states, in its order, at arguments (n_rows, n_arguments). None if it states none."""
    if not (count := len(field.structure.noise.deviations)):
        return None
    sides = VectorField(_as_outputs(field.structure), field.values).expand_sides(arguments, columns, series.run)
    return Expansion._make(part[:, :count] for part in sides)


def weigh(
    structure: Structure, series: Series, noise: NoiseLevels, expected: Floats, stated: Expansion | None
) -> Weighed:
    """Expand the noise model about the `expected` readings (n_rows, n_observables) and the `stated` deviations."""
    model, misfits, correction = structure.noise, series.readings - expected, 0.0
    if not (model.deviations or model.logarithmic):
        return Weighed(series, noise, misfits)
    relative = np.ones_like(misfits) if series.relative is None else series.relative.copy()
    dwell, sensor, names = series.dwell.copy(), noise.sensor.copy(), [name for name, _ in model.deviations]
    for name in dict.fromkeys([*names, *model.logarithmic]):
        column, factor = series.names.index(name), np.ones(len(series))
        readings, measured = series.readings[:, column], series.measured[:, column]
        if name in model.logarithmic:
            factor = np.maximum(np.where(readings > 0, expected[:, column], 0.0), DEEPEST * readings)
            factor = np.where(readings > 0, factor, np.abs(expected[:, column]))
            logs = np.log(np.divide(readings, factor, out=np.ones(len(series)), where=readings > 0))
            misfits[:, column] += np.where(readings > 0, factor * (1 + logs) - readings, 0.0)
            correction += 2 * np.nansum(logs[measured])
        if stated and name in names:
            bars = 1.0 if series.errors is None else np.nan_to_num(series.errors[:, column], nan=1.0)
            own = np.maximum(np.abs(stated.values[:, names.index(name)] * bars), LEAST_DEVIATION)
            # The excess only makes the readings count for less. No fitted deviation may shrink to undo it.
            correction -= 2 * (1 - noise.excess**-2) * np.nansum(np.log(own[measured]))
            factor, dwell[:, column] = noise.excess * own * factor, 1.0
            if len(known := factor[np.isfinite(factor + readings)]):
                sensor[column] = max(np.sqrt(np.mean(known**2)), LEAST_DEVIATION)
            misfits[np.isnan(factor), column] = np.nan
        level = sensor[column] if name in names or series.sizes is None else series.sizes[column]
        relative[:, column] = np.maximum(np.nan_to_num(factor / level, nan=1.0) ** 2, LEAST_DEVIATION)
    series = replace(series, profile=dwell * relative, relative=relative)
    return Weighed(series, replace(noise, sensor=sensor), misfits, float(correction))


@lru_cache(maxsize=256)
def _as_outputs(structure: Structure) -> Structure:
    """The structure whose outputs are the stated deviations, so that they are compiled like those."""
    outputs = {sympy.Symbol(name): output for name, output in structure.outputs.items()}
    deviations = {name: sympy.sympify(each.xreplace(outputs)) for name, each in structure.noise.deviations}
    return replace(structure, outputs=deviations, starts={})
