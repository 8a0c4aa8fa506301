"""The ways in which a real rig is imperfect: noisy sensors, missed starts and missed input levels."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import pandas as pd

from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment, Oracle
from activesindy.equations.noise import Noise

Size = float | Sequence[float] | Floats | Mapping[str, float]
"""One number for every column, one for each in order, or numbers by name (zero for the names left out)."""


@dataclass(frozen=True)
class Uniform:
    """Noise that is uniformly distributed between ±`half_width`. A plain number means Gaussian noise instead."""

    half_width: Size


Errors = Size | Uniform
SensorErrors = Errors | Noise | Mapping[str, float | Noise]
"""A sensor's noise may also follow its reading. A part that a `Noise` leaves out is then 0."""


@dataclass(frozen=True, eq=False)
class Noisy:
    """An exact oracle with added measurement noise and input noise.

    Each error is a function of the seed and the experiment's id alone. It does not depend on the order of the runs or
    on the worker, and campaigns with the same seed get common random numbers, whichever experiments they choose.

    Attributes:
        oracle: The exact oracle.
        noise: The standard deviation of the sensors, in their own units, or their `Noise`.
        start_noise: The standard deviation of the error in the initial state.
        input_noise: The standard deviation of the error in each level of the inputs.
        seed: The random seed of the noise.
    """

    oracle: Oracle
    _: KW_ONLY
    noise: SensorErrors = 0.0
    start_noise: Errors = 0.0
    input_noise: Errors = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.seed, int | np.integer) or self.seed < 0:
            raise ValueError(f"seed must be a whole number from 0 up, but got {self.seed!r}.")
        for source in ("noise", "start_noise", "input_noise"):
            size = _size(getattr(self, source), source)
            values = np.asarray([*size.values()] if isinstance(size, Mapping) else size, dtype=float)
            if not np.all(np.isfinite(values) & (values >= 0)):
                raise ValueError(f"{source} must be finite and not negative, but got {size}.")

    def __call__(self, experiment: Experiment) -> Floats:
        """Run the experiment a little off its settings, and return noisy readings (n_samples, n_measured)."""
        states, controls, measured = experiment.state_names, experiment.control_names, experiment.measured
        sensor = self._draw("noise", experiment, len(experiment.times), measured, idle=states)
        start = experiment.start + self._draw("start_noise", experiment, 1, states)[0]
        levels = experiment.levels + self._draw("input_noise", experiment, len(experiment.levels), controls)
        exact = self.oracle(replace(experiment, start=start, levels=levels))
        table = exact[list(experiment.sensors)] if isinstance(exact, pd.DataFrame) else exact
        readings = experiment.widened(np.asarray(table, dtype=float))
        if readings.shape != sensor.shape:
            raise ValueError(f"Expected readings of shape {sensor.shape} from the oracle, but got {readings.shape}.")
        noisy = readings + sensor
        for column, name in enumerate(measured):
            if isinstance(law := self.noise.get(name) if isinstance(self.noise, Mapping) else self.noise, Noise):
                noisy[:, column] = law.disturbed(readings[:, column], sensor[:, column])
        return experiment.masked(noisy)

    def _draw(
        self, source: str, experiment: Experiment, n_rows: int, names: tuple[str, ...], idle: tuple[str, ...] = ()
    ) -> Floats:
        """Errors (n_rows, n_names). Sizes may also be given for `idle` names, which have no column."""
        errors = getattr(self, source)
        # The source's own key keeps its stream apart from the others, and from a campaign that has the same seed.
        rng = np.random.default_rng([zlib.crc32(source.encode()), self.seed, experiment.id])
        shape = (n_rows, len(names))
        unit = rng.uniform(-1, 1, shape) if isinstance(errors, Uniform) else rng.standard_normal(shape)
        return unit * _by_column(source, _size(errors, source), names, idle)


def _size(errors: SensorErrors, source: str) -> Size:
    """The size of the draws. Those for a `Noise` are standard normal, since it scales them itself."""

    def of_draws(each: float | Noise) -> float:
        if isinstance(each, Noise) and (source != "noise" or not (each.absolute or each.relative)):
            raise ValueError(
                f"{source} cannot be {each}: a Noise applies only to sensors, and needs a stated size here."
            )
        return 1.0 if isinstance(each, Noise) else each

    if isinstance(errors, Mapping):
        return {name: of_draws(each) for name, each in errors.items()}
    return (
        errors.half_width if isinstance(errors, Uniform) else of_draws(errors) if isinstance(errors, Noise) else errors
    )


def _by_column(source: str, size: Size, names: tuple[str, ...], idle: tuple[str, ...]) -> Floats:
    if isinstance(size, Mapping):
        if unknown := [name for name in size if name not in names + idle]:
            raise ValueError(f"{source} names {unknown}, but the experiment has {list(names)}.")
        size = [size.get(name, 0.0) for name in names]
    values = np.asarray(size, dtype=float)
    if values.shape not in ((), (len(names),)):
        raise ValueError(f"{source} must be one number, or one for each of {list(names)}, but got {size}.")
    return values
