"""Valkey or Redis on the loopback interface, for tests, benchmarks and the demo.

They run `valkey-server` if it is on the PATH, and `redis-server` otherwise.
"""

import contextlib
import random
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

HOST = "127.0.0.1"
SLOTS = 16384
BUS_OFFSET = 10000  # The nodes of a cluster talk to each other on this much higher a port.


def program(name: str) -> str | None:
    """The path of "server" or "benchmark"."""
    return shutil.which(f"valkey-{name}") or shutil.which(f"redis-{name}")


def wait_until(condition: Callable[[], object], seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.02)


def free_port() -> int:
    """Both it and its bus port lie below the ports that the system hands to clients."""
    while True:
        port = random.SystemRandom().randrange(11000, 22000)
        with contextlib.suppress(OSError), socket.socket() as data, socket.socket() as bus:
            data.bind((HOST, port))
            bus.bind((HOST, port + BUS_OFFSET))
            return port


def read_reply(stream: BinaryIO) -> Any:
    line = stream.readline()
    kind, text = line[:1], line[1:-2]
    if kind in (b"", b"-"):
        raise ConnectionError(text.decode())
    if kind == b"+":
        return text
    count = int(text)
    if kind == b":":
        return count
    if count < 0:
        return None
    return (
        stream.read(count + 2)[:-2] if kind == b"$" else [read_reply(stream) for _ in range(count)]
    )


class Server:
    """Call it to run a command. Its data is gone when it stops."""

    def __init__(self, *options: str, password: str = "") -> None:
        self.port, self.password = free_port(), password
        self.url = f"redis://{HOST}:{self.port}"
        self.directory = tempfile.TemporaryDirectory()
        self.options = [*options, *(["--requirepass", password] if password else [])]
        self.start()

    def start(self) -> None:
        place = ["--bind", HOST, "--port", str(self.port), "--dir", self.directory.name]
        command = [program("server") or "redis-server", *place, "--save", "", *self.options]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_until(self.is_up)

    def is_up(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"the server for port {self.port} did not start")
        with contextlib.suppress(ConnectionError):
            return bool(self("PING"))
        return False

    def __call__(self, *command: bytes | str | int) -> Any:
        with socket.create_connection((HOST, self.port), 30) as line, line.makefile("rb") as stream:
            for words in [("AUTH", self.password), command] if self.password else [command]:
                parts = [w if isinstance(w, bytes) else str(w).encode() for w in words]
                framed = b"".join(b"$%d\r\n%b\r\n" % (len(part), part) for part in parts)
                line.sendall(b"*%d\r\n%b" % (len(parts), framed))
                reply = read_reply(stream)
        return reply

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        self.kill()
        self.directory.cleanup()


class Cluster:
    """Three primaries. Each has a replica, which takes over about a second after a failure."""

    OPTIONS = (
        *("--cluster-enabled", "yes", "--cluster-node-timeout", "700"),
        *("--cluster-replica-validity-factor", "0", "--repl-diskless-sync-delay", "0"),
    )

    def __init__(self, nodes: list[Server]) -> None:
        self.primaries, self.replicas = nodes[:3], nodes[3:]
        self.url = nodes[0].url
        for i, node in enumerate(self.primaries):
            node("CLUSTER", "ADDSLOTS", *range(SLOTS * i // 3, SLOTS * (i + 1) // 3))
        for i, node in enumerate(nodes):
            node("CLUSTER", "SET-CONFIG-EPOCH", i + 1)
        for i, node in enumerate(nodes):
            for other in nodes[:i]:
                node("CLUSTER", "MEET", HOST, other.port)
        wait_until(lambda: all(self.members(node, b"master") == len(nodes) for node in nodes))
        for primary, replica in zip(self.primaries, self.replicas, strict=True):
            replica("CLUSTER", "REPLICATE", primary("CLUSTER", "MYID"))
        wait_until(
            lambda: all(b"link_status:up" in r("INFO", "replication") for r in self.replicas)
        )
        wait_until(lambda: all(self.members(node, b"slave") == 3 for node in nodes))
        wait_until(lambda: all(b"state:ok" in node("CLUSTER", "INFO") for node in nodes))

    @staticmethod
    def members(node: Server, role: bytes) -> int:
        return int(node("CLUSTER", "NODES").count(role))


@contextlib.contextmanager
def server(*options: str, password: str = "") -> Iterator[Server]:
    with contextlib.closing(Server(*options, password=password)) as started:
        yield started


@contextlib.contextmanager
def cluster() -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        yield Cluster([stack.enter_context(server(*Cluster.OPTIONS)) for _ in range(6)])
