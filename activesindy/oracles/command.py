"""Any program as an oracle, through CSV files."""

import os
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from activesindy.data.arrays import Floats
from activesindy.data.doses import Dose
from activesindy.data.experiment import Experiment
from activesindy.data.recordings import read_recording
from activesindy.oracles.piecewise import rows_at, timeline
from activesindy.oracles.programs import log_tail, run_program

PLACEHOLDERS = ("start", "inputs", "output", "doses", "sensors", "id")
PLACEHOLDER = re.compile(r"\{(" + "|".join(PLACEHOLDERS) + r")\}")


@dataclass(frozen=True, eq=False)
class Command:
    """An oracle that runs a program once for each experiment, with no shell.

    These placeholders are replaced wherever they stand in an argument:

    - `{start}`: a CSV file with a column for each state and one row, the state at time 0.
    - `{inputs}`: a CSV file with the time and a column for each input, which is held until the next row. It has a
      row for time 0, for each sample and for each switch.
    - `{output}`: the CSV file to write, with the time and a column for each measured name. It needs a row for each
      sample; other rows and columns are ignored. Without this placeholder, the table is read from standard output.
    - `{doses}`: a CSV file with the `state`, `time` and `amount` of each dose. It follows any sample at that time.
    - `{sensors}`: the names to read in this run, joined by commas. Only these need a column.
    - `{id}`: the experiment's number.

    A misspelt placeholder, such as `{input}`, raises an error. Other braces reach the program unchanged. The
    output's times must match the samples to within 1% of the smallest gap, since nothing is interpolated. A non-zero
    exit status is an error that quotes the program's last messages.

    Attributes:
        arguments: The program and its arguments, such as `["./rig", "{start}", "{inputs}", "{output}"]`.
        timeout: The seconds after which the program and all that it started are killed. None waits for ever.
        folder: Where the program runs. By default, the working directory at the time this oracle was made.
        time: The name of the time column.
    """

    arguments: Sequence[str | os.PathLike[str]]
    _: KW_ONLY
    timeout: float | None = None
    folder: str | os.PathLike[str] = field(default_factory=Path.cwd)
    time: str = "t"

    def __post_init__(self) -> None:
        if isinstance(self.arguments, str | os.PathLike) or not self.arguments:
            raise TypeError(f"No shell is used, so give a list such as ['rig', '{{start}}'], not {self.arguments!r}.")
        for argument in map(str, self.arguments):
            # Only a near miss that stands alone is refused, since other braces may be the program's own.
            word = re.fullmatch(r"(?:[\w-]+=)?\{(\w+)\}", argument)
            if word and word[1] not in PLACEHOLDERS and (meant := get_close_matches(word[1].lower(), PLACEHOLDERS)):
                raise ValueError(f"There is no placeholder {{{word[1]}}}. Did you mean {{{meant[0]}}}?")
        if self.timeout is not None and not self.timeout > 0:
            raise ValueError(f"timeout must be a positive number of seconds or None, but got {self.timeout!r}.")
        if not Path(self.folder).is_dir():
            raise ValueError(f"The folder to run in, {self.folder}, does not exist.")
        object.__setattr__(self, "folder", Path(self.folder).absolute())

    def __call__(self, experiment: Experiment) -> Floats:
        """Run the program, and return its readings (n_samples, n_measured)."""
        if experiment.doses and not any("{doses}" in str(argument) for argument in self.arguments):
            raise ValueError("This experiment has doses. Pass the program their file, with the placeholder {doses}.")
        with TemporaryDirectory(prefix="activesindy-", ignore_cleanup_errors=True) as name:
            scratch = Path(name)
            files = {key: scratch / f"{key}.csv" for key in ("start", "inputs", "output", "doses")}
            self._write(experiment, files["start"], files["inputs"])
            pd.DataFrame(experiment.doses, columns=Dose._fields).to_csv(files["doses"], index=False)
            values = {**files, "sensors": ",".join(experiment.sensors), "id": experiment.id}
            arguments = [PLACEHOLDER.sub(lambda match: str(values[match[1]]), str(each)) for each in self.arguments]
            writes_file = any("{output}" in str(argument) for argument in self.arguments)
            log = scratch / "messages.txt"
            output = log if writes_file else files["output"]
            run_program(
                arguments, name=arguments[0], folder=Path(self.folder), output=output, log=log, timeout=self.timeout
            )
            if not files["output"].exists() or not files["output"].stat().st_size:
                raise RuntimeError(f"{arguments[0]} ended without writing its table.{log_tail(log)}")
            return self._read(experiment, files["output"])

    def _write(self, experiment: Experiment, start: Path, inputs: Path) -> None:
        if self.time in (*experiment.state_names, *experiment.control_names, *experiment.measured):
            raise ValueError(f"{self.time!r} names both the time and a variable. Pass another name, as time='time'.")
        times, _ = timeline(experiment)
        held = pd.DataFrame(experiment.control(times), pd.Index(times, name=self.time), experiment.control_names)
        held.to_csv(inputs)
        pd.DataFrame([experiment.start], columns=experiment.state_names).to_csv(start, index=False)

    def _read(self, experiment: Experiment, output: Path) -> Floats:
        run, *others = read_recording(output, time=self.time, states=experiment.sensors).runs
        if others:
            raise ValueError(f"{self.arguments[0]} reported {1 + len(others)} runs, but one was asked for.")
        return experiment.widened(run.states[rows_at(experiment.times, run.times, str(self.arguments[0]))])
