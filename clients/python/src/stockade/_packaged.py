"""Finds the executable that a platform's wheel installs beside this client."""

import functools
import importlib.metadata
import os
from pathlib import Path

NAME = "stockade.exe" if os.name == "nt" else "stockade"


@functools.cache
def packaged_executable() -> Path | None:
    """None if the client was installed from its source."""
    site = Path(__file__).parent.parent
    for distribution in importlib.metadata.distributions(name="stockade", path=[str(site)]):
        for file in distribution.files or ():
            if file.name == NAME and file.parent.name in ("bin", "Scripts"):
                # `pip install --target` moves the scripts after it has recorded their place.
                moved = site / file.parent.name / NAME
                return moved if moved.exists() else (site / file).resolve()
    return None
