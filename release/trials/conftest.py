"""Installs the packages in STOCKADE_DIST outside the checkout, with no registry, and uses them as a user would."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from release.platforms import NPM_CLIENT, PLATFORMS, TOP

DIST = Path(os.environ.get("STOCKADE_DIST", TOP / "target/dist")).resolve()
CPU = "arm64" if platform.machine().lower() in ("arm64", "aarch64") else "x64"
HERE = PLATFORMS[f"{sys.platform}-{CPU}"]
PATIENCE = 120


def run(*words, **options):
    """The output of a program that must succeed."""
    program = shutil.which(words[0]) or words[0]
    options = {"capture_output": True, "text": True, "timeout": PATIENCE} | options
    done = subprocess.run([program, *words[1:]], check=False, **options)
    assert done.returncode == 0, done
    return done.stdout


def npm_install(folder, *flags, source=DIST):
    folder.mkdir(exist_ok=True)
    flags += ("--offline", "--no-audit", "--cache", folder / "cache", "--prefix", folder)
    run("npm", "install", *flags, source / NPM_CLIENT, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def place():
    # Not /tmp, whose private replacement would hide the home whatever the rules say.
    with tempfile.TemporaryDirectory(dir="/var/tmp" if sys.platform == "linux" else None) as folder:
        yield Path(folder).resolve()


@pytest.fixture(scope="session")
def unpacked(place):
    shutil.unpack_archive(DIST / HERE.archive, place)
    return place / HERE.archive_folder


@pytest.fixture(scope="session")
def npm_project(place):
    return npm_install(place / "npm project")


class User:
    """A home with a workspace, and a secret beside it."""

    ATTEMPT = "echo made > made; cat ../other/secret; echo escaped > ../other/new; exit 7"

    def __init__(self, home):
        self.home, self.work = home, home / "work"
        self.work.mkdir()
        (home / "other").mkdir()
        (home / "other/secret").write_text("canary")
        folders = {"HOME": home, "XDG_CONFIG_HOME": home / "config", "XDG_STATE_HOME": home / "state"}
        self.options = {"cwd": self.work, "env": os.environ | {k: str(v) for k, v in folders.items()}}

    def attempt(self, *words, **variables):
        """Gives the attempt as the last argument. Returns what it read and whether it wrote outside."""
        options = self.options | {"env": self.options["env"] | variables, "timeout": PATIENCE}
        done = subprocess.run([*words, self.ATTEMPT], capture_output=True, text=True, check=False, **options)
        assert done.returncode == 7 and (self.work / "made").exists(), done
        (self.work / "made").unlink()
        return done.stdout.strip(), (self.home / "other/new").exists()

    def is_confined_by(self, folder):
        command = shutil.which("stockade", path=folder)
        assert command, f"{folder} has no stockade"
        return self.attempt(command, "run", "-c") == ("", False)


@pytest.fixture
def user(place):
    return User(Path(tempfile.mkdtemp(dir=place)))
