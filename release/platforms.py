"""The platforms of a release, and what each one's packages are called."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent
VERSION: str = tomllib.loads((TOP / "Cargo.toml").read_text())["workspace"]["package"]["version"]
NPM_CLIENT = f"stockade-{VERSION}.tgz"
OLDEST_MACOS = (11, 0)
"""What the wheels' tags promise."""


@dataclass(frozen=True)
class Platform:
    system: str
    """As Node calls it, like `cpu`."""
    cpu: str
    target: str
    """Rust's name for it."""
    wheel_tags: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.system}-{self.cpu}"

    @property
    def executables(self) -> tuple[str, ...]:
        """TypeAgent starts a broker only on Windows."""
        return ("stockade.exe", "stockade-typeagent.exe") if self.system == "win32" else ("stockade",)

    @property
    def archive_folder(self) -> str:
        return f"stockade-{VERSION}-{self.target}"

    @property
    def archive(self) -> str:
        return self.archive_folder + (".zip" if self.system == "win32" else ".tar.gz")

    @property
    def wheel(self) -> str:
        return f"stockade-{VERSION}-py3-none-{'.'.join(self.wheel_tags)}.whl"

    @property
    def npm_name(self) -> str:
        return f"stockade-{self.name}"

    @property
    def npm(self) -> str:
        return f"{self.npm_name}-{VERSION}.tgz"


def _any_linux(machine: str) -> tuple[str, ...]:
    """A static executable needs no C library."""
    return tuple(f"{libc}_{machine}" for libc in ("manylinux2014", "manylinux_2_17", "musllinux_1_1"))


PLATFORMS = {
    platform.name: platform
    for platform in (
        Platform("linux", "x64", "x86_64-unknown-linux-gnu", _any_linux("x86_64")),
        Platform("linux", "arm64", "aarch64-unknown-linux-gnu", _any_linux("aarch64")),
        Platform("darwin", "x64", "x86_64-apple-darwin", ("macosx_11_0_x86_64",)),
        Platform("darwin", "arm64", "aarch64-apple-darwin", ("macosx_11_0_arm64",)),
        Platform("win32", "x64", "x86_64-pc-windows-msvc", ("win_amd64",)),
        Platform("win32", "arm64", "aarch64-pc-windows-msvc", ("win_arm64",)),
    )
}
