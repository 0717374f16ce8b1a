"""Makes the packages: the clients as their own tools build them, with the executables added."""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import bundles
from .bundles import File, Files, beneath
from .platforms import NPM_CLIENT, PLATFORMS, TOP, VERSION, Platform

WHEEL_INFO, WHEEL_DATA = f"stockade-{VERSION}.dist-info", f"stockade-{VERSION}.data"
LAUNCHER = "dist/launcher.js"


@dataclass(frozen=True)
class Build:
    platform: Platform
    executables: Files
    manuals: Files
    """The man pages and completions, laid out as in /usr/share."""
    licences: Files

    @classmethod
    def load(cls, platform: Platform, folder: Path, notices: bytes) -> "Build":
        share = folder / "share"
        manuals = sorted(path for path in share.rglob("*") if path.is_file())
        if not manuals:
            raise ValueError(f"{share} is missing or empty; run `cargo run --example manuals -- {share}`")
        return cls(
            platform,
            {name: File((folder / name).read_bytes(), True) for name in platform.executables},
            {path.relative_to(share).as_posix(): File(path.read_bytes()) for path in manuals},
            {**_own("LICENSE"), "THIRD-PARTY-LICENSES": File(notices)},
        )


def python_client() -> Files:
    return _built_by(
        [sys.executable, "-m", "flit_core.wheel", "--outdir"], "python", f"{WHEEL_INFO}/METADATA"
    )


def typescript_client() -> Files:
    return _built_by(
        ["npm", "pack", "--loglevel=error", "--pack-destination"], "typescript", f"package/{LAUNCHER}"
    )


def archive(build: Build, out: Path) -> Path:
    pages = [path.relative_to(TOP).as_posix() for path in sorted(TOP.glob("docs/*"))]
    files = beneath("bin", build.executables) | beneath("share", build.manuals)
    files |= beneath("share/doc/stockade", build.licences | _own("README.md", "CHANGELOG.md", *pages))
    return bundles.write(out / build.platform.archive, beneath(build.platform.archive_folder, files))


def wheel(build: Build, client: Files, out: Path) -> Path:
    """The executables are the wheel's scripts, so the command is stockade itself."""
    fields = ["Wheel-Version: 1.0", "Generator: stockade", "Root-Is-Purelib: false"]
    fields += [f"Tag: py3-none-{tag}" for tag in build.platform.wheel_tags]
    files = beneath(f"{WHEEL_DATA}/scripts", build.executables)
    if build.platform.system != "win32":
        files |= beneath(f"{WHEEL_DATA}/data/share", build.manuals)
    files |= client | beneath(f"{WHEEL_INFO}/licenses", build.licences)
    files[f"{WHEEL_INFO}/WHEEL"] = File("".join(f"{field}\n" for field in fields).encode())
    return bundles.write(out / build.platform.wheel, files)


def npm_platform(build: Build, out: Path) -> Path:
    manifest = {
        "name": build.platform.npm_name,
        "version": VERSION,
        "description": f"stockade's executable for {build.platform.name}",
        "license": "MIT",
        "os": [build.platform.system],
        "cpu": [build.platform.cpu],
        "preferUnplugged": True,
    }
    files = {"package.json": _json(manifest)} | beneath("bin", build.executables) | build.licences
    return bundles.write(out / build.platform.npm, beneath("package", files))


def npm_dependencies(folder: Path) -> dict[str, str]:
    """Files, since a version would be looked up in a registry, where the name may be a stranger's."""
    return {it.npm_name: f"file:{it.npm}" for it in PLATFORMS.values() if (folder / it.npm).exists()}


def npm_client(client: Files, out: Path) -> Path:
    """It depends on the platforms' packages that are in `out` already."""
    manifest = json.loads(client["package/package.json"].data)
    manifest = {key: value for key, value in manifest.items() if key not in ("scripts", "devDependencies")}
    manifest |= {"bin": {"stockade": LAUNCHER}, "optionalDependencies": npm_dependencies(out)}
    added = {"package.json": _json(manifest), LAUNCHER: File(client[f"package/{LAUNCHER}"].data, True)}
    return bundles.write(out / NPM_CLIENT, client | beneath("package", added | _own("LICENSE")))


def _built_by(command: list[str], client: str, expected: str) -> Files:
    """`command` lacks its last word, the folder to write to."""
    with tempfile.TemporaryDirectory() as out:
        subprocess.run([*command, out], cwd=TOP / "clients" / client, stdout=subprocess.DEVNULL, check=True)
        files = bundles.read(next(Path(out).iterdir()))
    if expected not in files:
        raise ValueError(f"the package of clients/{client} lacks {expected}; is its version {VERSION}?")
    return files


def _own(*names: str) -> Files:
    return {name: File((TOP / name).read_bytes()) for name in names if not (TOP / name).is_dir()}


def _json(value: object) -> File:
    return File(json.dumps(value, indent=2).encode() + b"\n")
