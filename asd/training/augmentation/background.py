"""Mixing recorded background noise into training clips."""

import random
import re
from collections.abc import Collection

import numpy as np

from asd.audio import Wave, cut, holds_features, open_file
from asd.clips import read_clips
from asd.data import Clip, Recording, examine_all
from asd.data.folders import supplemental_folder
from asd.errors import AsdError, require_all
from asd.training.augmentation.base import Augmentation


class BackgroundNoise(Augmentation):
    """Adds a random stretch of a random noise recording. A recording that is too short wraps round.

    Args:
        sounds: Folders, manifests or files of noise, of which channel 0 is used. By default they are the noise-only
            clips in the training machines' `supplemental` folders, as DCASE 2025 has them.
        snr: The range of the clip's level above the noise, in dB.
        p: The probability that a clip gets noise.
    """

    def __init__(
        self, sounds: str | list[str] | None = None, snr: tuple[float, float] = (0.0, 20.0), p: float = 0.5
    ) -> None:
        self.sounds, self.snr, self.p = sounds, snr, p
        self.recordings: list[Recording] = []

    def prepare(self, clips: Collection[Clip]) -> list[str]:
        """Check the noise recordings. See `Augmentation.prepare`."""
        if self.sounds:
            found = read_clips(self.sounds)
            if tested := next((clip for clip in found if clip.split == "test" or clip.label == "anomaly"), None):
                raise AsdError(f"{tested.path}: a test clip or an anomaly cannot serve as background noise")
        else:
            folders = sorted(set(map(supplemental_folder, clips)))
            found = [clip for folder in folders if folder.is_dir() for clip in read_clips(folder)]
            found = [clip for clip in found if re.match(r"section_\d+_noise_", clip.path.name)]
        if not (found := [clip for clip in found if not holds_features(clip.path)]):
            raise AsdError("BackgroundNoise found no supplemental noise clips; give it a folder of audio as `sounds`")
        self.recordings = require_all(examine_all(found))
        return [recording.digest for recording in self.recordings]

    def waveform(self, samples: Wave, rate: int, seed: int, cropped: bool = False) -> Wave:
        """Add the noise at the drawn level. See `Augmentation.waveform`."""
        rng = random.Random(f"background {seed}")
        if rng.random() >= self.p:
            return samples
        recording = rng.choice(self.recordings)
        start = rng.uniform(0, max(recording.seconds - len(samples) / rate, 0))
        (noise,) = cut(open_file(recording.clip.path).blocks(0, rate, start), [(0, len(samples))])
        noise = np.resize(noise - noise.mean(), len(samples))
        gain = float(samples.std() / max(noise.std(), 1e-10)) * 10 ** (-rng.uniform(*self.snr) / 20)
        return (samples + gain * noise).astype(np.float32)
