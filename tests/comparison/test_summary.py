import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from activesindy.comparison import summarise
from activesindy.plots.comparison import learning_curves

GAINS = np.array([0.5, 0.4, 0.7, 0.3, 1.1, 0.5, 0.6, 0.2, 0.9, 0.5])


@pytest.fixture
def results():
    """Losses that differ a thousandfold between seeds, of which `$clever^$` keeps the share GAINS."""
    rows = [
        {
            "system": "rig",
            "acquisition": name,
            "seed": seed,
            "experiments": count,
            "l2_loss": 2.0**seed * gains[seed] / count,
            "error_bound": bound,
            "exact": bool(gains[seed] < 0.8),
            "seconds": count,
        }
        for name, gains, bound in [("random", np.ones(10), 0.2), ("$clever^$", GAINS, 0.1)]
        for seed in range(10)
        for count in (1, 2, 3)
    ]
    return pd.DataFrame(rows).sample(frac=1, random_state=0)


def test_the_summary_pairs_seeds(results):
    table = summarise(results)
    interval = np.exp(stats.ttest_1samp(np.log(GAINS), 0).confidence_interval())
    assert_allclose(table.loc["$clever^$"], [0.8, stats.gmean(GAINS), *interval, 4, 2])
    assert_allclose(table.loc["random"], [0, 1, 1, 1, 1, 2])
    with pytest.raises(ValueError, match="baseline 'sobol'"):
        summarise(results, "sobol")


def test_curves_are_medians_with_the_textbook_band(results, tmp_path):
    figure = learning_curves(results[results["acquisition"] == "random"], "l2_loss")
    (axes,) = figure.axes
    assert_allclose(axes.lines[0].get_xydata(), [[1, 24], [2, 12], [3, 8]])
    corners = axes.collections[0].get_paths()[0].vertices
    assert set(corners[corners[:, 0] == 1, 1]) == {2, 256}  # The second and ninth of ten.


def test_labels_stay_text_and_diverged_models_can_be_drawn(results, tmp_path):
    results.loc[results["seed"] > 6, "l2_loss"] = np.inf
    figure = learning_curves(results)
    figure.savefig(tmp_path / "curves.png")
    assert {text.get_text() for text in figure.legends[0].get_texts()} == {"random", "$clever^$"}
    assert {line.get_ydata()[0] for line in figure.axes[1].lines} == {0, 0.8}
    with pytest.raises(ValueError, match="l2_loss"):
        learning_curves(results, "loss")
