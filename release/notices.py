"""The licences of the libraries that are linked into the executables."""

import json
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

from .platforms import TOP, Platform

STANDARD = "The executables contain Rust's standard library (MIT OR Apache-2.0), and the crates below.\n"
GLIBC = """They also contain the GNU C Library (LGPL-2.1-or-later; text and source: https://www.gnu.org/software/libc/).
To link them with another version of it, build stockade from its source on a machine that has that version.
"""


def third_party(platform: Platform) -> bytes:
    """Each crate with its terms, and then each text once."""
    lines = [STANDARD + (GLIBC if platform.system == "linux" else "")]
    users: dict[str, list[str]] = defaultdict(list)
    for crate in _linked_crates(platform):
        lines.append(f"{crate['name']} {crate['version']}: {crate['license']}")
        for path in sorted(Path(crate["manifest_path"]).parent.iterdir()):
            if path.is_file() and path.name.upper().startswith(("LICEN", "COPY", "NOTICE")):
                users[path.read_text("utf-8", "replace").strip()].append(crate["name"])
    lines += [f"\n==== {', '.join(names)}\n\n{text}" for text, names in users.items()]
    return "\n".join([*lines, ""]).encode()


def _linked_crates(platform: Platform) -> list[Any]:
    command = ["cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={platform.target}"]
    metadata = json.loads(subprocess.check_output(command, cwd=TOP))
    edges = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    linked, waiting = set(), list(metadata["workspace_default_members"])
    while waiting:
        if (crate := waiting.pop()) not in linked:
            linked.add(crate)
            waiting += [to["pkg"] for to in edges[crate] if any(not use["kind"] for use in to["dep_kinds"])]
    return [crate for crate in metadata["packages"] if crate["id"] in linked and crate["source"]]
