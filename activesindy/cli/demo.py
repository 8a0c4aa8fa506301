"""`activesindy demo`: discover the Lorenz equations from a noisy simulated rig."""

import argparse
from typing import Any

import activesindy as asy


def register(commands: Any) -> None:
    parser = commands.add_parser("demo", help="discover the Lorenz equations from a noisy simulated rig")
    parser.add_argument("--seed", type=int, default=0, help="for the noise and the campaign (default: 0)")
    parser.add_argument("--budget", type=int, default=8, help="the most experiments to run (default: 8)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    print(
        "A simulated Lorenz rig gives noisy states and no derivatives. The first run compiles for up to half a minute.",
        flush=True,
    )
    system = asy.systems.lorenz(beta=2.667)
    campaign = asy.Campaign(system.space, seed=arguments.seed)
    model = campaign.run(system.oracle(arguments.seed), arguments.budget, callback=_show_round, progress=False)
    print(f"\n{campaign.stop_reason}\n\n{model}\n")
    print(model.summary().to_string(index=False, float_format="{:.3f}".format))
    print("\nThe rig's true equations:", *(f"{state}' = {side}" for state, side in system.equations.items()), sep="\n")


def _show_round(campaign: "asy.Campaign", experiment: "asy.Experiment") -> None:
    start = ", ".join(
        f"{name} = {value:.1f}" for name, value in zip(experiment.state_names, experiment.start, strict=True)
    )
    print(f"\nExperiment {experiment.id} from {start}. {experiment.reason}")
    for line in str(campaign.model).splitlines()[: len(experiment.state_names) + 1]:
        print(f"    {line}", flush=True)
