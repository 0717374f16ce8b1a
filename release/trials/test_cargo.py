"""`cargo install`, sharing the checkout's target folder so that little is compiled again."""

import json
import re
from pathlib import Path

import pytest
from conftest import run

from release.platforms import TOP

SOURCES = {
    "path": ["--path", TOP / "crates/stockade"],
    "git": ["--git", TOP.as_uri(), "--debug", "stockade"],
}


@pytest.mark.parametrize("source", SOURCES)
def test_cargo_install(user, source):
    root = user.home / "cargo"
    flags = ["--locked", "--root", root, "--target-dir", TOP / "target"]
    run("cargo", "install", *flags, *SOURCES[source], cwd=user.home, timeout=None)
    assert sorted(path.name for path in (root / "bin").iterdir()) == ["stockade", "stockade-typeagent"]
    assert user.is_confined_by(root / "bin")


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
