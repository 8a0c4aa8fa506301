"""What instruments and laboratories write around and among their readings."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import savemat

from activesindy.data.recordings import read_recording

TIMES = np.arange(40) / 4
STATES = np.column_stack([np.sin(TIMES), np.cos(TIMES)]).round(4)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "log.txt").write_text(text, encoding="utf-8")
        return read_recording(tmp_path / "log.txt", **options)

    return read


def lines(layout):
    return "".join(layout.format(k=k, t=TIMES[k], x=x, y=y) + "\n" for k, (x, y) in enumerate(STATES))


def assert_whole(recording, names=("x", "y")):
    [run] = recording.runs
    assert recording.states == names
    np.testing.assert_allclose(run.times - run.times[0], TIMES)
    np.testing.assert_array_equal(run.states, STATES)


def noted(recording, words):
    return any(words in note for note in recording.notes)


@pytest.mark.parametrize(
    ("statement", "unit"),
    [
        ("Sample Interval,2.5e-1", None),
        ("# dt = 0.25 ms", "ms"),
        ("Time step (min),0.25", "min"),
        ("Sampling rate,4,Hz", "s"),
        ("#Sample rate: 0.004kS/s", "s"),
        ("Sample rate: 0.25 s", "s"),
        ("Interval,0:00:00.25", "s"),
        ("Delta_X,0.25,0.25\nScan rate,4", None),
    ],
)
@pytest.mark.parametrize("table", ["x,y\n" + lines("{x},{y}"), "n,x,y\n" + lines("{k},{x},{y}")], ids=["bare", "n"])
def test_a_stated_step_times_the_rows(read, statement, unit, table):
    recording = read(f"Bench 2\n{statement}\n\n{table}")
    assert_whole(recording)
    assert recording.units.get("t") == unit
    assert noted(recording, "as the file states")


@pytest.mark.parametrize("time", ["t", "X"])
def test_a_step_may_stand_among_the_units(read, time):
    head = "X,x,y,Start,Increment,\nSequence,Volt,Volt,-5e0,2.5e-1\n"
    assert_whole(read(head + lines("{k},{x},{y},"), time=time))


def test_details_with_a_number_for_each_channel_are_no_data(read):
    head = "Samples\t40\t40\nUnit\tm\tm/s\nDelta_X\t0.250\t0.250\n***\nX_Value\tx\ty\tComment\n"
    assert_whole(read((head + lines("\t{x}\t{y}")).replace(".", ",")))


@pytest.mark.parametrize("names", ["x", "x\ty"])
def test_commas_between_tabs_are_decimal_marks(read, names):
    cells = "\t{x:.6f}\t{y:.6f}" if "y" in names else "\t{x:.6f}"
    [run] = read(f"X_Value\t{names}\n" + lines(cells).replace(".", ","), time=1).runs
    np.testing.assert_array_equal(run.states[:, 0], STATES[:, 0])


@pytest.mark.parametrize("head", ["", "Interval,5,mV\n", "dt,0.1\nSample rate,4\n", "Sample rate: 1,000 Hz\n"])
@pytest.mark.parametrize("time", ["t", "Sequence"])
def test_with_no_clear_step_one_is_asked_for(read, head, time):
    text = f"{head}Sequence,x,y\n" + lines("{k},{x},{y}")
    with pytest.raises(ValueError, match=r"time=0\.01"):
        read(text, time=time)
    assert_whole(read(text, time=0.25))


def test_a_clock_that_may_be_a_counter_is_noted(read):
    assert noted(read("k,x,y\n" + lines("{k},{x},{y}"), time="k"), "If that only counts samples")
    assert not read("day,x,y\n" + lines("{k},{x},{y}"), time="day").notes


def test_a_clock_overrules_a_stated_step(read):
    assert_whole(read("Sample rate,100\nt,x,y\n" + lines("{t},{x},{y}")))


@pytest.mark.parametrize(
    "text", ["frame,x\n0,1.5\n1,2.5\n3,3.5\n4,4.5\n", "x,y\n1.5,1\n2.5,1\nOVER,OVER\n3.5,1\n4.5,1\n"]
)
def test_a_lost_sample_does_not_shift_the_later_ones(read, text):
    assert read(text, time=2).runs[0].times.tolist() == [0, 2, 6, 8]


def test_a_row_of_units_is_not_taken_for_the_names(read):
    recording = read("axis,1,2\nsecond,Volt,Volt\n" + lines("{t},{x},{y}"))
    assert_whole(recording, ("1", "2"))
    assert recording.units == {"t": "second", "1": "Volt", "2": "Volt"}


@pytest.mark.parametrize(
    "ending",
    [
        "Mean,0.2,0.1\nSD,0.7,0.7\n",
        "\n,0.2,0.1\n",
        "\nResults\n,1,2\nA,1.75,0.01,Max V\n,1.0,0.2,R2\n",
        "\nLowest,Highest,Mean\n-1,1,0.2\n",
        "10.0\n10.25\n10.5\n",
        "10.0,0.3\n" + "0\n" * 50 + "\nResults\nA,1.75\n",
    ],
)
def test_summaries_and_empty_reads_below_the_table_are_skipped_with_a_note(read, ending):
    recording = read("t,x,y\n" + lines("{t},{x},{y}") + ending)
    assert_whole(recording)
    assert noted(recording, "Skipped row")


def test_a_summary_is_no_sample_of_a_table_without_a_clock(read):
    assert_whole(read("x,y\n" + lines("{x},{y}") + "Mean,0.2\nSD,0.7\n", time=0.25))


@pytest.mark.parametrize(
    "header",
    [
        "Run 1: Time (s),Run 1: x (m),Latest: Time (s),Latest: x (m)",
        "Time (s),x (m),Time (s),x (m)",
        "First,,Second,\nTime (s),x (m),Time (s),x (m)",
        "Time (s),x (m),Time (s).1,x (m).1",
        "t_trial1,x_trial1 (m),t_trial2,x_trial2 (m)",
    ],
)
def test_runs_side_by_side(read, header):
    recording = read(f"{header}\n" + lines("{t},{x},{t},{y}") + ",,10,0.5\n")
    assert (recording.states, recording.units["x"]) == (("x",), "m")
    assert [run.states[:, 0].tolist() for run in recording.runs] == [[*STATES[:, 0]], [*STATES[:, 1], 0.5]]


def test_on_one_clock_only_columns_called_runs_are_runs(read):
    body = lines("{t},{x},{y}")
    assert [len(read(f"t,{names}\n{body}").runs) for names in ("x rep 1,x rep 2", "Run 1,Run 2")] == [2, 2]
    assert_whole(read(f"t,Tank 1: h,Tank 2: h\n{body}"), ("Tank 1: h", "Tank 2: h"))
    assert_whole(read(f"t,Run 1,Run 2\n{body}", states=["Run 1", "Run 2"]), ("Run 1", "Run 2"))


def repeated(signal, seed, noise=0.02):
    """A table with as many rows at each time as `signal` (n_times, n_rows) has columns."""
    readings = np.random.default_rng(seed).normal(signal, noise)
    return pd.DataFrame({"t": np.repeat(TIMES, signal.shape[1]), "x": readings.ravel()})


@pytest.mark.parametrize("count", [2, 3, 6])
@pytest.mark.parametrize("seed", range(3))
def test_replicates_are_all_kept(count, seed):
    table = repeated(np.tile(STATES[:, :1], count), seed).drop(7)
    [run] = read_recording(table).runs
    np.testing.assert_array_equal(np.column_stack([run.times, run.states]), table)


@pytest.mark.parametrize(
    "signal", [np.sin(TIMES[:, None] + np.arange(5) / 20), np.outer(np.exp(-TIMES / 5), [1, 1.2, 1])]
)
def test_a_coarse_clock_and_interleaved_runs_are_no_replicates(signal):
    with pytest.raises(ValueError, match="too regularly for replicates"):
        read_recording(repeated(signal, 0))


def test_censored_readings_keep_their_limits(read):
    recording = read("t;x\n0;> 9,5\n1;2,5\n2;\n3;1\n4;<0,2\n5;≤0,1\n")
    [run] = recording.runs
    np.testing.assert_array_equal(run.states[:, 0], [np.nan, 2.5, 1, np.nan, np.nan])
    none = [np.nan, np.nan]
    np.testing.assert_array_equal(run.limits[:, 0], [[9.5, np.inf], none, none, [-np.inf, 0.2], [-np.inf, 0.1]])
    assert noted(recording, "only a limit in rows 2, 6, 7")
    assert read("t,x\n0,1\n1,2\n").runs[0].limits is None


@pytest.mark.parametrize("turn", [2 * np.pi, 360])
@pytest.mark.parametrize("lowest", [0, -0.5])
def test_an_angle_that_wraps_is_made_continuous(turn, lowest):
    noise = np.random.default_rng(0).normal(0, 0.002, (3, len(TIMES)))
    swings = [-0.2 * np.cos(TIMES), 0.15 * np.sin(TIMES), 0.1 + 0.02 * TIMES**2]
    angles = turn * (swings + noise)
    frames = [pd.DataFrame({"t": TIMES, "q": (angle - turn * lowest) % turn + turn * lowest}) for angle in angles]
    recording = read_recording(frames)
    np.testing.assert_allclose([run.states[:, 0] for run in recording.runs], angles, atol=1e-9)
    assert noted(recording, "q is an angle")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", 6.2 * np.exp(-16 * TIMES)),
        ("x", 0.5 + 5 * (TIMES % 2 < 1)),
        ("x", np.random.default_rng(0).uniform(0, 6.28, 40)),
        ("x", np.where(TIMES == 5, 359, 20 + TIMES)),
        ("x (mm)", 100 * TIMES % 360),
    ],
)
def test_other_jumps_stay(name, values):
    np.testing.assert_array_equal(read_recording(pd.DataFrame({"t": TIMES, name: values})).runs[0].states[:, 0], values)


@pytest.mark.parametrize("hour", [0, 1, 11, 12, 13, 23])
@pytest.mark.parametrize("layout", ["%m/%d/%Y %I:%M:%S %p", "%b %d %Y %I:%M%p", "%Y-%m-%d %I:%M %p"])
def test_a_twelve_hour_clock_may_start_at_any_hour(read, hour, layout):
    dates = pd.date_range(f"2024-01-13 {hour}:10", periods=4, freq="7h")
    recording = read("when,x\n" + "".join(f"{date:{layout}},0.5\n" for date in dates))
    assert recording.runs[0].times.tolist() == [0, 25_200, 50_400, 75_600]


def test_a_workbooks_errors_are_noted_and_its_times_run_past_a_day(tmp_path):
    book, hours = openpyxl.Workbook(), [0, 6, 23, 24, 30, 1500]
    book.active.append(["time", "x"])
    for row, hour in enumerate(hours, 2):
        book.active.append([hour / 24, "#DIV/0!" if hour == 6 else 0.5])
        book.active.cell(row, 1).number_format = "h:mm:ss"
    book.save(tmp_path / "book.xlsx")
    recording = read_recording(tmp_path / "book.xlsx")
    assert (recording.runs[0].times / 3600).tolist() == [0, 23, 24, 30, 1500]
    assert noted(recording, "no reading in row 3 ('#DIV/0!')")


@pytest.mark.parametrize("later", ["25:00:00", "1.01:00:00", str(datetime.timedelta(hours=25))])
def test_text_times_run_past_a_day(read, later):
    assert read(f"time;x\n0:00:00;1\n23:00:00;2\n{later};3\n").runs[0].times[-1] == 90_000


def test_one_garbled_time_is_skipped(read):
    recording = read("t,x,y\n" + lines("{t},{x},{y}").replace("\n5.0,", "\n500,"))
    np.testing.assert_array_equal(recording.runs[0].times, np.delete(TIMES, 20))
    assert noted(recording, "row 22")


@pytest.mark.parametrize(
    ("variables", "names"),
    [
        ({"t": TIMES, "x": STATES[:, :1], "y": STATES[:, 1], "gains": [1, 2], "who": "me"}, ("x", "y")),
        ({"time": TIMES, "x": STATES.T}, ("x1", "x2")),
        ({"log": {"x": STATES, "fs": 4}}, ("x1", "x2")),
    ],
)
def test_a_matlab_file(tmp_path, variables, names):
    savemat(tmp_path / "log.mat", variables)
    assert_whole(read_recording(tmp_path / "log.mat"), names)


@pytest.mark.parametrize("content", [b"", b"t,x\n0,1\n" * 50, b"MATLAB 7.3".ljust(124) + b"\x00\x02IM"])
def test_other_files_called_mat_are_refused(tmp_path, content):
    (tmp_path / "log.mat").write_bytes(content)
    with pytest.raises(ValueError, match="save -v7"):
        read_recording(tmp_path / "log.mat")


def dated_log(dates):
    return "time,x,y\n" + "".join(
        f"{date:%Y-%m-%d %H:%M:%S},{x},{y}\n" for date, (x, y) in zip(dates, STATES, strict=True)
    )


@pytest.mark.parametrize(
    ("change", "hours"),
    [
        ("2024-03-31 02:00", 1),  # Central Europe.
        ("2024-10-27 03:00", -1),
        ("2025-03-30 01:00", 1),  # Britain.
        ("2025-10-26 02:00", -1),
        ("2024-03-10 02:00", 1),  # North America.
        ("2024-11-03 02:00", -1),
        ("2024-10-06 02:00", 1),  # Australia.
        ("2024-04-07 03:00", -1),
    ],
)
@pytest.mark.parametrize("step", [1, 600, 1800])
def test_daylight_saving_time_is_corrected(read, change, hours, step):
    seconds = step * (np.arange(40) - 20) + step // 3
    recording = read(dated_log(pd.Timestamp(change) + pd.to_timedelta(seconds + 3600 * hours * (seconds >= 0), "s")))
    [run] = recording.runs
    np.testing.assert_array_equal(run.times, step * np.arange(40))
    assert noted(recording, "moves by an hour in row 22")


@pytest.mark.parametrize(
    ("begins", "step", "pause"),
    [
        ("2024-03-30 02:00", 600, 3600),  # A Saturday.
        ("2024-03-24 02:00", 600, 3600),  # Another Sunday.
        ("2024-03-31 14:00", 600, 3600),  # In the afternoon.
        ("2024-03-31 02:30", 600, 3600),  # Not on the hour.
        ("2024-10-27 02:00", 600, 3600),  # The clocks go back that night.
        ("2024-03-31 02:00", 600, 4200),
        ("2024-03-31 02:00", 3600, 3600),  # One lost row.
    ],
)
def test_a_pause_is_not_taken_for_daylight_saving_time(read, begins, step, pause):
    seconds = step * (np.arange(40) - 20) + pause * (np.arange(40) >= 20)
    recording = read(dated_log(pd.Timestamp(begins) + pd.to_timedelta(seconds, "s")))
    np.testing.assert_array_equal(recording.runs[0].times, seconds - seconds[0])
    assert not noted(recording, "daylight")
