"""`activesindy watch`, on files and on standard input."""

import argparse
import io
import signal
import subprocess
import sys

import numpy as np
import pytest

import activesindy as asy
from activesindy.cli import watch

TIMES = np.arange(600) / 100
DECAY = np.random.default_rng(0).normal(5 * np.exp(-0.5 * TIMES - 0.5 * np.maximum(TIMES - 3, 0)), 0.002)
LINES = ["time,x", *(f"{time},{value:.5f}" for time, value in zip(TIMES, DECAY, strict=True))]


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    def run(*words, lines=()):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("\r\n".join(lines).encode("utf-8-sig"))))
        parser = argparse.ArgumentParser()
        watch.register(parser.add_subparsers())
        arguments = parser.parse_args(["watch", "--degree", "1", *words])
        arguments.run(arguments)
        return capsys.readouterr()

    return run


def test_a_file_and_standard_input_report_the_same_change(command, tmp_path):
    (tmp_path / "log.csv").write_text("\n".join(LINES).replace(",", ";").replace(".", ","))
    from_file, piped = command("log.csv", "--plot", "log.png").out, command(lines=LINES).out
    for report in (from_file, piped):
        assert float(report.split()[4].rstrip(",")) == pytest.approx(3, abs=0.05)
        before, after = report.split("x in the equation for x: ")[1].split()[:3:2]
        assert (float(before), float(after)) == pytest.approx((-0.5, -1), rel=0.01)
    assert from_file.split("Samples: 600. Changes: 1.")[1] == piped.split("Samples: 600. Changes: 1.")[1]
    assert (tmp_path / "log.png").read_bytes().startswith(b"\x89PNG")


def test_garbled_lines_are_named_and_skipped(command):
    out, err = command(lines=[*LINES[:50], "0.485,4.1.2", "0.1,4", "0.487", "", "0.488,", *LINES[50:100]])
    assert [line.split(":")[0] for line in err.splitlines()] == [f"Skipped line {number}" for number in (51, 52, 53)]
    assert "Samples: 100. Changes: 0." in out


def test_trailing_commas_and_a_sensor_that_is_off_for_a_while_end_no_watch(command):
    off = [f"{time},N/A" for time in TIMES[100:130]]
    out, err = command(lines=[f"{line}," for line in ["T,x", *LINES[1:101], *off, *LINES[131:]]])
    assert not err
    assert "Samples: 600. Changes: 1." in out


def test_a_growing_log_resumes_where_it_ended(command, tmp_path):
    command("--state", "state.json", lines=LINES[:200])
    assert command("--state", "state.json", lines=LINES).out == command(lines=LINES).out
    with pytest.raises(ValueError, match="other memory"):
        command("--state", "state.json", "--memory", "100", lines=LINES)


def test_the_state_is_kept_when_the_stream_goes_wrong(command, tmp_path):
    with pytest.raises(ValueError, match="20 unusable lines"):
        command("--state", "state.json", lines=[*LINES[:100], *LINES[1:]])
    assert asy.OnlineSINDy.load(tmp_path / "state.json").samples == 99


def test_an_interrupt_ends_the_log_with_a_report_and_a_saved_state(tmp_path):
    code = "import sys; from activesindy.cli import main; sys.exit(main())"
    words = [sys.executable, "-c", code, "watch", "--degree", "1", "--state", tmp_path / "state.json"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print(*LINES, sep="\n", file=process.stdin, flush=True)
        assert process.stdout.readline().startswith("Change at t = ")  # While the stream is still open.
        process.send_signal(signal.SIGINT)
        report = process.stdout.read()
    assert process.returncode == 0
    assert f"Samples: {asy.OnlineSINDy.load(tmp_path / 'state.json').samples}. Changes: 1." in report


@pytest.mark.parametrize(
    ("words", "lines", "message"),
    [
        ([], [], "must begin with names"),
        ([], ["t;x", "0;1"], "parted by commas"),
        (["--states", "y"], LINES, "one 'y'"),
        (["--plot", "kept.png"], LINES, "--overwrite"),
        (["--state", "kept.png"], LINES, "not a monitor"),
        (["kept.png", "--plot", "kept.png", "--overwrite"], [], "different files"),
        (["--state", "nowhere/state.json"], LINES, "no folder"),
    ],
)
def test_mistakes_are_explained_and_no_file_is_lost(command, tmp_path, words, lines, message):
    (tmp_path / "kept.png").write_text("mine")
    with pytest.raises(ValueError, match=message):
        command(*words, lines=lines)
    assert (tmp_path / "kept.png").read_text() == "mine"
