"""What lies behind a score: the networks' embeddings and each member's part in it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from asd.audio import Source, open_file
from asd.clips import Clip
from asd.detector.detector import Detector
from asd.detector.fusion import Fusion, Heard
from asd.detector.profile import Profile
from asd.errors import AsdError
from asd.files import replacing


def top_fusion(profile: Profile) -> Fusion:
    assert isinstance(profile.tree, Fusion)
    return profile.tree


@torch.no_grad()
def scores_of(profile: Profile, heard: Heard) -> dict[str, float]:
    """The score of each member of the last fusion, as that fusion receives it."""
    fusion = top_fusion(profile)
    pairs = zip(fusion.members, fusion.member_scores(heard), strict=True)
    return {member.name: float(scores.mean()) for member, scores in pairs}


@torch.no_grad()
def shares_of(profile: Profile, heard: Heard) -> dict[str, float]:
    """Each member's share in the score: of a soft maximum, or of what pushes a mean upwards."""
    fusion = top_fusion(profile)
    terms = fusion.terms(fusion.member_scores(heard))[0]
    parts = terms.softmax(0) if fusion.method == "soft_max" or terms.max() <= 0 else terms.clamp(min=0)
    return {member.name: float(part / parts.sum()) for member, part in zip(fusion.members, parts, strict=True)}


def member_scores(profile: Profile, source: Source) -> dict[str, float]:
    return scores_of(profile, profile.worst(source).heard)


def write_embeddings(
    path: Path, detector: Detector, clips: Sequence[Clip], machine: str | None = None, section: str | None = None
) -> None:
    """One row per clip under `MACHINE/SECTION/`: `path`, `score`, `scores/MEMBER` and `outputs/NETWORK/NAME`."""
    columns = defaultdict(list)
    for index, profile in detector.visit(clips, machine, section):
        if isinstance(profile, AsdError):
            raise profile
        verdict, heard = profile.worst(open_file(clips[index].path))
        row: dict[str, object] = {"path": str(clips[index].path), "score": verdict.score}
        row |= {f"scores/{name}": score for name, score in scores_of(profile, heard).items()}
        for network, outputs in heard.items():
            row |= {
                f"outputs/{network}/{name}": value[0].numpy() for name, value in outputs.items() if "moment" not in name
            }
        for name, value in row.items():
            columns[f"{profile.unit}/{name}"].append(value)
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **{name: np.array(values) for name, values in columns.items()})
