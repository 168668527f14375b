"""What a page shows of one recording: the sentence, the picture, and its sound beside the healthy one."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from asd.audio import Source, Wave, open_file, open_input
from asd.data import Clip, examine
from asd.detector import Verdict
from asd.detector.decision import SILENT_SCORE
from asd.detector.section import SectionDetector
from asd.report import pictures
from asd.report.explanation import Explanation, explain
from asd.report.healthy import find_file
from asd.report.pages import data_url

_HIGHEST_RATE, _PEAK = 48_000, 0.7


@dataclass(frozen=True)
class Player:
    """A stretch of audio inside a page."""

    caption: str
    url: str


@dataclass(frozen=True)
class Card:
    """One recording, ready for the template `card.html`."""

    clip: Clip
    verdict: Verdict
    sentence: str
    image: str | None
    players: list[Player]
    note: str | None
    """Why the healthy recording cannot be played."""

    @property
    def is_dropout(self) -> bool:
        """Whether the score only stands for digital silence."""
        return self.verdict.score >= SILENT_SCORE


def card_of(section: SectionDetector, clip: Clip, found: Explanation, others: Iterable[Clip] = ()) -> Card:
    """Put an explanation together with its audio.

    Args:
        section: The detector that explained the recording.
        clip: The recording.
        found: Its explanation.
        others: More files among which the healthy recording is looked for.

    Returns:
        The card.
    """
    image = data_url("image/png", pictures.png(pictures.draw(found, clip.path.name, headline=False)))
    stretches, note = {}, None
    if found.healthy:
        stretches["This recording"] = clip.path, found.start, found.end
        if isinstance(file := find_file(section, found.healthy.record, others), Path):
            start, end = found.healthy.span or (0.0, section.audio.window)
            stretches[f"Healthy: {found.healthy.record.name}"] = file, start, end
        else:
            note = file
    return Card(clip, found.verdict, found.sentence, image, _players(section, stretches), note)


def report_card(section: SectionDetector, clip: Clip, verdict: Verdict, others: Iterable[Clip]) -> Card:
    """Make the card of a scored recording. A training clip would be compared with itself, so it is only played.

    Args:
        section: The detector of its machine and section.
        clip: The recording.
        verdict: Its verdict, which for a training clip is the held-out one.
        others: More files among which the healthy recording is looked for.

    Returns:
        The card.
    """
    digest, source = examine(clip, section.audio.channel).digest, open_input(clip.path)
    if all(digest not in record.digests for record in section.records):
        return card_of(section, clip, explain(section, source), others)
    stretches = {"This recording": (clip.path, verdict.start, verdict.end)} if isinstance(source, Source) else {}
    sentence = "The detector was trained on this recording, so it cannot be compared with a healthy one."
    return Card(clip, verdict, sentence, None, _players(section, stretches), None)


def _players(section: SectionDetector, stretches: dict[str, tuple[Path, float, float]]) -> list[Player]:
    """All stretches get the same gain, so that what is louder also plays louder."""
    sounds = {name: _read(section, *stretch) for name, stretch in stretches.items()}
    peak, players = max([1e-3, *(np.abs(samples).max() for samples, _ in sounds.values())]), []
    for name, (samples, rate) in sounds.items():
        soundfile.write(wave := io.BytesIO(), _PEAK * samples / peak, rate, "PCM_16", format="WAV")
        start = stretches[name][1]
        caption = f"{name}, {start:.1f} to {start + len(samples) / rate:.1f} s"
        players.append(Player(caption, data_url("audio/wav", wave.getvalue())))
    return players


def _read(section: SectionDetector, path: Path, start: float, end: float) -> tuple[Wave, int]:
    rate = min(open_file(path).rate, section.audio.recorded_rate, _HIGHEST_RATE)
    return next(section.audio_settings.read(path, [(start, end - start)], rate)), rate
