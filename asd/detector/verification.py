"""Checking that a section which was read back from its files scores as the one that was written."""

import torch

from asd.audio import FeatureSettings
from asd.detector.section import SectionDetector
from asd.errors import AsdError

_TOLERANCE = 0.01  # deviations of the normal scores


def check_reloaded(written: SectionDetector, read: SectionDetector) -> None:
    """Score one window of noise with both. A part that keeps what it learned outside its buffers fails here.

    Args:
        written: The section in memory.
        read: What its files gave. The networks of both are released afterwards.
    """
    audio, generator = written.audio, torch.Generator().manual_seed(0)
    shape = (
        [audio.bins, audio.frames]
        if isinstance(audio, FeatureSettings)
        else [round(audio.window * written.sample_rate)]
    )
    probe = 0.02 * torch.randn(1, *shape, generator=generator)
    expected = written.score_windows(probe)[0]
    try:
        found = read.score_windows(probe)[0]
    except Exception as error:  # a plugin's code may raise anything
        cause = f"it cannot score ({type(error).__name__}: {error})"
    else:
        agrees = torch.allclose(found, expected, rtol=1e-4, atol=_TOLERANCE * written.scale.spread, equal_nan=True)
        cause = "" if agrees else f"it scores {found[0, 0]:.5g} where it scored {expected[0, 0]:.5g}"
    for network in [*written.networks.values(), *read.networks.values()]:
        network.release()
    if cause:
        raise AsdError(
            f"{written.unit}: not saved: once read back, {cause}. A scorer must keep all that `fit` learns in buffers "
            "that it declares with `learned`, and no part may be random in evaluation mode"
        )
