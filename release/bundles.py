"""Writes and reads tarballs, zips and wheels. The same files always give the same bytes."""

import gzip
import io
import stat
import tarfile
import time
import zipfile
from pathlib import Path
from typing import NamedTuple

from wheel.wheelfile import WheelFile

EPOCH = 499162500
"""The time that npm gives to every file."""


class File(NamedTuple):
    data: bytes
    is_executable: bool = False

    @property
    def mode(self) -> int:
        return 0o755 if self.is_executable else 0o644


Files = dict[str, File]


def beneath(folder: str, files: Files) -> Files:
    return {f"{folder}/{name}": file for name, file in files.items()}


def write(path: Path, files: Files) -> Path:
    (_write_zip if path.suffix in (".zip", ".whl") else _write_tar)(path, files)
    return path


def read(path: Path) -> Files:
    """Only regular files count. A wheel's are compared with its record, which is left out."""
    if path.suffix not in (".zip", ".whl"):
        with tarfile.open(fileobj=io.BytesIO(gzip.decompress(path.read_bytes())), mode="r:") as tar:
            streams = [(entry, tar.extractfile(entry)) for entry in tar if entry.isfile()]
            return {entry.name: File(it.read(), bool(entry.mode & 0o100)) for entry, it in streams if it}
    with _open_zip(path, writing=False) as archive:
        return {
            entry.filename: File(archive.read(entry), bool(entry.external_attr >> 16 & 0o100))
            for entry in archive.infolist()
            if not entry.is_dir() and not entry.filename.endswith(".dist-info/RECORD")
        }


def _open_zip(path: Path, writing: bool) -> zipfile.ZipFile:
    kind: type[zipfile.ZipFile] = WheelFile if path.suffix == ".whl" else zipfile.ZipFile
    return kind(path, "w" if writing else "r")


def _write_zip(path: Path, files: Files) -> None:
    with _open_zip(path, writing=True) as archive:
        for name, file in files.items():
            entry = zipfile.ZipInfo(name, time.gmtime(EPOCH)[:6])
            entry.create_system, entry.external_attr = 3, (stat.S_IFREG | file.mode) << 16
            archive.writestr(entry, file.data, zipfile.ZIP_DEFLATED)


def _write_tar(path: Path, files: Files) -> None:
    with gzip.GzipFile(path, "wb", 6, mtime=EPOCH) as stream, tarfile.open(fileobj=stream, mode="w") as tar:
        for name, file in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.mtime = len(file.data), file.mode, EPOCH
            tar.addfile(entry, io.BytesIO(file.data))
