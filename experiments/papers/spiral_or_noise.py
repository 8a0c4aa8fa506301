"""Is a noisy start more informative than a spiral? Figure 9 and equations 61 and 62 of Bao and Kutz.

The paper's masked noise is taken to be Gaussian bumps of standard deviation 0.5, within about 5 of the spiral's centre,
which evolve with the field. Its 50% and 30% of the measurements are taken to be the first 50 and 30 snapshots.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import activesindy as asy
from activesindy import information, systems
from activesindy.plots.fields import snapshots
from experiments.options import read_options

DISORDER = 0.5
TERMS = ["u", "v", "u**3", "u**2*v", "u*v**2", "v**3", "Laplacian"]
TRUE = np.array([1, 0, -1, 1, -1, 1, 0.1])


def plain(system, fields, times):
    """The paper's kind of fit of u_t, on its seven terms: least squares on finite differences, without a weak form."""
    u, v, step = fields["u"], fields["v"], np.diff(system.grid["x"][:2])[0]
    laplacian = (sum(np.roll(u, shift, axis) for shift in (1, -1) for axis in (1, 2)) - 4 * u) / step**2
    rows = np.stack([u, v, u**3, u * u * v, u * v * v, v**3, laplacian], axis=-1).reshape(-1, len(TERMS))
    found = np.linalg.lstsq(rows, np.gradient(u, times, axis=0, edge_order=2).ravel())[0]
    fim = rows.T @ rows / len(rows)
    return {
        "plain: u": found[0],
        "plain: v": found[1],
        "plain: L1 loss": np.abs(found - TRUE).sum(),
        "largest eigenvalue": information.largest_eigenvalue(fim),
        "skewness": information.skewness(fim),
        "log det": information.log_determinant(fim),
    }


def main():
    options = read_options(__doc__)
    points, seeds, noises = (48, 1, [0.01]) if options.quick else (64, 5, [0, 0.01, 0.1])

    rows = []
    for seed in range(seeds):
        for start, disorder, counts in (("spiral", 0, [30] if options.quick else [50, 30]), ("noisy", DISORDER, [30])):
            system = systems.reaction_diffusion(points, disorder=disorder, seed=seed)
            exact = system.solve(times=system.times[: max(counts)])
            for noise, count in ((noise, count) for noise in noises for count in counts):
                fields = {name: field[:count] for name, field in systems.with_noise(exact, noise, seed).items()}
                times = system.times[:count]
                model = asy.fit_field(fields, times, system.grid, periodic=True, library=system.library)
                error = systems.largest_error(model, system.equations)
                case = {"noise": noise, "start": start, "snapshots": count, "seed": seed}
                rows.append(case | {"fit_field: error": error} | plain(system, fields, times))

    table = pd.DataFrame(rows)
    table.to_csv(options.out / "spiral_or_noise.csv", index=False)
    groups = table.drop(columns="seed").groupby(["noise", "start", "snapshots"])
    exact_terms = groups["fit_field: error"].agg(lambda errors: np.isfinite(errors).sum())
    print(f"Medians over {seeds} seeds:", groups.median().assign(exact=exact_terms).round(4).to_string(), sep="\n")
    figure = snapshots({"u": exact["u"][:30]}, system.times[:30], system.grid)
    figure.savefig(options.out / "spiral_or_noise.png", dpi=80)
    plt.close(figure)
    return table


if __name__ == "__main__":
    main()
