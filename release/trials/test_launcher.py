"""npm's command behaves as stockade itself, in each Node that STOCKADE_TEST_NODES lists."""

import fcntl
import os
import pty
import select
import shutil
import signal
import subprocess

import pytest
from conftest import DIST, HERE, PATIENCE, npm_install

from release.platforms import NPM_CLIENT

pytestmark = pytest.mark.parametrize("node", os.environ.get("STOCKADE_TEST_NODES", "node").split(os.pathsep))

# Names each signal that it gets, until SIGTERM.
LISTENER = """
import signal
heard = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, heard)
name = "ready"
while print(name, flush=True) or name != "SIGTERM":
    name = signal.Signals(signal.sigwait(heard)).name
exit(3)
"""


@pytest.fixture
def launcher(node, npm_project):
    return [node, npm_project / "node_modules/.bin/stockade"]


@pytest.fixture
def start(user, launcher):
    started = []

    def start(*argv, outer=(), **options):
        words = [*outer, *launcher, "run", "--", *argv]
        started.append(subprocess.Popen(words, stdout=subprocess.PIPE, bufsize=0, **user.options, **options))
        assert next_line(started[-1]) == "ready"
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def next_line(process):
    assert select.select([process.stdout], [], [], PATIENCE)[0], "nothing came"
    return process.stdout.readline().decode().strip()


def outcome(user, words, data=b""):
    words = ["env", "--default-signal", *words]
    done = subprocess.run(
        words, input=data, capture_output=True, check=False, timeout=PATIENCE, **user.options
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    "args",
    [
        ["run", "-c", "cat; echo error >&2; exit 7"],
        ["run", "-c", "kill -TERM $$"],
        ["run", "-c", "yes | head -1; grep -E 'Sig(Ign|Blk)' /proc/self/status; ls /proc/self/fd"],
        ["run", "--", "printf", "[%s]", "", "a b", "$x", "*", "'\"\\\n", "猫\ufffd", "--help"],
        ["run", "--", "no-such-program"],
        ["--no-such-flag"],
    ],
)
def test_streams_arguments_and_status_are_unchanged(user, launcher, unpacked, args):
    data = bytes(range(256)) * 2048
    assert outcome(user, [*launcher, *args], data) == outcome(user, [unpacked / "bin/stockade", *args], data)


def test_an_argument_that_node_would_change_is_refused(user, launcher):
    status, _, message = outcome(user, [*launcher, "run", "--", "touch", b"\xff"])
    assert status == 125 and b"not UTF-8" in message and not list(user.work.iterdir())


def test_signals_reach_the_command(start):
    process = start("/usr/bin/python3", "-c", LISTENER)
    for name in ("SIGINT", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGQUIT", "SIGINT", "SIGTERM"):
        process.send_signal(signal.Signals[name])
        assert next_line(process) == name
    assert process.wait(PATIENCE) == 3


def test_ctrl_c_arrives_once(start):
    master, terminal = pty.openpty()
    process = start("/usr/bin/python3", "-c", LISTENER, outer=["setsid", "--ctty"], stdin=terminal)
    for _ in range(10):
        os.write(master, b"\x03")
        assert next_line(process) == "SIGINT"
        # A second SIGINT would come before this one.
        process.send_signal(signal.SIGUSR2)
        assert next_line(process) == "SIGUSR2"
    for descriptor in (master, terminal):
        os.close(descriptor)


def test_the_tree_ends_when_the_launcher_is_killed(user, start):
    process = start("bash", "-c", "exec 3> lock; flock 3; setsid sleep 900 & echo ready; wait")
    with open(user.work / "lock") as lock, pytest.raises(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    process.kill()
    assert outcome(user, ["flock", "lock", "true"])[0] == 0


def test_a_missing_platform_package_is_named(user, node):
    shutil.copy(DIST / NPM_CLIENT, user.home)
    project = npm_install(user.home / "project", source=user.home)
    status, _, message = outcome(user, [node, project / "node_modules/.bin/stockade", "--version"])
    assert status == 125 and f"{HERE.npm_name} is missing".encode() in message
