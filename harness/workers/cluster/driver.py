"""The submitter's side: it starts a host on each GPU or node, and stands in for their workers."""

import logging
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from harness.errors import UsageError
from harness.workers.cluster.node import Bundle, Host
from harness.workers.options import Options
from harness.workers.tasks import Machine, Task, TaskReply, Worker, WorkerLost, pack, unpack

START_SECONDS = 300.0
LATECOMER_SECONDS = 60.0
CLOSE_SECONDS = 5.0

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Site:
    """One GPU, or the CPUs of one node."""

    name: str
    node_id: str
    device: str
    jobs: int
    cpus: float


@contextmanager
def connected(address: str) -> Iterator[None]:
    if ray.is_initialized():
        advice = "call ray.shutdown() first"
        raise UsageError(f"--ray {address}: this process is connected to Ray already; {advice}")
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, RayError) as error:
        raise UsageError(
            f"--ray {address}: cannot join a Ray cluster there ({_last_line(error.__cause__ or error)}). "
            "Run the command on one of the cluster's nodes"
        ) from None
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination or signal.SIG_DFL)  # Ray's own exits with no report
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def started_workers(options: Options, bundle: Bundle) -> Iterator[tuple[Machine, Sequence[Worker]]]:
    shipped = ray.put(bundle)
    hosts = {site: _start(site, shipped, options.timeout) for site in sites_of(ray.nodes(), options)}
    workers: list[RemoteWorker] = []
    try:
        described = _describe(hosts)
        machine = common_machine({site.name: answer for site, answer in described.items()})
        # By slot first, so that a short run spreads over the hosts.
        for slot in range(max(site.jobs for site in described)):
            for site, (own, _) in described.items():
                if slot < site.jobs:
                    workers.append(RemoteWorker(hosts[site], slot, site.name, own.device.memory_bytes))
        yield machine, workers
    finally:
        closing = [host.close.remote() for host in hosts.values()]
        ray.wait(closing, num_returns=len(hosts), timeout=CLOSE_SECONDS)
        for host in hosts.values():
            ray.kill(host)
        for worker in workers:
            worker.retire()


def sites_of(nodes: Sequence[dict[str, Any]], options: Options) -> list[Site]:
    alive = [node for node in nodes if node["Alive"]]
    has_gpus = any(node["Resources"].get("GPU", 0) >= 1 for node in alive)
    device = options.device if options.device != "auto" else "cuda" if has_gpus else "cpu"
    sites = []
    for node in alive:
        name, node_id = f"node {node['NodeManagerAddress']} ({node['NodeID'][:8]})", node["NodeID"]
        if device == "cuda":
            gpus = range(int(node["Resources"].get("GPU", 0)))
            sites += [Site(f"GPU {gpu} of {name}", node_id, device, options.jobs or 1, 0) for gpu in gpus]
        elif cpus := int(node["Resources"].get("CPU", 0)):
            jobs = options.jobs or cpus
            sites.append(Site(name, node_id, device, jobs, min(jobs, cpus)))
    if not sites:
        processor = "GPU" if device == "cuda" else "CPU"
        raise UsageError(f"--ray {options.ray}: no node has a {processor} to offer")
    return sites


def common_machine(described: dict[str, tuple[Machine, dict[str, str]]]) -> Machine:
    """The machine that stands for all nodes. Refuses differing GPUs or versions; CPU models may differ."""
    traits = {}
    for name, (machine, packages) in described.items():
        traits[name] = {"device": machine.device.name if machine.device.kind == "cuda" else "cpu"}
        traits[name] |= {f"{key} version": version for key, version in (packages | machine.versions).items()}
    first, *others = traits
    for other in others:
        for trait in traits[first] | traits[other]:
            own, expected = (traits[name].get(trait, "none") for name in (other, first))
            if own != expected:
                raise UsageError(f"--ray: the {trait} is {own} on {other}, but {expected} on {first}")
    smallest = min((machine for machine, _ in described.values()), key=lambda each: each.device.memory_bytes)
    count = len(described) if smallest.device.kind == "cuda" else 1
    return Machine(smallest.device.model_copy(update={"count": count}), smallest.versions)


def _start(site: Site, bundle: Any, timeout: float) -> Any:
    actor = ray.remote(Host).options(
        num_cpus=site.cpus,
        num_gpus=int(site.device == "cuda"),
        max_concurrency=site.jobs + 1,  # `close` must get through while every worker is busy
        scheduling_strategy=NodeAffinitySchedulingStrategy(site.node_id, soft=False),
    )
    return actor.remote(bundle, site.device, site.jobs, timeout)


def _describe(hosts: dict[Site, Any]) -> dict[Site, tuple[Machine, dict[str, str]]]:
    """Asks each site for its machine and packages, leaving out those that other jobs are holding."""
    asked = {host.describe.remote(): site for site, host in hosts.items()}
    if not ray.wait(list(asked), timeout=START_SECONDS)[0]:
        raise UsageError(f"--ray: no node became free in {START_SECONDS:g} s")
    ready, late = ray.wait(list(asked), num_returns=len(asked), timeout=LATECOMER_SECONDS)
    for answer in late:
        _log.warning("%s is busy, so the run goes on without it", asked[answer].name)
        ray.kill(hosts[asked[answer]])  # or it would take the site once that is free, and leave it idle
    described = {}
    for answer in ready:
        try:
            described[asked[answer]] = ray.get(answer)
        except RayError as error:
            raise UsageError(f"--ray: cannot start on {asked[answer].name}: {_last_line(error)}") from None
    return described


class RemoteWorker:
    def __init__(self, host: Any, slot: int, place: str, memory_bytes: int) -> None:
        self.place, self.memory_bytes = place, memory_bytes
        self._host, self._slot = host, slot
        self._calling = threading.Lock()
        self._retired = False

    def execute(self, task: Task) -> TaskReply:
        case = task.point.case
        return unpack(self._call("execute", case.name, pack(task, case)), case)

    def release(self) -> None:
        with suppress(WorkerLost):
            self._call("release")

    def retire(self) -> None:
        """Stops further calls, after any in flight. One made after Ray's shutdown would start a cluster."""
        with self._calling:
            self._retired = True

    def _call(self, method: str, *arguments: object) -> Any:
        with self._calling:
            if self._retired:
                raise WorkerLost("the run is over")
            try:
                return ray.get(getattr(self._host, method).remote(self._slot, *arguments))
            except RayError as error:
                raise WorkerLost(f"lost {self.place}: {_last_line(error)}") from None


def _last_line(error: BaseException) -> str:
    return str(error).strip().rpartition("\n")[2].rstrip(".")
