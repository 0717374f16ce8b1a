"""Each kind of package runs a confined command, on any system. docs/install.md has these commands."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from conftest import DIST, HERE, npm_install, run

IS_WINDOWS = sys.platform == "win32"
PYTHON_CALLER = """
import sys, stockade
done = stockade.Sandbox().run(sys.argv[1], text=True)
print(done.stdout)
sys.exit(done.returncode)
"""
NODE_CALLER = """
import { Sandbox } from "stockade";
const done = await new Sandbox().exec(process.argv[2], { reject: false });
console.log(done.stdout);
process.exit(done.exitCode);
"""
PIP_INSTALL = ("-m", "pip", "install", "--no-index", "--find-links", DIST, "stockade")


@pytest.fixture
def decoy_path(user):
    """A PATH on which `stockade` is not stockade, and which has nothing of the packages'."""
    (user.home / HERE.executables[0]).write_text("#!/bin/sh\nexit 99\n")
    (user.home / HERE.executables[0]).chmod(0o755)
    return os.pathsep.join([str(user.home), os.environ["PATH"]])


def test_unconfined_the_attempt_succeeds(user):
    assert user.attempt("pwsh" if IS_WINDOWS else "sh", "-c") == ("canary", True)


def test_the_archive(user, unpacked):
    assert user.is_confined_by(unpacked / "bin")
    notices = (unpacked / "share/doc/stockade/THIRD-PARTY-LICENSES").read_text("utf-8")
    assert "\nclap " in notices and "Permission is hereby granted" in notices
    assert "\nproptest " not in notices and "\nclap_mangen " not in notices


def test_the_wheel(user, decoy_path, unpacked):
    scripts = user.home / "a venv" / ("Scripts" if IS_WINDOWS else "bin")
    run(sys.executable, "-m", "venv", scripts.parent)
    run(scripts / "python", *PIP_INSTALL)
    for name in HERE.executables:
        assert (scripts / name).read_bytes() == (unpacked / "bin" / name).read_bytes()
    assert user.is_confined_by(scripts)
    assert user.attempt(scripts / "python", "-c", PYTHON_CALLER, PATH=decoy_path) == ("", False)


def test_the_wheel_in_a_plain_folder(user, decoy_path):
    target = user.home / "libraries"
    # On Linux, as pip would on Alpine.
    musl = ["--only-binary=:all:", "--platform", HERE.wheel_tags[-1]]
    run(sys.executable, *PIP_INSTALL, "--target", target, *musl)
    variables = {"PATH": decoy_path, "PYTHONPATH": str(target)}
    assert user.attempt(sys.executable, "-c", PYTHON_CALLER, **variables) == ("", False)


def test_the_npm_package(user, decoy_path, npm_project):
    modules = npm_project / "node_modules"
    assert sorted(path.name for path in modules.glob("stockade*")) == ["stockade", HERE.npm_name]
    run("npm", "ci", "--offline", "--no-audit", "--cache", npm_project / "cache", cwd=npm_project)
    assert user.attempt("node", modules / "stockade/dist/launcher.js", "run", "-c") == ("", False)
    (npm_project / "caller.mjs").write_text(NODE_CALLER)
    assert user.attempt("node", npm_project / "caller.mjs", PATH=decoy_path) == ("", False)


def test_a_command_cannot_replace_an_executable_that_is_installed_in_its_workspace(user):
    npm_install(user.work)
    path = Path("node_modules", HERE.npm_name, "bin", HERE.executables[0])
    before = (user.work / path).read_bytes()
    for text in (f"echo x > {path}", f"rm {path}", f"mv {path.parent} moved", "mv node_modules moved"):
        assert run(user.work / path, "run", "-c", f"{text}; echo tried", **user.options).strip() == "tried"
        assert (user.work / path).read_bytes() == before


def test_the_npm_package_as_a_global_command(user):
    prefix = npm_install(user.home / "global", "--global")
    command = shutil.which("stockade", path=prefix if IS_WINDOWS else prefix / "bin")
    assert run(command, "--version").startswith("stockade ")
    # npm's batch file would take the attempt's redirections for its own.
    assert IS_WINDOWS or user.is_confined_by(Path(command).parent)
