import struct
from dataclasses import replace
from functools import partial
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from support import RATE, sound, write

from asd import AsdError
from asd.audio import cut, open_array, open_file, riff, slide, usable_band
from asd.clips import read_clips


def read(path, **options):
    return np.concatenate(list(open_file(Path(path)).blocks(**options)))


def write_m4a(path, samples, rate, codec="aac", **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return Path(path)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("a.wav", {"subtype": subtype}) for subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
        ("a.wav", {"format": "WAVEX"}),
        ("a.wav", {"format": "RF64"}),
        ("é 音.WAV", {"format": "WAV"}),
        ("a.flac", {}),
        ("a.caf", {}),
    ],
)
def test_lossless_formats_give_the_same_score(detector, name, options):
    samples = sound(100)
    assert detector.score(write(name, samples, **options)).score == pytest.approx(
        detector.score(samples, RATE).score, abs=0.02
    )


@pytest.mark.parametrize("suffix", ["ogg", "mp3", "m4a"])
def test_lossy_formats_give_the_tone_that_was_written(suffix):
    tone = (0.3 * np.sin(2 * np.pi * 1000 * np.arange(88200) / 44100)).astype(np.float32)
    samples = read((write_m4a if suffix == "m4a" else write)(f"a.{suffix}", tone, 44100), rate=RATE)
    assert len(samples) == pytest.approx(2 * RATE, abs=800)
    assert np.abs(np.fft.rfft(samples[:RATE])).argmax() == 1000
    assert samples.std() == pytest.approx(0.3 / np.sqrt(2), rel=0.05)


@pytest.mark.parametrize("length", [0, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x80000000])
def test_the_header_that_a_recorder_writes_to_a_pipe(length):
    content = bytearray(write("a.wav", sound(0)).read_bytes())
    content[4:8] = struct.pack("<I", min(length + 36, 0xFFFFFFFF))
    content[40:44] = struct.pack("<I", length)
    Path("b.wav").write_bytes(content)
    np.testing.assert_array_equal(read("b.wav"), read("a.wav"))


def with_length(content, length):
    return content[:40] + struct.pack("<I", length) + content[44:]


def test_audio_past_the_length_that_stands_for_unknown_is_read(monkeypatch):
    """A recorder's 2 GB, scaled down."""
    monkeypatch.setattr(riff, "_UNKNOWN", [(32000, 32000)])
    Path("b.wav").write_bytes(with_length(write("a.wav", sound(0)).read_bytes(), 32000))
    np.testing.assert_array_equal(read("b.wav"), read("a.wav"))
    np.testing.assert_array_equal(read("b.wav", start=1.5), read("a.wav")[24000:])


@pytest.mark.parametrize("channels", [2, 8, 12, 64])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_every_channel_of_a_file_whose_header_states_no_length(channels, subtype):
    samples = np.random.default_rng(0).uniform(-1, 1, (8000, channels))
    Path("b.wav").write_bytes(with_length(write("a.wav", samples, subtype=subtype).read_bytes(), 0))
    for channel in 0, channels - 1:
        np.testing.assert_array_equal(read("b.wav", channel=channel), read("a.wav", channel=channel))


def test_a_header_that_stops_short_of_the_audio_is_refused():
    content = write("a.wav", sound(0)).read_bytes()
    for length in range(20000, 22000, 2):
        Path("b.wav").write_bytes(with_length(content, length))
        with pytest.raises(AsdError, match=r"b\.wav: the file goes on past the length in its header"):
            read("b.wav")


@pytest.mark.parametrize("tail", [bytes(9000), b"LIST" + struct.pack("<I", 5000) + b"x" * 5000, b"ID3\4" + b"x" * 5000])
def test_padding_and_tags_after_the_audio_are_not_read(tail):
    Path("b.wav").write_bytes(write("a.wav", sound(0)).read_bytes() + tail)
    np.testing.assert_array_equal(read("b.wav"), read("a.wav"))


def test_a_flac_file_that_states_no_length_is_read_up_to_the_limit():
    content = bytearray(write("a.flac", sound(0)).read_bytes())
    content[22:26] = bytes(4)
    Path("b.flac").write_bytes(content)
    np.testing.assert_array_equal(read("b.flac"), read("a.flac"))
    with pytest.raises(AsdError, match="longer than the limit"):
        list(replace(open_file(Path("b.flac")), max_hours=1 / 3600).blocks())


def test_extra_chunks_are_not_read():
    content, extra = write("a.wav", sound(0)).read_bytes(), b"iXML" + struct.pack("<I", 4) + b"<a/>"
    body = content[8:36] + extra + content[36:] + extra
    Path("b.wav").write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    np.testing.assert_array_equal(read("b.wav"), read("a.wav"))


@pytest.mark.parametrize("kind", ["wav", "rf64", "aiff", "flac", "ogg", "mp3", "m4a", "streamable.m4a"])
def test_a_truncated_file_is_refused(kind):
    options = {"movflags": "faststart"} if "streamable" in kind else {}
    path = (write_m4a if "m4a" in kind else write)(f"a.{kind}", sound(0, seconds=8), RATE, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(AsdError, match=rf"a\.{kind}: truncated"):
        read(path)


def test_channel_0_of_a_real_eight_channel_file(shared):
    original = shared / "eight-channels/00000009.wav"
    np.testing.assert_array_equal(read(original), read(shared / "mimii/pump/id_00/normal/00000009.flac"))
    np.testing.assert_array_equal(read(original, channel=5), soundfile.read(original, dtype="float32")[0][:, 5])
    with pytest.raises(AsdError, match="no channel 8"):
        read(original, channel=8)


def test_arrays_in_either_order_and_as_integers():
    stereo = np.stack([sound(0), sound(1)])
    for array in stereo, stereo.T, np.round(stereo * 32768).astype(np.int16):
        np.testing.assert_allclose(next(open_array(array, RATE).blocks(1)), stereo[1], atol=2e-5)


@pytest.mark.parametrize(("shape", "rate", "message"), [((99, 65), RATE, "65 channels"), ((99, 1), 500, "500 Hz")])
def test_limits(shape, rate, message):
    with pytest.raises(AsdError, match=message):
        open_file(write("a.wav", np.zeros(shape), rate))


@pytest.mark.parametrize("rate", [16000, 44100])
def test_resampling_keeps_the_usable_band(rate):
    tone = np.sin(2 * np.pi * usable_band(rate) * np.arange(48000) / 48000)
    assert soxr.resample(tone, 48000, rate).std() == pytest.approx(tone.std(), rel=0.05)


@pytest.mark.parametrize(("total", "starts"), [(200, [0, 50, 100]), (201, [0, 50, 101]), (211, [0, 50, 100, 111])])
def test_no_window_nearly_repeats_the_last(total, starts):
    assert [start for start, _ in slide([np.zeros(total, np.float32)], 100, 1.1)] == starts


@given(st.integers(1, 400), st.integers(2, 60), st.integers(1, 90), st.sampled_from([1.1, 1.5]))
def test_windows_cover_a_recording_however_it_arrives(total, length, block, whole):
    samples = np.arange(total, dtype=np.float32)
    blocks = [samples[start : start + block] for start in range(0, total, block)]
    windows = list(slide(blocks, length, whole))
    assert [start for start, _ in windows] == [start for start, _ in slide([samples], length, whole)]
    assert set(np.concatenate([window for _, window in windows])) == set(samples)
    assert all(window[0] == start and len(window) in (length, total) for start, window in windows)
    for (_, window), again in zip(windows, cut(blocks, [(s, len(w)) for s, w in windows]), strict=True):
        np.testing.assert_array_equal(window, again)


@pytest.mark.parametrize(
    ("name", "seconds"),
    [
        *((name, 3) for name in ("browser.webm", "phone.MOV", "camera.mkv", "m4a-named.wav", "fragmented.mp4")),
        *((name, 6) for name in ("piped-vbr.mp3", "joined.flac")),
    ],
)
def test_real_files_as_devices_save_them_are_read_whole_under_any_name(shared, name, seconds):
    for path in shared / "ordinary" / name, Path("wrong.mp3"), Path("none"):
        if not path.exists():
            path.write_bytes((shared / "ordinary" / name).read_bytes())
        assert len(read(path, rate=RATE)) / RATE == pytest.approx(seconds, abs=0.08)
    assert shared / "ordinary" / name in [clip.path for clip in read_clips(shared / "ordinary")]


def tone(hertz, seconds=3, rate=48000):
    return (0.3 * np.sin(2 * np.pi * hertz * np.arange(seconds * rate) / rate)).astype(np.float32)


@pytest.mark.parametrize("kind", ["wav", "aiff", "flac", "ogg", "mp3", "tagged.mp3", "m4a", "mkv", "aac", "webm"])
def test_joined_files_are_read_to_the_end_of_the_last(kind):
    codec = {"tagged.mp3": "libmp3lame", "webm": "libopus", "m4a": "aac", "mkv": "aac", "aac": "aac"}.get(kind)
    writer = partial(write_m4a, codec=codec) if codec else write
    Path(f"all.{kind}").write_bytes(
        b"".join(writer(f"a.{kind}", tone(hertz), 48000).read_bytes() for hertz in (500, 900, 2000))
    )
    samples = read(f"all.{kind}", rate=RATE)
    assert len(samples) / RATE == pytest.approx(9, abs=0.2)
    assert [np.abs(np.fft.rfft(samples[n * RATE :][:RATE])).argmax() for n in (1, 4, 7)] == [500, 900, 2000]
    assert np.abs(np.fft.rfft(read(f"all.{kind}", rate=RATE, start=7)[:RATE])).argmax() == 2000


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3"])
def test_joined_files_of_different_rates_are_refused(kind):
    Path(f"b.{kind}").write_bytes(b"".join(write(f"a.{kind}", tone(500, 3, r), r).read_bytes() for r in (48000, 32000)))
    with pytest.raises(AsdError, match="sample rate"):
        read(f"b.{kind}")


@pytest.mark.parametrize("loud_first", [True, False])
def test_a_variable_bit_rate_without_a_length_header(loud_first):
    halves = [np.random.default_rng(0).uniform(-0.5, 0.5, 3 * 48000), np.zeros(3 * 48000)][:: 1 if loud_first else -1]
    content = write("a.mp3", np.concatenate(halves), 48000, bitrate_mode="VARIABLE", compression_level=0).read_bytes()
    Path("b.mp3").write_bytes(content[content.index(b"\xff\xfb", 100) :])
    assert len(read("b.mp3")) / 48000 == pytest.approx(6, abs=0.1)


@pytest.mark.parametrize("bits", [12, 20])
def test_flac_of_an_unusual_depth(bits):
    """The file is made by hand, of one frame with the samples as they are."""

    def crc(content, polynomial, width):
        value = 0
        for bit in np.unpackbits(np.frombuffer(content, np.uint8)).tolist():
            value = ((value << 1) ^ (polynomial * (value >> (width - 1) ^ bit))) % (1 << width)
        return value.to_bytes(width // 8)

    values = np.random.default_rng(0).integers(-(1 << bits - 1), 1 << bits - 1, 4096)
    info = struct.pack(">HH6xQ16x", 4096, 4096, RATE << 44 | (bits - 1) << 36 | 4096)
    frame = bytes([0xFF, 0xF8, 0xC5, {12: 2, 20: 5}[bits] << 1, 0])
    frame += crc(frame, 0x07, 8) + b"\2" + np.packbits(values[:, None] >> np.arange(bits)[::-1] & 1).tobytes()
    Path("a.flac").write_bytes(b"fLaC\x80\0\0\x22" + info + frame + crc(frame, 0x8005, 16))
    np.testing.assert_array_equal(read("a.flac"), values / (1 << bits - 1))


def test_a_playlist_does_not_bring_in_another_file():
    write("other.wav", sound(0))
    Path("a.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(AsdError, match="not audio"):
        read("a.wav")
