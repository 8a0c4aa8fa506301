import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

import activesindy as asy
from activesindy import Library
from activesindy.data.findings import Code
from activesindy.inference.fields.observations import discover_fields
from activesindy.likelihood.fields.integrals import Integrals
from activesindy.likelihood.fields.weak import WeakForm
from activesindy.systems import FieldSystem, largest_error, with_noise

KS = replace(asy.systems.kuramoto_sivashinsky(), times=0.4 * np.arange(150))
RING = np.linspace(0, 2 * np.pi, 64, endpoint=False)
TIMES = np.linspace(0, 2, 40)
HEAT = sum(np.exp(-0.1 * k * k * TIMES[:, None]) * np.sin(k * RING + k) for k in (1, 2, 3, 5))


@pytest.fixture(scope="module")
def chaos():
    return KS.solve()


def fit(fields, times=KS.times, grid=KS.grid, periodic=True, library=KS.library):
    return asy.fit_field(fields, times, grid, periodic=periodic, library=library)


def found(model, code):
    matches = [finding for finding in model.findings if finding.code == code]
    assert matches, model
    return matches[0]


def assert_found(model, equations, within):
    assert largest_error(model, equations) < within, model
    assert model.verdict == "settled", model


@pytest.mark.parametrize(("noise", "within"), [(0, 0.001), (0.1, 0.02), (0.4, 0.05)])
def test_kuramoto_sivashinsky(chaos, noise, within):
    model = fit(with_noise(chaos, noise))
    assert_found(model, KS.equations, within)
    assert model.noise["u"] == pytest.approx(noise * chaos["u"].std(), rel=0.05, abs=1e-4)


def test_intervals_match_the_scatter_between_seeds(chaos):
    models = [
        fit(with_noise({"u": chaos["u"][100:, ::2]}, 0.2, seed), KS.times[100:], {"x": KS.grid["x"][::2]})
        for seed in range(20)
    ]
    scores = [(m.coefficients.ravel()[m.posterior.support] + 1) / m.posterior.errors for m in models]
    assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.4


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_missing_term_is_inadequate(chaos, noise):
    model = fit(with_noise(chaos, noise), library=Library(2, derivatives=3))
    assert model.verdict == "inadequate"
    assert found(model, "missing_terms").subjects == ("u_xxxx in the equation for u",)


def diffusion_with(term, noise, seed, library):
    start = {"u": np.sin(RING) + 0.7 * np.cos(2 * RING + 1) + 0.5 * np.sin(3 * RING + 2) + 0.3 * np.cos(5 * RING)}
    system = FieldSystem("rod", {"u": f"0.1*u_xx + {term}"}, {"x": RING}, np.linspace(0, 3, 60), start)
    return fit(with_noise(system.solve(), noise, seed), system.times, system.grid, library=library)


def test_a_missing_function_of_the_field_is_named():
    model = diffusion_with("1.5*sin(u)", 0.02, 0, Library(1, derivatives=2))
    assert model.verdict == "inadequate"
    assert found(model, "missing_terms").subjects == ("sin(u) in the equation for u",)


def test_a_saturating_sink_is_not_taken_for_a_polynomial():
    start = {"u": 2.2 + 0.6 * np.sin(RING) + 0.4 * np.cos(2 * RING + 1) + 0.3 * np.sin(3 * RING + 2)}
    system = FieldSystem("rod", {"u": "0.1*u_xx - u/(0.5 + u)"}, {"x": RING}, np.linspace(0, 3, 60), start)
    model = fit(with_noise(system.solve(), 0.01, 0), system.times, system.grid)
    assert model.verdict != "settled"
    assert re.search(r"u/\(u \+ 0\.[45]\d?\) in the equation for u", str(model)), model


@pytest.mark.parametrize("seed", [2, 4, 9])
def test_advection_too_weak_to_leave_a_misfit_is_still_noticed(seed):
    model = diffusion_with("-0.05*u*u_x", 0.2, seed, Library(1, derivatives=2))
    assert model.verdict == "undecided"
    assert found(model, "better_term").subjects == ("u*u_x in the equation for u",)


def test_without_the_snapshots_a_misfit_names_no_term(chaos):
    form = WeakForm.of(["u"], KS.grid, True, Library(2, derivatives=3))
    model = discover_fields(Integrals(form, Integrals.of(form, KS.times, [chaos["u"]]).runs)).model
    assert [finding.code for finding in model.findings if finding.severity == "misfit"] == [
        "unexplained",
        "missing_state",
    ]


@pytest.mark.parametrize(
    "kept", [np.flatnonzero(np.arange(150) % 12 < 3), np.flatnonzero(np.arange(150) % 8 < 2), np.r_[0:60:4, 60:90]]
)
def test_bursts_and_uneven_times(chaos, kept):
    assert_found(fit({"u": with_noise(chaos, 0.01)["u"][kept]}, KS.times[kept]), KS.equations, 0.03)


@pytest.mark.parametrize("periodic", [False, True])
def test_part_of_the_ring_needs_no_boundary_conditions(chaos, periodic, codes):
    model = fit({"u": with_noise(chaos, 0.05)["u"][:, 40:170]}, grid={"x": KS.grid["x"][40:170]}, periodic=periodic)
    assert_found(model, KS.equations, 0.02)
    assert (Code.GRID in codes(model)) == periodic


@pytest.mark.parametrize(
    ("library", "noise"), [(Library(0, ["u_xx"]), 0.1), (Library(0, ["u_xx"]), 0.25), (Library(2, derivatives=2), 0.1)]
)
def test_noise_in_a_high_derivative_does_not_hide_it(library, noise):
    """A rod with one cold end and one insulated. Most of its modes soon hold nothing but noise."""
    x, times, k = np.linspace(0, 2, 70), np.linspace(0.05, 6, 90), (np.arange(200) + 0.5) * np.pi / 2
    rod = {"u": np.exp(-0.5 * k**2 * times[:, None]) / k @ np.sin(k[:, None] * x)}
    models = [fit(with_noise(rod, noise, seed), times, {"x": x}, False, library) for seed in range(10)]
    wrong = [model for model in models if largest_error(model, {"u": "0.5*u_xx"}) > 0.1]
    assert len(wrong) <= 1, wrong
    assert all(model.verdict == "undecided" for model in wrong)
    assert all(model.verdict != "inadequate" for model in models)


def test_heavy_noise_is_no_misfit(chaos):
    for seed in range(4):
        part = with_noise({"u": chaos["u"][:100, 40:170]}, 0.3, seed)
        assert_found(fit(part, KS.times[:100], {"x": KS.grid["x"][40:170]}, False), KS.equations, 0.1)


def test_a_repeated_end_point_is_noticed():
    closed = {"x": np.linspace(0, 2 * np.pi, 65)}
    assert_found(fit({"u": np.c_[HEAT, HEAT[:, :1]]}, TIMES, closed), {"u": "0.1*u_xx"}, 1e-3)


def test_units_and_offsets_do_not_matter(chaos):
    u = with_noise(chaos, 0.05)["u"]
    rescaled = fit({"u": 1e6 * u}, 1e3 + 1e-5 * KS.times, {"x": 1e-3 * KS.grid["x"]})
    assert_found(rescaled, {"u": "-0.1*u_xx - 1e-7*u_xxxx - 1e-4*u*u_x"}, 0.01)
    assert_found(fit({"u": 100 + u}), {"u": "100*u_x - u_xx - u_xxxx - u*u_x"}, 0.01)


def test_noise_that_is_correlated_in_space(chaos):
    noise = gaussian_filter1d(np.random.default_rng(0).standard_normal(chaos["u"].shape), 1, mode="wrap")
    assert_found(fit({"u": chaos["u"] + 0.1 * noise}), KS.equations, 0.02)


def test_a_start_that_smooths_out_between_two_snapshots():
    system = replace(asy.systems.kuramoto_sivashinsky(512), times=KS.times)
    fields = system.record({"u": np.random.default_rng(0).normal(0, 0.1, 512)})
    assert_found(fit(fields, grid=system.grid), KS.equations, 0.01)


def test_patches_of_outliers_are_never_settled_on(chaos):
    u = with_noise(chaos, 0.01)["u"]
    u.reshape(-1, 4)[np.random.default_rng(0).choice(u.size // 4, 20)] += 10
    assert fit({"u": u}).verdict == "inadequate"


def test_a_lone_soliton_is_not_settled():
    x, times = np.linspace(-30, 30, 256, endpoint=False), np.linspace(0, 10, 60)
    model = fit(with_noise({"u": 0.5 / np.cosh(0.5 * (x - times[:, None])) ** 2}, 0.01), times, {"x": x})
    assert model.verdict == "undecided"
    assert found(model, "stand_ins").subjects == ("u_x", "u_xxx", "u*u_x")


@pytest.mark.parametrize("u", [0 * HEAT, 1 + 0 * HEAT, np.random.default_rng(0).normal(size=HEAT.shape)])
def test_data_without_dynamics_are_undecided(u):
    assert fit({"u": u}, TIMES, {"x": RING}).verdict == "undecided"


def test_a_complex_field_is_fitted_as_its_parts():
    equations = {
        "w_re": "-0.5*w_im_xx - (w_re**2 + w_im**2)*w_im",
        "w_im": "0.5*w_re_xx + (w_re**2 + w_im**2)*w_re",
    }
    grid, times = {"x": RING}, np.linspace(0, 3, 80)
    parts = FieldSystem("NLS", equations, grid, times, {"w": 1 + 0.5 * np.cos(RING) + 0.3j * np.sin(2 * RING)}).record()
    model = fit({"w": parts["w_re"] + 1j * parts["w_im"]}, times, grid, library=Library(3, derivatives=2))
    assert_found(model, equations, 0.02)


@pytest.mark.parametrize("periodic", [True, ["y"]])
def test_advection_of_two_fields_in_a_plane(periodic):
    equations = {name: f"0.2*({name}_xx + {name}_yy) - u*{name}_x - v*{name}_y" for name in "uv"}
    x, y = RING[:, None], RING[::2]
    start = {"u": np.sin(x) * np.cos(2 * y + 1) + 0.5 * np.cos(y), "v": 0.5 * np.cos(2 * x + y) + np.sin(x - y + 1)}
    burgers = FieldSystem("Burgers", equations, {"x": RING, "y": y}, TIMES / 2, start)
    assert_found(fit(burgers.record(), TIMES / 2, burgers.grid, periodic, Library(2, derivatives=2)), equations, 0.02)


def test_memory_stays_near_the_size_of_the_data():
    system = replace(asy.systems.reaction_diffusion(), times=0.1 * np.arange(96))
    fields = system.record(noise=0.05)
    asy.fit_field(fields, system.times, system.grid, periodic=True)  # Loading compiled code is not counted.
    tracemalloc.start()
    model = asy.fit_field(fields, system.times, system.grid, periodic=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_found(model, system.equations, 0.05)
    assert peak < fields["u"].nbytes * len(model.basis.terms) / 2  # Half of what the library matrix would take.


@pytest.mark.parametrize("noise", [0.1, 0.3])
def test_the_bias_of_noise_does_not_pass_for_a_better_term(noise):
    system = asy.systems.reaction_diffusion()
    model = fit(with_noise(system.solve(), noise, 1), system.times, system.grid, library=system.library)
    assert model.verdict == "settled", model


def test_runs_add_up():
    runs = [
        {"u": np.exp(-0.1 * k * k * TIMES[:count, None]) * np.sin(k * RING)} for k, count in ((1, 40), (2, 30), (4, 20))
    ]
    library = Library(1, derivatives=2)
    assert fit(runs[0], TIMES, {"x": RING}, library=library).verdict == "undecided"
    assert_found(fit(runs, [TIMES, TIMES[:30], TIMES[:20]], {"x": RING}, library=library), {"u": "0.1*u_xx"}, 1e-3)


def test_constants_must_be_known_in_campaigns_and_streams_too():
    unknown, known = (Library(0, ["u_xx", "sin(k*u)"], constants={"k": value}) for value in ((0.1, 9), 0.5))
    space = asy.FieldSpace({"a": (0, 1)}, duration=2, samples=12, grid={"x": RING}, patterns={"a": {"u": np.sin(RING)}})
    with pytest.raises(ValueError, match="Give k a value"):
        asy.Campaign(space, library=unknown)
    with pytest.raises(ValueError, match="Give k a value"):
        asy.OnlineSINDy(["u"], library=unknown, grid={"x": RING})
    assert_found(fit({"u": HEAT}, TIMES, {"x": RING}, library=known), {"u": "0.1*u_xx"}, 1e-3)


def test_knowledge_and_extra_terms_are_used():
    equations = {"u": "v", "v": "u_xx - sin(u)"}
    start = {"u": 2 * np.sin(RING) + np.cos(2 * RING), "v": np.sin(3 * RING + 1)}
    fields = FieldSystem("sine-Gordon", equations, {"x": RING}, 2 * TIMES, start).record()
    known = {"equations": {"u": []}, "fix": {"u": {"v": 1}}, "require": {"v": ["u_xx"]}, "forbid": {"v": ["u"]}}
    model = fit(fields, 2 * TIMES, {"x": RING}, library=Library(1, ["sin(u)"], 2, **known))
    assert_found(model, equations, 0.02)
    assert model.summary().set_index(["state", "term"]).coefficient["u", "v"] == 1
    assert str(asy.Model.from_json(model.to_json())) == str(model)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"fields": HEAT}, TypeError, "dict from names"),
        ({"fields": {"u": HEAT.T}}, ValueError, "time first"),
        ({"fields": {"u": np.where(HEAT > 1, np.nan, HEAT)}}, ValueError, "missing"),
        ({"fields": {"u": np.ma.masked_greater(HEAT, 1)}}, ValueError, "missing"),
        ({"fields": {"u": HEAT, "u_x": HEAT}}, ValueError, "Rename"),
        ({"fields": [{"u": HEAT}, {"v": HEAT}]}, ValueError, "same fields"),
        ({"fields": {"u": HEAT[:1]}, "times": TIMES[:1]}, ValueError, "two snapshots"),
        ({"times": TIMES[::-1]}, ValueError, "increasing"),
        ({"grid": {"x": RING**2}}, ValueError, "periodic=False"),
        ({"grid": RING}, TypeError, "grid must be a dict"),
        ({"grid": dict.fromkeys("xyz", RING)}, ValueError, "one or two axes"),
        ({"periodic": ["y"]}, ValueError, "some of the axes"),
        ({"library": Library(extra=["u_x**2"])}, ValueError, "no weak form"),
        ({"library": Library(extra=["log(u)"])}, ValueError, r"log\(u\) is not finite"),
        ({"library": Library(extra=["u/(K + u)"], constants={"K": (1, 9)})}, ValueError, "constants. Give K a value"),
        ({"library": asy.Mechanism({"u": "-k*u"}, constants={"k": (1, 9)})}, TypeError, "must be a Library"),
        ({"library": Library(derivatives=9)}, ValueError, "6 at most"),
        ({"library": Library(degree=10**6)}, ValueError, "Lower its degree"),
    ],
)
def test_bad_input_is_refused(changes, error, message):
    with pytest.raises(error, match=message):
        fit(**{"fields": {"u": HEAT}, "times": TIMES, "grid": {"x": RING}} | changes)


@pytest.fixture(scope="module")
def cropped_spiral():
    system, middle = asy.systems.reaction_diffusion(), slice(20, 44)
    fields = {name: field[:, middle, middle] for name, field in system.solve().items()}
    grid = {name: points[middle] for name, points in system.grid.items()}
    return system.equations, lambda noise: fit(with_noise(fields, noise), system.times, grid, False, system.library)


def test_a_rigid_rotation_does_not_hide_the_terms_of_a_spiral(cropped_spiral):
    equations, fit_at = cropped_spiral
    assert_found(fit_at(0.05), equations, 0.05)


def test_a_spiral_whose_core_is_lost_in_noise_is_not_settled_as_a_rotation(cropped_spiral):
    model = cropped_spiral[1](0.15)
    assert model.verdict == "undecided"
    assert found(model, "stand_ins").subjects[0] == "v"


def test_growth_that_nothing_has_checked_yet_is_not_settled():
    early = replace(asy.systems.kuramoto_sivashinsky(silent=True, seed=1), times=KS.times[:20])
    model = fit(early.record(), early.times)
    assert largest_error(model, {"u": "-u_xx - u_xxxx"}) < 0.01
    assert model.verdict == "undecided"
    assert found(model, "unchecked_growth").severity == "doubt"
    assert_found(fit(early.record(), early.times, library=Library(1, derivatives=4)), {"u": "-u_xx - u_xxxx"}, 0.01)


@pytest.mark.parametrize(("zero", "noise"), [(0, 0), (293, 0.02)])
def test_a_spreading_bump_is_settled_if_exact_and_in_kelvin(zero, noise):
    x = np.linspace(-8, 8, 128, endpoint=False)
    heat = FieldSystem("heat", {"u": "0.5*u_xx"}, {"x": x}, np.linspace(0, 8, 80), {"u": zero + 20 * np.exp(-(x**2))})
    assert_found(fit(heat.record(noise=noise), heat.times, heat.grid, library=None), heat.equations, 0.01)


@pytest.mark.parametrize("seed", range(2))
def test_a_term_that_only_ties_with_one_of_the_model_is_no_better(seed):
    x, times = np.linspace(0, 2 * np.pi, 64, endpoint=False), np.linspace(0, 3, 60)
    start = {"u": np.cos(x) + np.sin(2 * x) + np.cos(4 * x)}
    rod = asy.systems.FieldSystem("rod", {"u": "0.1*u_xx + 2*sin(3*x - t)"}, {"x": x}, times, start)
    heated = rod.record(noise=0.01, seed=seed) | {"q": np.sin(3 * x - times[:, None])}  # q_xxxx is 81·q.
    model = asy.fit_field(heated, times, {"x": x}, library=asy.Library(1, ["u_xx"]), controls=["q"])
    assert model.verdict == "settled"
