"""Runs a pod of the manifests as a kubelet and a container runtime would, from this machine's own /usr.

Each container gets a read-only root, process and network namespaces of its own, the user of its manifest with no
capabilities, and the harness's stand-in for the default seccomp profile. That needs root and bubblewrap.
"""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import yaml

TOP = Path(__file__).resolve().parents[2]
MANIFESTS = TOP / "deploy/kubernetes"
EXECUTABLE = Path(os.environ.get("STOCKADE_TEST_BINARY", TOP / "target/release/stockade")).resolve()
PATIENCE = 120


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return value


def rendered(kind):
    text = subprocess.check_output(["kubectl", "kustomize", MANIFESTS])
    return next(it for it in yaml.safe_load_all(text) if it["kind"] == kind)


def image(instruction):
    return re.findall(rf"^{instruction} (.*)", (TOP / "deploy/Dockerfile").read_text(), re.MULTILINE)[-1]


class Pod:
    def __init__(self, folder, token, has_landlock=True):
        self.folder, self.has_landlock = folder, has_landlock
        self.owner = rendered("StatefulSet")
        self.spec = self.owner["spec"]["template"]["spec"]
        (self.container,) = self.spec["containers"]
        self.name, self.namespace = f"{self.owner['metadata']['name']}-0", self.owner["metadata"]["namespace"]
        self.process = self.pid = None
        for claim in self.owner["spec"]["volumeClaimTemplates"]:
            self._make(folder / claim["metadata"]["name"], 0o2775)
            self._make(folder / claim["metadata"]["name"] / "lost+found", 0o2770)
        for volume in (it for it in self.spec["volumes"] if "emptyDir" in it):
            self._make(folder / volume["name"], 0o2777)
        self.set_secret(token)

    def _make(self, path, mode, text=None):
        """Root's, in the pod's fsGroup."""
        path.mkdir(exist_ok=True) if text is None else path.write_text(text)
        os.chown(path, 0, self.spec["securityContext"]["fsGroup"])
        path.chmod(mode)

    def set_secret(self, token):
        """Each version is a folder, to which one link is turned."""
        (volume,) = (it for it in self.spec["volumes"] if "secret" in it)
        (item,) = volume["secret"]["items"]
        top, version = self.folder / volume["name"], f"..{time.time_ns()}"
        self._make(top, 0o3777)
        old = [*top.glob(f"..[0-9]*/{item['path']}")]
        self._make(top / version, 0o2755)
        self._make(top / version / item["path"], volume["secret"]["defaultMode"], token)
        (top / "..data_tmp").symlink_to(version)
        (top / "..data_tmp").rename(top / "..data")
        if not old:
            (top / item["path"]).symlink_to(f"..data/{item['path']}")
        for file in old:
            file.unlink()
            file.parent.rmdir()

    def _environment(self, container):
        fields = {"metadata.name": self.name, "metadata.namespace": self.namespace}
        # The runtime takes the home from the image's account.
        home = re.search(r"--home-dir (\S+)", (TOP / "deploy/Dockerfile").read_text())[1]
        variables = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": home}
        variables |= dict(word.split("=") for word in image("ENV").split())
        for it in container.get("env", []):
            variables[it["name"]] = it.get("value") or fields[it["valueFrom"]["fieldRef"]["fieldPath"]]
        return variables

    def _confined(self, container, words):
        user, group, volumes = (
            self.spec["securityContext"][it] for it in ("runAsUser", "runAsGroup", "fsGroup")
        )
        variables = self._environment(container)
        return [
            *("setpriv", f"--reuid={user}", f"--regid={group}", f"--groups={volumes}"),
            *("--bounding-set=-all", "--inh-caps=-all", "--no-new-privs", "--pdeathsig=keep"),
            *("env", "-i", *(f"{name}={value}" for name, value in variables.items())),
            *("/usr/bin/python3", "-IS", "/usr/local/container.py"),
            *([] if self.has_landlock else ["--no-landlock"]),
            *(re.sub(r"\$\((\w+)\)", lambda name, given=variables: given[name[1]], word) for word in words),
        ]

    def _runtime(self, container):
        words = [
            "bwrap",
            "--die-with-parent",
            "--unshare-pid",
            "--as-pid-1",
            "--unshare-net",
            "--unshare-ipc",
        ]
        words += ["--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc", "--ro-bind", "/sys", "/sys"]
        for name in ("bin", "sbin", "lib", "lib64"):
            words += ["--symlink", f"usr/{name}", f"/{name}"]
        words += ["--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm"]
        words += [
            "--tmpfs",
            "/usr/local",
            "--dir",
            "/usr/local/bin",
            "--ro-bind",
            EXECUTABLE,
            image("COPY").split()[-1],
        ]
        words += ["--ro-bind", TOP / "crates/harness/src/container.py", "/usr/local/container.py"]
        for mount in container["volumeMounts"]:
            kind = "--ro-bind" if mount.get("readOnly") else "--bind"
            words += ["--dir", mount["mountPath"], kind, self.folder / mount["name"], mount["mountPath"]]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        words += ["--remount-ro", "/usr/local", "--remount-ro", "/", "--chdir", image("WORKDIR")]
        return words + self._confined(container, container["command"] + container.get("args", []))

    def start(self):
        for container in self.spec["initContainers"]:
            subprocess.run(self._runtime(container), check=True, timeout=PATIENCE)
        self.process = subprocess.Popen(
            self._runtime(self.container), stdin=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        self.first_words = self.process.stderr.readline().decode()
        self.pid = None
        if self.first_words.startswith("stockade: serving"):
            self.pid = int(Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text())
        return self

    def kill(self):
        """bubblewrap ends once the first process has, and with it all the others."""
        if self.process:
            with self.process:
                if self.process.poll() is None:
                    os.kill(self.pid or self.process.pid, signal.SIGKILL)

    def exec(self, *words):
        """As `kubectl exec` does: in the container, and not through the server."""
        enter = ["nsenter", f"--target={self.pid}", "--mount", "--net", "--pid", "--ipc", "--root", "--wd"]
        words = enter + self._confined(self.container, words)
        return subprocess.run(words, capture_output=True, text=True, check=False, timeout=PATIENCE)

    def request(self, path, port="mcp", headers=(), body=None):
        """The status and the body. It arrives at an address that is not the server's default."""
        (number,) = (it["containerPort"] for it in self.container["ports"] if it["name"] == port)
        words = [
            "nsenter",
            f"--target={self.pid}",
            "--net",
            "curl",
            "-sS",
            "--noproxy",
            "*",
            "-w",
            "%{http_code}",
        ]
        words += [word for header in headers for word in ("-H", header)]
        words += ["--json", json.dumps(body)] if body else []
        printed = subprocess.check_output([*words, f"http://127.0.0.2:{number}{path}"], timeout=PATIENCE)
        return int(printed[-3:]), json.loads(printed[:-3])

    def passes(self, probe):
        probe = self.container[probe]
        if "exec" in probe:
            return self.exec(*probe["exec"]["command"]).returncode == 0
        return self.request(**probe["httpGet"])[0] == 200
