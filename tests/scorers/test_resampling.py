import numpy as np
import torch
from scipy.spatial.distance import cdist
from support import RATE, sound

import asd
from asd import scorers

RNG = np.random.default_rng(0)
MODES = np.array([[0, 0, 0], [50, 0, 0], [0, 50, 0]])
SOURCE, TARGET = MODES.repeat(50, 0) + RNG.normal(size=(150, 3)), RNG.normal(20, 3, (5, 3))


def fitted(scorer):
    outputs = {"embedding": torch.tensor(np.r_[SOURCE, TARGET], dtype=torch.float32)}
    scorer.fit(scorers.References(outputs, 2 * torch.arange(155), (torch.arange(155) >= 150).long(), []))
    return scorer


def test_smote_fills_the_target_domain_along_the_lines_to_two_neighbours():
    inner = fitted(scorers.SMOTE(scorers.Neighbours(), ratio=0.2, k=2)).scorer
    added = (inner.references + inner.centre)[0, 155:].numpy()
    assert len(np.unique(added, axis=0)) == 0.2 * 150 - 5
    apart, to_ends = cdist(TARGET, TARGET), cdist(added, TARGET)
    detours = [to_ends[:, a] + to_ends[:, b] - apart[a, b] for a in range(5) for b in apart[a].argsort()[1:3]]
    np.testing.assert_allclose(np.min(detours, 0), 0, atol=1e-3)


def test_k_means_scores_by_the_source_domains_centres_and_the_target_domains_clips():
    new, references = RNG.normal(15, 20, (40, 3)), np.r_[SOURCE.reshape(3, 50, 3).mean(1), TARGET]
    scores = fitted(scorers.KMeans(scorers.Neighbours(), centres=3))({"embedding": torch.tensor(new).float()})
    np.testing.assert_allclose(scores[:, 0], cdist(new, references).min(1), rtol=1e-4)


def test_both_nest_in_a_recipe_and_are_stored(healthy):
    inner = {"class_path": "asd.scorers.Neighbours", "init_args": {"output": "spectrum"}}
    inner = {"class_path": "asd.scorers.KMeans", "init_args": {"scorer": inner, "centres": 4}}
    scorer = {"class_path": "asd.scorers.SMOTE", "init_args": {"scorer": inner}}
    trained = asd.train(healthy, "d", settings={"scores.spectrum.scorer": scorer, "output": "spectrum"})
    verdict = asd.Detector.load("d").score(sound(100, kind="broadband"), RATE)
    assert verdict.anomalous
    assert verdict == trained.score(sound(100, kind="broadband"), RATE)
