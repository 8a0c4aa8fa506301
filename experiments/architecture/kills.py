"""Kill a stored campaign at random moments, and check that no acknowledged result is lost or paid for twice.

The processes are forked, so this needs Linux or macOS.
"""

import multiprocessing
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import activesindy as asy
from experiments.options import read_options

SYSTEM = asy.systems.linear_oscillator()
ORACLE = SYSTEM.oracle(seed=0)
FORK = multiprocessing.get_context("fork")
BUDGET = 12


def campaign(path: Path | None = None) -> asy.Campaign:
    """A cheap campaign, so that much of its time goes into writing."""
    return asy.Campaign(SYSTEM.space, asy.Library(degree=1), "sobol", path=path)


def work(path: Path, log: Path) -> None:
    """Run the campaign, and log each call of the oracle and each result that the campaign acknowledges."""
    with log.open("ab", buffering=0) as file:

        def oracle(experiment: asy.Experiment) -> np.ndarray:
            file.write(b"called %d\n" % experiment.id)
            return ORACLE(experiment)

        def acknowledge(_: asy.Campaign, experiment: asy.Experiment) -> None:
            file.write(b"acknowledged %d\n" % experiment.id)

        campaign(path).run(oracle, BUDGET, until=None, callback=acknowledge, progress=False)


def audit(path: Path, log: Path) -> dict[str, int]:
    """Compare the file with the log. Opening it fails if it is not sound."""
    stored = {entry.id: entry for entry in campaign(path).entries if entry.status == "done"}
    intact = {id for id, entry in stored.items() if np.array_equal(entry.readings, ORACLE(entry.experiment))}
    acknowledged, doubled = set(), 0
    for what, id in map(str.split, log.read_text().splitlines()):
        doubled += int(id) in acknowledged
        if what == "acknowledged":
            acknowledged.add(int(id))
    return {
        "done": len(stored),
        "acknowledged": len(acknowledged),
        "lost": len(acknowledged - intact),
        "doubled": doubled,
    }


def written_since(journal: Path, moment: float) -> bool:
    """Whether a commit is under way. One that was cut off earlier may have left its journal behind."""
    try:
        return journal.stat().st_mtime > moment
    except FileNotFoundError:
        return False


def under_fire(folder: Path, kills: int, window: float, rng: np.random.Generator, reference: asy.Campaign) -> dict:
    """Restart one campaign until it ends, killing it up to `kills` times. Every other kill waits for a commit."""
    path, log, journal = folder / "campaign.db", folder / "log", folder / "campaign.db-journal"
    log.touch()
    tally = Counter(kills=0, in_a_commit=0)
    while True:
        process, began = FORK.Process(target=work, args=(path, log)), time.time()
        process.start()
        if tally["kills"] < kills:
            process.join(rng.uniform(0, window))
            while tally["kills"] % 2 and process.is_alive() and not written_since(journal, began):
                time.sleep(1e-5)
            process.kill()
        process.join()
        if process.exitcode >= 0:
            break
        tally.update(kills=1, in_a_commit=written_since(journal, began))
        if audit(path, log)["lost"]:  # Going on would run the experiment again, and hide the loss.
            break
    same = campaign(path).history.equals(reference.history)
    return {**tally, **audit(path, log), "crashed": int(process.exitcode > 0), "as_if_uninterrupted": int(same)}


def shared(folder: Path) -> dict:
    """Let four processes create and run one campaign at once."""
    path, log = folder / "campaign.db", folder / "log"
    processes = [FORK.Process(target=work, args=(path, log)) for _ in range(4)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    calls = [line for line in log.read_text().splitlines() if line.startswith("called")]
    found = audit(path, log)
    crashed = sum(process.exitcode != 0 for process in processes)
    return {**found, "doubled": found["doubled"] + len(calls) - len(set(calls)), "crashed": crashed}


def main() -> pd.DataFrame:
    options = read_options(__doc__)
    kills, sharings = (3, 1) if options.quick else (100, 5)

    reference = campaign()
    reference.run(ORACLE, BUDGET, until=None, progress=False)  # The children inherit what this loads and compiles.
    with TemporaryDirectory() as folder:
        began = time.perf_counter()
        work(Path(folder, "campaign.db"), Path(folder, "log"))
    window, rng, rows = (time.perf_counter() - began) / 4, np.random.default_rng(0), []
    while (left := kills - sum(row["kills"] for row in rows)) > 0:
        with TemporaryDirectory() as folder:
            rows.append({"test": "killed", **under_fire(Path(folder), left, window, rng, reference)})
    for _ in range(sharings):
        with TemporaryDirectory() as folder:
            rows.append({"test": "shared by four", **shared(Path(folder))})

    table = pd.DataFrame(rows).assign(campaigns=1)
    table.to_csv(options.out / "kills.csv", index=False)
    print(table.groupby("test").sum(min_count=1).T.to_string(float_format="{:.0f}".format, na_rep=""))
    if table[["lost", "doubled", "crashed"]].any(axis=None):
        raise SystemExit("A result was lost or doubled, or a process crashed.")
    return table


if __name__ == "__main__":
    main()
