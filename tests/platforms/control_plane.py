"""A real Kubernetes control plane on loopback: etcd, API server, controllers and scheduler."""

import contextlib
import json
import secrets
import ssl
import subprocess
import urllib.error
import urllib.request

from platforms.machines import free_port
from support.jobs import eventually, started
from support.program import write


class Api:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.token = secrets.token_hex()
        self.key, self.certificate = folder / "key.pem", folder / "certificate.pem"
        subject = ("-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1")
        files = ("-keyout", self.key, "-out", self.certificate)
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files],
            capture_output=True,
            check=True,
        )
        trust = urllib.request.HTTPSHandler(
            context=ssl.create_default_context(cafile=self.certificate)
        )
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trust)
        self.server = f"https://127.0.0.1:{self.port}"
        cluster = {"server": self.server, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        self.config = write(folder / "kubeconfig", config)

    def __call__(self, path, body=None, method="GET"):
        """The reply; None if the object is gone or was changed meanwhile."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.server + path, data, headers, method=method)
        try:
            with self.opener.open(request, timeout=60) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            if error.code in (404, 409):
                return None
            raise OSError(error.read().decode()) from error

    def is_ready(self):
        with contextlib.suppress(OSError):
            return self("/api/v1/namespaces/default")
        return False

    def start(self, stack):
        def daemon(name, **options):
            words = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
            stack.enter_context(started([name, *words], self.folder / f"{name}.log"))

        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        daemon(
            "etcd",
            data_dir=self.folder / "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
            unsafe_no_fsync="true",
        )
        daemon(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",
            secure_port=self.port,
            tls_cert_file=self.certificate,
            tls_private_key_file=self.key,
            token_auth_file=write(self.folder / "tokens", f"{self.token},test,1,system:masters\n"),
            service_account_issuer="test",
            service_account_key_file=self.key,
            service_account_signing_key_file=self.key,
            service_cluster_ip_range="10.214.0.0/24",
            kubelet_preferred_address_types="InternalIP",
            disable_admission_plugins="ServiceAccount,TaintNodesByCondition",
        )
        eventually(self.is_ready, 200)

    def start_controllers(self, stack):
        """After any CRD is in place, or the garbage collector would take a while to notice it."""
        common = [f"--kubeconfig={self.config}", "--leader-elect=false", "--secure-port=0"]
        manager = [
            "kube-controller-manager",
            "--controllers=job,garbagecollector",
            f"--flex-volume-plugin-dir={self.folder}",
        ]
        for words in (manager, ["kube-scheduler"]):
            stack.enter_context(started([*words, *common], self.folder / f"{words[0]}.log"))
