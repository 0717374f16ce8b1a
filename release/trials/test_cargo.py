"""`cargo install`, sharing the checkout's target folder so that little is compiled again."""

import json
import os
import re
import subprocess
from pathlib import Path

from conftest import run

from release.platforms import TOP


def install(user, *source, **variables):
    """Returns what cargo said."""
    root = user.home / "cargo"
    words = ["cargo", "install", "--locked", "--root", root, "--target-dir", TOP / "target", *source]
    streams = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    said = run(*words, cwd=user.home, env=os.environ | variables, timeout=None, **streams)
    assert sorted(path.name for path in (root / "bin").iterdir()) == ["stockade", "stockade-typeagent"]
    assert user.is_confined_by(root / "bin")
    return said


def test_cargo_install_from_a_path(user):
    install(user, "--path", TOP / "crates/stockade")


def test_cargo_install_from_a_git_url(user):
    # cargo would take the checkout's own builds for those of the clone. It keeps a wrapper's apart.
    wrapper = user.home / "env"
    wrapper.symlink_to("/usr/bin/env")
    variables = {
        "RUSTC_WORKSPACE_WRAPPER": str(wrapper),
        "CARGO_INCREMENTAL": "0",
        "CARGO_TERM_COLOR": "never",
    }
    said = install(user, "--git", TOP.as_uri(), "--debug", "stockade", **variables)
    assert "Compiling stockade-policy " in said


def test_each_crate_packs_its_licence_and_all_that_its_source_includes():
    crates = json.loads(run("cargo", "metadata", "--no-deps", "--format-version=1", cwd=TOP))["packages"]
    for crate in (crate for crate in crates if crate["publish"] != []):
        folder = Path(crate["manifest_path"]).parent
        listed = run("cargo", "package", "--list", "--allow-dirty", "--offline", cwd=folder).splitlines()
        assert "LICENSE" in listed and crate["description"] and crate["license"], crate["name"]
        for source in folder.glob("src/**/*.rs"):
            # A name that is put together begins with its folder.
            for name in re.findall(r'include_(?:str|bytes)!\((?:concat!\()?"([^"]+)"', source.read_text()):
                included = (source.parent / name).resolve()
                files = included.iterdir() if included.is_dir() else [included]
                assert {str(file) for file in files} <= {str(folder / file) for file in listed}, source
