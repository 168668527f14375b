"""asd report, on recordings and on a monitor's history."""

import html
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from support import RATE, record_folder, running, sound, write

from asd.data import Clip
from asd.deploy.alarms import AlarmRule
from asd.deploy.journal import Journal
from asd.deploy.monitor import Monitor
from asd.deploy.runtime import ExportedDetector
from asd.deploy.server import create_app
from asd.report.history import read_history
from asd.report.pictures import trend
from asd.report.timeline import NORMAL
from asd.report.trends import Trend

START = datetime(2026, 2, 11, 0, 30)


def table(name):
    rows = re.search(rf'<table id="{name}".*?</table>', Path("report.html").read_text(), re.DOTALL)[0].split("<tr>")[2:]
    return [[html.unescape(re.sub("<.*?>", "", cell)) for cell in re.findall("<td.*?>(.*?)</td>", row)] for row in rows]


def add(journal, machine, hours, score, status="normal", alarm=False, **more):
    time = (START + timedelta(hours=hours)).astimezone().isoformat(timespec="milliseconds")
    event = {"time": time, "status": status, "alarm": alarm, "changes": []}
    if machine:
        event |= {"machine": machine, "section": "00", "score": score, "threshold": 3.0}
        event |= {"source": f"{machine}{hours}.wav", "start": 0.0, "end": 10.0}
    journal.add(event | more, {})


def test_a_report_without_times_has_no_trend_and_lists_bad_files(cli, saved):
    record_folder("new", range(100, 104)).joinpath("<i>.wav").touch()
    cli("report", saved, "--top", 1, "new", status=1)
    page = Path("report.html").read_text()
    assert 'alt="Trend"' not in page
    assert "&lt;i&gt;.wav: the file is empty" in page
    assert table("states")[0][2] == "no times of recording"  # the files were written faster than they play


@pytest.mark.slow
def test_recordings_give_the_state_and_a_faint_lasting_fault_ranks_above_a_loud_bang(cli, saved):
    for day in range(1, 8):
        write(f"new/2026-03-0{day}.wav", sound(100 + day) + (day >= 3) * 0.005 * np.sin(np.arange(2 * RATE)))
    write("new/2026-02-27.wav", sound(100) * 0.1)
    write("new/2026-02-28.wav", sound(100) + np.pad(np.random.default_rng(0).normal(0, 0.1, 100), 15950))
    cli("report", saved, "new", "--top", 7)
    assert table("states")[0][:2] == ["pump/00", "Sounds wrong since 3 March"]
    assert 'alt="Trend"' in Path("report.html").read_text()
    statuses = re.findall("<div><strong>(.*?)</strong>", Path("report.html").read_text())
    assert statuses == [*["Anomalous"] * 5, "Stopped", "Interference"]


def test_a_history_gives_states_trends_and_episodes_while_a_monitor_writes(cli):
    rng, hostile = np.random.default_rng(0), "<b>' OR 1=1 --"
    with closing(journal := Journal(Path("a?b#.db"))):
        journal.database.execute("PRAGMA synchronous = OFF")
        for hours in range(0, 30 * 24, 3):
            score = rng.normal(1, 0.3) + 0.4 * max(hours / 24 - 20, 0)
            add(journal, "pump", hours, score, "anomalous" if score > 3 else "normal", alarm=hours >= 26 * 24)
            add(journal, hostile, hours, rng.normal(1, 0.3), "interference" if 24 <= hours < 240 else "normal")
        journal.database.execute("UPDATE windows SET status = 'error'")  # a transaction that is still open
        cli("report", "--history", "a?b#.db", "--top", 30)
        journal.database.rollback()
        pump, other = table("states")
        assert pump[:2] == ["pump/00", "Alarm since 9 March"]
        assert re.fullmatch("rising since [234] March", pump[2])
        assert other[:4] == [f"{hostile}/00", "Normal", "steady", "12 March 2026, 21:30"]
        assert "<b>" not in Path("report.html").read_text()
        episodes = table("episodes")
        assert episodes[0][:2] == ["Lasting fault", "pump/00"]
        assert [episodes[-1][0], episodes[-1][4]] == ["Passing interference", "72"]

        add(journal, None, 31 * 24, None, "no data", True)
    before = {path: path.read_bytes() for path in Path().glob("a*")}
    cli("report", "--history", "a?b#.db", "--machine", "pump")
    assert [row[:2] for row in table("states")] == [["pump/00", "No data since 14 March"]]
    assert {path: path.read_bytes() for path in Path().glob("a*")} == before


def test_a_real_monitors_history_joins_the_recordings(cli, saved):
    write("in/long.wav", np.concatenate([sound(100 + n, "impacts" if n > 1 else None) for n in range(6)]))
    cli("monitor", saved, "in", "--once", "--settle", 0, "--history", "h.db")
    cli("report", saved, "in", "--history", "h.db")
    ((_, state, _, _, counts),) = table("states")
    assert state.startswith("Alarm since ")
    assert counts == "4 of 6 windows anomalous"
    assert "long.wav at " in table("episodes")[0][5]
    assert "New impacts at " in Path("report.html").read_text()


@pytest.mark.parametrize("renamed", [False, True])
def test_a_growing_file_is_counted_as_the_alarm_counts_it(detector, renamed):
    samples = np.concatenate([sound(100 + n, "impacts" if n == 2 else None) for n in range(5)])
    monitor, path, events = Monitor(detector, "pump", rule=AlarmRule(99, 99), history=Path("h.db")), Path("a.wav"), []
    with closing(monitor.journal):
        for size in range(20_000, len(samples), 10_000):
            path = path.rename("b.wav") if renamed and size == 90_000 else path
            events += monitor.files([Clip(write(path, samples[:size]))], np.inf)
    ((unit, history),) = read_history(Path("h.db"), 8).items()
    assert sum(event["status"] == "anomalous" for event in events) >= 3
    assert sorted(history.timeline.statuses != NORMAL) == sorted(monitor.states[unit].recent)
    assert [episode.kind for episode in history.episodes] == ["Brief anomaly"]


def test_new_recordings_under_one_name_each_count():
    with closing(journal := Journal(Path("h.db"))):
        for number, end in enumerate([5.9, 6.0, 6.1, 6.1]):
            add(journal, "pump", number * 6.2 / 3600, 4.0, "anomalous", source="latest.wav", end=end)
    (history,) = read_history(Path("h.db"), 8).values()
    assert [(own.kind, own.windows) for own in history.episodes] == [("Lasting fault", 4)]


def test_stops_gaps_and_errors_that_have_ended_are_counted_listed_and_drawn(cli):
    statuses = ["normal", "stopped", "stopped", "normal", "no data", "no data", "normal", "error", "normal"]
    with closing(journal := Journal(Path("h.db"))):
        for hours, status in enumerate(statuses):
            where = {"source": "-", "start": 3600.0 * hours, "end": 3600.0 * hours + 10}
            where = {"no data": {}, "error": {"source": "<i>.wav"}}.get(status, where)
            add(journal, "pump" if "start" in where else None, hours, 1.0, status, status == "no data", **where)
    cli("report", "--history", "h.db")
    ((_, state, _, _, counts),) = table("states")
    assert (state, counts) == ("Normal", "0 of 6 windows anomalous, 2 stopped, 1 error, 1 gap in the data")
    assert [(row[0], row[2][-5:], row[3][-5:], *row[4:]) for row in table("episodes")] == [
        ("No data", "04:30", "05:30", "", ""),
        ("Errors", "07:30", "07:30", "1", "<i>.wav"),
        ("Stop", "01:30", "02:30", "2", "the stream at 3600 s"),
    ]
    (history,) = read_history(Path("h.db"), 8).values()
    shades = trend(history.timeline, Trend("steady")).axes[0].collections
    hours = {own.get_label(): 24 * np.ptp(own.get_paths()[0].vertices[:, 0]) for own in shades}
    assert hours == pytest.approx({"stopped": 2, "no data": 2, "error": 0}, abs=1e-3)


def test_an_unreadable_file_does_not_hide_an_alarm():
    with closing(journal := Journal(Path("h.db"))):
        add(journal, "pump", 0, 4.0, "anomalous", True)
        add(journal, None, 1, None, "error")
    (history,) = read_history(Path("h.db"), 8).values()
    assert history.timeline.alarms.tolist() == [True, True]


def test_the_page_counts_the_recordings_in_one_way(cli, saved):
    clips = sound(100), sound(101, "leak"), 0.1 * sound(102), sound(103) * (np.arange(2 * RATE) < RATE)
    for number, samples in enumerate(clips):
        write(f"new/{number}.wav", samples)
    cli("report", saved, "new", "--top", 1)
    counts = re.findall(r"\d+ of \d+ recordings[^.<]*", Path("report.html").read_text())
    assert set(counts) == {"1 of 4 recordings anomalous, 1 stopped, 1 with a dead microphone"}


@pytest.mark.slow
def test_the_servers_page_gives_the_score_of_an_exported_model(exported_file):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with running(create_app(ExportedDetector.load(exported_file))) as client, sync_playwright() as playwright:
        answer = client.post("/score", files={"file": write("a.wav", sound(100, "leak")).read_bytes()}).json()
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto(str(client.base_url))
        page.set_input_files("#file", "a.wav")
        page.wait_for_selector("text=An exported model gives no picture")
        figures = re.match(r"Score (\S+), threshold (\S+)\. ", page.inner_text("#sentence")).groups()
        page.screenshot(path="page.png")
    assert list(map(float, figures)) == pytest.approx([answer["score"], answer["threshold"]], rel=0.01)


def test_a_file_that_is_no_history_is_named(cli, saved):
    Path("text.db").write_text("no database " * 20)
    with closing(sqlite3.connect("other.db")) as other:
        other.execute("CREATE TABLE windows (a)")
    Journal(Path("empty.db")).close()
    causes = {
        "text.db": "not a history",
        "other.db": "not a history",
        "empty.db": "the history holds no",
        "x": "no such",
    }
    for name, cause in causes.items():
        assert f"{name}: {cause}" in cli("report", "--history", name, status=1).err
    for arguments in [], [saved]:
        assert "give a detector and recordings" in cli("report", *arguments, status=1).err
    assert not Path("report.html").exists()


def test_rows_that_cannot_be_read_are_passed_over():
    with closing(journal := Journal(Path("h.db"))):
        for hours in range(4):
            add(journal, "pump", hours, 1.0 if hours else None)
        with journal.database as database:
            database.execute("UPDATE windows SET time = 'yesterday' WHERE rowid = 2")
            database.execute("UPDATE windows SET status = 'unheard of' WHERE rowid = 3")
    (history,) = read_history(Path("h.db"), 8).values()
    assert history.timeline.excess == pytest.approx([np.nan, -2], nan_ok=True)


@pytest.mark.parametrize(
    ("module", "absent"),
    [("pages", ["torch", "matplotlib"]), pytest.param("report", ["torch"], marks=pytest.mark.slow)],
)
def test_pages_and_histories_need_no_torch(module, absent):
    code = f"import sys, asd.report.{module}; print([name for name in {absent} if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
