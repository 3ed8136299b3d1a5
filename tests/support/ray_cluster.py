"""A real Ray cluster that stays on loopback. Run as a program, this file is one node.

`ray start` will not do. Even with `--include-dashboard=false --disable-usage-stats` it starts a server that
asks the cloud providers' metadata addresses and reports that reporting is off. It also swaps 127.0.0.1 for
the address that a socket to a public DNS server would use.
"""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import psutil

LOOPBACK = "127.0.0.1"
PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# For the nodes and their clients. Ray would otherwise want a token in the home folder.
ACCESS = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}


@dataclass
class Node:
    process: psutil.Process
    address: str

    def processes(self):
        with suppress(psutil.NoSuchProcess):
            return [self.process, *self.process.children(recursive=True)]
        return []

    def kill(self):
        processes = self.processes()
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        return processes


@contextmanager
def two_nodes(environment):
    """Each has one CPU. NODE in its environment is its index; the head is 0."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True))
        nodes = []
        for index in range(2):
            process = psutil.Popen(
                [sys.executable, "-P", __file__, folder, *(head.address for head in nodes)],
                env=environment | PRIVATE | ACCESS | {"NODE": str(index), "TMPDIR": folder},
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
            stack.enter_context(process)
            nodes.append(node := Node(process, ""))
            stack.callback(node.kill)
            node.address = next(line.strip() for line in process.stdout if line.startswith(LOOPBACK))
        yield nodes


def _serve(folder, head_address=None):
    assert PRIVATE.items() <= os.environ.items()
    from ray._private import node, parameter, services

    assert services.get_node_ip_address() == LOOPBACK
    assert hasattr(node.Node, "start_api_server"), "find out how this Ray starts its usage server"

    class QuietNode(node.Node):
        def start_api_server(self, **options):
            pass

    quick_to_notice_a_death = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}
    parameters = parameter.RayParams(
        node_ip_address=LOOPBACK,
        gcs_address=head_address,
        num_cpus=1,
        num_gpus=0,
        resources={"TPU": 0},  # finding one would ask a metadata address about it
        object_store_memory=80 << 20,
        include_dashboard=False,
        no_monitor=True,
        temp_dir=folder,
        _system_config=None if head_address else quick_to_notice_a_death,
    )
    print(QuietNode(parameters, head=head_address is None).gcs_address, flush=True)
    sys.stdin.read()  # until the test ends, however it does
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
