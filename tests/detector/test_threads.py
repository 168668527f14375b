import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import sound, write

import asd
from asd.clips import read_clips
from asd.detector.threads import side_by_side

CPU = torch.device("cpu")


@pytest.fixture
def _four_threads():
    earlier = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    assert torch.get_num_threads() == ThreadPoolExecutor(1).submit(torch.get_num_threads).result() == 4
    torch.set_num_threads(earlier)


@pytest.mark.usefixtures("_four_threads")
def test_items_run_at_once_with_a_thread_each_and_are_taken_as_needed():
    together, taken = threading.Barrier(4, timeout=60), []

    def work(number):
        together.wait()
        return number, torch.get_num_threads()

    results = side_by_side(work, (taken.append(number) or number for number in range(40)), CPU)
    assert next(results) == (0, 1)
    assert len(taken) < 12
    assert list(results) == [(number, 1) for number in range(1, 40)]
    assert list(side_by_side(lambda _: torch.get_num_threads(), [0], CPU)) == [4]
    with pytest.raises(ZeroDivisionError):
        list(side_by_side(lambda number: 1 / number, [3, 2, 1, 0], CPU))


@pytest.mark.usefixtures("_four_threads")
def test_training_and_scoring_on_many_threads_give_the_scores_of_one(healthy, detector):
    for seed in range(6):
        write(f"new/{seed}.wav", sound(100 + seed, "leak" if seed % 2 else None, seconds=2 + 9 * seed))
    clips, threaded = read_clips("new"), asd.train(healthy)
    together = threaded.score_clips(clips)
    torch.set_num_threads(1)
    alone = [detector.score(clip.path) for clip in clips]
    torch.set_num_threads(4)
    assert [(v.status, v.start) for v in together] == [(v.status, v.start) for v in alone]
    assert [v.score for v in together] == pytest.approx([v.score for v in alone], abs=1e-3)
