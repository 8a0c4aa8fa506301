"""How many experiments does it take to tell the true growth law from two rivals?"""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd

import activesindy as asy

LAWS = {"Monod": "S/(K + S)", "Contois": "S/(K*X + S)", "Tessier": "(1 - exp(-S/K))"}
RANGES = {"mu": (0.05, 5), "K": (0.1, 20), "Y": (0.05, 2)}
RIVALS = {
    name: asy.Mechanism({"S": f"D*(10 - S) - mu*X*{law}/Y", "X": f"mu*X*{law} - D*X"}, RANGES)
    for name, law in LAWS.items()
}
SPACE = replace(asy.systems.bioreactor().space, samples=13)
SURE = 0.95


def campaign(acquisition, seed, budget):
    """Run until the true law is sure. The laws take turns at being true."""
    truth = list(LAWS)[seed % len(LAWS)]
    rig = asy.Simulator(RIVALS[truth], constants={"mu": 0.6, "K": 2.0, "Y": 0.5}, noise=0.05, seed=seed)
    running = asy.Campaign(SPACE, RIVALS, acquisition, seed)
    for _ in range(budget):
        experiment = running.ask()
        running.tell(experiment, rig(experiment))
        if (probabilities := running.model.probabilities)[truth] >= SURE:
            break
    reached = probabilities[truth] >= SURE
    return {"truth": truth, "experiments": len(running.history), "reached": reached}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seeds", type=int, default=21)
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    acquisitions, seeds, budget = (["eig"], 1, 1) if options.quick else (["eig", "fim", "random"], options.seeds, 8)

    rows = []
    for seed in range(seeds):
        rows += [{"seed": seed, "acquisition": name} | campaign(name, seed, budget) for name in acquisitions]
        (results := pd.DataFrame(rows)).to_csv(options.out / "rival_laws.csv", index=False)
    print(f"Experiments until the true law has a probability of {SURE}, or {budget} if it never has:")
    print(results.groupby("acquisition").agg({"experiments": ["mean", "sem"], "reached": "sum"}).round(2))


if __name__ == "__main__":
    main()
