"""A real etcd and Kubernetes API server, on loopback."""

import contextlib
import signal

from processes import background, eventually, free_port, run


@contextlib.contextmanager
def control_plane(programs, folder, namespace, *api_flags):
    """Yields a function that runs kubectl, and the file with its configuration."""
    store = f"http://127.0.0.1:{free_port()}"
    peer = f"http://127.0.0.1:{free_port()}"
    port = free_port()
    key = folder / "key.pem"
    config = folder / "kubeconfig"
    run("openssl", "genrsa", "-out", key, "2048")
    (folder / "tokens.csv").write_text("token,admin,1,system:masters\n")

    def kubectl(*words, **options):
        flags = ["--kubeconfig", config, "--cache-dir", folder / "cache", "--namespace", namespace]
        return run(programs / "kubectl", *flags, *words, **options)

    kubectl("config", "set-cluster", "test", f"--server=https://127.0.0.1:{port}", "--insecure-skip-tls-verify")
    kubectl("config", "set-credentials", "test", "--token=token")
    kubectl("config", "set-context", "test", "--cluster=test", "--user=test")
    kubectl("config", "use-context", "test")
    etcd = [f"--data-dir={folder}/etcd", f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    etcd += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}"]
    api = [f"--etcd-servers={store}", "--bind-address=127.0.0.1", f"--secure-port={port}", f"--cert-dir={folder}"]
    api += ["--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--allow-privileged"]
    api += [f"--token-auth-file={folder}/tokens.csv", "--service-cluster-ip-range=10.0.0.0/24"]
    api += [f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"]
    api += ["--service-account-issuer=test", *api_flags]
    with background(programs / "etcd", *etcd), background(programs / "kube-apiserver", *api, stop=signal.SIGKILL):
        eventually(lambda: kubectl("get", "--raw", "/readyz"))
        yield kubectl, config
