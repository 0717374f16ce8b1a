"""Packs stand-ins for all six platforms, spoils the packages, and expects the check to name each fault."""

import json
import random
import struct
import zipfile
from importlib.resources import files as resources
from pathlib import Path

import pytest

from release import bundles, check, headers, pack
from release.__main__ import main
from release.bundles import File
from release.platforms import NPM_CLIENT, PLATFORMS, VERSION

KINDS = ("archive", "wheel", "npm")
LINUX, MAC, WINDOWS = (PLATFORMS[name] for name in ("linux-x64", "darwin-arm64", "win32-x64"))
SIZE = 512


def executable(name, segment=1, macos=11):
    """The least that is an executable of the platform: a header, and one part that fills the file."""
    system, cpu = name.split("-")
    column = ("x64", "arm64").index(cpu)
    if system == "linux":
        data = struct.pack("<7s9xHHI8xQ14xHH6x", b"\x7fELF\2\1\1", 3, (62, 183)[column], 1, 64, 56, 1)
        data += struct.pack("<I28xQ", segment, SIZE)
    elif system == "win32":
        data = struct.pack("<2s58xI4sHH16x", b"MZ", 64, b"PE", (0x8664, 0xAA64)[column], 1)
        data += struct.pack("<16xII", SIZE - 128, 128)
    else:
        data = struct.pack("<II8xI12x", 0xFEEDFACF, (0x01000007, 0x0100000C)[column], 2)
        data += struct.pack("<II40xQ16x", 0x19, 72, SIZE) + struct.pack("<4I", 0x32, 24, 1, macos << 16)
    return data.ljust(SIZE, b"\0")


@pytest.fixture(scope="session")
def clients():
    return pack.python_client(), pack.typescript_client()


@pytest.fixture
def make(clients, tmp_path):
    def make(platform, kind):
        build = pack.Build(
            platform,
            {name: File(executable(platform.name), True) for name in platform.executables},
            {name: File(b"text") for name in check.MANUALS},
            {name: File(b"text") for name in check.LICENCES},
        )
        return {
            "archive": lambda: pack.archive(build, tmp_path),
            "wheel": lambda: pack.wheel(build, clients[0], tmp_path),
            "npm": lambda: pack.npm_platform(build, tmp_path),
            "client": lambda: pack.npm_client(clients[1], pack.npm_platform(build, tmp_path).parent),
        }[kind]()

    return make


def spoiled(path, ending, change):
    """The one problem that is found once the file with that ending is changed, or with None removed."""
    files = bundles.read(path)
    (name,) = (name for name in files if name.endswith(ending))
    if file := change(files.pop(name)):
        files[name] = file
    (problem,) = check.problems(bundles.write(path, files))
    return problem


def becomes(data):
    return lambda file: file._replace(data=data)


def main_executable(platform, kind):
    return f"/{'scripts' if kind == 'wheel' else 'bin'}/{platform.executables[0]}"


def test_a_whole_release_passes_and_a_partial_one_only_as_such(make, tmp_path, capsys):
    assert main(["check", str(tmp_path)]) == 1
    made = [make(platform, kind) for platform in PLATFORMS.values() for kind in KINDS]
    made.append(make(LINUX, "client"))
    assert main(["check", "--complete", str(tmp_path)]) == 0
    assert capsys.readouterr().out.count(": ok\n") == 19
    made[4].unlink()
    assert main(["check", str(tmp_path)]) == 0
    assert main(["check", "--complete", str(tmp_path)]) == 1
    assert made[4].name in capsys.readouterr().err
    (tmp_path / "stockade-0.0.0.tgz").touch()
    assert main(["check", str(tmp_path)]) == 1
    assert "is no package of stockade" in capsys.readouterr().err


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("platform", PLATFORMS.values(), ids=PLATFORMS)
def test_stockade_must_be_there_whole_and_for_the_platform(make, platform, kind):
    own = executable(platform.name)
    changes = [
        (lambda _: None, "lacks "),
        (lambda file: File(file.data), "lacks the mode"),
        (becomes(b"#!/bin/sh\n"), "is not an executable"),
        (becomes(own[:20]), "is cut short in its header"),
        (becomes(own[:-1]), f"is cut short: it has {SIZE - 1} of {SIZE} bytes"),
    ]
    for other in PLATFORMS.keys() - {platform.name}:
        changes.append((becomes(executable(other)), f"is for {other}, not {platform.name}"))
    name = main_executable(platform, kind)
    for change, expected in changes:
        problem = spoiled(make(platform, kind), name, change)
        assert expected in problem and name in problem


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("own", "other"), [("win32-x64", "win32-arm64"), ("win32-arm64", "win32-x64")])
def test_windows_needs_the_matching_broker(make, kind, own, other):
    name = "/stockade-typeagent.exe"
    for change, expected in [(lambda _: None, "lacks "), (becomes(executable(other)), f"is for {other}")]:
        problem = spoiled(make(PLATFORMS[own], kind), name, change)
        assert expected in problem and name in problem


@pytest.mark.parametrize("kind", KINDS)
def test_an_executable_must_run_wherever_the_name_promises(make, kind):
    for platform, data, expected in [
        (LINUX, executable(LINUX.name, segment=headers.PT_INTERP), "needs shared libraries"),
        (MAC, executable(MAC.name, macos=14), "needs macOS 14.0"),
    ]:
        assert expected in spoiled(make(platform, kind), main_executable(platform, kind), becomes(data))


@pytest.mark.parametrize("kind", [*KINDS, "client"])
def test_a_foreign_binary_is_found_under_any_name(make, kind):
    problem = spoiled(make(LINUX, kind), "/LICENSE", becomes(executable(MAC.name)))
    assert "LICENSE is for darwin-arm64" in problem


@pytest.mark.parametrize("name", [*check.MANUALS, *check.LICENCES])
def test_an_archive_needs_its_manuals_and_licences(make, name):
    assert spoiled(make(LINUX, "archive"), f"/{name}", lambda _: None).endswith(name)


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("npm", "os", ["darwin"]),
        ("npm", "cpu", ["arm64"]),
        ("npm", "scripts", {"postinstall": "true"}),
        ("client", "scripts", {"install": "true"}),
        ("client", "version", "9.0.0"),
        ("client", "bin", None),
        ("client", "dependencies", {"other": "1"}),
        ("client", "optionalDependencies", {LINUX.npm_name: VERSION}),
    ],
)
def test_npm_may_run_and_fetch_nothing(make, kind, key, value):
    def change(file):
        return File(json.dumps(json.loads(file.data) | {key: value}).encode())

    assert spoiled(make(LINUX, kind), "/package.json", change).startswith(f"its {key} is {value}")


def test_the_npm_client_needs_just_the_platforms_beside_it(make):
    client = make(LINUX, "client")
    other = make(MAC, "npm")
    assert check.problems(client)[0].startswith("its optionalDependencies")
    for path in (other, client.with_name(LINUX.npm)):
        path.unlink()
    assert check.problems(client)[0].startswith("lacks stockade")


def test_a_wheel_must_agree_with_its_name_and_its_record(make):
    assert "its Tag is" in spoiled(make(LINUX, "wheel"), "/WHEEL", becomes(b"Tag: py3-none-any\n"))
    needy = becomes(f"Version: {VERSION}\nRequires-Dist: other\n".encode())
    assert "its Requires-Dist is" in spoiled(make(LINUX, "wheel"), "/METADATA", needy)
    path = make(LINUX, "wheel")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("unrecorded.pth", "")
    assert "unrecorded.pth" in check.problems(path)[0]


@pytest.mark.parametrize(("platform", "kind"), [(WINDOWS, kind) for kind in KINDS] + [(LINUX, "archive")])
def test_packing_is_repeatable_and_a_cut_file_is_refused(make, platform, kind, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", str(bundles.EPOCH))
    whole = make(platform, kind).read_bytes()
    path = make(platform, kind)
    assert path.read_bytes() == whole
    for length in (0, 10, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        assert check.problems(path), length


def test_pack_names_what_is_wrong_with_a_build(tmp_path, capsys):
    words = ["pack", f"linux-x64={tmp_path}", "--out", str(tmp_path / "out")]
    assert main(words) == 1
    assert "--example manuals" in capsys.readouterr().err
    (tmp_path / "share").mkdir()
    (tmp_path / "share/page").write_text("text")
    (tmp_path / "stockade").write_bytes(executable("linux-arm64"))
    assert main(words) == 1
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("is for linux-arm64")) == (f"{NPM_CLIENT}: ok\n", 3)


def test_the_headers_of_real_linkers():
    launchers = resources("distlib")
    for name, cpu in [("t64.exe", "x64"), ("t64-arm.exe", "arm64"), ("t32.exe", "machine 0x14c")]:
        data = (launchers / name).read_bytes()
        assert headers.read(data) == headers.Header("win32", cpu, len(data))
    data = Path("/bin/sh").read_bytes()
    header = headers.read(data)
    assert (header.system, header.length) == ("linux", len(data)) and "shared libraries" in header.needs


@pytest.mark.parametrize("name", PLATFORMS)
def test_no_damage_to_a_header_crashes_the_reader(name):
    whole, chance = executable(name), random.Random(name)
    for length in range(4, SIZE):
        with pytest.raises(ValueError, match="cut short"):
            headers.read(whole[:length])
    refused = 0
    for _ in range(3000):
        data = bytearray(whole)
        for _ in range(3):
            data[chance.randrange(4, 128)] = chance.choice([0, 1, 0x80, 0xFF])
        try:
            assert headers.read(bytes(data)).length <= SIZE
        except ValueError:
            refused += 1
    assert refused
