"""Gives the hosts of a namespace cluster the names and private files of real machines."""

import socket
import subprocess
from pathlib import Path

from cluster import NETWORK
from support.program import write

# The mounts are in a namespace of the command's own, so the real /etc and /run stay as they are.
ENTER = """set -e
hostname "$1"
folder=$2
shift 2
mount --bind "$folder/hosts" /etc/hosts
mount --bind "$folder/passwd" /etc/passwd
mount --bind "$folder/nsswitch.conf" /etc/nsswitch.conf
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs -o mode=755 tmpfs /run
while [ "$1" != -- ]; do
  mount --bind "$1" "$2"
  shift 2
done
shift
exec "$@"
"""


def address(host):
    return f"{NETWORK}.{254 if host == 'head' else host}"


class Machine:
    def __init__(self, cluster, host, name, folder):
        self.namespace = f"{cluster.prefix}-{host}"
        self.name = name
        self.folder = Path(folder).resolve()
        self.home = self.folder / "home"
        self.home.mkdir(parents=True)
        others = [
            line for line in Path("/etc/passwd").read_text().splitlines() if ":0:0:" not in line
        ]
        write(self.folder / "passwd", "\n".join([f"root:*:0:0::{self.home}:/bin/sh", *others, ""]))
        write(self.folder / "nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n")
        write(self.folder / "hosts", "127.0.0.1 localhost\n")
        self.learn(name, host)

    def learn(self, name, host):
        with (self.folder / "hosts").open("a") as file:
            file.write(f"{address(host)} {name}\n")

    def words(self, *command, mounts=()):
        """The words that run `command` there, with each pair of `mounts` bound."""
        enter = ("ip", "netns", "exec", self.namespace, "unshare", "--uts", "--mount")
        pairs = [path for pair in mounts for path in pair]
        variables = ("env", f"HOME={self.home}", "TMPDIR=/dev/shm")
        words = (*enter, "sh", "-c", ENTER, "sh", self.name, self.folder, *pairs, "--", *variables)
        return [str(word) for word in (*words, *command)]

    def run(self, *command, status=0):
        result = subprocess.run(
            self.words(*command), capture_output=True, text=True, timeout=200, check=False
        )
        assert status is None or result.returncode == status, result.stdout + result.stderr
        return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
