"""Classes for sections that have no attributes, found by clustering their normal clips."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from asd.audio import FRAME_RATE, AudioSettings
from asd.data import Window, read_windows
from asd.data.attributes import varied_attributes
from asd.nn import LogMel
from asd.progress import track

NAME = "cluster"
_PER_CLUSTER = 25  # recordings, on average
_COMPONENTS = 20


def with_pseudo_attribute(windows: Sequence[Window], most: int) -> Sequence[Window]:
    """Give each recording the attribute `cluster`, by k-means on the mean and deviation of its log-mel bands.

    Args:
        windows: One section's normal windows.
        most: The number of clusters, if there are 25 recordings for each.

    Returns:
        The labelled windows. They stay as they are if an attribute varies, or if there are under 50 recordings.
    """
    firsts = list({window.recording: window for window in reversed(windows)}.values())[::-1]
    count = min(most, len(firsts) // _PER_CLUSTER)
    if count < 2 or varied_attributes(window.clip for window in windows):
        return windows
    points = _descriptions(firsts)
    points = PCA(min(_COMPONENTS, *points.shape), random_state=0).fit_transform(points)
    labels = KMeans(count, n_init=10, random_state=0).fit_predict(points)
    labelled = {
        own.recording: replace(
            own.recording, clip=replace(own.clip, attributes={**own.clip.attributes, NAME: str(label)})
        )
        for own, label in zip(firsts, labels, strict=True)
    }
    return [replace(window, recording=labelled[window.recording]) for window in windows]


def _descriptions(windows: Sequence[Window]) -> np.ndarray:
    audio = windows[0].audio
    if not isinstance(audio, AudioSettings):
        return np.array([features.ravel() for features in read_windows(windows, FRAME_RATE)], float)
    frontend, label = LogMel(sample_rate=audio.recorded_rate, n_mels=64), f"Clustering {windows[0].clip.unit}"
    decoded = zip(track(windows, label), read_windows(windows, audio.recorded_rate), strict=True)
    levels = (frontend(torch.tensor(samples)[None])[0, 0] for _, samples in decoded)
    return np.array([torch.cat([own.mean(1), own.std(1)]).tolist() for own in levels])
