"""A batch of runs as an integrator steps through them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.data.doses import Doses
from activesindy.data.experiment import Experiment


@dataclass(frozen=True, eq=False)
class Schedule:
    """Runs with a row for each sample, switch and dose."""

    names: tuple[str, ...]  # the states whose start is set
    start: Floats  # (batch, n_names)
    times: Floats  # (batch, n_rows). Where they fall back, another run goes on. At infinity the state is steady
    controls: Floats  # (batch, n_rows, n_controls), each row held until the next
    sampled: Mask | bool = True  # (batch, n_rows), which rows are measured. By default, all
    jumps: Floats | None = None  # (batch, n_rows, n_names), the doses that arrive in each row, if there are any
    runs: Ints | int = -1  # (batch, n_rows), the fitted run whose own constants hold in each row; −1 for typical ones
    opening: Mask | bool = True  # (batch, n_states), where the equations' starts hold. By default, if not in `names`
    # (batch, 1 + n_controls): 1 if the run begins at a steady state of its own, then the inputs under which it does
    equilibration: Floats | None = None
    before: Floats | None = None  # (batch, n_controls), the inputs before the first row; NaN for their first levels

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        """One experiment, as a batch of one."""
        names, times = experiment.state_names, np.union1d(experiment.times, experiment.switches)[None]
        plain = cls(names, experiment.start[None], times, experiment.control(times), np.isin(times, experiment.times))
        return replace(plain, before=None if experiment.held is None else experiment.held[None]).dosed(
            Doses.of(experiment.doses, names)
        )

    def dosed(self, doses: Doses) -> Self:
        """With one more row for each dose, which is not measured."""
        if not doses.times.size:
            return self
        times, source, original = doses.rows(self.times)
        rows = np.arange(len(times))[:, None], source
        sampled, runs = (np.broadcast_to(each, self.times.shape)[rows] for each in (self.sampled, self.runs))
        merged = replace(self, times=times, controls=self.controls[rows], sampled=sampled & original, runs=runs)
        return replace(merged, jumps=doses.jumps(times))

    def take(self, members: Ints) -> Self:
        """Some runs of the batch."""
        tables: dict[str, Any] = {name: x[members] for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        return replace(self, **tables)

    def samples(self, table: Floats) -> Floats:
        """(n_samples, ...): the measured rows of a table (batch, n_rows, ...), one run after another."""
        return np.asarray(table[np.broadcast_to(self.sampled, self.times.shape)])
