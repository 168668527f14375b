import numpy as np
import pytest
import torch
from pytorch_metric_learning import losses, miners, reducers
from scipy.special import softmax
from sklearn.metrics import log_loss

from asd import nn, training
from asd.training.tasks.masked_patches import clustered_patches, masked_losses

RANDOM = torch.Generator().manual_seed(0)
LOGITS, EMBEDDING = torch.randn(12, 3, generator=RANDOM), torch.randn(12, 8, generator=RANDOM)
CLASSES = torch.arange(12) % 3
OUTPUTS = {"logits": LOGITS, "embedding": EMBEDDING, "attribute/a": LOGITS, "attribute/b": LOGITS}
P = softmax(LOGITS.double().numpy(), 1)


def loss(objective, **attributes):
    return float(objective(OUTPUTS, training.Targets(CLASSES, attributes)))


def test_cross_entropy():
    assert loss(training.CrossEntropy()) == pytest.approx(log_loss(CLASSES, P))


def test_focal():
    right = P[np.arange(12), CLASSES]
    assert loss(training.Focal(gamma=2)) == pytest.approx(np.mean(-((1 - right) ** 2) * np.log(right)))


def test_batch_hard_triplet_matches_pytorch_metric_learning():
    theirs = losses.TripletMarginLoss(0.3, reducer=reducers.MeanReducer())
    expected = theirs(EMBEDDING, CLASSES, miners.BatchHardMiner()(EMBEDDING, CLASSES))
    assert loss(training.BatchHardTriplet()) == pytest.approx(float(expected), rel=1e-5)


def test_attribute_heads_mask_clips_without_the_attribute():
    partly, never = torch.where(torch.arange(12) < 6, CLASSES, -100), torch.full((12,), -100)
    assert loss(training.AttributeHeads(), a=partly, b=never) == pytest.approx(log_loss(CLASSES[:6], P[:6]) / 2)


def test_sub_cluster_adacos():
    objective = training.SubClusterAdaCos(centres=4)
    objective.bind(nn.Network(nn.LogMel(), nn.DenseAutoencoder(1, 128), ["a", "b", "c"]))
    cosines = (EMBEDDING / EMBEDDING.norm(dim=1, keepdim=True)).numpy() @ objective.directions.detach().reshape(
        12, 8
    ).numpy().T
    per_class = softmax(np.sqrt(2) * np.log(11) * cosines, 1).reshape(12, 3, 4).sum(2)
    assert loss(objective) == pytest.approx(log_loss(CLASSES, per_class), rel=1e-5)


def test_squared_error_is_that_of_the_stacked_frames():
    network, waveform = nn.Network(nn.LogMel(), nn.DenseAutoencoder(1, 128)).eval(), torch.randn(1, 8000)
    features = network.frontend(waveform)
    windows = torch.cat([features[..., start : start + 5] for start in range(features.shape[3] - 4)])
    expected = torch.nn.functional.mse_loss(network.backbone.decoder(network.backbone.encoder(windows)), windows)
    torch.testing.assert_close(training.SquaredError()(network(waveform), None), expected)


def test_mixup_gives_the_cross_entropy_of_soft_labels_and_weights_add_up():
    objectives = [training.CrossEntropy(weight=2), training.Focal(weight=3, gamma=0)]
    task = training.Classification(
        frontend=nn.LogMel(),
        backbone=nn.DenseAutoencoder,
        objectives=objectives,
        mixup=training.Mixup(alpha=5),
        classes=["a", "b", "c"],
    )
    waveform = torch.randn(12, 4000)
    torch.manual_seed(1)
    total, _ = task.losses({"waveform": waveform, "target": CLASSES})
    torch.manual_seed(1)
    blend = task.mixup.draw(12)
    assert 0.05 < blend.lam < 0.95
    logits = task.network.from_features(blend(task.network.frontend(waveform)), waveform)["logits"]
    torch.testing.assert_close(total, 5 * torch.nn.functional.cross_entropy(logits, blend(torch.eye(3)[CLASSES])))


def test_masked_patch_losses():
    guess, truth = torch.randn(2, 1, 5, 4, generator=RANDOM)
    terms = masked_losses(guess, guess, truth)
    assert float(terms["info_nce"]) == pytest.approx(log_loss(range(5), softmax((guess[0] @ truth[0].T).numpy(), 1)))
    assert float(terms["squared_error"]) == pytest.approx(float(((guess - truth) ** 2).mean()))


def test_masked_patches_have_their_share_and_lie_in_clusters():
    assert [len(set(own)) for own in clustered_patches(3, 8, 64, 400 / 512).tolist()] == [400] * 3
    hidden = torch.zeros(20, 512).scatter(1, clustered_patches(20, 8, 64, 0.2), 1).view(20, 8, 64)
    assert (hidden[..., 1:] * hidden[..., :-1]).sum() / hidden.sum() > 0.6  # scattered ones would give 0.2
    assert len(hidden.flatten(1).unique(dim=0)) == 20


def test_binary_heads_are_two_class_networks_with_cross_entropy_and_focal_loss():
    logits, expected = torch.randn(12, 3, generator=RANDOM), 0
    for head in range(3):
        pair = {"logits": torch.stack([logits[:, head], torch.zeros(12)], 1)}
        targets = training.Targets((head != CLASSES).long(), {})
        expected += (training.CrossEntropy()(pair, targets) + training.Focal()(pair, targets)) / 3
    torch.testing.assert_close(training.BinaryHeads()({"logits": logits}, training.Targets(CLASSES, {})), expected)


def test_arcface_matches_pytorch_metric_learning_also_beyond_half_a_turn():
    ours, theirs = training.ArcFace(margin=0.5, scale=30), losses.ArcFaceLoss(3, 8, margin=np.degrees(0.5), scale=30)
    ours.centres = torch.nn.Parameter(torch.cat([-EMBEDDING[:1] + 0.1, EMBEDDING[3:5]]))
    theirs.W.data = ours.centres.data.T
    assert loss(ours) == pytest.approx(theirs(EMBEDDING, CLASSES).item(), rel=1e-4)


@pytest.mark.parametrize(
    ("read", "has_head"),
    [
        (lambda outputs: outputs["embedding"], False),
        (lambda outputs: outputs["logits"], True),
        (lambda outputs: outputs.get("logits", outputs["embedding"]), True),
    ],
)
def test_a_loss_of_the_users_gets_a_head_only_if_it_reads_one(read, has_head):
    class Own(training.Objective):
        def forward(self, outputs, targets):
            return read(outputs).square().mean()

    objectives = [training.ArcFace(), Own()]
    task = training.Classification(frontend=nn.LogMel(), backbone=nn.FCNN, objectives=objectives, classes=["a", "b"])
    assert ("logits" in task.network.output_names) == has_head
