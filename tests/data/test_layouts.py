from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asd import AsdError
from asd.clips import read_clips, read_training_clips
from asd.data import Clip
from asd.data.manifest import read_manifest, write_manifest
from asd.data.names import parse_name


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def facts(clip):
    return clip.machine, clip.section, clip.split, clip.domain, clip.label, dict(clip.attributes)


def test_every_real_name_parses(shared):
    names = [line for path in (shared / "names").glob("*.txt") for line in path.read_text().split()]
    assert len(names) == 40200
    for name in names:
        clip = parse_name(Path(name))
        assert clip.split == name.split("/")[1]
        assert f"section_{clip.section}_{clip.domain}_{clip.split}_{clip.label}_" in name
        assert bool(clip.attributes) == ("noAttribute" not in name)
        assert "condition" not in clip.attributes


def test_toycar_names_give_table_2_of_the_acic_paper(shared):
    names = [name for name in (shared / "names/dcase2023.txt").read_text().split() if name.startswith("ToyCar/train")]
    counts = {key: Counter(parse_name(Path(name)).attributes[key] for name in names) for key in ("car", "spd", "mic")}
    assert counts == {
        "car": {"C1": 215, "D1": 214, "B1": 166, "B2": 164, "D2": 116, "C2": 115, "A1": 3, "E2": 3, "A2": 2, "E1": 2},
        "spd": {"31V": 350, "40V": 350, "34V": 290, "28V": 5, "37V": 5},
        "mic": {"1": 990, "2": 10},
    }


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("fan/train/normal_id_02_00000001.wav", ("fan", "02", "train", None, "normal", {})),
        ("fan/test/id_01_00000001.wav", ("fan", "01", "test", None, None, {})),
        ("fan/target_test/section_03_target_test_0001.wav", ("fan", "03", "test", "target", None, {})),
        ("fan/test/section_00_0001.wav", ("fan", "00", "test", None, None, {})),
        (
            "arm/test/section_00_source_anomaly_0001_weight00_BckgA.wav",
            ("arm", "00", "test", "source", "anomaly", {"weight": "00", "Bckg": "A"}),
        ),
        ("fan/supplemental/section_00_noise_0001.wav", ("fan", "00", "supplemental", None, None, {})),
        ("6_dB/pump/id_04/abnormal/00000001.wav", ("pump", "04", None, None, "anomaly", {})),
        ("press/Normal/monday/a.WAV", ("press", None, None, None, "normal", {})),
        ("press/ANOMALY/a.flac", ("press", None, None, None, "anomaly", {})),
    ],
)
def test_a_layout_reads_the_same_from_any_of_its_folders(name, expected):
    touch(f"data/{name}")
    path = Path("data", name)
    starts = [path, *path.parents[:-1]] if "monday" not in name else path.parents[1:-1]
    for start in starts:
        assert [facts(clip) for clip in read_clips(start)] == [expected]


def test_attributes_come_from_the_csv_beside_the_audio():
    name = "fan/train/section_00_source_train_normal_0000.wav"
    touch(name)
    Path("fan/attributes_00.csv").write_text(f"file_name,d1p,d1v,d2p,d2v\n{name},pat,00,,\n")
    assert read_clips("fan")[0].attributes == {"pat": "00"}


def test_litter_and_link_loops_are_passed_over():
    touch("m/a.wav", "m/._a.wav", "m/.DS_Store", "m/__MACOSX/a.wav", "m/notes.txt", "elsewhere/é 音.wav")
    Path("m/loop").symlink_to(Path("m").absolute())
    Path("m/b.wav").symlink_to(Path("elsewhere/é 音.wav").absolute())
    assert [clip.path.name for clip in read_training_clips("m")] == ["a.wav", "b.wav"]


def test_training_takes_no_anomalous_test_or_supplemental_clip():
    touch("m/train/a.wav", "m/train/anomaly_1.wav", "m/test/normal/b.wav", "m/supplemental/c.wav", "m/abnormal/d.wav")
    assert [clip.path.name for clip in read_training_clips("m")] == ["a.wav"]
    Path("list.csv").write_text("path,split\nm/train/a.wav,test\n")
    with pytest.raises(AsdError, match="no training clips"):
        read_training_clips(["m", "list.csv"])


@pytest.mark.parametrize("names", [("m/good/a.wav", "m/bad/b.wav"), ("m/normal/a.wav", "m/broken/b.wav")])
def test_unexplained_folders_are_not_pooled(names):
    touch(*names)
    with pytest.raises(AsdError, match="cannot tell which"):
        read_training_clips("m")


def test_several_data_are_merged_by_machine():
    touch("a/fan/id_00/normal/1.wav", "b/fan/id_02/normal/1.wav", "b/pump/id_00/normal/1.wav", "x/1.wav", "y/1.wav")
    assert [str(clip.unit) for clip in read_training_clips(["a", "b"], "fan")] == ["fan/00", "fan/02"]
    assert [str(clip.unit) for clip in read_training_clips(["x", "y"], "press")] == ["press/00"] * 2
    with pytest.raises(AsdError, match=r"unknown machine 'fna' \(known: fan, pump\)"):
        read_training_clips(["a", "b"], "fna")


@pytest.mark.parametrize(
    "text",
    [
        "path,section,label,speed,load\nsub/a.wav,00,anomaly,07,\n",
        "\ufeffPath ; Section;LABEL; speed;load\r\n\r\nsub\\a.wav;0;Abnormal;07;\r\n;;;;\r\n",
        "Recordings of March,,\n\npath\tsection\tlabel\tspeed\nsub/a.wav\t0.0\t1\t07\n",
    ],
)
def test_manifests_as_spreadsheets_save_them(text):
    Path("lists").mkdir()
    Path("lists/m.csv").write_bytes(text.encode())
    (clip,) = read_clips("lists/m.csv")
    assert clip.path == Path("lists/sub/a.wav")
    assert facts(clip) == ("machine", "00", None, None, "anomaly", {"speed": "07"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"file\na.wav\n", "no column is called 'path'"),
        (b"path,label\na.wav,fine\n", "line 2: unknown label 'fine'"),
        (b"path,machine\na.wav,pump\nb.wav,Pump\n", "one machine"),
        (b"path,machine\na.wav,pump\nb.wav,pump.\n", "one machine"),
        ("path,machine\na.wav,pomp\u00e9\nb.wav,pompe\u0301\n".encode(), "one machine"),
        (b"path,label\n,normal\n", "line 2: the path is empty"),
        (b"path\na,b.wav\n", "line 2: more cells"),
        (b"path,label,Label\na.wav,0,1\n", "more than one column"),
    ],
)
def test_a_bad_manifest_is_named_with_its_cause(content, message):
    Path("m.csv").write_bytes(content)
    with pytest.raises(AsdError, match=rf"m\.csv.*{message}"):
        read_clips("m.csv")


WORDS = st.from_regex(r"[a-z][a-z-]{0,4}", fullmatch=True)


@given(st.integers(0, 99), st.dictionaries(WORDS, st.from_regex(r"[A-Z0-9.]{1,4}", fullmatch=True), min_size=1))
def test_names_round_trip(section, attributes):
    pairs = "_".join(f"{key}_{value}" for key, value in attributes.items())
    clip = parse_name(Path(f"section_{section:02d}_target_train_normal_0001_{pairs}.wav"))
    assert (int(clip.section), clip.attributes) == (section, attributes)


CELLS = st.text("ab ,;\"é=0'", min_size=1, max_size=6).filter(lambda text: text == text.strip())


@given(st.lists(st.tuples(CELLS, CELLS, st.dictionaries(st.sampled_from(["label", "x"]), CELLS)), min_size=1))
def test_manifests_round_trip(entries):
    clips = [Clip(Path(f"{name}.wav").absolute(), machine, "01", attributes=own) for name, machine, own in entries]
    write_manifest(Path("m.csv"), clips)
    assert read_manifest(Path("m.csv")) == clips


def test_an_attribute_table_adds_to_the_attributes_in_the_name():
    Path("fan/train").mkdir(parents=True)
    Path(name := "fan/train/section_00_source_train_normal_0000_spd_1_mic_A.wav").touch()
    Path("fan/attributes_00.csv").write_text(f"file_name,d1p,d1v,d2p,d2v\n{name},spd,2,load,high\n")
    assert read_clips("fan")[0].attributes == {"spd": "2", "mic": "A", "load": "high"}


@pytest.mark.parametrize("name", ["excel-1252.csv", "excel-unicode.csv"])
def test_manifests_as_excel_saves_them(shared, name):
    clips = read_clips(shared / "ordinary" / name)
    assert [(clip.machine, clip.path.is_file()) for clip in clips] == [("Kühlpumpe", True)] * 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_every_encoding_gives_the_same_text(encoding):
    Path("m.csv").write_bytes("path;machine\ré.wav;Größe €\r".encode(encoding))
    assert [(clip.path.name, clip.machine) for clip in read_clips("m.csv")] == [("é.wav", "Größe €")]
