"""The pod's own command, with the arguments, variables, user and probes of its manifest."""

import json
import os
import signal
import subprocess
import tempfile
import tomllib
from pathlib import Path

import pytest

from pod import PATIENCE, TOP, Pod, eventually, image

TOKEN, NEXT_TOKEN = "canary-first-0123456789", "canary-second-0123456789"
READ_TOKEN = (
    "cat /run/secrets/stockade/token /run/secrets/stockade/..*/token /proc/1/root/run/secrets/*/token"
)


@pytest.fixture
def make():
    pods = []
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield lambda *args, **options: pods.append(Pod(Path(folder), *args, **options)) or pods[-1]
        for pod in pods:
            pod.kill()


@pytest.fixture
def pod(make):
    pod = make(TOKEN).start()
    assert pod.pid, pod.first_words
    return pod


def call(pod, text, token=TOKEN, host=None, **arguments):
    host = host or f"{pod.name}.{pod.owner['spec']['serviceName']}.{pod.namespace}.svc:8000"
    params = {"name": "exec_command", "arguments": {"cmd": text, "yield_time_ms": 30_000} | arguments}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return pod.request("/mcp", headers=[f"Host: {host}", f"Authorization: Bearer {token}"], body=body)


def output(pod, text, **options):
    status, answer = call(pod, text, **options)
    result = answer["result"]["structuredContent"]
    assert (status, result.get("exit_code")) == (200, 0), result
    return result["stdout"]


def test_the_probes_pass_for_an_ordinary_user(pod):
    assert all(pod.passes(probe) for probe in ("startupProbe", "readinessProbe", "livenessProbe"))
    status = pod.exec("sh", "-c", "cat /proc/$(pgrep --oldest --parent 1)/status").stdout
    for line in ("Name:\tstockade", "Uid:\t10001", "CapBnd:\t0000000000000000", "Seccomp:\t2"):
        assert line in status
    assert "Read-only" in pod.exec("touch", "/file").stderr


def test_doctor_passes_in_the_pod(pod):
    done = pod.exec("stockade", "doctor")
    assert done.returncode == 0 and "landlock" in done.stdout, done


def test_only_the_token_and_the_pods_own_names_are_let_in(pod):
    assert [call(pod, "touch ran", token=token)[0] for token in ("", NEXT_TOKEN)] == [401, 401]
    assert call(pod, "touch ran", host="stockade-1.stockade")[0] == 403
    assert not (pod.folder / "data/workspace/ran").exists()
    for host in ("localhost:9000", "stockade-0.stockade", "stockade-0.stockade.stockade.svc.cluster.local"):
        assert output(pod, "pwd", host=host) == "/data/workspace\n"


def test_a_command_is_confined(pod):
    reach = "curl -s --noproxy '*' http://127.0.0.1:8000/healthz"
    attempts = f"{READ_TOKEN}; {reach}; grep -az ^POD= /proc/1/environ; touch /data/outside"
    attempts += "; kill -0 1 && echo signalled; true"
    assert output(pod, attempts) == ""
    assert not (pod.folder / "data/outside").exists()
    unconfined = pod.exec("bash", "-c", attempts).stdout
    assert all(effect in unconfined for effect in (TOKEN, '{"ok":true}', "POD=", "signalled"))
    assert (pod.folder / "data/outside").exists()


def test_a_new_version_of_the_secret_stays_closed_and_counts_after_a_restart(pod):
    pod.set_secret(NEXT_TOKEN)
    assert NEXT_TOKEN in pod.exec("bash", "-c", READ_TOKEN).stdout
    assert output(pod, f"{READ_TOKEN}; true") == ""
    pod.kill()
    assert [call(pod.start(), "true")[0], call(pod, "true", token=NEXT_TOKEN)[0]] == [401, 200]


def test_sigterm_reaches_the_commands_and_their_work_outlasts_the_pod(pod):
    work = pod.folder / "data/workspace"
    commit = "git -c user.name=a -c user.email=a@example.test commit -q --allow-empty -m"
    output(pod, f"git init -q && {commit} first && echo kept > ~/note && mktemp")
    for text in ("trap 'echo bye > said; exit' TERM; touch polite", "trap '' TERM; touch stubborn"):
        call(pod, f"{text}; sleep 900 & wait", yield_time_ms=1)
    eventually(lambda: (work / "polite").exists() and (work / "stubborn").exists())
    os.kill(pod.pid, signal.SIGTERM)
    assert pod.process.wait(PATIENCE) == 143
    assert (work / "said").exists()
    pod.kill()

    # What a volume driver that ignores fsGroupChangePolicy does at each start.
    for path in (pod.folder / "data").rglob("*"):
        if not path.is_symlink():
            path.chmod(path.stat().st_mode | (0o2770 if path.is_dir() else 0o660))
    assert pod.start().passes("startupProbe")
    assert output(pod, f"{commit} second && git log --format=%s && cat ~/note") == "second\nfirst\nkept\n"


def test_no_orphan_stays_as_a_zombie(pod):
    assert pod.passes("startupProbe")
    pod.exec("sh", "-c", "sleep 0 &")
    eventually(lambda: pod.exec("ps", "--ppid=1", "-o", "comm=").stdout == "stockade\n")


def test_on_a_node_without_landlock_the_pod_is_never_ready(make):
    pod = make(TOKEN, has_landlock=False).start()
    assert not pod.passes("startupProbe")
    assert call(pod, "touch ran")[1]["result"]["isError"]
    assert not (pod.folder / "data/workspace/ran").exists()


def test_an_empty_secret_stops_the_start(make):
    pod = make("").start()
    assert pod.process.wait(PATIENCE) == 125 and "token" in pod.first_words


def test_the_images_own_command_serves(make):
    pod = make(TOKEN)
    pod.container |= {"command": json.loads(image("ENTRYPOINT")), "args": json.loads(image("CMD")), "env": []}
    path = pod.start().first_words.split()[-1]
    token = pod.exec("cat", path).stdout.strip()
    assert output(pod, f"cat {path}; pwd", token=token, host="localhost") == "/data/workspace\n"


def test_the_image_and_the_manifests_agree(make):
    pod = make(TOKEN)
    context = pod.spec["securityContext"]
    cargo = tomllib.loads((TOP / "Cargo.toml").read_text())["workspace"]["package"]
    assert image("USER") == f"{context['runAsUser']}:{context['runAsGroup']}"
    assert pod.container["image"].endswith(f":{cargo['version']}")
    assert f"rust:{cargo['rust-version']}-" in (TOP / "deploy/Dockerfile").read_text()


def test_the_images_context_is_a_whole_workspace(tmp_path):
    kept = [line[1:] for line in (TOP / ".dockerignore").read_text().split() if line.startswith("!")]
    subprocess.run(["cp", "-a", *kept, tmp_path], cwd=TOP, check=True)
    subprocess.run(["cargo", "tree", "--locked", "--depth=0"], cwd=tmp_path, check=True)
