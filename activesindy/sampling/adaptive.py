"""Adaptive predictive sampling of one running system (Bao and Kutz, Algorithm 1)."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from activesindy.data import limits
from activesindy.data.arrays import Floats
from activesindy.data.fields.grids import Periodic, read_fields, read_grid
from activesindy.data.trajectory import Trajectory
from activesindy.equations.knowledge import as_library
from activesindy.equations.library import Library
from activesindy.equations.structure import Structure
from activesindy.inference.fields.observations import discover_fields
from activesindy.inference.fields.validation import field_surprise
from activesindy.inference.model import Model
from activesindy.inference.trajectories.fitting import discover
from activesindy.inference.trajectories.prediction import surprise
from activesindy.information.metrics import log_determinant
from activesindy.likelihood.fields.integrals import Integrals
from activesindy.likelihood.fields.weak import WeakForm
from activesindy.likelihood.surprise import Surprise

Reading = Mapping[str, ArrayLike]
"""Each state's value, or each field's snapshot (*grid), by name. A state that was not measured is NaN."""

MOST_SAMPLES = 1_000_000
HELD_OUT = 0.25
"""A model is tested on this many later samples, as a share of those that it was fitted on."""
SIGNIFICANCE = 0.01
RESOLUTION = 1e-3
"""A direction with less information than this, against the terms' own sizes, counts as unknown."""


@dataclass(frozen=True, eq=False)
class Pace:
    """Which mode a sampler is in, and why.

    The paper compares the information of all data with that of all but the last sample, which can never fall. Here each
    block is scored by what it adds to the blocks before it, and only blocks of one mode are compared.
    """

    burst: float  # sampling turns fine when a block gains this many times as much as the one before
    collapse: float  # it turns coarse when a block gains less than this fraction of the best block since it turned fine
    fine: bool = True  # the mode of the next block
    known: Floats | float = 0.0  # (n_terms, n_terms), the information so far
    gain: float = np.nan  # that of the last block, in nats
    reference: float | None = None  # what the next gain is compared with. None just after a switch

    def after(self, information: Floats) -> Self:
        """The pace after one more block, whose information is (n_terms, n_terms)."""
        total = self.known + information
        prior = np.diag(np.where(total.diagonal() > 0, RESOLUTION * total.diagonal(), 1.0))
        gain = float(log_determinant(prior + total) - log_determinant(prior + self.known)) / 2
        pace, reference = replace(self, known=total, gain=gain), gain if self.reference is None else self.reference
        if (gain < self.collapse * reference) if self.fine else (gain > self.burst * reference):
            return replace(pace, fine=not self.fine, reference=None)
        return replace(pace, reference=max(gain, reference) if self.fine else gain)


@dataclass(frozen=True, eq=False)
class States:
    """What sampling needs to know about an ODE. Samples are (n_samples, n_states)."""

    structure: Structure

    def information(self, times: Floats, samples: Floats) -> Floats:
        """(n_terms, n_terms): ΘᵀΘ of the complete samples."""
        terms = self.structure.basis.evaluate(samples)
        terms = terms[np.isfinite(terms).all(axis=1)]
        return terms.T @ terms

    def fit(self, times: Floats, samples: Floats) -> Model:
        runs = [_run(times, samples)]
        return discover([self.structure], self.structure.states, runs, rng=np.random.default_rng(0)).model

    def surprise(self, model: Model, times: Floats, samples: Floats) -> Surprise:
        return surprise(model, model, self.structure.states, _run(times, samples))


@dataclass(frozen=True, eq=False)
class Fields:
    """The same about a PDE. Samples are (n_samples, n_fields, *grid)."""

    form: WeakForm

    def information(self, times: Floats, samples: Floats) -> Floats:
        """(n_terms, n_terms): ΘᵀΘ of the weak form, over the modes that rise above the noise."""
        design = self.form.rows(times, samples).design
        return design.T @ design

    def fit(self, times: Floats, samples: Floats) -> Model:
        return discover_fields(Integrals.of(self.form, times, samples.swapaxes(0, 1))).model

    def surprise(self, model: Model, times: Floats, samples: Floats) -> Surprise:
        return field_surprise(model, Integrals.of(self.form, times, samples.swapaxes(0, 1)).rows)


def subject(
    names: list[str], library: Library | None, grid: Mapping[str, ArrayLike] | None, periodic: Periodic
) -> States | Fields:
    """Fields if there is a grid, and otherwise states."""
    if isinstance(library, Library) and library.grow:
        raise ValueError("A sampler's library cannot grow. Leave grow out, and give its readings to fit afterwards.")
    if grid is None:
        structure = as_library(library, names).structure(names)
        structure.basis.plain("Sampling")
        return States(structure)
    return Fields(WeakForm.of(names, grid, periodic, library))


def _run(times: Floats, samples: Floats) -> Trajectory:
    return Trajectory(times, samples, np.empty((len(times), 0)))


@dataclass(eq=False)
class AdaptiveSampler:
    """Adapts the sampling rate to the information in the samples, and stops once the equations are known.

    It alternates between fine and coarse sampling, and begins with fine sampling. In coarse mode it refits whenever the
    number of samples has grown by a quarter. It stops early if a settled and precise model has predicted new samples,
    and the refit has the same terms.

    The information gain of a block is ½[log det(Λ + I + I_new) − log det(Λ + I)], where Λ is the prior precision, I the
    Fisher information so far and I_new that of the block. Report a state that could not be measured as NaN.

    Args:
        step: The time between samples in fine mode. The first is at 0, and all are at multiples of the step.
        budget: The most samples to take.
        library: The candidate terms. By default cubic, or that of `fit_field`.
        grid: For fields, the coordinates of each axis by name.
        periodic: For fields, as in `fit_field`.
        end: The last time at which the system can be measured.
        looseness: The steps between samples in coarse mode. The fit must still be able to follow the system.
        block: The samples between decisions. By default 4 of a field and 10 of an ODE.
        burst: Sampling turns fine when a block gains this many times as much information as the one before.
        collapse: It turns coarse when a block gains less than this fraction of the best block since it turned fine.
        precision: The half-width of the 95% intervals, as a fraction of each coefficient, that is good enough to stop.
            None never stops early.

    Attributes:
        stop_reason: Why it asks for no more, or None.
    """

    step: float
    budget: int
    _: KW_ONLY
    library: Library | None = None
    grid: Mapping[str, ArrayLike] | None = None
    periodic: Periodic = False
    end: float | None = None
    looseness: int = 4
    block: int | None = None
    burst: float = 2.0
    collapse: float = 0.5
    precision: float | None = 0.03
    stop_reason: str | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        limits.positive(self.step, "step")
        limits.count(self.looseness, "looseness", 1, MOST_SAMPLES)
        usual = 10 if self.grid is None else 4
        self._block = limits.count(usual if self.block is None else self.block, "block", 2, MOST_SAMPLES)
        limits.count(self.budget, "budget", self._block, MOST_SAMPLES)
        for name in ("end", "precision"):
            if getattr(self, name) is not None:
                limits.positive(getattr(self, name), name)
        if not 0 < limits.number(self.collapse, "collapse") < 1 < limits.number(self.burst, "burst"):
            raise ValueError(f"Expected 0 < collapse < 1 < burst, but they are {self.collapse} and {self.burst}.")
        self._shape = () if self.grid is None else tuple(map(len, read_grid(self.grid, self.periodic)[0].values()))
        self._subject: States | Fields | None = None
        self._names: list[str] = []
        self._ticks: list[int] = []
        self._samples: list[Floats] = []
        self._paces: list[Pace] = [Pace(self.burst, self.collapse)]
        self._fitted: tuple[int, Model] | None = None

    def ask(self) -> float | None:
        """When to measure next, or None once sampling has stopped."""
        return None if self.stop_reason else self.step * self._next_tick()

    def tell(self, reading: Reading) -> None:
        """Record the reading at the time that `ask` gave: a number for each state, or an array (*grid) for each field.

        Give them in a dict or a Series, by name. If the reading raises an error, nothing is recorded.
        """
        if self.stop_reason:
            raise ValueError(f"Sampling has stopped. {self.stop_reason}")
        values = read_fields(dict(reading) if isinstance(reading, pd.Series) else reading, (), self._shape)
        if set(values) != set(names := self._names or list(values)):
            raise ValueError(f"Every reading must give {names}, but this one gives {list(values)}.")
        known = self._subject or subject(names, self.library, self.grid, self.periodic)
        tick, sample = self._next_tick(), np.array([values[name] for name in names], dtype=float)
        if (len(self._ticks) + 1) % self._block == 0:
            times = self.step * np.array([*self._ticks[1 - self._block :], tick], dtype=float)
            information = known.information(times, np.array([*self._samples[1 - self._block :], sample]))
            self._paces.append(self._paces[-1].after(information))
        self._subject, self._names = known, names
        self._ticks.append(tick)
        self._samples.append(sample)
        self.stop_reason = self._reason_to_stop()

    def run(self, source: Callable[[float], Reading]) -> Model:
        """Sample a function from a time to a reading until the sampler stops. If it raises, the samples are kept."""
        while (time := self.ask()) is not None:
            self.tell(source(time))
        return self.model

    @property
    def model(self) -> Model:
        """The model of all samples so far."""
        if self._subject is None or len(self._ticks) < 2:
            raise ValueError("There is no model yet, because there are fewer than two samples.")
        if self._fitted and self._fitted[0] == len(self._ticks):
            return self._fitted[1]
        return self._subject.fit(self.times, np.array(self._samples))

    @property
    def times(self) -> Floats:
        """(n_samples,): when the samples were taken."""
        return np.array(self._ticks, dtype=np.float64) * self.step

    @property
    def readings(self) -> dict[str, Floats]:
        """The samples (n_samples, *grid) of each state or field."""
        return {name: np.array([sample[place] for sample in self._samples]) for place, name in enumerate(self._names)}

    @property
    def history(self) -> pd.DataFrame:
        """A row for each sample: its time `t`, its `mode`, and the `gain` of its block in nats."""
        blocks = np.arange(len(self._ticks)) // self._block
        modes = np.array(["fine" if pace.fine else "coarse" for pace in self._paces])
        gains = np.array([*(pace.gain for pace in self._paces[1:]), np.nan])
        return pd.DataFrame({"t": self.times, "mode": modes[blocks], "gain": gains[blocks]})

    def _next_tick(self) -> int:
        return self._ticks[-1] + (1 if self._paces[-1].fine else self.looseness) if self._ticks else 0

    def _reason_to_stop(self) -> str | None:
        if len(self._ticks) >= self.budget:
            return f"The budget of {self.budget} samples is spent."
        if self.end is not None and self._next_tick() > self.end / self.step + 1e-9:
            return f"The next sample would come after the end, {self.end:g}."
        if self.precision is not None and len(self._ticks) % self._block == 0 and not self._paces[-1].fine:
            # Samples that cannot be fitted yet only call for more.
            with suppress(ValueError):
                if self._is_confirmed(self.precision):
                    return "A settled model has predicted samples that it was not fitted on."
        return None

    def _is_confirmed(self, precision: float) -> bool:
        """Refit if enough new samples have come, and say whether they bore the last fit out."""
        assert self._subject is not None
        earlier, times, samples = self._fitted, self.times, self._samples
        if earlier and len(times) < (1 + HELD_OUT) * earlier[0]:
            return False
        self._fitted = len(times), self._subject.fit(times, np.array(samples))
        if earlier is None or not (_is_good(earlier[1], np.inf) and _is_good(self._fitted[1], precision)):
            return False
        count, model = earlier
        same = np.array_equal(model.posterior.support, self._fitted[1].posterior.support)
        return same and self._subject.surprise(model, times[count:], np.array(samples[count:])).p_value > SIGNIFICANCE


def _is_good(model: Model, precision: float) -> bool:
    table = model.summary()
    precise = (table.high - table.coefficient <= precision * table.coefficient.abs()).all()
    return model.verdict == "settled" and len(table) > 0 and bool(precise)
