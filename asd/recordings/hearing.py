"""What a detector asks of a recording."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from asd.audio import Source, Wave, resample, slide, usable_band
from asd.errors import AsdError
from asd.recordings.silence import silent_moments
from asd.recordings.survey import MIN_SECONDS, Recording

_SHORTEST = 0.25  # of a window: below this, a clip is too short to judge
_DROPOUT = 0.25  # of a window, beyond what normal clips hold


@dataclass(frozen=True)
class Hearing:
    """How the audio of one machine and section is read."""

    channel: int
    recorded_rate: int
    """The lowest rate among the training recordings. Nothing above its band is heard."""
    window: float
    """Seconds."""
    dropout: float = 1.0
    """The share of digital silence from which a window is never normal."""

    @property
    def min_seconds(self) -> float:
        return max(MIN_SECONDS, _SHORTEST * self.window)

    def blocks(self, source: Source, rate: int, start: float = 0) -> Iterator[Wave]:
        narrow = min(rate, self.recorded_rate)
        if usable_band(source.rate) < usable_band(narrow):
            raise AsdError(
                f"{source.name}: recorded at {source.rate} Hz, which lacks the band up to "
                f"{usable_band(narrow):.0f} Hz that the detector listens to; record at {narrow} Hz"
            )
        return resample(source.blocks(self.channel, narrow, start), narrow, rate)

    def windows(self, source: Source, rate: int) -> Iterator[tuple[float, Wave]]:
        """The start and the samples of each window that a recording is judged by."""
        for start, samples in slide(self.blocks(source, rate), round(self.window * rate)):
            if len(samples) < round(self.min_seconds * rate):
                raise AsdError(
                    f"{source.name}: too short to judge: {len(samples) / rate:.2f} s, and this detector needs "
                    f"{self.min_seconds:.2f} s"
                )
            yield start / rate, samples

    def drops_out(self, samples: Wave, rate: int) -> bool:
        return bool(silent_moments(samples, rate).mean() >= self.dropout)

    def allowing(self, recordings: Iterable[Recording]) -> "Hearing":
        """Some recorders gate or pad healthy sound with silence."""
        shares = [min(_DROPOUT + 2 * recording.silent_share, 1.0) for recording in recordings]
        return replace(self, dropout=max([self.dropout, *shares]))
