"""The manifests against a real API server. There is no kubelet, so no pod runs."""

import subprocess

import pytest
import yaml
from harness import DEPS, MOCK, ROOT, free_endpoint, free_port, run, wait_until

MANIFESTS = ROOT / "deploy" / "kubernetes"
PROGRAMS = DEPS / "kubernetes" / "bin"


@pytest.fixture
def kubectl(scratch, spawn):
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    spawn(
        f"--data-dir={scratch}/etcd",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls={peer}",
        program=PROGRAMS / "etcd",
    )
    key, port = scratch / "accounts.key", free_port()
    subprocess.run(["openssl", "genrsa", "-out", key], check=True)
    (scratch / "tokens").write_text("test-token,admin,1,system:masters\n")
    server = spawn(
        f"--etcd-servers={store}",
        f"--cert-dir={scratch}/certificates",
        f"--secure-port={port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/24",
        f"--token-auth-file={scratch}/tokens",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-account-issuer=tunefleet-test",
        program=PROGRAMS / "kube-apiserver",
    )

    def call(*args, check=True):
        flags = [
            "--kubeconfig=/dev/null",
            f"--cache-dir={scratch}/kubectl",
            f"--server=https://127.0.0.1:{port}",
            f"--certificate-authority={scratch}/certificates/apiserver.crt",
            "--token=test-token",
        ]
        done = subprocess.run([PROGRAMS / "kubectl", *flags, *args], capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stderr
        return done

    wait_until(lambda: call("get", "namespace", "default", check=False).returncode == 0)
    yield call
    server.kill()


@pytest.mark.full
def test_an_api_server_accepts_them_as_restricted_pods(kubectl, scratch):
    kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
    run("keygen", "--keys", scratch / "keys")
    kubectl("create", "secret", "generic", "tunefleet-keys", f"--from-file={scratch}/keys")
    applied = kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", MANIFESTS)
    assert applied.stdout.count("created") == 5


@pytest.mark.parametrize("daemon", ["coordinator", "worker", "dashboard"])
def test_their_flags_exist(daemon):
    *_, workload = yaml.safe_load_all((MANIFESTS / f"{daemon}.yaml").read_text())
    (container,) = workload["spec"]["template"]["spec"]["containers"]
    assert f"tunefleet {daemon}" in run(*container["args"], "--help").stdout


def test_the_worker_may_open_its_cards_and_never_falls_back_to_the_cpu():
    pod = yaml.safe_load((MANIFESTS / "worker.yaml").read_text())["spec"]["template"]["spec"]
    assert pod["securityContext"]["supplementalGroups"]
    arguments = pod["containers"][0]["args"]
    devices = arguments[arguments.index("--devices") :][:2]
    flags = ["--coordinator", free_endpoint(), *devices]
    assert "names no card" in run("worker", *flags, env=MOCK, status=2).stderr
