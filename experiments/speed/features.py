"""The CPU time and peak memory of each feature, from Python and from the shell, at two sizes a factor of ten apart.

The unit of time is one 100-model PySINDy ensemble fit to the small recording. Commands run in fresh processes, as does
the import of BoTorch that stands beside them. Their memory is that of the whole process. In Python it is what the call
allocates. Compilation is not timed.
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import activesindy as asy
from activesindy.cli import description
from experiments.options import read_options
from experiments.speed.scaling import pysindy_seconds

SIZES = (1, 10)
ROWS, EXPERIMENTS = 1000, 3
"""Those of the small recording and of the small campaign."""
OSCILLATOR = {"x": "y", "y": "u - 1.3*x - 0.25*y - 0.4*x**3"}
SPACE = asy.DesignSpace({"x": (-2, 2), "y": (-2, 2)}, {"u": (-1, 1)}, segments=3, duration=8.0, samples=41)
MECHANISM = asy.Mechanism({"x": "y", "y": "u - k*x - c*y - b*x**3"}, dict.fromkeys("kcb", (0.01, 10)))


@dataclass(frozen=True)
class Inputs:
    """What the features work on, at so many times the small size. Each is made on first use, and is not timed."""

    size: int
    folder: Path

    @cached_property
    def rig(self):
        return asy.Simulator(OSCILLATOR, ["u"], noise=0.03)

    @cached_property
    def recording(self):
        rng, times = np.random.default_rng(0), 0.1 * np.arange(ROWS * self.size)
        controls = rng.uniform(-2, 2, (len(times) // 25, 1)).repeat(25, axis=0)
        readings = rng.normal(self.rig.solve([1.0, 0.0], times, controls), 0.03)
        return pd.DataFrame(readings, columns=list(OSCILLATOR)).assign(t=times, u=controls)

    @cached_property
    def csv(self):
        self.recording.to_csv(path := self.folder / "recording.csv", index=False)
        return path

    @cached_property
    def model(self):
        return asy.fit(self.recording, controls=["u"], progress=False)

    @cached_property
    def runs(self):
        campaign = asy.Campaign(SPACE, acquisition="sobol")
        experiments = campaign.ask(EXPERIMENTS * self.size)
        return [self.table(experiment) for experiment in experiments]

    def table(self, experiment):
        readings = pd.DataFrame(self.rig(experiment), columns=list(OSCILLATOR))
        return readings.assign(t=experiment.times, u=experiment.controls)

    def new_path(self, name):
        return Path(tempfile.mkdtemp(dir=self.folder), name)

    def campaign(self, **options):
        """One that has been fitted to the runs."""
        campaign = asy.Campaign(SPACE, **options)
        campaign.add(self.runs)
        str(campaign.model)
        return campaign

    def stored(self):
        self.campaign(path=(path := self.new_path("rig.db")))
        return path


def fit(inputs, **options):
    return partial(asy.fit, inputs.recording, controls=["u"], progress=False, **options)


def ask(inputs, acquisition):
    return inputs.campaign(acquisition=acquisition).ask


def tell(inputs):
    """With the fit that follows."""
    campaign = inputs.campaign()
    readings = inputs.rig(experiment := campaign.ask())
    return lambda: (campaign.tell(experiment, readings), campaign.model)


def reopen(inputs):
    path = inputs.stored()
    return lambda: asy.Campaign.open(path).model


def simulate(inputs):
    recording = inputs.recording
    return partial(inputs.model.simulate, [1.0, 0.0], recording.t, recording[["u"]].to_numpy())


def compare(inputs):
    rig = asy.Simulator(OSCILLATOR, ["u"])
    return partial(asy.compare, ["random", "fim"], rig, SPACE, asy.Library(3), noise=0.03, seeds=inputs.size, budget=2)


def stream(inputs):
    monitor, recording = asy.OnlineSINDy(states=list(OSCILLATOR), controls=["u"]), inputs.recording
    return partial(monitor.update, recording.t, recording[list(OSCILLATOR)].to_numpy(), recording[["u"]].to_numpy())


def field(inputs):
    system = asy.systems.kuramoto_sivashinsky(128)
    system = replace(system, times=0.4 * np.arange(100.0 * inputs.size))
    fields = system.record(noise=0.05)
    return partial(asy.fit_field, fields, system.times, system.grid, periodic=True, library=system.library)


def drawing(plot, subject):
    def draw():
        (figure := plot(subject)).canvas.draw()
        plt.close(figure)

    return draw


def tell_command(inputs):
    campaign = asy.Campaign.open(path := inputs.stored())
    inputs.table(experiment := campaign.ask()).to_csv(readings := path.with_name("readings.csv"), index=False)
    return command("tell", path, experiment.id, readings)


def init_command(inputs):
    (path := inputs.new_path("rig.toml")).write_text(description.EXAMPLE)
    return command("init", path)


def command(*words):
    return ["-m", "activesindy", *map(str, words)]


FEATURES = {
    "fit": fit,
    "fit of a mechanism": partial(fit, library=MECHANISM),
    "predict": lambda inputs: partial(inputs.model.predict, inputs.recording, warmup=20),
    "simulate": simulate,
    **{f"ask with {name}": partial(ask, acquisition=name) for name in asy.acquisition.ACQUISITIONS},
    "tell": tell,
    "open": reopen,
    "compare": compare,
    "stream": stream,
    "fit_field": field,
    "profiles": lambda inputs: drawing(asy.plots.profiles, inputs.campaign(library=MECHANISM)),
    "plot of the runs": lambda inputs: drawing(asy.plots.runs, inputs.campaign()),
    "plot of the landscape": lambda inputs: drawing(asy.plots.landscape, inputs.campaign()),
    "report": lambda inputs: partial(asy.write_report, inputs.campaign(), inputs.new_path("report.html")),
    "import botorch": lambda _: ["-c", "import botorch"],
    "activesindy init": init_command,
    "activesindy ask": lambda inputs: command("ask", inputs.stored()),
    "activesindy tell": tell_command,
    "activesindy status": lambda inputs: command("status", inputs.stored()),
    "activesindy report": lambda inputs: command("report", inputs.stored()),
    "activesindy fit": lambda inputs: command("fit", inputs.csv, "--controls", "u"),
    "activesindy watch": lambda inputs: command("watch", inputs.csv, "--controls", "u"),
}
"""Each takes the inputs, and gives a function to call or the arguments of a Python process."""


LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(*resource.getrusage(resource.RUSAGE_CHILDREN)[:3])
"""
"""A process inherits the peak memory of the one that starts it, so a small one does that. This needs Linux."""


def in_process(arguments):
    words = [sys.executable, "-c", LAUNCHER, sys.executable, "-X", "importtime", *arguments]
    if (done := subprocess.run(words, capture_output=True, text=True, check=False)).returncode:
        raise RuntimeError(done.stderr[-2000:])
    user, system, kilobytes = map(float, done.stdout.split())
    return {"seconds": user + system, "MB": kilobytes / 1e3, "PyTorch": "torch" in done.stderr.split()}


def measure(feature, inputs):
    if not callable(call := feature(inputs)):
        return in_process(call)
    # Tracing slows a call down, so it is timed apart. The traced one also loads the compiled code.
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    call, began = feature(inputs), time.process_time()
    call()
    return {"seconds": time.process_time() - began, "MB": peak / 1e6}


def main():
    options, rows = read_options(__doc__, only=list(FEATURES)), {}
    quick = ["predict", "import botorch", "activesindy init", "activesindy tell", "activesindy status"]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for size in SIZES[:1] if options.quick else SIZES:
            inputs = Inputs(size, Path(folder))
            if size == 1:
                (campaign := asy.Campaign(SPACE, asy.Library(3))).add(inputs.recording)
                unit = min(pysindy_seconds(campaign.fit) for _ in range(2))
            rows |= {
                (name, size): measure(FEATURES[name], inputs) for name in (quick if options.quick else options.only)
            }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["feature", "size"])
    table.insert(0, "÷ PySINDy", table.seconds / unit)
    table.to_csv(options.out / "features.csv")
    print(table.drop(columns="PyTorch", errors="ignore").unstack(sort=False).round(2).to_string())
    return table


if __name__ == "__main__":
    main()
