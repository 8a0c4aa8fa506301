import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy

from activesindy import Library, Mechanism, Model, fit
from activesindy.data.findings import Code
from activesindy.inference.posterior import Posterior


def known(equations, inputs=()):
    structure = Library(1, fix=equations).structure(list(equations), inputs)
    posterior = Posterior(
        structure, structure.fixed[None], np.ones(1), 1e-4 * np.eye(np.count_nonzero(structure.fixed))
    )
    return Model((posterior,), (), {structure.states[0]: (-1.0, 1.0)}, {}).with_findings()


PENDULUM = {"S": {"S_t": 1}, "S_t": {"sin(S)": -2.5, "`fan %`": 0.5, "1": 0.25}}


def test_it_prints_and_tabulates_its_equations():
    model = known({"x": {"x": -2, "u": 3}}, ["u"])
    assert str(model).startswith("x' = -2*x + 3*u\nVerdict: settled")
    assert model.equations == {"x": sympy.sympify("-2.0*x + 3.0*u")}
    row = model.summary().iloc[0]
    assert (row.state, row.term, row.inclusion) == ("x", "x", 1)
    assert (row.low, row.high) == pytest.approx((-2.0196, -1.9804))
    assert model.rivals().x.tolist() == ["-2*x + 3*u"]


def test_every_export_computes_the_same_slopes():
    model, rng = known(PENDULUM, ["fan %"]), np.random.default_rng(0)
    states, inputs = rng.normal(size=(7, 2)), rng.normal(size=(7, 1))
    expected = np.c_[states[:, 1], -2.5 * np.sin(states[:, 0]) + 0.5 * inputs[:, 0] + 0.25]
    np.testing.assert_allclose(model.to_numpy()(states, inputs), expected)
    np.testing.assert_allclose(np.asarray(model.to_pysindy().predict(states, u=inputs)), expected)
    assert "sin(S)" in model.to_pysindy().equations()[1]
    assert r"\text{fan \%}" in model.to_latex()


def test_the_numpy_function_goes_by_labels_and_checks_shapes():
    function = known({"x": {"y": 1}, "y": {"x": -4}}).to_numpy()
    assert function(pd.DataFrame({"y": [1.0], "x": [2.0]})).tolist() == [[1, -8]]
    with pytest.raises(ValueError, match="widths"):
        function([1.0, 2.0, 3.0])


@pytest.mark.slow
def test_a_long_way_between_samples_is_no_divergence():
    states = known({"x": {"y": 1}, "y": {"x": -1, "u": 1}}, ["u"]).simulate([2, 0], [0, 2000 * np.pi], controls=1.0)
    np.testing.assert_allclose(states[1], [2, 0], atol=1e-4)


def test_pysindy_simulates_the_export():
    times = np.linspace(0, 1, 5)
    states = known({"x": {"x": -2}}).to_pysindy().simulate([1.0], times)
    np.testing.assert_allclose(states[:, 0], np.exp(-2 * times), rtol=1e-5)


def test_a_saved_model_loads_whole(tmp_path):
    model = known(PENDULUM, ["fan %"])
    model.save(tmp_path / "model.json")
    loaded = Model.load(tmp_path / "model.json")
    assert (str(loaded), loaded.equations) == (str(model), model.equations)
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())


def test_a_file_of_the_first_format_still_opens():
    model = Model.load(Path(__file__).with_name("model-format-1.json"))
    assert (model.verdict, model.summary().term.tolist()) == ("settled", ["y", "x", "y", "x**2*y"])
    np.testing.assert_allclose(model.to_numpy()([2.0, 1.0]), [1, -4.4], rtol=0.02)


def test_the_bare_notes_of_the_first_format_become_findings_that_keep_its_verdict():
    stored = json.loads(Path(__file__).with_name("model-format-1.json").read_text())
    model = Model.from_json(stored | {"verdict": "inadequate", "notes": ["A cause.", "An aside."]})
    assert [(each.code, each.severity) for each in model.findings] == [(Code.NOTE, "misfit"), (Code.NOTE, "remark")]
    assert (model.verdict, model.notes) == ("inadequate", ("A cause.", "An aside."))


@pytest.mark.parametrize(("text", "message"), [("{", "not a model"), (json.dumps({"format": 4}), "Upgrade")])
def test_a_damaged_or_newer_file_is_refused(tmp_path, text, message):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        Model.load(tmp_path / "model.json")


def test_simulate_holds_each_input_and_misses_no_pulse():
    times, pulse = np.array([0, 5, 5.01, 10]), [0, 100, 0, 0]
    model = known({"x": {"u": 1}}, ["u"])
    np.testing.assert_allclose(model.simulate({"x": 0}, 1e6 + times, pulse)[:, 0], [0, 0, 1, 1], atol=1e-6)
    np.testing.assert_allclose(model.simulate([0], times, np.cos)[:, 0], np.sin(times), atol=1e-6)


def test_simulate_copes_with_stiffness_and_stops_at_a_blow_up():
    assert known({"x": {"x": -1e8, "1": 1e8}}).simulate([0], [0, 10])[1, 0] == pytest.approx(1)
    with pytest.warns(RuntimeWarning, match="diverges after t = 0.8"):
        states = known({"x": {"x**2": 1}}).simulate([1], [0, 0.4, 0.8, 1.2, 2])
    np.testing.assert_allclose(states[:, 0], [1, 1 / 0.6, 5, np.nan, np.nan], rtol=1e-6)


def test_a_map_is_iterated():
    assert replace(known({"x": {"x": 2}}), kind="map").simulate([1], range(4))[:, 0].tolist() == [1, 2, 4, 8]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(([1, 2], [0, 1], [0, 0]), "start"), (([1], [1, 0], [0, 0]), "increase"), (([1], [0, 1]), "needs controls")],
)
def test_simulate_names_a_bad_argument(arguments, message):
    with pytest.raises(ValueError, match=message):
        known({"x": {"u": 1}}, ["u"]).simulate(*arguments)


def test_a_known_number_in_an_output_prints_to_four_digits():
    times = np.linspace(0, 4, 20)
    decay = Mechanism({"B": "-k*B"}, {"k": (0.1, 5), "V": 45.0}, outputs={"C": "B/V"}, starts={"B": 90.0})
    assert "C = 0.02222*B\n" in str(fit(pd.DataFrame({"t": times, "C": 2 * np.exp(-times)}), library=decay))
