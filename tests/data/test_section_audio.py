"""Audio that would make a detector deaf, or make it flag everything."""

import numpy as np
import pytest
import soundfile
from support import RATE, record_folder, sound, write

import asd


@pytest.mark.parametrize("hiss", [1e-4, 0.01, 0.1])
def test_hiss_on_channel_0_is_refused_and_the_machines_channel_works(hiss):
    def stereo(seed, fault=None):
        return np.stack([hiss * np.random.default_rng(seed).normal(size=2 * RATE), sound(seed, fault)], 1)

    for seed in range(8):
        write(f"m/{seed}.wav", stereo(seed))
    with pytest.raises(asd.AsdError, match="--channel 1"):
        asd.train("m")
    assert asd.train("m", channel=1).score(write("leak.wav", stereo(100, "leak"))).anomalous


@pytest.mark.parametrize("slope", [0, 0.5, 1], ids=["white", "pink", "brown"])
@pytest.mark.parametrize("decibels", [-12, 6])
def test_hiss_of_any_colour_beside_a_broadband_engine_is_refused_on_channel_0_only(shared, slope, decibels):
    engine, rate = soundfile.read(min((shared / "cars/swift").rglob("*.flac")), frames=320000)
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=len(engine)))
    hiss = np.fft.irfft(spectrum / np.arange(100, len(spectrum) + 100) ** slope)
    hiss *= engine.std() / hiss.std() * 10 ** (decibels / 20)
    for name, channels in (("deaf.wav", [hiss, engine]), ("sound.wav", [engine, hiss])):
        soundfile.write(name, np.stack(channels, 1) / 4, rate, "FLOAT")
    with pytest.raises(asd.AsdError, match=r"only hiss.*--channel 1"):
        asd.train("deaf.wav")
    assert asd.train("sound.wav").profile().audio.channel == 0


def test_a_real_microphone_array_is_not_refused(shared):
    assert asd.train(shared / "eight-channels/00000009.wav").profile().audio.channel == 0


def test_a_real_file_with_hiss_on_channel_0_is_refused(shared):
    with pytest.raises(asd.AsdError, match=r"hiss-on-channel-0.flac.*--channel 1"):
        asd.train(shared / "ordinary/hiss-on-channel-0.flac")


def test_two_narrow_files_do_not_cut_the_band_of_the_others(caplog):
    record_folder("m", range(18), rate=96000, seconds=1)
    detector = asd.train(record_folder("m", [20, 21], seconds=1))
    assert detector.profile().audio.recorded_rate == 96000
    assert "0020.wav" in caplog.text
    normal = sound(50, rate=96000, seconds=1)
    assert detector.score(normal + 0.01 * np.sin(np.arange(96000) * 2), 96000).anomalous


def test_a_healthy_mp3_is_never_called_anomalous_and_can_be_taught(cli, healthy):
    for seed in range(100, 112):
        soundfile.write(f"{seed}.mp3", sound(seed), RATE, compression_level=0.9, bitrate_mode="CONSTANT")
    detector, errors = asd.train(healthy, "d"), []
    for seed in range(100, 106):
        try:
            assert not detector.score(f"{seed}.mp3").anomalous
        except asd.AsdError as error:
            errors.append(str(error))
    assert errors
    assert all("lossy codec" in error for error in errors)
    cli("update", "d", *(f"{seed}.mp3" for seed in range(106, 112)))
    assert sum(asd.Detector.load("d").score(f"{seed}.mp3").anomalous for seed in range(100, 106)) <= 1
