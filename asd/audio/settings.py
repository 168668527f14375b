"""The settings by which a detector reads a recording and cuts it into windows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from asd.audio.decoders import open_file
from asd.audio.features import Features
from asd.audio.sources import Source
from asd.audio.streams import Wave, cut, resample, slide, usable_band
from asd.errors import AsdError

MIN_SECONDS = 0.3
"""No shorter recording is trained on or scored."""
_SHORTEST = 0.25  # of a window: below this, a clip is too short to score
_DROPOUT = 0.25  # of a window, beyond what normal clips hold


@dataclass(frozen=True)
class AudioSettings:
    """How the audio of one machine and section is read."""

    channel: int
    recorded_rate: int
    """The lowest rate among the training recordings. Frequencies above its band are removed."""
    window: float
    """The length of a window in seconds."""
    dropout: float = 1.0
    """The share of digital silence from which a window is never normal."""
    whole: float = 1.5
    """A recording of up to this many windows is scored as one."""
    lossy: bool = True
    """Whether some training recording went through a lossy codec, or that is not known."""
    noise_channel: int | None = None
    """A microphone far from the machine, whose sound is cancelled from `channel` in each window."""

    @property
    def min_seconds(self) -> float:
        """The length in seconds of the shortest recording that can be scored."""
        return max(MIN_SECONDS, _SHORTEST * self.window)

    def blocks(self, source: Source, rate: int, start: float = 0) -> Iterator[Wave]:
        """Read the section's channel, limited to the band of the training audio. No noise is cancelled.

        Args:
            source: The recording. One that lacks a part of that band is refused.
            rate: The sample rate to give, in Hz.
            start: Where to begin, in seconds.

        Returns:
            Consecutive blocks of samples.
        """
        self.check_rate(source.rate, rate, source.name)
        narrow = min(rate, self.recorded_rate)
        return resample(source.blocks(self.channel, narrow, start), narrow, rate)

    def check_rate(self, given: int, rate: int, name: str) -> None:
        """Refuse audio that lacks a part of the band that the detector uses.

        Args:
            given: The audio's sample rate in Hz.
            rate: That of the detector's networks.
            name: What the error calls the audio.
        """
        narrow = min(rate, self.recorded_rate)
        if usable_band(given) < usable_band(narrow):
            raise AsdError(
                f"{name}: recorded at {given} Hz, which lacks the band up to "
                f"{usable_band(narrow):.0f} Hz that the detector uses; record at {narrow} Hz"
            )

    def windows(self, source: Source | Features, rate: int) -> Iterator[tuple[float, Wave]]:
        """Cut a recording into the half-overlapping windows that are scored.

        Args:
            source: The recording. Features, and audio shorter than `min_seconds`, are refused.
            rate: The sample rate to give, in Hz.

        Yields:
            Each window's start in seconds, and its samples.
        """
        if isinstance(source, Features):
            raise AsdError(f"{source.name}: these are features, and the detector was trained on audio")
        each = (slide(own.blocks(source, rate), round(self.window * rate), self.whole) for own in self.microphones())
        for (start, samples), *far in zip(*each, strict=True):
            if len(samples) < round(self.min_seconds * rate):
                raise AsdError(
                    f"{source.name}: too short to score: {len(samples) / rate:.2f} s, and this detector needs "
                    f"{self.min_seconds:.2f} s"
                )
            yield start / rate, self.cancelled(samples, far[0][1]) if far else samples

    def read(self, path: Path, spans: Iterable[tuple[float, float]], rate: int) -> Iterator[Wave]:
        """Read stretches of a recording in one pass.

        Args:
            path: The file.
            spans: The start and the length of each stretch in seconds. The starts must not decrease.
            rate: The sample rate to give.

        Returns:
            The samples of each stretch.
        """
        spans = list(spans)
        seek = spans[0][0] if len(spans) == 1 else 0
        places = [(round((start - seek) * rate), round(seconds * rate)) for start, seconds in spans]
        return self.stretches(open_file(path), places, rate, seek)

    def stretches(self, source: Source, spans: Sequence[tuple[int, int]], rate: int, seek: float = 0) -> Iterator[Wave]:
        """Cut stretches out of a recording, each as a window would be scored.

        Args:
            source: The recording.
            spans: The start and the length of each stretch in samples. The starts must not decrease.
            rate: The sample rate to give.
            seek: The time in seconds from which the starts count.

        Returns:
            The samples of each stretch.
        """
        near, *far = (cut(own.blocks(source, rate, seek), spans) for own in self.microphones())
        return map(self.cancelled, near, *far) if far else near

    def cancelled(self, near: Wave, far: Wave) -> Wave:
        """Remove the noise from one window.

        Args:
            near: The samples of the machine's channel.
            far: Those of the noise channel.

        Returns:
            What is left of `near`.
        """
        import torch  # slow to import, and one microphone does not need it

        from asd.audio.cancellation import cancel

        return cancel(torch.tensor(near)[None], torch.tensor(far)[None])[0].numpy()

    def microphones(self) -> list["AudioSettings"]:
        """Give the settings for each channel that is read.

        Returns:
            Those of the machine's channel, and then those of the noise channel if there is one.
        """
        if self.noise_channel == self.channel:
            raise AsdError(f"channel {self.channel} is the noise channel, so it cannot be the machine's too")
        return [self] if self.noise_channel is None else [self, replace(self, channel=self.noise_channel)]

    def is_foreign(self, source: Source | Features) -> bool:
        """Tell whether a recording's codec alone could make it score as anomalous.

        Args:
            source: The recording.

        Returns:
            Whether it is lossy, and no training recording was.
        """
        return isinstance(source, Source) and source.lossy and not self.lossy

    def allowing(self, silent_shares: Iterable[float]) -> "AudioSettings":
        """Raise the limit for dropouts, since some recorders gate or pad healthy sound with silence.

        Args:
            silent_shares: The share of digital silence in each healthy recording.

        Returns:
            Settings under which twice the largest share, and a quarter of a window more, is a dropout.
        """
        shares = [min(_DROPOUT + 2 * share, 1.0) for share in silent_shares]
        return replace(self, dropout=max([self.dropout, *shares]))
