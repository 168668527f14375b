import os
from datetime import datetime
from pathlib import Path

import pytest
from support import sound, write

from asd import AsdError
from asd.clips import read_clips
from asd.data import Clip
from asd.data.times import recording_time


def times(*cells):
    Path("m.csv").write_text("\n".join(["path;time", *(f"{n}.wav;{cell}" for n, cell in enumerate(cells))]))
    return [recording_time(clip) for clip in read_clips("m.csv")]


def test_recording_times():
    os.utime(write("a.wav", sound(0)), (0, datetime(2024, 1, 2).timestamp()))
    assert recording_time(Clip(Path("a.wav"))) == datetime(2024, 1, 2)
    assert recording_time(Clip(Path("rec_20250304_050607.wav"))) == datetime(2025, 3, 4, 5, 6, 7)
    assert recording_time(Clip(Path("a.wav"), time="2025-03-04 05:06")) == datetime(2025, 3, 4, 5, 6)


@pytest.mark.parametrize(
    "cells",
    [
        ["04.03.2026 22:00"],
        ["4.3.26 22:00"],
        ["04.03.2026 22.00"],
        ["04.03.2026, 22.00.00"],
        ["04.03.2026 22:00 Uhr"],
        ["3/4/2026 10:00 PM", "3/13/2026 10:00"],
        ["04/03/2026 22:00", "13/03/2026 10:00"],
        ["2026-03-04T22:00:00"],
        ["2026/3/4 22:00", "13/03/2026"],
        ["20260304_2200"],
        ["4 March 2026, 22:00"],
        ["Mar 4, 2026 10:00 pm"],
    ],
)
def test_times_as_people_write_them(cells):
    assert times(*cells)[0] == datetime(2026, 3, 4, 22)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["3/4/2026 10:00", "3/5/2026 10:00"], "day or the month"),
        (["3/4/2026", "13/4/2026", "4/13/2026"], "day or the month"),
        (["10:00"], "is no date"),
        (["46085"], "is no date"),
        (["morning"], "is no date"),
        (["13.03.2026 early"], "is no date"),
    ],
)
def test_a_time_that_cannot_be_read_is_named_and_never_replaced_by_the_files(cells, cause):
    with pytest.raises(AsdError, match=f"'{cells[0]}'.*{cause}"):
        times(*cells)


def test_real_dates_with_dots(shared):
    assert list(map(recording_time, read_clips(shared / "ordinary/dates.csv"))) == [
        datetime(2026, 3, day, 10) for day in (13, 14, 15)
    ]
