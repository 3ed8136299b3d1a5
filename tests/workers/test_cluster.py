import ipaddress
import os
import shutil
import signal
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest
from support.ray_cluster import ACCESS, LOOPBACK, two_nodes
from support.runs import (
    ENVIRONMENT,
    assert_all_end,
    case,
    ended,
    is_alive,
    results_in,
    started,
    wait_until,
    write_project,
)

from harness.errors import UsageError
from harness.results.records import Device
from harness.results.store import read_run
from harness.session.run import run_cases
from harness.workers import cluster
from harness.workers.options import Options
from harness.workers.tasks import Machine

pytest.importorskip("ray")

from harness.workers.cluster import driver
from harness.workers.cluster.driver import common_machine, sites_of

# The second node never finishes a point. The head waits for the test's word.
KERNELS = """
    import ctypes, os, time
    from pathlib import Path

    def double(x):
        signals = Path(os.environ["SIGNALS"])
        (signals / os.environ["NODE"]).touch()
        while os.environ["NODE"] == "1" or not (signals / "go").exists():
            time.sleep(0.02)
        from project.factors import TWO

        return x * TWO

    def segfaults(x):
        ctypes.string_at(0)
"""


@pytest.fixture
def nodes(tmp_path):
    with two_nodes(ENVIRONMENT | {"SIGNALS": str(tmp_path)}) as nodes:
        yield nodes


def write_cases(folder):
    reference = {"reference": "code/maths.py:double"}
    cases = [
        case("double", "code/kernels.py:double", range(1, 41), **reference),
        case("segfaults", "code/kernels.py:segfaults", **reference),
    ]
    files = {
        "code/kernels.py": KERNELS,
        "code/maths.py": "def double(x): return x * 2",
        "project/factors.py": "TWO = 2",
    }
    return write_project(folder, cases, files)


def wait_for_both_nodes(signals, process):
    wait_until(lambda: not is_alive(process) or all((signals / node).exists() for node in "01"), "both work")
    assert is_alive(process), ended(process)


def hosts_in_use(processes):
    connections = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            connections += process.net_connections("inet")
    ends = [ipaddress.ip_address(end.ip) for each in connections for end in (each.laddr, each.raddr) if end]
    return {str(getattr(end, "ipv4_mapped", None) or end) for end in ends}


def test_a_run_on_two_nodes_survives_ctrl_c_then_a_lost_node_with_no_shared_disk(nodes, tmp_path):
    folder = write_cases(tmp_path / "submitter")
    with started(folder, "--ray", nodes[0].address, env=ACCESS) as process:
        wait_for_both_nodes(tmp_path, process)
        everything = [process, *nodes[0].processes(), *nodes[1].processes()]
        assert hosts_in_use(everything) == {LOOPBACK}
        assert not any("dashboard.py" in " ".join(each.cmdline()) for each in filter(is_alive, everything))
        ours = [each for each in filter(is_alive, everything) if "fork_server" in " ".join(each.cmdline())]
        os.killpg(process.pid, signal.SIGINT)
        status, output = ended(process)
    assert (status, read_run(folder / "out").state, len(ours)) == (130, "interrupted", 4), output
    assert_all_end(ours)

    for node in "01":
        (tmp_path / node).unlink()
    with started(folder, "--ray", nodes[0].address, env=ACCESS) as process:
        wait_for_both_nodes(tmp_path, process)
        for sources in ("code", "project"):
            shutil.rmtree(folder / sources)
        lost = nodes[1].kill()
        (tmp_path / "go").touch()
        status, output = ended(process)
    assert status == 1, output
    assert "lost node 127.0.0.1" in output
    *doubles, crash = results_in(folder)
    assert [(result.shape, result.status) for result in doubles] == [(f"n={n}", "pass") for n in range(1, 41)]
    assert (crash.file, crash.rows[0].cause) == ("cases.yaml", "crash")
    assert f'File "{folder}/code/kernels.py"' in crash.rows[0].detail
    assert_all_end([*lost, *nodes[0].kill()])


def refusal(folder, address):
    with pytest.raises(UsageError) as refused:
        run_cases(
            [write_project(folder, [case("double")]) / "cases.yaml"], folder / "out", Options(ray=address)
        )
    assert not (folder / "out").exists()
    return str(refused.value)


@pytest.mark.parametrize(
    "address", ["", "local", "auto", LOOPBACK, f"ray://{LOOPBACK}:1", f"{LOOPBACK}:99999"]
)
def test_only_a_host_and_port_is_an_address(tmp_path, monkeypatch, address):
    monkeypatch.setattr(socket, "create_connection", lambda *_: pytest.fail("it tried to connect"))
    assert "expected the head node's HOST:PORT" in refusal(tmp_path, address)


def test_an_address_where_nothing_answers_is_refused(tmp_path):
    with socket.socket() as deaf:
        deaf.bind((LOOPBACK, 0))
        assert "nothing answers there" in refusal(tmp_path, f"{LOOPBACK}:{deaf.getsockname()[1]}")


def test_a_server_that_is_not_ray_is_refused(tmp_path):
    with HTTPServer((LOOPBACK, 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert "is not a Ray head" in refusal(tmp_path, f"{LOOPBACK}:{server.server_port}")


def test_without_ray_the_message_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "find_spec", lambda name: None)
    assert "the `ray` extra" in refusal(tmp_path, "")


def node(name, alive=True, **resources):
    return {"NodeID": name, "NodeManagerAddress": name, "Alive": alive, "Resources": resources}


def test_simulated_gpus_each_get_their_own_workers():
    nodes = [node("head", CPU=4), node("a", CPU=8, GPU=2), node("b", GPU=1), node("dead", False, GPU=8)]

    def sites(**options):
        return [(site.node_id, site.device, site.jobs) for site in sites_of(nodes, Options(**options))]

    assert sites() == [("a", "cuda", 1), ("a", "cuda", 1), ("b", "cuda", 1)]
    assert sites(jobs=3) == [("a", "cuda", 3), ("a", "cuda", 3), ("b", "cuda", 3)]
    assert sites(device="cpu") == [("head", "cpu", 4), ("a", "cpu", 8)]
    with pytest.raises(UsageError, match="no node has a GPU"):
        sites_of(nodes[:1], Options(device="cuda"))


def described(gpu="H100", torch="2.11", memory=80, packages=None):
    return Machine(Device(kind="cuda", name=gpu, memory_bytes=memory), {"torch": torch}), packages or {}


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (described(gpu="A100"), "the device is A100 on b, but H100 on a"),
        (described(torch="2.13"), "the torch version is 2.13 on b, but 2.11 on a"),
        (described(packages={"liger-kernel": "0.6"}), "the liger-kernel version is 0.6 on b, but none on a"),
    ],
)
def test_nodes_that_differ_are_refused(other, message):
    with pytest.raises(UsageError, match=message):
        common_machine({"a": described(), "b": other})


def test_alike_nodes_read_as_one_machine_with_all_their_gpus():
    device = common_machine({"a": described(), "b": described(memory=79)}).device
    assert (device.name, device.count, device.memory_bytes) == ("H100", 2, 79)


def test_a_busy_site_is_left_out_and_its_place_in_the_queue_given_up(monkeypatch):
    free, busy = sites_of([node("free", GPU=1), node("busy", GPU=1)], Options())
    hosts, killed = {free: Mock(), busy: Mock()}, []
    answers = [[host.describe.remote()] for host in hosts.values()]
    fake = SimpleNamespace(wait=lambda *_, **__: answers, get=lambda _: described(), kill=killed.append)
    monkeypatch.setattr(driver, "ray", fake)
    assert list(driver._describe(hosts)) == [free]
    assert killed == [hosts[busy]]
