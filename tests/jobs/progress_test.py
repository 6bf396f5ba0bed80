import io
import re
import types

import pytest
from jupyter_client import KernelManager

from drivetrain.jobs._loop import progress


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(perf_counter=lambda: clock.now))
    return clock


def play(clock, total, done, updates):
    with progress.Progress("Task", total, done=done) as shown:
        for clock.now, steps in updates:
            shown.update(steps, {"mean_return": 1.5})


def test_the_rate_leaves_out_earlier_sittings_and_then_the_compilation(clock, capsys):
    play(clock, 10_000, 6000, [(10, 7000), (11, 8000), (12, 9000), (13, 10_050)])
    assert capsys.readouterr().out.splitlines() == [
        "Task  7,000/10,000 steps  100 steps/s  0:30 left  return 1.5",
        "Task  8,000/10,000 steps  1,000 steps/s  0:02 left  return 1.5",
        "Task  9,000/10,000 steps  1,000 steps/s  0:01 left  return 1.5",
        "Task  10,050/10,000 steps  312 steps/s  took 0:13  return 1.5",
    ]


def test_the_rate_follows_a_job_that_slows_down(clock, capsys):
    play(clock, 10_000, 0, [(1, 1000), (2, 2000), (2002, 3000), (4002, 4000)])
    assert "0.5 steps/s  3:20:00 left" in capsys.readouterr().out.splitlines()[-1]


def test_a_long_evaluation_is_spread_over_a_tenth_of_the_steps(clock, capsys):
    play(clock, 10_000, 0, [(1, 1000), (2, 2000), (3, 2990), (102, 3000)])
    assert "10 steps/s  11:40 left" in capsys.readouterr().out.splitlines()[-1]


def test_a_long_last_evaluation_leaves_the_mean_rate(clock, capsys):
    play(clock, 10_000, 0, [(1, 1000), (10, 9990), (100, 10_000)])
    assert "100 steps/s  took 1:40" in capsys.readouterr().out.splitlines()[-1]


def test_an_update_without_steps_or_time_shows_no_rate(clock, capsys):
    play(clock, 10, 5, [(1, 5), (1, 6)])
    assert "steps/s" not in capsys.readouterr().out


def test_a_terminal_shows_the_pace_beside_the_bar(clock, monkeypatch):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr("sys.stdout", terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")
    play(clock, 1000, 400, [(2, 500)])
    assert re.search(r"━.*50%.* 50 steps/s  0:10 left  return 1.5", terminal.getvalue())


def test_a_notebook_gets_one_line_that_is_drawn_again(tmp_path, monkeypatch):
    code = """
from drivetrain.jobs._loop.progress import Progress
with Progress("Task", 1000, done=500) as shown:
    for steps in range(501, 751):
        shown.update(steps, {"eval_mean_return": 7})
"""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    manager = KernelManager(ip="127.0.0.1")
    manager.start_kernel()
    client, messages = manager.client(), []
    try:
        client.start_channels()
        client.wait_for_ready(120)
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=120)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok"
    streams = [x["content"] for x in messages if x["msg_type"] == "stream"]
    assert {stream["name"] for stream in streams} == {"stdout"}
    _, first, *_, last = "".join(stream["text"] for stream in streams).split("\r")
    assert first.startswith(f"Task  {'█' * 10}{'░' * 10}  50%")
    assert re.fullmatch(r"Task  █{15}░{5}  75%  \S+ steps/s  \S+ left  evaluation 7 *\n", last)
