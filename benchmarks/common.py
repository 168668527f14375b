"""What the benchmarks share."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from sklearn.metrics import roc_auc_score

RESULTS = Path(__file__).with_name("results.json")


def auc_by(scores, *attributes):
    """For each value of the faulty clips' attributes, the mean over sections of the AUC against the normal clips."""
    normal, faulty = defaultdict(list), defaultdict(lambda: defaultdict(list))
    for clip, score in scores.items():
        if clip.label == "normal":
            normal[clip.unit].append(score)
        else:
            faulty[" ".join(clip.attributes[name] for name in attributes)][clip.unit].append(score)
    return {
        value: fmean(
            roc_auc_score([0] * len(normal[unit]) + [1] * len(own), normal[unit] + own) for unit, own in units.items()
        )
        for value, units in sorted(faulty.items())
    }


def scores_of(detector, clips):
    return {clip: verdict.score for clip, verdict in zip(clips, detector.score_clips(clips), strict=True)}


def record(name, figures):
    """Add one benchmark's figures to results.json."""
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    RESULTS.write_text(json.dumps(results | {name: figures}, indent=1))
