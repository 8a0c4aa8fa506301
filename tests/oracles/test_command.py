import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose

import activesindy as asy
from activesindy.comparison import coefficient_loss, has_exact_terms
from activesindy.oracles import Command, Noisy

TANK = [sys.executable, Path(__file__).parent / "models" / "tank.py", "{start}", "{inputs}"]


def python(code, *arguments, **options):
    return Command([sys.executable, "-S", "-c", code, *arguments], **options)


@pytest.mark.parametrize("arguments", [TANK, [*TANK, "{output}"]], ids=["standard output", "file"])
def test_a_program_runs_the_experiment(pulse, arguments):
    assert_allclose(pickle.loads(pickle.dumps(Command(arguments)))(pulse[0]), pulse[1], rtol=1e-7)


def test_a_campaign_recovers_the_equations():
    space = asy.DesignSpace({"x": (0, 2)}, {"u": (0, 2)}, segments=4, duration=3.0, samples=31)
    model = asy.Campaign(space).run(Noisy(Command(TANK), noise=0.01), budget=4)
    assert has_exact_terms(model, {"x": "u - x"}, controls=["u"])
    assert coefficient_loss(model, {"x": "u - x"}, controls=["u"]) < 0.02


def test_rows_are_found_by_time_and_columns_by_name(experiment):
    oracle = python("print('y,t,x'); [print(f'{-k},{k / 30:.4f},{k}') for k in range(31)]")
    assert_allclose(oracle(experiment({"x": 0, "y": 0}, [1 / 3, 1])), [[10, -10], [30, -30]])


def test_arguments_reach_the_program_untouched(experiment, tmp_path):
    text = "a b; echo $HOME > leak {other} *"
    code = "import sys; open('seen', 'w').write('|'.join(sys.argv[1:])); print('t,x\\n0,1\\n1,2\\n2,3')"
    python(code, text, "--run={id}", folder=tmp_path)(experiment({"x": 1}, [0, 1, 2], id=7))
    assert [path.name for path in tmp_path.iterdir()] == ["seen"]
    assert (tmp_path / "seen").read_text() == f"{text}|--run=7"


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("import sys; sys.exit('x' * 200_000 + 'valve stuck')", RuntimeError, "(?s)status 1.*x{1900,2000}valve stuck$"),
        ("print('t,x'); [print(f'{k % 5 / 4},{k}') for k in range(10)]", ValueError, "reported 2 runs"),
        ("pass", RuntimeError, "without writing its table"),
        ("print('t,x\\n0,1\\n0.4,1\\n0.6,1\\n1,2')", ValueError, "nothing at t = 0.5"),
        ("print('t,x\\n0,1\\n0.25,1\\n0.5,1')", ValueError, "nothing at t = 1"),
    ],
)
def test_a_failure_gives_its_cause(experiment, code, error, message):
    with pytest.raises(error, match=message):
        python(code)(experiment({"x": 1}, [0, 0.5, 1]))


FAMILY = """
import os, time
def linger(name):
    open(f'{name}.{os.getpid()}', 'w').close()
    time.sleep(60)
    os._exit(0)
if not os.fork():
    os.setsid()
    linger('own session')
if not os.fork():
    if not os.fork():
        linger('orphan')
    os._exit(0)
linger('parent')
"""


def assert_family_ends(folder):
    family = [int(path.suffix[1:]) for path in folder.iterdir()]
    assert len(family) == 3
    for _ in range(100):  # A kill takes effect when the process is next scheduled.
        if any(map(alive, family)):
            time.sleep(0.1)
    assert not any(map(alive, family))


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(sys.platform == "win32", reason="the test program forks")
@pytest.mark.parametrize(("own", "campaigns"), [(2, None), (None, 2)])
def test_a_time_limit_ends_the_whole_process_tree(tmp_path, own, campaigns):
    campaign = asy.Campaign(asy.DesignSpace({"x": (0, 1)}, duration=1.0, samples=11), acquisition="random")
    with pytest.raises(TimeoutError, match="limit of 2 s"):
        campaign.run(python(FAMILY, timeout=own, folder=tmp_path), budget=1, timeout=campaigns)
    assert_family_ends(tmp_path)


IN_A_THREAD = """
import signal, sys
from concurrent.futures import ThreadPoolExecutor
import activesindy as asy

signal.signal(signal.SIGINT, signal.default_int_handler)
oracle = asy.oracles.Command([sys.executable, "-S", "-c", sys.argv[1]])
campaign = asy.Campaign(asy.DesignSpace({"x": (0, 1)}, duration=1.0, samples=11), acquisition="random")
with ThreadPoolExecutor(1) as pool:
    if sys.argv[2] == "campaign":
        campaign.run(oracle, budget=1, executor=pool)
    pool.submit(oracle, campaign.ask()).result()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="the test program forks")
@pytest.mark.parametrize(
    ("name", "send", "caller"), [("SIGINT", "kill", "campaign"), ("SIGINT", "killpg", ""), ("SIGTERM", "killpg", "")]
)
def test_a_program_ends_with_its_caller(tmp_path, name, send, caller):
    with subprocess.Popen([sys.executable, "-c", IN_A_THREAD, FAMILY, caller], cwd=tmp_path, process_group=0) as child:
        while len([*tmp_path.iterdir()]) < 3 and child.poll() is None:
            time.sleep(0.1)
        getattr(os, send)(child.pid, signal.Signals[name])
        assert_family_ends(tmp_path)
    assert child.returncode == -signal.Signals[name]


def test_bad_arguments_are_refused(experiment, tmp_path):
    with pytest.raises(TypeError, match="No shell is used"):
        Command("rig {start}")
    with pytest.raises(ValueError, match="timeout"):
        Command(["rig"], timeout=0)
    with pytest.raises(ValueError, match="does not exist"):
        Command(["rig"], folder=tmp_path / "nowhere")
    with pytest.raises(ValueError, match="both the time and a variable"):
        Command(TANK)(experiment({"t": 1}, np.arange(3)))


def test_a_mistyped_placeholder_is_refused_but_a_programs_own_braces_are_not():
    for argument, meant in {"{input}": "inputs", "--to={out}": "output", "{ID}": "id"}.items():
        with pytest.raises(ValueError, match=f"Did you mean {{{meant}}}"):
            Command(["rig", argument])
    assert Command(["awk", "{print}", "print(f'{state}')"]).arguments[1] == "{print}"
