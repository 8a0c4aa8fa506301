import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import activesindy as asy
from activesindy import information
from activesindy.plots.information import bootstrap_spectra, information_along, start_maps

LIBRARY = asy.Library(degree=1)
STATES = np.random.default_rng(0).normal(size=(40, 2))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize("run", [STATES, pd.DataFrame(STATES, columns=["$a^^$", "b"]).assign(t=np.arange(40) + 7.0)])
def test_a_run_and_its_scores_share_a_clock(run):
    scores = information.information_along(run, LIBRARY, window=5)
    figure = information_along(run, scores)
    figure.draw_without_rendering()
    above, below = figure.axes
    np.testing.assert_allclose([line.get_ydata() for line in above.lines], STATES.T)
    np.testing.assert_allclose(below.lines[0].get_xydata().T, [above.lines[0].get_xdata()[2:-2], scores])


def test_maps_put_x_across_and_leave_diverged_runs_blank():
    starts = information.start_grid({"x": [-2, -1, 5], "y": [1, 2]})
    table = information.map_starts({"x": "x**2", "y": "-y"}, starts, np.linspace(0, 1, 9), LIBRARY, metric="trace")
    whole = pyplot.figure()
    assert start_maps(table, "x", "y", ["information"], figure=whole.subfigures(2)[0]) is whole
    cells = whole.axes[0].collections[0].get_array()
    np.testing.assert_allclose(cells.filled(np.nan), table.information.to_numpy().reshape(3, 2).T)
    assert cells.mask[:, 2].all()
    with pytest.raises(ValueError, match="Select one value"):
        start_maps(pd.concat([table, table]), "x", "y")
    with pytest.raises(ValueError, match="no column 'z'"):
        start_maps(table, "x", "z")


def test_bootstrap_spectra_draw_each_resample_and_their_mean():
    fims = information.bootstrap(STATES, LIBRARY, resamples=4).fims
    drawn = [line.get_ydata() for line in bootstrap_spectra(fims).axes[0].lines]
    np.testing.assert_allclose(drawn, np.linalg.eigvalsh([*fims, fims.mean(axis=0)])[:, ::-1])
