"""The DCASE and MIMII data sets, from Zenodo."""

import logging
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import httpx
from tqdm import tqdm

import asd
from asd.data.retries import cause_of, retried
from asd.errors import AsdError, unknown
from asd.files import exclusive, file_digest
from asd.progress import track

log = logging.getLogger(__name__)

ZENODO = "https://zenodo.org"
PARTS = ("development", "additional", "evaluation")
RECORDS = {
    "dcase2020": (3678171, 3727685, 3841772),
    "dcase2021": (4562016, 4660992, 4884786),
    "dcase2022": (6355122, 6462969, 6586456),
    "dcase2023": (7882613, 7830345, 7860847),
    "dcase2024": (10902294, 11259435, 11363076),
    "dcase2025": (15097779, 15392814, 15519362),
    "dcase2026": (19336329, 20151556, 20437238),
    "mimii": (3384388,),
}
_STATE = ".downloads"
_NOT_THE_MACHINE = re.compile(r"dev|eval|data|train|test|r\d+|-?\d+|dB")


@dataclass(frozen=True)
class Archive:
    """One zip file of a Zenodo record.

    Args:
        record: The record's number.
        name: The file's name.
        size: Its size in bytes.
        md5: Its checksum in hexadecimal.
        licence: The identifier of the record's licence.
    """

    record: int
    name: str
    size: int
    md5: str
    licence: str

    @property
    def machine(self) -> str:
        """The machine type in the file's name."""
        return "_".join(word for word in Path(self.name).stem.split("_") if not _NOT_THE_MACHINE.fullmatch(word))

    @property
    def subfolder(self) -> str:
        """MIMII has the same file names at each noise level, so each level gets a folder."""
        level = re.match(r"-?\d+_dB", self.name)
        return level[0] if level else ""


def download(
    dataset: str, out: Path, machines: Sequence[str] = (), parts: Sequence[str] = PARTS, server: str = ZENODO
) -> None:
    """Fetch a data set, verify its checksums and unpack it. The same call resumes an interrupted download.

    Args:
        dataset: `dcase2020` to `dcase2026`, or `mimii`.
        out: The folder to unpack into.
        machines: The machine types to fetch, in any case. By default all are fetched.
        parts: Any of `development`, `additional` and `evaluation`.
        server: The address of Zenodo or of a mirror.
    """
    if dataset not in RECORDS:
        raise unknown("data set", dataset, RECORDS)
    records = [record for part, record in zip(PARTS, RECORDS[dataset], strict=False) if part in parts]
    if not records:
        raise AsdError(f"{dataset} has only the part '{PARTS[0]}'")
    headers = {"User-Agent": f"asd/{asd.__version__} (anomalous sound detection) httpx/{httpx.__version__}"}
    try:
        with (
            exclusive(out),
            httpx.Client(base_url=server, headers=headers, follow_redirects=True, timeout=60) as client,
        ):
            listed = [archive for record in records for archive in retried(partial(_list, client, record))]
            archives = _choose(listed, machines)
            for record, licence in dict.fromkeys((archive.record, archive.licence) for archive in archives):
                log.warning("Licence of %s/records/%d: %s", ZENODO, record, licence)
            (out / _STATE).mkdir(parents=True, exist_ok=True)
            for archive in archives:
                path = out / _STATE / f"{archive.md5}.zip"
                if not path.with_suffix(".done").exists():
                    retried(partial(_fetch, client, archive, path), partial(_size, path))
                    _unpack(archive, path, out / archive.subfolder)
                    path.with_suffix(".done").touch()
                path.unlink(missing_ok=True)
    except httpx.HTTPError as error:
        raise AsdError(f"{server}: {cause_of(error)}; the same command goes on where this one stopped") from None


def _list(client: httpx.Client, record: int) -> list[Archive]:
    response = client.get(f"/api/records/{record}").raise_for_status()
    try:
        content = response.json()
        licence = content["metadata"].get("license", {}).get("id", "see the record's page")
        files = [file for file in content["files"] if file["key"].endswith(".zip")]
        sums = [re.fullmatch("md5:([0-9a-f]{32})", file["checksum"]) for file in files]
        return [Archive(record, f["key"], f["size"], md5[1], licence) for f, md5 in zip(files, sums, strict=True)]  # type: ignore[index]
    except (ValueError, KeyError, TypeError):
        raise AsdError(f"{response.url}: the answer is not a Zenodo record with MD5 sums") from None


def _choose(archives: list[Archive], machines: Sequence[str]) -> list[Archive]:
    for machine in machines:
        if machine.lower() not in (archive.machine.lower() for archive in archives):
            raise unknown("machine", machine, (archive.machine for archive in archives))
    return [archive for archive in archives if not machines or archive.machine.lower() in map(str.lower, machines)]


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _fetch(client: httpx.Client, archive: Archive, path: Path) -> None:
    have = _size(path)
    if have < archive.size:
        headers = {"Range": f"bytes={have}-", "Accept-Encoding": "identity"}
        with client.stream("GET", f"/records/{archive.record}/files/{archive.name}", headers=headers) as response:
            have = have if response.raise_for_status().status_code == httpx.codes.PARTIAL_CONTENT else 0
            bar = tqdm(desc=archive.name, total=archive.size, initial=have, unit="B", unit_scale=True, mininterval=1)
            with bar, path.open("ab" if have else "wb") as file:
                for chunk in response.iter_bytes():
                    bar.update(file.write(chunk))
    if file_digest(path, "md5") != archive.md5:
        path.unlink()
        raise AsdError(f"{archive.name}: the download does not match its checksum and was deleted; try again")


def _unpack(archive: Archive, path: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(path) as bundle:
            members = {
                folder / PurePosixPath(entry.filename): entry for entry in bundle.infolist() if not entry.is_dir()
            }
            if outside := [
                e.filename for target, e in members.items() if not target.resolve().is_relative_to(folder.resolve())
            ]:
                raise AsdError(f"{archive.name}: '{outside[0]}' would land outside {folder}; nothing was unpacked")
            _claim(members, path.with_suffix(".names"))
            for target, entry in track(members.items(), f"Unpacking {archive.name}"):
                with bundle.open(entry) as source, path.with_suffix(".part").open("wb") as file:
                    shutil.copyfileobj(source, file)
                target.parent.mkdir(parents=True, exist_ok=True)
                path.with_suffix(".part").replace(target)
    except zipfile.BadZipFile as error:
        raise AsdError(f"{archive.name}: cannot be unpacked: {error}") from None


def _claim(members: Mapping[Path, zipfile.ZipInfo], record: Path) -> None:
    """Refuse to overwrite a different file unless an earlier archive wrote it, and list these files in `record`."""
    top = record.parents[1]
    ours = {name for earlier in record.parent.glob("*.names") for name in earlier.read_bytes().splitlines()}
    names = {target: os.fsencode(target.relative_to(top)) for target in members}
    for target, entry in members.items():
        if target.is_file() and names[target] not in ours and zlib.crc32(target.read_bytes()) != entry.CRC:
            raise AsdError(f"{target}: it exists and differs from the data set's, so it is left alone; move it away")
    record.write_bytes(b"\n".join(names.values()))
