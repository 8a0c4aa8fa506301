"""`activesindy watch`, on files and on standard input."""

import argparse
import io
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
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


@pytest.mark.slow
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


@pytest.mark.parametrize("garbled", [[1], [2], [200], [200, 201], [600]])
def test_a_time_that_leaps_ahead_costs_only_its_own_line(command, tmp_path, garbled):
    lines = [f"{1000 + row},1" if row in garbled else line for row, line in enumerate(LINES)]
    out, err = command("--state", "state.json", lines=lines)
    assert [int(line.split()[2].rstrip(":")) - 1 for line in err.splitlines()] == garbled
    assert f"Samples: {600 - len(garbled)}. Changes: 1." in out
    assert asy.OnlineSINDy.load(tmp_path / "state.json").time < 6


@pytest.mark.parametrize("garbled", [1, 50, 100])
def test_a_garbled_time_in_a_file_is_not_saved(command, tmp_path, garbled):
    (tmp_path / "log.csv").write_text("\n".join([*LINES[:garbled], "1000,1", *LINES[garbled + 1 : 101]]))
    assert "Samples: 99." in command("log.csv", "--state", "state.json").out
    assert asy.OnlineSINDy.load(tmp_path / "state.json").time < 1


def test_a_pause_loses_no_line(command):
    out, err = command(lines=[*LINES[:50], *LINES[150:200]])
    assert not err
    assert "Samples: 99." in out


def test_cells_mean_the_same_on_standard_input_as_in_a_file(command, tmp_path):
    cells = {10: "OVER", 20: "<0.1", 30: "#DIV/0!", 40: "4.09D+00"}
    rows = (f"{row},{cells.get(row, DECAY[row])},{'on' if row // 10 % 2 else 'off'}" for row in range(100))
    (tmp_path / "log.csv").write_text("\n".join(lines := ["sample,x,valve", *rows]))
    words = ["--time", "0.01", "--controls", "valve"]
    out, err = command(*words, lines=lines)
    assert not err
    assert out == command("log.csv", *words).out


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


def dated(first, rows):
    dates = pd.date_range(first, periods=rows, freq="10ms", name="time")
    return pd.DataFrame({"x": DECAY[:rows]}, dates)


def test_the_next_days_file_follows_on_and_rows_seen_before_are_counted(command, tmp_path):
    monday, tuesday = dated("2024-01-29 10:00", 100), dated("2024-01-30 10:00", 100)
    monday.to_csv(tmp_path / "monday.csv")
    tuesday[:60].to_csv(tmp_path / "early.csv")
    tuesday[23:].to_csv(tmp_path / "late.csv")
    command("monday.csv", "--state", "state.json")
    assert "Skipped" not in command("early.csv", "--state", "state.json").err
    out, err = command("late.csv", "--state", "state.json")
    assert "Samples: 200." in out
    assert "Skipped 37 of the rows" in err
    assert asy.OnlineSINDy.load(tmp_path / "state.json").time == pytest.approx(86_400.99, abs=1e-6)
    assert "Skipped 100 of the rows" in command("monday.csv", "--state", "state.json").err
    with pytest.raises(ValueError, match="timed by dates"):
        command("--state", "state.json", lines=LINES)


def test_a_header_means_the_same_on_standard_input_as_in_a_file(command, tmp_path):
    lines = ["heater,Time (s),temp (C)", *(f"{row // 10 % 2},{line}" for row, line in enumerate(LINES[1:100]))]
    (tmp_path / "log.csv").write_text("\n".join(lines))
    piped = command("--controls", "heater", lines=lines).out
    assert piped == command("log.csv", "--controls", "heater").out
    assert "temp" in piped


def test_advice_names_options_that_exist(command, tmp_path):
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        for sheet in "AB":
            pd.DataFrame({"t": TIMES[:50], "x": DECAY[:50], "who": ["me", "you"] * 25}).to_excel(book, sheet_name=sheet)
    with pytest.raises(ValueError, match="--sheet NAME"):
        command("two.xlsx")
    out, err = command("two.xlsx", "--sheet", "B")
    assert "Samples: 50." in out
    assert "name it with --run NAME" in err


def test_another_json_file_is_not_taken_for_a_state(command, tmp_path):
    (tmp_path / "model.json").write_text('{"format": 1}')
    with pytest.raises(ValueError, match=r"not a monitor .*: it has no entry 'settings'"):
        command("--state", "model.json", lines=LINES)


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
        ([], ["t;x", "0;1"], "separated by commas"),
        (["--states", "y"], LINES, "no column 'y'"),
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
