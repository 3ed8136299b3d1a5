"""`--ray`: workers on the nodes of a running Ray cluster. Importable without Ray."""

import ipaddress
import os
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

from harness.case.schema import Case
from harness.errors import UsageError
from harness.workers.cluster.node import Bundle
from harness.workers.options import Options
from harness.workers.sources import Sources
from harness.workers.tasks import Machine, Worker

ANSWER_SECONDS = 10
# Ray speaks gRPC, so it answers HTTP/2's greeting with a settings frame, whose type is its fourth byte.
HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
SETTINGS_FRAME = b"\x04"


@contextmanager
def cluster_workers(
    options: Options, cases: Sequence[Case], sources: Sources
) -> Iterator[tuple[Machine, Sequence[Worker]]]:
    address = options.ray or ""
    if find_spec("ray") is None:
        raise UsageError("--ray needs Ray, which is not installed: install the `ray` extra of kernel-harness")
    peer = _reach(address)
    # Ray reads these when it is imported.
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if peer.is_loopback:
        # Or Ray would look up this machine's outward address, and connect to that instead.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    from harness.workers.cluster.driver import connected, started_workers

    with connected(address), started_workers(options, Bundle.of(cases, sources)) as started:
        yield started


def _reach(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """Checks that a Ray head answers at HOST:PORT, and returns its IP. Ray's `local` or `auto` won't do."""
    found = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})", address)
    if not found or not 0 < int(found[2]) < 1 << 16:
        raise UsageError(f"--ray {address!r}: expected the head node's HOST:PORT, such as 127.0.0.1:6379")
    try:
        with socket.create_connection((found[1].strip("[]"), int(found[2])), ANSWER_SECONDS) as connection:
            if not _speaks_grpc(connection):
                problem = "what answers there is not a Ray head, whose usual port is 6379"
                raise UsageError(f"--ray {address}: {problem}")
            return ipaddress.ip_address(connection.getpeername()[0])
    except (OSError, UnicodeError) as error:
        raise UsageError(f"--ray {address}: nothing answers there ({error})") from None


def _speaks_grpc(connection: socket.socket) -> bool:
    """Whether the other end answers as gRPC does. Ray itself would keep trying a wrong port for minutes."""
    if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
        return True
    connection.sendall(HTTP2_GREETING)
    return connection.recv(4, socket.MSG_WAITALL)[3:] == SETTINGS_FRAME
