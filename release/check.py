"""Judges a package by its content. Its name says which platform it is for."""

import json
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wheel.wheelfile import WheelError

from . import bundles, headers
from .bundles import File, Files
from .pack import LAUNCHER, WHEEL_DATA, WHEEL_INFO, npm_dependencies
from .platforms import NPM_CLIENT, PLATFORMS, VERSION, Platform

PACKAGES: dict[str, Platform | None] = {
    NPM_CLIENT: None,
    **{name: it for it in PLATFORMS.values() for name in (it.archive, it.wheel, it.npm)},
}
"""Every file of a whole release."""
MANUALS = (
    "man/man1/stockade.1",
    "man/man1/stockade-run.1",
    "bash-completion/completions/stockade",
    "fish/vendor_completions.d/stockade.fish",
    "powershell/stockade.ps1",
    "zsh/site-functions/_stockade",
)
LICENCES = ("LICENSE", "THIRD-PARTY-LICENSES")
UNREADABLE = (OSError, EOFError, ValueError, WheelError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


def problems(path: Path) -> list[str]:
    if path.name not in PACKAGES:
        return [f"is no package of stockade {VERSION}"]
    platform = PACKAGES[path.name]
    try:
        files = bundles.read(path)
        found = [*_binaries(files, platform)]
        if platform is None:
            return [*found, *_npm_client(files, npm_dependencies(path.parent))]
        kind = {platform.archive: _archive, platform.wheel: _wheel, platform.npm: _npm_platform}[path.name]
        return [*found, *kind(files, platform)]
    except UNREADABLE as error:
        return [f"cannot be read: {error}"]


def _binaries(files: Files, platform: Platform | None) -> Iterator[str]:
    """Every file counts, whatever its name."""
    for name, file in files.items():
        try:
            header = headers.read(file.data)
        except ValueError as error:
            yield f"{name} {error}"
            continue
        if header is None:
            if platform and name.rpartition("/")[0].endswith(("/bin", "/scripts")):
                yield f"{name} is not an executable"
        elif not platform or (header.system, header.cpu) != (platform.system, platform.cpu):
            yield f"{name} is for {header.system}-{header.cpu}, not {platform.name if platform else 'all'}"
        elif header.needs:
            yield f"{name} needs {header.needs}"


def _holds(files: Files, folder: str, *names: str, executable: bool = False) -> Iterator[str]:
    for name in (f"{folder}/{name}" for name in names):
        if name not in files or not files[name].data:
            yield f"lacks {name}"
        elif executable and not files[name].is_executable:
            yield f"{name} lacks the mode to be executed"


def _archive(files: Files, platform: Platform) -> Iterator[str]:
    top = platform.archive_folder
    yield from _holds(files, f"{top}/bin", *platform.executables, executable=True)
    yield from _holds(files, f"{top}/share", *MANUALS)
    yield from _holds(files, f"{top}/share/doc/stockade", *LICENCES)


def _wheel(files: Files, platform: Platform) -> Iterator[str]:
    def field(file: str, key: str) -> list[str]:
        lines = files.get(f"{WHEEL_INFO}/{file}", File(b"")).data.decode().splitlines()
        return [line.removeprefix(f"{key}: ") for line in lines if line.startswith(f"{key}: ")]

    yield from _holds(files, f"{WHEEL_DATA}/scripts", *platform.executables, executable=True)
    yield from _holds(files, "stockade", "__init__.py")
    yield from _holds(files, f"{WHEEL_INFO}/licenses", *LICENCES)
    found = {key: field("METADATA", key) for key in ("Version", "Requires-Dist")} | {
        "Tag": field("WHEEL", "Tag")
    }
    tags = [f"py3-none-{tag}" for tag in platform.wheel_tags]
    yield from _differences(found, {"Version": [VERSION], "Requires-Dist": [], "Tag": tags})


def _npm_platform(files: Files, platform: Platform) -> Iterator[str]:
    yield from _holds(files, "package/bin", *platform.executables, executable=True)
    yield from _holds(files, "package", *LICENCES)
    yield from _manifest(files, name=platform.npm_name, os=[platform.system], cpu=[platform.cpu])


def _npm_client(files: Files, beside: dict[str, str]) -> Iterator[str]:
    if not beside:
        yield "lacks stockade: no platform's package lies beside it"
    yield from _holds(files, "package", LAUNCHER, executable=True)
    yield from _holds(files, "package", "dist/index.js", "dist/index.d.ts", "LICENSE")
    yield from _manifest(files, name="stockade", bin={"stockade": LAUNCHER}, optionalDependencies=beside)


def _manifest(files: Files, **expected: Any) -> Iterator[str]:
    """Nothing may be run or fetched at install."""
    found = json.loads(files.get("package/package.json", File(b"{}")).data)
    absent = dict.fromkeys(("scripts", "dependencies", "optionalDependencies", "peerDependencies"))
    yield from _differences(found, absent | {"version": VERSION} | expected)


def _differences(found: dict[str, Any], expected: dict[str, Any]) -> Iterator[str]:
    for key, value in expected.items():
        if found.get(key) != value:
            yield f"its {key} is {found.get(key)}, not {value}"
