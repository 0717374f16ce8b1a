"""What the blocking and the asyncio client share."""

import base64
import math
import os
import shutil
import signal
import subprocess
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, get_args

from ._connection import PIECE, Call, Connection, NotSent, Sink
from ._errors import InvalidRequest, StartFailed
from ._packaged import packaged_executable
from .protocol import Narrowing, Outcome, Signal, WindowSize

Path = str | os.PathLike[str]
Args = str | Sequence[Path]
"""Text for a shell, or a program and its arguments."""

KILLED = 9


class Options(TypedDict, total=False):
    workspace: Path | None
    """Another workspace than the sandbox's own. Each has a server to itself."""
    cwd: Path | None
    env: Mapping[str, str] | None
    """Variables to add. The command gets few of the caller's."""
    timeout: float | None
    """Seconds after which its whole tree is ended."""
    shell: str | None
    """The shell for text."""
    policy: Narrowing | None
    """What to take away from the sandbox's policy."""
    terminal: WindowSize | None


def returncode(outcome: Outcome) -> int:
    return -(outcome["signal"] or KILLED) if outcome["exitCode"] is None else outcome["exitCode"]


def program(args: Args) -> dict[str, Any]:
    return {"command": args} if isinstance(args, str) else {"argv": [os.fspath(word) for word in args]}


class Completed(subprocess.CompletedProcess[Any]):
    """The result of `run`. `outcome` has the rest of what the server said."""

    def __init__(self, args: Args, outcome: Outcome, text: bool) -> None:
        output = [base64.b64decode(data) for data in (outcome["stdout"], outcome["stderr"])]
        decoded = [data.decode(errors="replace") if text else data for data in output]
        super().__init__(args, returncode(outcome), *decoded)
        self.outcome: Outcome = {**outcome, "stdout": "", "stderr": ""}
        self.denials = outcome["denials"]
        self.truncated = outcome["truncated"]

    def _checked(self, check: bool, options: Options) -> "Completed":
        if self.outcome["status"] == "timedOut":
            seconds = options.get("timeout") or self.outcome["durationMs"] / 1000
            raise subprocess.TimeoutExpired(self.args, seconds, self.stdout, self.stderr)
        if check:
            self.check_returncode()
        return self


class BaseSandbox:
    def __init__(
        self, workspace: Path | None = None, flags: Sequence[Path] = (), *, executable: Path | None = None
    ) -> None:
        """`flags` are those of `stockade serve`. A server starts when it is first needed.

        The `executable` is by default the one that came with this package, else `stockade` from PATH.
        """
        executable = executable or packaged_executable() or "stockade"
        # Found once, so that no command can put a program of its own ahead of it.
        found = shutil.which(executable)
        if found is None:
            raise StartFailed(f"cannot find {executable}; put stockade on PATH, or name it with `executable`")
        self._command = [os.path.abspath(found), "serve", *(os.fspath(flag) for flag in flags)]
        self._cwd = os.getcwd()
        self._workspace = workspace
        self._lock = threading.Lock()
        self._servers: dict[tuple[int, str | None], Connection] = {}
        weakref.finalize(self, _close, self._servers, None)

    def _key(self, workspace: Path | None) -> tuple[int, str | None]:
        """A forked process must not use its parent's servers."""
        workspace = workspace or self._workspace
        return os.getpid(), os.path.normpath(os.path.join(self._cwd, workspace)) if workspace else None

    def _request(
        self, method: str, params: Mapping[str, Any], workspace: Path | None, sink: Sink | None = None
    ) -> Call:
        key = self._key(workspace)
        while True:
            with self._lock:
                if is_new := key not in self._servers:
                    named = ["--workspace", key[1]] if key[1] else []
                    self._servers[key] = Connection(self._command + named, self._cwd)
                server = self._servers[key]
            try:
                call = server.request(method, params, sink)
                call.owner = self
                return call
            except NotSent:
                with self._lock:
                    if self._servers.get(key) is server:
                        del self._servers[key]
                if is_new:
                    raise server.close() from None

    def _start(self, args: Args, options: Options, input: str | bytes | None, sink: Sink | None) -> Call:
        """With a `sink`, the output goes there and the input stays open."""
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        cwd, env, timeout = options.get("cwd"), options.get("env"), options.get("timeout")
        if timeout is not None and not 0 < timeout < math.inf:
            raise InvalidRequest(f"the timeout {timeout} is not a positive number of seconds")
        data = input.encode() if isinstance(input, str) else input or b""
        is_long = len(data) > PIECE
        params = {
            **program(args),
            **{name: options.get(name) for name in ("shell", "policy", "terminal")},
            "cwd": os.fspath(cwd) if cwd else None,
            "env": dict(env or {}),
            "timeoutMs": timeout and math.ceil(timeout * 1000),
            "encoding": "base64",
            "stdin": None if is_long else base64.b64encode(data).decode(),
            "openStdin": is_long or sink is not None,
            "stream": sink is not None,
        }
        call = self._request("run", params, options.get("workspace"), sink)
        if is_long:
            call.write(data, end=True)
        return call

    def _close(self, workspace: Path | None) -> None:
        _close(self._servers, self._key(workspace)[1] if workspace else None)


def _close(servers: dict[tuple[int, str | None], Connection], only: str | None) -> None:
    for key in list(servers):
        if key[0] == os.getpid() and only in (None, key[1]) and (server := servers.pop(key, None)):
            server.close()


class BaseProcess:
    def __init__(self, call: Call) -> None:
        self._call = call

    @property
    def outcome(self) -> Outcome | None:
        """What the server said of it, once it has ended."""
        return self._call.answer.result() if self._call.answer.done() else None

    @property
    def returncode(self) -> int | None:
        outcome = self.outcome
        return returncode(outcome) if outcome else None

    def send_signal(self, number: int) -> None:
        name = signal.Signals(number).name
        if name not in get_args(Signal):
            raise InvalidRequest(f"{name} cannot be sent; use one of {', '.join(get_args(Signal))}")
        self._call.tell("signal", signal=name)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        """Ends the whole tree at once."""
        self._call.tell("cancel")

    def resize(self, rows: int, columns: int) -> None:
        self._call.tell("resize", rows=rows, columns=columns)
