"""`python -m release pack|check`, from the top of the checkout."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from . import bundles, check, notices, pack
from .platforms import PLATFORMS, Platform


def build_folder(text: str) -> tuple[Platform, Path]:
    name, _, folder = text.partition("=")
    if name not in PLATFORMS or not folder:
        raise argparse.ArgumentTypeError(f"{text} is not PLATFORM=FOLDER with one of {', '.join(PLATFORMS)}")
    return PLATFORMS[name], Path(folder)


def pack_all(folders: list[tuple[Platform, Path]], out: Path) -> list[Path]:
    # The wheel library takes the time of its record from here.
    os.environ["SOURCE_DATE_EPOCH"] = str(bundles.EPOCH)
    builds = [
        pack.Build.load(platform, folder, notices.third_party(platform)) for platform, folder in folders
    ]
    python, typescript = pack.python_client(), pack.typescript_client()
    out.mkdir(parents=True, exist_ok=True)
    made = []
    for build in builds:
        made += [pack.archive(build, out), pack.wheel(build, python, out), pack.npm_platform(build, out)]
    return [*made, pack.npm_client(typescript, out)]


def report(packages: list[Path]) -> int:
    found = {path: check.problems(path) for path in packages}
    for path, problems in found.items():
        for line in problems or ["ok"]:
            print(f"{path.name}: {line}", file=sys.stderr if problems else sys.stdout)
    return int(any(found.values()))


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m release")
    jobs = parser.add_subparsers(dest="job", required=True)
    packing = jobs.add_parser("pack", help="make the packages of each build, and check them")
    packing.add_argument("builds", nargs="+", type=build_folder, metavar="PLATFORM=FOLDER")
    packing.add_argument("--out", type=Path, default=Path("target/dist"), metavar="FOLDER")
    checking = jobs.add_parser("check", help="check every package in a folder")
    checking.add_argument("folder", type=Path)
    checking.add_argument("--complete", action="store_true", help="also fail if a platform's is missing")
    args = parser.parse_args(words)
    try:
        if args.job == "pack":
            return report(pack_all(args.builds, args.out))
        names = {path.name for path in args.folder.iterdir()} - {"SHA256SUMS"}
        names |= check.PACKAGES.keys() if args.complete else set()
        if not names:
            raise ValueError(f"{args.folder} holds no package")
        return report([args.folder / name for name in sorted(names)])
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        print(f"release: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
