import numpy as np
import pytest
import torch
from pyod.models.knn import KNN as PyodKNN
from scipy.spatial.distance import cdist, mahalanobis
from scipy.special import softmax

from asd import scorers

RNG = np.random.default_rng(0)
NORMAL, NEW = RNG.normal(5, 1, (30, 8)), RNG.normal(5, 2, (7, 8))


def scores(scorer, normal, new, domains=None):
    def tensors(outputs):
        return {name: torch.tensor(value, dtype=torch.float32) for name, value in outputs.items()}

    domains = torch.zeros(30) if domains is None else torch.tensor(domains)
    scorer.fit(scorers.References(tensors(normal), 2 * torch.arange(30), domains, [1]))
    return scorer(tensors(new)).numpy().squeeze()


def distances(scorer):
    return scores(scorer, {"embedding": NORMAL}, {"embedding": NEW})


def test_knn_matches_pyod():
    np.testing.assert_allclose(distances(scorers.KNN()), PyodKNN().fit(NORMAL).decision_function(NEW), rtol=1e-5)


@pytest.mark.parametrize("k", [1, 5])
def test_cosine_matches_scipy(k):
    expected = np.sort(cdist(NEW, NORMAL, "cosine"))[:, :k].mean(1)
    np.testing.assert_allclose(distances(scorers.Cosine(k)), expected, rtol=1e-4)


def test_each_band_finds_its_own_neighbour():
    expected = [cdist(NEW[:, part], NORMAL[:, part]).min(1) for part in (slice(4), slice(4, 8))]
    np.testing.assert_allclose(distances(scorers.Neighbours(bands=2)).T, expected, rtol=1e-4)


def test_density_divides_by_the_neighbours_own_spacing():
    spacing = np.sort(cdist(NORMAL, NORMAL))[:, 1]
    expected = (cdist(NEW, NORMAL) / np.sqrt(spacing / spacing.mean())).min(1)
    np.testing.assert_allclose(distances(scorers.Neighbours(density=0.5)), expected, rtol=1e-4)


@pytest.mark.parametrize("block", [1000, 10**9])
@pytest.mark.parametrize("metric", ["euclidean", "rms", "cosine"])
@pytest.mark.parametrize(("density", "floor"), [(0, 0), (0.5, 0), (0.5, 0.3)])
def test_a_search_in_blocks_or_at_once_excludes_related_clips(monkeypatch, block, metric, density, floor):
    monkeypatch.setattr(scorers.search, "BLOCK", block)
    rng = np.random.default_rng(0)
    vectors, groups = rng.normal(1, 1, (203, 8)), rng.integers(150, size=203)
    expected = []
    for part in np.split(vectors, 2, 1):
        apart = (
            cdist(part, part, "cosine" if metric == "cosine" else "euclidean") / (2 if metric == "rms" else 1) + floor
        )
        apart[np.abs(groups[:, None] - groups) <= 1] = np.inf
        expected.append(np.sort(apart * (apart.min(1) / apart.min(1).mean()) ** -density)[:, :3].mean(1))
    scorer = scorers.Neighbours(metric=metric, k=3, bands=2, density=density, floor=floor)
    outputs, groups = {"embedding": torch.tensor(vectors).float()}, torch.tensor(groups)
    scorer.fit(scorers.References(outputs, groups, 0 * groups, []))
    np.testing.assert_allclose(scorer.leaving_out(outputs, (groups, groups)).T, expected, rtol=1e-4)


@pytest.mark.parametrize(("count", "k"), [(511, 3), (1500, 3), (1500, 40)])
def test_the_search_among_many_references_is_exact(count, k):
    rng = np.random.default_rng(count)
    references, queries = rng.normal(size=(count, 6)), rng.normal(size=(40, 6))
    queries[0] = references[-1]
    scorer, groups = scorers.Neighbours(k=k), 2 * torch.arange(count)
    scorer.fit(scorers.References({"embedding": torch.tensor(references).float()}, groups, 0 * groups, []))
    expected = np.sort(cdist(queries, references))[:, :k].mean(1)
    np.testing.assert_allclose(scorer({"embedding": torch.tensor(queries).float()})[:, 0], expected, rtol=1e-4)


def test_whitening_is_a_shrunk_mahalanobis_metric():
    covariance = np.cov(NORMAL.T, bias=True)
    inverse = np.linalg.inv(2 * covariance / np.diag(covariance).mean() + np.eye(8))
    expected = cdist(NEW, NORMAL, "mahalanobis", VI=inverse).min(1)
    np.testing.assert_allclose(distances(scorers.Neighbours(whitening=2)), expected, rtol=1e-4)


def test_logit_scores_follow_their_formulas_and_do_not_saturate():
    p = softmax(NEW, 1)
    np.testing.assert_allclose(scores(scorers.LogOdds(), {}, {"logits": NEW}), np.log(1 / p[:, 1] - 1), atol=1e-5)
    np.testing.assert_allclose(scores(scorers.Posterior(), {}, {"logits": NEW}), 1 - p[:, 1], atol=1e-6)
    np.testing.assert_allclose(scores(scorers.MSP(), {}, {"logits": NEW}), 1 - p.max(1), atol=1e-6)
    assert scores(scorers.LogOdds(), {}, {"logits": [[0, 500], [0, 600]]}).tolist() == [-500, -600]
    assert scores(scorers.MSP(), {}, {"logits": [[0, 40]]}) == pytest.approx(np.exp(-40), rel=1e-4, abs=0)


def test_mahalanobis_takes_the_nearer_domain():
    frames, domains = RNG.normal(size=(30, 20, 8)), np.arange(30) >= 20
    frames[domains] *= np.linspace(0.3, 3, 8)
    inverses = [np.linalg.inv(np.cov(frames[domains == d].reshape(-1, 8).T, bias=True)) for d in (False, True)]
    expected = [min(mahalanobis(row, np.zeros(8), inverse) ** 2 for inverse in inverses) for row in NEW]
    normal = {"residual": frames.mean(1), "residual_moment": frames.mT @ frames / 20}
    np.testing.assert_allclose(scores(scorers.Mahalanobis(), normal, {"residual": NEW}, domains), expected, rtol=1e-4)


@pytest.mark.parametrize("groups", [[0], [0, 1]])
def test_references_of_one_take_have_no_density(groups):
    scorer, groups = scorers.Neighbours(density=0.5), torch.tensor(np.resize(groups, len(NORMAL)))
    scorer.fit(scorers.References({"embedding": torch.tensor(NORMAL).float()}, groups, 0 * groups, []))
    found = scorer({"embedding": torch.tensor(NEW).float()})[:, 0]
    np.testing.assert_allclose(found, cdist(NEW, NORMAL).min(1), rtol=1e-4)
