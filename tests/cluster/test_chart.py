"""The Helm chart, against a real kube-apiserver. There is no kubelet, so no pod runs."""

import base64
import json
import re
import secrets
import signal
import subprocess

import pytest
import yaml

from support import AIRLOCK, ROOT, guard
from support.engines import CURL, TOOLS, Engine, running

CHART = ROOT / "deploy" / "helm" / "airlock"
EVERYTHING = {
    "image": {"repository": "registry.example.com/airlock", "tag": "1", "pullSecrets": ["pull"]},
    "joinToken": {"existingSecret": "our-token"},
    "admin": {"existingSecret": "our-password"},
    "domain": "box.example.com",
    "ipv6": True,
    "logFormat": "json",
    "otlpEndpoint": "http://traces.example.com:4318",
    "metrics": {"enabled": True},
    "extraArgs": ["--e2b-egress=none"],
    "extraEnv": [{"name": "TZ", "value": "UTC"}],
    "extraVolumes": [{"name": "roots", "configMap": {"name": "roots"}}],
    "extraVolumeMounts": [{"name": "roots", "mountPath": "/etc/roots"}],
    "api": {"tlsSecret": "inner", "podAnnotations": {"example.com/note": "yes: 1"}},
    "worker": {
        "maxMemory": "48g",
        "maxUnavailable": "10%",
        "nodeSelector": {"example.com/kvm": "true"},
        "tolerations": [{"key": "sandboxes", "operator": "Exists"}],
        "priorityClassName": "sandboxes",
        "extraArgs": ["--overcommit=2"],
    },
    "service": {"type": "LoadBalancer", "annotations": {"example.com/internal": "true"}},
    "ingress": {"enabled": True, "className": "outer", "tlsSecret": "wildcard"},
    "networkPolicy": {"apiFrom": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]},
}
VALUES = {
    "default": {},
    "kind": yaml.safe_load((CHART / "values-kind.yaml").read_text()),
    "everything": EVERYTHING,
}
each_values = pytest.mark.parametrize("name", VALUES)


class Etcd(Engine):
    url = "http://127.0.0.1:2379"

    def start(self):
        command = [TOOLS / "etcd", "--data-dir", "data", "--listen-client-urls", self.url]
        command += ["--advertise-client-urls", self.url]
        command += ["--listen-peer-urls", "http://127.0.0.1:2380"]
        probe = [*CURL, "--fail", f"{self.url}/health"]
        self._launch(command, lambda: self._client(probe).returncode == 0, "KILL")

    def crash(self):
        self._end(signal.SIGKILL)


class Kubernetes(Engine):
    url = "https://127.0.0.1:6443"

    def start(self):
        self.cleanup.enter_context(running(Etcd(self.network)))
        token = secrets.token_hex()
        (self.folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        key = ["openssl", "ecparam", "-genkey", "-noout", "-name", "prime256v1"]
        (self.folder / "accounts.key").write_bytes(subprocess.check_output(key))
        self._write_config(token)
        flags = {
            "etcd-servers": Etcd.url,
            "bind-address": self.address,
            "advertise-address": "192.0.2.1",
            "endpoint-reconciler-type": "none",
            "cert-dir": ".",
            "token-auth-file": "tokens",
            "authorization-mode": "RBAC",
            "allow-privileged": "true",
            "service-cluster-ip-range": "10.96.0.0/24",
            "service-account-issuer": "https://kubernetes.test",
            "service-account-key-file": "accounts.key",
            "service-account-signing-key-file": "accounts.key",
            # No controller makes the account that this plugin looks for.
            "disable-admission-plugins": "ServiceAccount",
        }
        command = [TOOLS / "kube-apiserver", *(f"--{k}={v}" for k, v in flags.items())]
        probe = [*CURL, "--fail", "--insecure", f"{self.url}/readyz"]
        self._launch(command, lambda: self._client(probe).returncode == 0, "KILL")

    def _write_config(self, token):
        cluster = {"server": self.url, "certificate-authority": "apiserver.crt"}
        config = {
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        (self.folder / "config").write_text(json.dumps(config))

    def crash(self):
        self._end(signal.SIGKILL)

    def attempt(self, tool, *words, given=None):
        with self.network.entered():
            return subprocess.run(
                [TOOLS / tool, *words],
                input=json.dumps(given),
                env={"HOME": str(self.folder), "KUBECONFIG": str(self.folder / "config")},
                capture_output=True,
                text=True,
                timeout=guard(),
                check=False,
            )

    def run(self, tool, *words, given=None):
        """A warning, as of a field that is unknown or deprecated, counts as a failure."""
        done = self.attempt(tool, *words, given=given)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def install(self, namespace, values):
        words = ["upgrade", "--install", "airlock", CHART, "--values", "-", "--create-namespace"]
        return self.run("helm", *words, "--namespace", namespace, given=values)

    def secrets(self, namespace):
        words = ["get", "secrets", "--selector", "app.kubernetes.io/name=airlock", "-o", "json"]
        items = json.loads(self.run("kubectl", *words, "--namespace", namespace))["items"]
        pairs = (pair for item in items for pair in item["data"].items())
        return {key: base64.b64decode(value).decode() for key, value in pairs}


@pytest.fixture(scope="module")
def kubernetes():
    assert (TOOLS / "kube-apiserver").exists(), "Kubernetes is missing: use ./check cluster"
    with running(Kubernetes()) as server:
        yield server


def helm(*words, values):
    command = [TOOLS / "helm", *words, CHART, "--values", "-"]
    given = json.dumps(values)
    return subprocess.run(command, input=given, capture_output=True, text=True, check=False)


def render(values, release="airlock"):
    done = helm("template", release, values=values)
    assert done.returncode == 0, done.stderr
    return [item for item in yaml.safe_load_all(done.stdout) if item]


def find(objects, kind, name):
    [found] = [o for o in objects if (o["kind"], o["metadata"]["name"]) == (kind, name)]
    return found


def pods(objects):
    """The templates of an API replica and of a worker."""
    owners = (
        find(objects, "Deployment", "airlock-api"),
        find(objects, "DaemonSet", "airlock-worker"),
    )
    return [owner["spec"]["template"] for owner in owners]


def arguments(pod):
    return pod["spec"]["containers"][0]["args"]


@each_values
def test_lint(name):
    done = helm("lint", "--strict", values=VALUES[name])
    assert done.returncode == 0, done.stdout + done.stderr


@each_values
def test_the_server_knows_every_field(kubernetes, name):
    # The longest name that Helm allows.
    objects = {"apiVersion": "v1", "kind": "List", "items": render(VALUES[name], "x" * 53)}
    words = ["create", "--dry-run=server", "--validate=strict", "--filename", "-"]
    created = kubernetes.run("kubectl", *words, given=objects)
    assert len(created.splitlines()) == len(objects["items"])


def test_secrets_outlast_an_upgrade_and_a_removal(kubernetes):
    notes = kubernetes.install("lasting", VALUES["kind"])
    first = kubernetes.secrets("lasting")
    generated = {first[key] for key in ("join-token", "admin-password", "password")}
    assert len(generated) == 3
    assert min(map(len, generated)) >= 32
    workloads = kubernetes.run("kubectl", "get", "all", "--namespace", "lasting", "-o", "json")
    assert "--role=worker" in workloads
    assert not any(secret in notes + workloads for secret in generated)

    assert "REVISION: 2" in kubernetes.install("lasting", VALUES["kind"] | {"api": {"replicas": 3}})
    assert kubernetes.secrets("lasting") == first

    kubernetes.run("helm", "uninstall", "airlock", "--namespace", "lasting")
    kubernetes.install("lasting", {})
    assert kubernetes.secrets("lasting") == {k: first[k] for k in ("join-token", "admin-password")}


def test_existing_secrets_replace_the_generated_ones(kubernetes):
    kubernetes.install("existing", EVERYTHING)
    assert kubernetes.secrets("existing") == {}
    api, worker = (
        {volume["secret"]["secretName"] for volume in pod["spec"]["volumes"] if "secret" in volume}
        for pod in pods(render(EVERYTHING))
    )
    assert (api, worker) == ({"our-token", "our-password", "inner"}, {"our-token"})


def test_only_workers_need_privilege(kubernetes):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    metadata = {"name": "strict", "labels": labels}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    kubernetes.run("kubectl", "create", "--filename", "-", given=namespace)

    def create(pod):
        whole = {"apiVersion": "v1", "kind": "Pod", **pod, "metadata": {"name": "a"}}
        words = ["create", "--dry-run=server", "--namespace", "strict", "--filename", "-"]
        return kubernetes.attempt("kubectl", *words, given=whole)

    api, worker = pods(render({}))
    for pod in api, pods(render(EVERYTHING))[0]:
        done = create(pod)
        assert (done.returncode, done.stderr) == (0, "")
    assert 'violates PodSecurity "restricted' in create(worker).stderr


@each_values
def test_every_flag_exists(name):
    usage = subprocess.check_output([AIRLOCK, "serve", "--help"], text=True)
    known = set(re.findall(r"^ +(?:-\w, )?(--[a-z0-9-]+)", usage, re.MULTILINE))
    for pod in pods(render(VALUES[name])):
        command, *flags = arguments(pod)
        assert command == "serve"
        assert {flag.partition("=")[0] for flag in flags} - known == set()


def test_emulation_must_be_chosen():
    assert "--emulate" not in arguments(pods(render({}))[1])
    assert "--emulate" in arguments(pods(render(VALUES["kind"]))[1])


def test_a_drain_ends_before_its_pod_is_killed():
    worker = pods(render({"worker": {"terminationGracePeriodSeconds": 3600}}))[1]
    assert worker["spec"]["terminationGracePeriodSeconds"] == 3600
    assert {"--drain-on-stop", "--drain-timeout=3570s"} <= set(arguments(worker))


def test_only_members_reach_a_worker():
    objects = render(VALUES["kind"])
    api, worker = (pod["metadata"]["labels"] for pod in pods(objects))
    policy = find(objects, "NetworkPolicy", "airlock-worker")["spec"]
    members = [{"podSelector": {"matchLabels": labels}} for labels in (api, worker)]
    assert policy["podSelector"] == {"matchLabels": worker}
    assert policy["ingress"] == [{"ports": [{"port": 8070}], "from": members}]


def test_kind_forwards_the_ports_that_clients_are_told():
    objects = render(VALUES["kind"])
    nodes = yaml.safe_load((ROOT / "deploy" / "kind.yaml").read_text())["nodes"]
    forwarded = {
        mapping["containerPort"]: f"http://{mapping['listenAddress']}:{mapping['hostPort']}"
        for mapping in nodes[0]["extraPortMappings"]
    }
    management, data = (p["nodePort"] for p in find(objects, "Service", "airlock")["spec"]["ports"])
    told = {f"--url={forwarded[management]}", f"--data-url={forwarded[data]}"}
    assert told <= set(arguments(pods(objects)[0]))


@pytest.mark.parametrize(
    ("values", "flags"),
    [
        ({}, "--url=http://airlock.default.svc:8080 --data-url=http://airlock.default.svc:8090"),
        (
            {"domain": "a.test", "api": {"tlsSecret": "inner"}},
            "--url=https://api.a.test:8080 --data-url=https://sandbox.a.test:8090 "
            "--domain=a.test:8090",
        ),
        (
            {"domain": "a.test", "ingress": {"enabled": True, "tlsSecret": "outer"}},
            "--url=https://api.a.test --data-url=https://sandbox.a.test --domain=a.test",
        ),
    ],
)
def test_addresses_follow_the_way_in(values, flags):
    assert set(flags.split()) <= set(arguments(pods(render(values))[0]))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"worker": {"emulated": True}}, "emulated"),
        ({"worker": {"maxMemory": "plenty"}}, "maxMemory"),
        ({"blobs": {"url": "https://example.com/bucket"}}, "blobs"),
        ({"otlpEndpoint": "https://user:password@example.com"}, "otlpEndpoint"),
        ({"ingress": {"enabled": True}}, "needs a domain"),
    ],
)
def test_bad_values_are_refused_by_name(values, cause):
    done = helm("template", values=values)
    assert done.returncode != 0
    assert cause in done.stderr
