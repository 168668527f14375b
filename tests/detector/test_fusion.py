import numpy as np
import pytest
import torch
from scipy.special import logit, logsumexp

from asd.detector.calibration_set import CalibrationSet
from asd.detector.cross_fitting import CrossFit
from asd.detector.fusion import Fusion, Leaf
from asd.scorers import LogOdds, Posterior, References


def fitted(fusion, logits):
    zeros, numbers = torch.zeros(len(logits), dtype=torch.long), 2 * torch.arange(len(logits))
    references = {"net": References({}, numbers, zeros, [], numbers)}
    queries = CalibrationSet(references, {"net": {"logits": logits}}, numbers, zeros, zeros + 1, numbers, zeros, zeros)
    CrossFit(queries, zeros[:0]).scores(fusion)
    return lambda new: fusion({"net": {"logits": new}}).flatten().numpy()


def test_a_saturated_posterior_is_standardised_as_log_odds():
    odds = np.random.default_rng(0).normal(-14, 2, 200)
    as_logits = lambda values: torch.tensor(np.c_[0 * values, values], dtype=torch.float32)  # noqa: E731
    score = fitted(Fusion("f", [Leaf("p", "net", Posterior(), [0])], standardise=True), as_logits(odds))
    new = np.array([-14.0, -8.0, 0.0])
    np.testing.assert_allclose(score(as_logits(new)), (new - odds.mean()) / odds.std(ddof=1), atol=0.01)


@pytest.mark.parametrize("method", ["mean", "soft_max"])
def test_fusions_follow_their_formulas(method):
    logits = torch.randn(5, 3, generator=torch.Generator().manual_seed(0))
    leaves = [Leaf(str(own), "net", LogOdds(), [own]) for own in (0, 1)]
    members = logit(1 - logits.softmax(1).numpy()[:, :2]) * [1, 3]
    expected = members.sum(1) / 4 if method == "mean" else logsumexp(members, 1)
    np.testing.assert_allclose(fitted(Fusion("f", leaves, [1, 3], method), logits)(logits), expected, rtol=1e-4)
