"""The closed loop: ask, run the oracle and tell, on one worker or many."""

import os
import sys
import traceback
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from activesindy.campaign import events, planning
from activesindy.campaign.analysis import Analysis
from activesindy.campaign.attempts import BUG, attempt, attempt_remotely, is_oracle_fault
from activesindy.campaign.record import Entry, EventLog
from activesindy.campaign.remarks import missed_starts
from activesindy.data import limits
from activesindy.data.experiment import Experiment, Oracle
from activesindy.data.knobs import ROUNDING
from activesindy.oracles.programs import interrupt_programs
from activesindy.progress import progress_bar

MAX_WORKERS = 1000
PATIENCE = 5
"""After this many failures in a row the oracle is taken to be broken, unless it has often failed and recovered."""
BAD_LUCK = 1e-3


@dataclass(eq=False)
class Runner:
    """One call of `Campaign.run`.

    Attributes:
        unsaved: Calls of the oracle whose outcome is not recorded yet, by id. It outlives this run, so that after
            an interrupt or a failed write the next run records a result instead of paying for it again.
    """

    log: EventLog
    analysis: Analysis
    oracle: Oracle
    budget: float
    until: Callable[[], str | None]
    timeout: float | None
    executor: Executor | None
    workers: int
    unsaved: dict[int, Future[ArrayLike]]
    _running: dict[int, Experiment] = field(default_factory=dict)
    _failures: list[Exception] = field(default_factory=list)

    def run(self, callback: Callable[[Experiment], object], *, progress: bool) -> str:
        """Go on until the budget is spent or the rule says to stop, and return the reason."""
        spent = min(self._spent(), self.budget)
        priced = self.analysis.settings.space.cost is not None
        unit = "" if priced else "experiment"
        with progress_bar(total=self.budget, initial=spent, unit=unit, unit_scale=priced, disable=not progress) as bar:
            try:
                while True:
                    reason = self._fill()
                    if not self._running:
                        break
                    for experiment in self._collect():
                        if progress:
                            bar.set_postfix_str(self.analysis.verdict(self.log.read()) or "no model", refresh=False)
                        bar.update(min(self._spent(), self.budget) - bar.n)
                        callback(experiment)
            except KeyboardInterrupt:
                interrupt_programs()
                raise
            finally:
                self._withdraw()
        self._raise_if_broken()
        if progress:
            print(f"Stopped: {reason}", file=sys.stderr)
        return reason

    def _fill(self) -> str:
        """Give each free worker an experiment, pending ones first, and return why no further one can start."""
        while len(self._running) < self.workers and not self._is_broken():
            pending = self.log.read().having("pending")
            room = self.budget - self._spent() - self._cost(entry for entry in pending if entry.id in self._running)
            if any(self._cost([entry]) <= room + ROUNDING * self.budget and self._start(entry) for entry in pending):
                continue
            for finding in missed_starts(self.analysis.settings.space, self.log.read().results()):
                if len(finding.subjects) > 1:  # One run may be an outlier.
                    return finding.message
            if self.analysis.verdict(self.log.read()) and (reason := self.until()):
                return reason
            if not planning.ask(self.log, self.analysis, self.workers - len(self._running), self.budget):
                unit = "" if self.analysis.settings.space.cost else " experiments"
                return f"The budget of {self.budget:.15g}{unit} is spent."
        return ""

    def _start(self, entry: Entry) -> bool:
        """Start a pending experiment, unless this process or another is running it already."""
        store, id = self.log.store, entry.id
        if id in self._running or not store.claim(id):
            return False
        self._running[id] = entry.experiment
        if self.log.read().entry(id).status != "pending":  # Another process has just finished it.
            self._release(id)
        elif id not in self.unsaved or _is_void(self.unsaved[id]):
            self.unsaved[id] = self._submit(entry.handout())
        return True

    def _submit(self, experiment: Experiment) -> Future[ArrayLike]:
        if self.executor is not None:
            call = attempt if isinstance(self.executor, ThreadPoolExecutor) else attempt_remotely
            return self.executor.submit(call, self.oracle, experiment, self.timeout)
        future: Future[ArrayLike] = Future()
        try:
            future.set_result(attempt(self.oracle, experiment, self.timeout))
        except Exception as error:
            future.set_exception(error)
        return future

    def _collect(self) -> list[Experiment]:
        """Wait for an outcome, and record all that have arrived."""
        wait([self.unsaved[id] for id in self._running], return_when=FIRST_COMPLETED)
        arrived = [experiment for id, experiment in self._running.items() if self.unsaved[id].done()]
        for experiment in arrived:
            self._record(experiment)
        return arrived

    def _record(self, experiment: Experiment) -> None:
        future = self.unsaved[experiment.id]
        error = future.exception()
        if error is None and future.result() is None and self._is_first(experiment):
            del self.unsaved[experiment.id]  # There is no result to keep for the next run.
            raise TypeError(f"The oracle returned None in place of its readings. {BUG}")
        if error is None:
            fault = self._accept(experiment, future.result())
        elif isinstance(error, Exception) and is_oracle_fault(error):
            fault = error
            self._reject(experiment, traceback.format_exception_only(error)[0].strip())
        elif BUG in getattr(error, "__notes__", ()):
            raise error
        else:
            error.add_note(
                f"The executor failed, so experiments {sorted(self._running)} stay pending. Run the campaign again "
                "with a working executor, after marking as failed any experiment that kills its worker."
            )
            raise error
        self._failures = [*self._failures, fault] if fault else []
        del self.unsaved[experiment.id]
        self._release(experiment.id)

    def _is_first(self, experiment: Experiment) -> bool:
        return experiment.id == next(entry.id for entry in self.log.read().entries if entry.planned)

    def _accept(self, experiment: Experiment, result: ArrayLike) -> Exception | None:
        """Record what an oracle returned. If that makes the run a failure, return the cause."""
        try:
            actual, readings = self.analysis.problem.read(experiment, result)
        except (ValueError, OSError) as error:
            self._reject(experiment, f"The oracle's result was refused. {error}")
            return error
        # Scattered gaps are missing readings. A run that ends in NaN has broken down, perhaps well before.
        fault = None
        if np.isnan(readings[-2:]).all():
            fault = ValueError("The oracle's result ends in NaN. Restore the run to fit the readings before that.")
        elif np.isnan(readings[:, actual.is_read] if actual.unread else readings).all(axis=0).any():
            fault = ValueError("The oracle's result has only NaN for a state. Restore the run to fit the others.")
        if self.log.read().entry(experiment.id).readings is None:  # Someone may have told it by hand meanwhile.
            self.log.write([events.told(actual, readings, "failed" if fault else "done", str(fault or ""))])
        return fault

    def _reject(self, experiment: Experiment, reason: str) -> None:
        if self.log.read().entry(experiment.id).status == "pending":
            self.log.write([events.marked(experiment.id, "failed", reason)])

    def _withdraw(self) -> None:
        """After an interrupt or an error, save the results that are in. The other experiments stay pending."""
        for id, experiment in list(self._running.items()):
            future = self.unsaved.get(id)
            if future is not None and future.done() and not _is_void(future):
                with suppress(OSError, ValueError):  # The error that ended the run is the one to show.
                    self._record(experiment)
            elif future is not None:
                future.cancel()
            self._release(id)

    def _release(self, id: int) -> None:
        self._running.pop(id, None)
        self.log.store.release(id, finished=self.log.last_read.entry(id).status != "pending")

    def _is_broken(self) -> bool:
        """Whether the latest failures are too many in a row for a rig that merely fails in some region."""
        if (streak := len(self._failures)) < PATIENCE:
            return False
        record = self.log.read()
        worked = sum(entry.planned is not None for entry in record.having("done"))
        failed = max(len(record.having("failed")) - streak, 0)
        return not worked or ((failed + 1) / (failed + worked + 2)) ** streak < BAD_LUCK

    def _raise_if_broken(self) -> None:
        nothing_worked = self._failures and not self.log.read().having("done")
        if self._is_broken() or nothing_worked:
            self._failures[-1].add_note(
                f"The run stopped because the last {len(self._failures)} experiments failed. Once the oracle is "
                "fixed, campaign.restore(id) makes a failed experiment pending again."
            )
            raise self._failures[-1]

    def _spent(self) -> float:
        return self._cost(entry for entry in self.log.read().entries if entry.status != "pending")

    def _cost(self, entries: Iterable[Entry]) -> float:
        return planning.spent(self.analysis.settings.space, entries)


def count_workers(executor: Executor | None, workers: int | None, *, reset: bool) -> int:
    """How many experiments to run at once. An `Executor` cannot be asked for its size, so this knows the usual ones."""
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(f"executor must be an Executor, not {executor!r}. For Dask: client.get_executor().")
    if workers is not None and limits.count(workers, "workers", 1, MAX_WORKERS) > 1 and not (executor and reset):
        raise ValueError("More than one worker needs an executor, and a rig that can be reset.")
    if workers or executor is None or not reset:
        return workers or 1
    if hasattr(executor, "_max_workers"):
        return int(executor._max_workers)
    if hasattr(executor, "_client"):
        return max(1, sum(executor._client.nthreads().values()))
    return os.cpu_count() or 1


def _is_void(future: Future[ArrayLike]) -> bool:
    """Whether a call has ended without a result."""
    return future.cancelled() or (future.done() and future.exception() is not None)
