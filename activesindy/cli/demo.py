"""`activesindy demo`: discover the Lorenz equations, or an enzyme's rate law, from a noisy simulated rig."""

import argparse
from typing import Any

import activesindy as asy
from activesindy.cli import sheets

RIGS = {"lorenz": "Lorenz rig", "enzyme": "enzyme assay with an unknown rate law"}


def register(commands: Any) -> None:
    parser = commands.add_parser("demo", help="Discover the equations of a noisy simulated rig.")
    parser.add_argument("rig", nargs="?", choices=RIGS, default="lorenz", help="which one (default: lorenz)")
    parser.add_argument("--seed", type=int, default=0, help="the random seed (default: 0)")
    parser.add_argument("--budget", type=int, default=8, help="the most experiments to run (default: 8)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    print(f"A simulated {RIGS[arguments.rig]} gives noisy measurements of its states, and no derivatives.")
    print("The first run compiles the solvers, which takes about half a minute.", flush=True)
    system = asy.systems.lorenz(beta=2.667) if arguments.rig == "lorenz" else asy.systems.enzyme()
    campaign = asy.Campaign(system.space, seed=arguments.seed)
    model = campaign.run(system.oracle(arguments.seed), arguments.budget, callback=_show_round, progress=False)
    print(f"\n{campaign.stop_reason}\n\n{model}\n")
    print(model.summary().to_string(index=False, float_format="{:.3f}".format))
    print("\nThe rig's true equations:", *(f"{state}' = {side}" for state, side in system.equations.items()), sep="\n")


def _show_round(campaign: "asy.Campaign", experiment: "asy.Experiment") -> None:
    start = sheets.settings(experiment.state_names, experiment.start, ".1f")
    print(f"\nExperiment {experiment.id} from {start}. {experiment.reason}")
    lines = str(campaign.model).splitlines()
    for line in lines[: lines.index(f"Verdict: {campaign.model.verdict}") + 1]:
        print(f"    {line}", flush=True)
