"""Where does a crawling worm change its gait? Each posture series is followed as a linear map.

The data of Costa, Ahamed and Stephens have no licence, so pass your own copy of worm_tseries.h5 as --data. Without it
the script writes and reads made-up series of the same shape, whose wave reverses halfway.
"""

import argparse
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

import activesindy as asy

MODES, RATE = ["a1", "a2", "a3", "a4"], 10


def make_up(path, worms):
    rng = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        for worm in range(worms):
            phase = np.cumsum(np.repeat([0.3, -0.45], 100) + 0.02 * rng.standard_normal(200))
            wave = np.column_stack([np.cos(phase), np.sin(phase)])
            file[f"{worm}/tseries"] = 5 * wave @ np.linalg.qr(rng.standard_normal((4, 2))).Q.T + rng.normal(
                0, 0.1, (200, 4)
            )


def read(path):
    """Every table in the file that has four modes, by its name there."""
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        tables = {name: file[name][()] for name in names if getattr(file[name], "ndim", 0) == 2}
    series = {name: table if table.shape[1] == 4 else table.T for name, table in tables.items() if 4 in table.shape}
    if not series:
        raise SystemExit(f"{path} holds no table with four columns or four rows.")
    return series


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    if not options.data:
        print("These series are made up, and reverse at 10 s. Pass --data for real ones.")
        make_up(options.out / "made_up_worms.h5", 1 if options.quick else 12)

    results = []
    for name, postures in read(options.data or options.out / "made_up_worms.h5").items():
        monitor = asy.OnlineSINDy(MODES, asy.Library(degree=1), kind="map", false_alarms=1e-3)
        changes = monitor.update(np.arange(len(postures)) / RATE, postures)
        results += [{"series": name, "changed at": change.time, "noticed at": change.detected} for change in changes]
        print(f"{name}: changes at {[change.time for change in changes]} s")
    pd.DataFrame(results).to_csv(options.out / "stream_worms.csv", index=False)


if __name__ == "__main__":
    main()
