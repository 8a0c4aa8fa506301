"""The campaign: which experiment to run next, and when to stop."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from html import escape
from os import PathLike
from pathlib import Path
from typing import Self, Unpack, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from activesindy.acquisition import Acquisition, Situation
from activesindy.campaign import events, export, planning, stopping, tables
from activesindy.campaign.analysis import Analysis, Regime, Stage
from activesindy.campaign.events import SETTINGS
from activesindy.campaign.problem import Result
from activesindy.campaign.readings import TableOptions, amended
from activesindy.campaign.record import Entry, EventLog, Record
from activesindy.campaign.runner import Runner, count_workers
from activesindy.campaign.settings import Settings
from activesindy.campaign.store import Store
from activesindy.data import limits
from activesindy.data.experiment import Experiment, Oracle
from activesindy.data.knobs import ROUNDING
from activesindy.data.recordings import RecordingOptions, Source
from activesindy.data.space import DesignSpace
from activesindy.equations import markup
from activesindy.equations.noise import NoiseOption
from activesindy.inference.ensemble import EnsembleSINDy
from activesindy.inference.model import Model
from activesindy.inference.trajectories.fitting import TrajectoryFit
from activesindy.progress import reporting

MAX_BATCH = 1000
MAX_BUDGET = 100_000


class Campaign:
    """A sequential experimental design on one rig, in which earlier results decide each next experiment.

    Args:
        space: The experiments that the rig can run. With a `FieldSpace`, a result is a dict of each field's snapshots.
        library: What is known: a `Library` of terms (or one of PySINDy's), `Reactions`, a `Mechanism`, or rival
            ones in a dict by name. By default, a cubic library that grows. With a `PEtab` problem, every fit includes
            its measurements.
        acquisition: Chooses experiments: "fim", "eig", "pes", "nes", "disagreement", "sobol", "random" or an object.
        seed: Together with the results, it determines everything that the campaign does.
        path: A file in which each change is committed before the call returns. If it exists, the campaign in it is
            resumed, provided that the settings are the same. A damaged or newer file is refused and left untouched.
        method: How equations are fitted: "likelihood", or "ensemble" or an `EnsembleSINDy` for plain Ensemble-SINDy.
        noise: What is known of the sensors' noise, as for `fit`. It also affects the design of experiments.

    Attributes:
        settings: The space, library, acquisition, seed, method and noise.
        path: The file, or None for a campaign in memory.
        stop_reason: Why the last `run` stopped.
    """

    def __init__(
        self,
        space: DesignSpace,
        library: object = None,
        acquisition: str | Acquisition = "fim",
        seed: int = 0,
        path: str | PathLike[str] | None = None,
        *,
        method: str | EnsembleSINDy = "likelihood",
        noise: NoiseOption = None,
    ) -> None:
        settings = Settings.checked(space, library, acquisition, seed, method).stating(noise)
        self.path = None if path is None else _absolute(path)
        self.stop_reason: str | None = None
        space = settings.space
        names = space.state_names, space.control_names, space.measured_names
        self.settings, store = settings.open_store(self.path)
        self._analysis = Analysis(self.settings)
        self._log = EventLog(store, Record(names))
        self._unsaved: dict[int, Future[ArrayLike]] = {}
        self._log.read()

    @classmethod
    def open(
        cls,
        path: str | PathLike[str],
        *,
        acquisition: Acquisition | None = None,
        constraints: Sequence[limits.Constraint] = (),
        method: EnsembleSINDy | None = None,
    ) -> Self:
        """Continue a stored campaign. Code is never stored, so pass again any objects of your own that it uses."""
        stored = Store(_absolute(path)).first()["settings"]
        found = Settings.from_json(stored, acquisition, constraints, method)
        return cls(
            found.space, found.library, found.acquisition, found.seed, path, method=found.method, noise=found.noise
        )

    @overload
    def ask(self) -> Experiment: ...
    @overload
    def ask(self, count: int) -> list[Experiment]: ...
    def ask(self, count: int | None = None) -> Experiment | list[Experiment]:
        """Choose the next experiment, or a list of `count` that complement each other and any pending ones."""
        wanted = 1 if count is None else limits.count(count, "count", 1, MAX_BATCH)
        entries = planning.ask(self._log, self._analysis, wanted)
        return entries[0].handout() if count is None else [entry.handout() for entry in entries]

    def tell(
        self,
        experiment: Experiment | int,
        states: Result,
        *,
        start: ArrayLike | None = None,
        levels: ArrayLike | None = None,
        times: ArrayLike | None = None,
        note: str = "",
        **options: Unpack[TableOptions],
    ) -> int:
        """Record the result of an experiment, and return its id. A result that is refused changes nothing.

        To correct a result, exclude it and tell it again. The correction gets a new id, and costs no budget. Only one
        version of a run can count, and readings that are identical to an earlier run's count once.

        Args:
            experiment: The experiment or its id.
            states: (n_samples, n_measured), with NaN where nothing was measured. Or a DataFrame or a file with a column
                for each state; if it has columns for the time or the inputs, these count as what was actually run.
            start: (n_states,), the start that was actually set.
            levels: (n_segments, n_controls), the inputs that were actually applied.
            times: (n_samples,), when the samples were actually taken, as for a run that was cut short.
            note: A remark for the record.
            **options: For a table: `time`, `decimal`, `dayfirst`, `sheet`, `sensor`, `value` and `rename`; see `fit`.
        """
        entry = self._entry(experiment)
        if entry.status != "excluded":
            entry.check_open()
        planned = entry.planned or entry.experiment
        if isinstance(experiment, Experiment):
            for name in SETTINGS:
                if not np.array_equal(getattr(experiment, name), getattr(planned, name)):
                    raise ValueError(
                        f"Experiment {entry.id} of this campaign was asked for with other {name}. To report what was "
                        "actually run, pass its id with start=, levels= or times=."
                    )
        actual = amended(planned, start=start, levels=levels, times=times)
        return self._log.tell(entry, *self._analysis.problem.read(actual, states, **options), str(note)).id

    def add(self, data: Source | Sequence[Source], **options: Unpack[RecordingOptions]) -> list[int]:
        """Add recordings made outside the campaign, and return their ids. They do not count against a budget.

        Args:
            data: A DataFrame, a path or a list of them, with columns for the time, each sensor and each input. A
                column such as `S_start` says where a hidden state `S` began.
            **options: `time`, `run`, `decimal`, `dayfirst`, `sheet`, `sensor`, `value` and `rename`, as for `fit`.
        """
        runs = list(self._analysis.problem.recordings(data, **options))
        return [entry.id for entry in self._log.add(runs)]

    def fail(self, experiment: Experiment | int, reason: str = "") -> None:
        """Record that the rig could not run an experiment. Later experiments avoid similar settings."""
        self._log.write([events.marked(self._entry(experiment).id, "failed", str(reason))])

    def exclude(self, experiment: Experiment | int, reason: str = "") -> None:
        """Leave a result out of the fit, or withdraw a pending experiment. Nothing is deleted."""
        self._log.write([events.marked(self._entry(experiment).id, "excluded", str(reason))])

    def restore(self, experiment: Experiment | int) -> None:
        """Undo `fail` or `exclude`, or include a run that was set aside. A run without readings becomes pending."""
        self._log.write([events.restored(self._entry(experiment).id)])

    def run(
        self,
        oracle: Oracle,
        budget: float,
        *,
        until: "Callable[[Campaign], str | None] | None" = stopping.confirmed,
        timeout: float | None = None,
        executor: Executor | None = None,
        workers: int | None = None,
        callback: "Callable[[Campaign, Experiment], object] | None" = None,
        progress: bool = True,
    ) -> Model:
        """Ask and tell around an oracle, pending experiments first, and return the model.

        An oracle that raises, passes its time limit or returns NaN makes a failed experiment. If none has worked, or
        five fail in a row (more, if failures were common before), the run stops and raises the oracle's last exception.
        A programming error, such as a NameError, is raised at once and leaves the experiment pending. The run also
        stops if first readings keep contradicting their starts. A campaign whose file is read-only starts nothing.

        With a `timeout`, the oracle runs on a thread and is interrupted at its next line of Python, so its `finally`
        blocks run. A blocking call is abandoned, and compiled code that holds Python's global lock is not timed out.

        With an `executor`, the campaign asks again as each result arrives. Dask retries the task of a killed worker,
        and one that keeps killing workers becomes a failed run. A killed worker breaks a process pool for good, so the
        run raises and the experiments under way stay pending. Processes that share a campaign's file claim each
        experiment through an empty `…-running-ID` file, so no two run the same one.

        Args:
            oracle: A function from an experiment to its readings (n_samples, n_measured).
            budget: The most experiments that the campaign may have, earlier and failed ones included. If the space
                has a `cost`, the most that they may cost together.
            until: A rule from `stopping`, or any function of the campaign that returns a reason to stop or None.
                None spends the whole budget.
            timeout: The seconds that one experiment may take.
            executor: Runs several experiments at once, such as a process pool or Dask's `client.get_executor()`.
            workers: How many to run at once. By default, as many as the executor has workers.
            callback: Called with the campaign and the experiment after each outcome is recorded.
            progress: Whether to show a progress bar and the reason for stopping.
        """
        for name, function in {"oracle": oracle, "until": until or len, "callback": callback or len}.items():
            if not callable(function):
                raise TypeError(f"{name} must be a function, not {function!r}.")
        runner = Runner(
            self._log,
            self._analysis,
            oracle,
            _checked_budget(budget, self.space),
            lambda: until(self) if until else None,
            None if timeout is None else limits.positive(timeout, "timeout"),
            executor,
            count_workers(executor, workers, reset=self.space.reset),
            self._unsaved,
        )
        self.stop_reason = None
        with reporting(progress, own_bar=True):
            self.stop_reason = runner.run(lambda experiment: callback and callback(self, experiment), progress=progress)
            return self.model

    @property
    def space(self) -> DesignSpace:
        """The experiments that the rig can run."""
        return self.settings.space

    @property
    def model(self) -> Model:
        """The equations of the system as it is now. A ValueError says why if there are none yet."""
        return self._analysis.conclude(self._log.read()).stage.model

    @property
    def fit(self) -> TrajectoryFit:
        """The fit behind the model, with its information and the noise-free states of `stages[-1].runs`."""
        if not isinstance(fit := self._analysis.conclude(self._log.read()).fit, TrajectoryFit):
            raise ValueError("This needs the trajectories of an ODE. A campaign on fields has its model and history.")
        return fit

    @property
    def verdict(self) -> str | None:
        """The model's verdict, or None if there is no model."""
        return self._analysis.verdict(self._log.read())

    @property
    def versions(self) -> dict[str, str]:
        """The versions of the packages with which the campaign was created."""
        return dict(self._log.store.first()["versions"])

    @property
    def pending(self) -> list[Experiment]:
        """The experiments that were asked for and have no result."""
        return [entry.handout() for entry in self._log.read().having("pending")]

    @property
    def history(self) -> pd.DataFrame:
        """A row for each experiment and recording.

        The status is pending, done, failed or excluded. `regime` counts the changes of the system before the run.
        `surprise` is the reduced χ² of the run under the model that proposed it, and is about 1 if that model was
        right. `p_value` is the probability of a larger value. Then come the settings as run, why they were chosen, and
        any note.
        """
        return tables.history(self._log.read(), self._analysis)

    @property
    def readings(self) -> pd.DataFrame:
        """Every sample of every run, with its time and inputs, indexed by the run's id and status."""
        return tables.readings(self._log.read(), self._analysis.problem.columns)

    @property
    def entries(self) -> tuple[Entry, ...]:
        """The record behind `history`, with the arrays of each run. An id is an index."""
        return self._log.read().entries

    @property
    def stages(self) -> list[Stage]:
        """The model behind each round of proposals, then the present one."""
        return self._analysis.stages(self._log.read())

    @property
    def regimes(self) -> list[Regime]:
        """The runs and the model of each period between changes of the system, with the current one last."""
        known = self._analysis.conclude(self._log.read())
        return [*known.earlier, Regime(known.stage.runs, known.stage.model)]

    @property
    def held_back(self) -> dict[int, str]:
        """By id, the results that are "in doubt" until settings are repeated, or "set aside" as outliers."""
        known = self._analysis.attempt(record := self._log.read())
        return known.held_back(record) if known else {}

    def situation(self) -> Situation:
        """The `Situation` that the acquisition would be given now. Calling this does not affect the campaign."""
        record = self._log.read()
        return planning.situation(record, self._analysis, self._analysis.attempt(record))

    def export(self, folder: str | PathLike[str]) -> None:
        """Write history.csv, coefficients.csv and the readings into a folder, replacing only an earlier export.

        A model with constants or rivals adds constants.csv and probabilities.csv.

        readings.csv is ready for `fit` and `add`. Runs that failed, were excluded or set aside, equal another or came
        before a change of the system are in left-out.csv. In both, the status shows what is `held_back`. Unless the
        model is settled, runs that were set aside stay in readings.csv, since other terms may explain them.

        An earlier export is known by the checksums in .activesindy-export, so an edited file is never replaced. Text
        that a spreadsheet would take for a formula begins with an apostrophe.
        """
        summary = self.model.summary() if self.verdict else pd.DataFrame(columns=["state", "term"])
        left_out = {id for regime in self.regimes[:-1] for id in regime.runs} if self.verdict else set()
        marks = self.held_back
        outliers = [id for id, mark in marks.items() if mark == "set aside"]  # One in doubt may show a missing term.
        readings = export.parted(self.readings, [*left_out, *outliers, *self._log.read().duplicates()], marks)
        found = export.of_mechanisms(self.model if self.verdict else None, _absolute(folder))
        export.write_tables({**readings, "history": self.history, "coefficients": summary, **found}, _absolute(folder))

    def __repr__(self) -> str:
        statuses = [entry.status for entry in self.entries]
        counts = ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses)))
        return f"Campaign on {', '.join(self.space.states or self.space.measured)}: {counts or 'no experiments yet'}"

    def _repr_html_(self) -> str:
        model = self.model._repr_html_() if self.verdict else ""
        table = self.history.drop(columns="reason").to_html(
            index=False, max_rows=30, float_format="{:.3g}".format, na_rep=""
        )
        return markup.section(f"<p><strong>{escape(repr(self))}</strong></p>", model, table)

    def _entry(self, experiment: Experiment | int) -> Entry:
        id = experiment.id if isinstance(experiment, Experiment) else experiment
        if not isinstance(id, int | np.integer) or isinstance(id, bool):
            raise TypeError(f"Expected an experiment or its id, not {type(experiment).__name__}.")
        return self._log.read().entry(int(id))


def _checked_budget(budget: float, space: DesignSpace) -> float:
    if space.cost is None:
        return limits.count(budget, "budget", 1, MAX_BUDGET)
    if limits.positive(budget, "budget") * (1 + ROUNDING) < space.least_cost:
        raise ValueError(
            f"The budget is a cost here, and {budget:g} pays for nothing: the cheapest run costs {space.least_cost:g}."
        )
    return budget


def _absolute(path: str | PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()
