import importlib
import json

import numpy as np
import pytest
import torch
from support import RATE, sound

import asd
from asd import scorers
from asd.parts import describe, rebuild
from asd.scorers.pyod_models import NAMES

RNG = np.random.default_rng(0)
NORMAL, NEW = RNG.normal(5, 1, (120, 4)).astype(np.float32), RNG.normal(5, 2, (7, 4)).astype(np.float32)


@pytest.mark.parametrize("name", NAMES)
def test_a_stored_scorer_gives_pyods_scores_whatever_the_batch(name):
    model = getattr(importlib.import_module(f"pyod.models.{name.lower()}"), name)()
    model.random_state = 3
    expected = model.fit(NORMAL.astype(float)).decision_function(NEW.astype(float))
    scorer = scorers.PyOD(name, seed=3)
    scorer.fit(scorers.References({"embedding": torch.tensor(NORMAL)}, torch.arange(120), torch.zeros(120), []))
    stored = rebuild(json.loads(json.dumps(describe(scorer))))
    stored.load_state_dict(scorer.state_dict())
    singly = torch.cat([stored({"embedding": row[None]}) for row in torch.tensor(NEW)])
    np.testing.assert_allclose(singly, expected, rtol=1e-5)


def test_a_detector_with_lof_detects_after_loading_and_export_names_it(cli, healthy):
    scorer = "{class_path: asd.scorers.PyOD, init_args: {name: LOF, output: spectrum, settings: {n_neighbors: 4}}}"
    cli("train", healthy, "--out", "d", "--set", f"scores.spectrum.scorer={scorer}", "--set", "output=spectrum")
    detector = asd.Detector.load("d")
    assert [detector.score(sound(100, kind=kind), RATE).anomalous for kind in ("tonal", "broadband")] == [False, True]
    assert "PyOD's LOF" in cli("export", "d", "--out", "m.onnx", status=1).err


@pytest.mark.parametrize(("arguments", "cause"), [(["ECOD"], "known: ABOD"), (["LOF", {"k": 1}], "n_neighbors")])
def test_an_unknown_model_or_setting_is_refused(arguments, cause):
    with pytest.raises(asd.AsdError, match=cause):
        scorers.PyOD(*arguments)
