import numpy as np
import pytest
import torch
from support import RATE, RUN, SMALL_TDNN, logged, record_folder, sound, write

from asd import nn, training
from asd.errors import AsdError
from asd.training.augmentation import masked
from asd.training.augmentation.rdt import warped_power


def both_ways(samples, **fixed):
    """Power spectrograms (frames, bins) through audiomentations and through the fast path."""
    ranges = {"noise": (0, 0), "rate": (1, 1), "semitones": (0, 0), "shift": (0, 0)}
    ranges |= {name: (value, value) for name, value in fixed.items()}
    frontend, samples = nn.LogSTFT(), samples.astype(np.float32)
    changed = np.resize(training.RDT(1, **ranges).waveform(samples, RATE, 0), len(samples))
    fast = warped_power(frontend, torch.tensor(samples)[None], training.FastRDT(1, **ranges).batch_fields([0])["warp"])
    return frontend.power(torch.tensor(changed)[None])[0], fast[0]


TIME = np.arange(4 * RATE) / RATE
BURST = 0.1 * np.sin(2 * np.pi * 2000 * TIME) * ((TIME > 1) & (TIME < 2))


@pytest.mark.parametrize("semitones", [-4, 2.5])
def test_both_rdt_paths_give_the_pitch(semitones):
    for power in both_ways(BURST, semitones=semitones):
        assert float(power.sum(0).argmax()) * RATE / 1024 == pytest.approx(2000 * 2 ** (semitones / 12), abs=20)


@pytest.mark.parametrize(
    ("change", "start", "seconds"), [({"rate": 0.8}, 1.25, 1.25), ({"rate": 1.25}, 0.8, 0.8), ({"shift": 0.25}, 2, 1)]
)
def test_both_rdt_paths_give_the_timing(change, start, seconds):
    for power in both_ways(BURST, **change):
        loud = np.flatnonzero(power.sum(1) > 0.25 * power.sum(1).max()) * 512 / RATE
        assert (loud[0], len(loud) * 512 / RATE) == pytest.approx((start, seconds), abs=0.1)


def test_fast_rdt_loses_no_strike_and_without_a_change_is_the_front_end():
    frontend, clicks = nn.LogSTFT(), torch.zeros(1, 4 * RATE)
    assert torch.equal(
        training.FastRDT(0).features(frontend, burst := torch.tensor(BURST)[None].float(), [0]), frontend(burst)
    )
    clicks[0, 512 * 7 :: 512 * 7] = 1
    still = {"noise": (0, 0), "semitones": (0, 0), "shift": (0, 0)}
    warp = training.FastRDT(1, rate=(1.25, 1.25), **still).batch_fields([0])["warp"]
    power = warped_power(frontend, clicks, warp)[0].mean(1)
    assert min(power[round(frame / 1.25)] for frame in range(7, 120, 7)) > 0.2


def test_both_rdt_paths_give_the_noise_level():
    for power in both_ways(BURST, noise=0.01):
        assert float(power[:, 300:].mean()) == pytest.approx(0.01**2 * 1024 * 3 / 8, rel=0.05)


def test_rdt_applies_each_transform_half_of_the_time():
    changes = [training.RDT().draw(seed) for seed in range(2000)]
    assert np.mean([[c.noise != 0, c.rate != 1, c.semitones != 0, c.shift != 0] for c in changes], 0) == pytest.approx(
        [0.5] * 4, abs=0.04
    )


def test_spec_augment_hides_whole_bands_and_stretches_of_the_stated_sizes():
    features = torch.randn(200, 1, 100, 50, generator=torch.Generator().manual_seed(0))
    result = masked(features, training.SpecAugment(1, 0.2, 1, 0.4).batch_fields(range(200))["masks"])
    hidden = (result != features)[:, 0]
    bands, stretches = hidden.all(2), hidden.all(1)
    assert torch.equal(hidden, bands[:, :, None] | stretches[:, None])
    for widths in bands.sum(1), stretches.sum(1):  # both are uniform from 0 to 20
        assert widths.max() <= 20
        assert widths.float().mean() == pytest.approx(10, abs=1)
    torch.testing.assert_close(result[:, 0][hidden], features.mean((1, 2, 3))[:, None, None].expand_as(hidden)[hidden])


def test_supplemental_noise_is_added_at_the_stated_level_and_clean_machine_sound_is_not():
    time = np.arange(RATE // 2) / RATE
    write("fan/supplemental/section_00_noise_0000.wav", 0.1 * np.sin(2 * np.pi * 6000 * time))
    write("fan/supplemental/section_00_machine_0000_noise_1.wav", 0.1 * np.sin(2 * np.pi * 7000 * time))
    record_folder("fan/train", range(8))

    def epoch(augmentation):
        data = training.ClipDataModule("fan", holdout=0, batch_size=8, augmentation=augmentation)
        return next(iter(data.train_dataloader()))["waveform"].numpy()

    clean = epoch(None)
    added = epoch([training.BackgroundNoise(snr=(6, 6), p=1)]) - clean
    np.testing.assert_allclose(20 * np.log10(clean.std(1) / added.std(1)), 6, atol=0.01)
    assert set(np.abs(np.fft.rfft(added)).argmax(1)) == {2 * 6000}


def test_test_clips_are_no_background_noise(tiny):
    with pytest.raises(AsdError, match="test clip"):
        training.BackgroundNoise(str(tiny)).prepare([])


def test_every_augmentation_in_a_configs_list_changes_the_training(cli, tiny):
    write("noise/hall.wav", sound(0, kind="broadband"))
    steps = [
        "{class_path: RDT}",
        "{class_path: BackgroundNoise, init_args: {sounds: noise}}",
        "{class_path: SpecAugment}",
    ]
    losses = set()
    for count in range(4):
        options = "--data.augmentation", f"[{', '.join(steps[:count])}]", "--trainer.max_epochs", 1
        cli("fit", *SMALL_TDNN, "--data.root", tiny / "tonal", "--data.validate", "false", *options)
        losses.add(logged(RUN.with_name(f"version_{count}"), "train/loss")[0])
    assert len(losses) == 4
