"""Gives the manifests to a real API server, in a network namespace of its own. It has no nodes, so nothing runs."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest

from pod import MANIFESTS, PATIENCE, eventually, rendered

ETCD = "http://127.0.0.1:2379"


@contextlib.contextmanager
def running(words, folder, log):
    with open(folder / log, "w") as file, subprocess.Popen(words, cwd=folder, stdout=file, stderr=file) as it:
        try:
            yield it
        finally:
            it.kill()


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "users").write_text("secret,admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True)
    store = [
        "unshare",
        "--net",
        "sh",
        "-c",
        f"ip link set lo up && exec etcd --listen-client-urls {ETCD} --advertise-client-urls {ETCD}",
    ]
    flags = f"""--etcd-servers={ETCD} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --cert-dir=.
        --endpoint-reconciler-type=none --token-auth-file=users --service-account-issuer=test
        --service-account-key-file=key --service-account-signing-key-file=key
        --disable-admission-plugins=ServiceAccount"""
    with running(store, folder, "etcd.log") as etcd:
        eventually(lambda: Path(f"/proc/{etcd.pid}/comm").read_text() == "etcd\n")
        enter = ["nsenter", f"--target={etcd.pid}", "--net"]

        def kubectl(*words, document=None):
            server = ["--server=https://127.0.0.1:6443", "--token=secret", "--insecure-skip-tls-verify"]
            options = {
                "capture_output": True,
                "text": True,
                "timeout": PATIENCE,
                "input": json.dumps(document),
            }
            own = ["--kubeconfig=/dev/null", f"--cache-dir={folder}/cache", "--warnings-as-errors"]
            return subprocess.run([*enter, "kubectl", *server, *own, *words], check=False, **options)

        with running([*enter, "kube-apiserver", *flags.split()], folder, "server.log") as server:
            eventually(lambda: server.poll() is not None or kubectl("get", "--raw=/readyz").returncode == 0)
            assert server.poll() is None, (folder / "server.log").read_text()
            applied = kubectl("apply", "--validate=strict", "--kustomize", MANIFESTS)
            assert (applied.returncode, applied.stderr) == (0, "")
            yield kubectl


@pytest.fixture
def pod():
    """As the StatefulSet's controller would make it."""
    owner = rendered("StatefulSet")
    pod = {"apiVersion": "v1", "kind": "Pod"} | owner["spec"]["template"]
    pod["metadata"] |= {"name": "stockade-0", "namespace": owner["metadata"]["namespace"]}
    for name in (claim["metadata"]["name"] for claim in owner["spec"]["volumeClaimTemplates"]):
        pod["spec"]["volumes"].append({"name": name, "persistentVolumeClaim": {"claimName": name}})
    return pod


def admit(kubectl, pod):
    return kubectl("create", "--validate=strict", "--dry-run=server", "--filename=-", document=pod)


def test_the_pod_is_admitted_as_restricted(kubectl, pod):
    done = admit(kubectl, pod)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_laxer_pod_is_not(kubectl, pod):
    del pod["spec"]["securityContext"]["seccompProfile"]
    assert 'forbidden: violates PodSecurity "restricted' in admit(kubectl, pod).stderr


def test_nor_is_a_misspelt_field(kubectl, pod):
    pod["spec"]["containers"][0]["readynessProbe"] = {}
    assert "unknown field" in admit(kubectl, pod).stderr


def test_the_service_and_the_network_policy_name_the_pod_and_its_port(pod):
    service, policy = rendered("Service"), rendered("NetworkPolicy")["spec"]
    (port,) = pod["spec"]["containers"][0]["ports"]
    assert service["metadata"]["name"] == rendered("StatefulSet")["spec"]["serviceName"]
    assert service["spec"]["selector"] == policy["podSelector"]["matchLabels"] == pod["metadata"]["labels"]
    assert service["spec"]["ports"] == [
        {"name": "mcp", "port": port["containerPort"], "targetPort": port["name"]}
    ]
    assert policy["ingress"][0]["ports"] == [{"port": port["name"]}]
