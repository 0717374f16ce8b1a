"""The Linux archive: its executable on a system with no C library, and its manuals in their own readers."""

import re
import shutil

import pytest
from conftest import run

ENTER = 'mount --rbind /dev "$0/dev" && mount --rbind /proc "$0/proc" && exec chroot "$0" /usr/bin/env "$@"'


def test_it_needs_nothing_of_the_distribution(user, unpacked):
    root = user.home / "root"
    for name in ("dev", "proc", "etc", "usr/bin", "home/work"):
        (root / name).mkdir(parents=True)
    for program in (unpacked / "bin/stockade", shutil.which("busybox")):
        shutil.copy(program, root / "usr/bin")
    for name in ("env", "sh", "cat"):
        (root / "usr/bin" / name).symlink_to("busybox")
    (root / "bin").symlink_to("usr/bin")
    (root / "home/secret").write_text("canary")
    (root / "etc/hosts").write_text("127.0.0.9 only.example.test\n")
    # A static C library must not try to load this module.
    (root / "etc/nsswitch.conf").write_text("hosts: resolve [!NOTFOUND=return] dns\n")

    def inside(script):
        words = ["-i", "HOME=/home", "PATH=/usr/bin", "sh", "-c", f"cd /home/work; {script}"]
        return run("unshare", "--mount", "--net", "sh", "-c", ENTER, root, *words)

    assert inside("cat ../secret") == "canary"
    assert inside("stockade run -c 'echo made > made; cat ../secret made'; echo $?") == "made\n1\n"
    assert "127.0.0.9" in inside("stockade explain --allow-host only.example.test --host only.example.test")


def test_each_subcommand_has_a_page_with_each_of_its_flags(unpacked):
    waiting, pages = [[]], set()
    while waiting:
        job = waiting.pop()
        usage = run(unpacked / "bin/stockade", *job, "--help")
        listed = re.search(r"^Commands:\n(.*?)\n\n", usage, re.DOTALL | re.MULTILINE)
        names = re.findall(r"^  (\w+)", listed[1], re.MULTILINE) if listed else []
        waiting += [[*job, name] for name in names if name != "help"]
        page = unpacked / "share/man/man1" / f"{'-'.join(['stockade', *job])}.1"
        pages.add(page)
        run("mandoc", "-Tlint", "-Werror", page)
        text = re.sub(".\b", "", run("mandoc", "-Tascii", "-Owidth=999", page))
        assert set(re.findall(r"--[\w-]+", usage)) <= set(re.findall(r"--[\w-]+", text)), job
    assert pages == set(page.parent.iterdir())


@pytest.mark.parametrize(
    "script",
    [
        """. bash-completion/completions/stockade; COMP_WORDS=(stockade run --deny) COMP_CWORD=2
        _stockade stockade --deny run; echo "${COMPREPLY[@]}" """,
        "fish -Nc 'source fish/vendor_completions.d/stockade.fish; complete -C \"stockade run --deny\"'",
        """pwsh -NoProfile -c '. ./powershell/stockade.ps1
        (TabExpansion2 "stockade run --deny" 19).CompletionMatches.CompletionText'""",
    ],
    ids=["bash", "fish", "pwsh"],
)
def test_a_flag_is_completed(user, unpacked, script):
    printed = run("bash", "-c", script, **user.options | {"cwd": unpacked / "share"})
    assert re.findall(r"--[\w-]+", printed) == ["--deny-read", "--deny-write"]


def test_zsh_can_parse_its_completions_and_nothing_hidden_is_offered(unpacked):
    script = unpacked / "share/zsh/site-functions/_stockade"
    run("zsh", "-n", script)
    assert "--deny-read" in script.read_text()
    assert not re.search("__attempt|--keeper", script.read_text())
