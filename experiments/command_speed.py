"""How long do the laboratory's commands take, against merely importing BoTorch? Each runs in a fresh process."""

import os
import shutil
import subprocess
import sys

import pandas as pd
from options import read_options

import activesindy as asy
from activesindy.cli import description

PREDATION = {"x": "x - 0.5*x*y + u", "y": "0.3*x*y - 0.8*y"}
BASELINE = "import botorch"
COMMANDS = {
    BASELINE: ["-c", BASELINE],
    "init": ["-m", "activesindy", "init", "new.toml"],
    "tell": ["-m", "activesindy", "tell", "rig.toml", "3", "readings.csv"],
    "status": ["-m", "activesindy", "status", "rig.toml"],
}


def prepare(folder):
    """The campaign that `init` suggests, with three results and the readings of a fourth that is still pending."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name in ("new.toml", "rig.toml"):
        (folder / name).write_text(description.EXAMPLE)
    campaign, rig = description.create(folder / "rig.toml"), asy.Simulator(PREDATION, controls=["u"], noise=0.03)
    campaign.run(rig, 3, until=None, progress=False)
    experiment = campaign.ask()
    table = pd.DataFrame(rig(experiment), columns=list(PREDATION)).assign(t=experiment.times)
    table.to_csv(folder / "readings.csv", index=False)


def measure(arguments, folder):
    """The CPU time of a Python process, which Windows does not report, and whether it loaded PyTorch."""
    before, command = os.times(), [sys.executable, "-X", "importtime", *arguments]
    imports = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stderr.split()
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return {"seconds": seconds, "loads PyTorch": "torch" in imports}


def main():
    options = read_options(__doc__, repeats=5)
    folder, rows = options.out / "command_speed", {}
    for turn in range(1 if options.quick else options.repeats):  # The commands take turns, so load affects all alike.
        prepare(folder)
        rows |= {(name, turn): measure(arguments, folder) for name, arguments in COMMANDS.items()}
    turns = pd.DataFrame.from_dict(rows, orient="index")
    table = (
        turns.assign(ratio=turns.seconds.div(turns.seconds[BASELINE], level=1)).groupby(level=0, sort=False).median()
    )
    table.to_csv(options.out / "command_speed.csv")
    print("Medians over the turns, in CPU seconds:", table.round(2), sep="\n")
    return table


if __name__ == "__main__":
    main()
