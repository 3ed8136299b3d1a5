"""The limits of the process's own cgroup, read from a made-up tree."""

import os

import proclimits
import pytest

from harness.results.records import Device
from harness.workers.footprint import host_memory, usable_cores
from harness.workers.local import default_jobs


def forget():
    proclimits.clear_cache()
    usable_cores.cache_clear()


@pytest.fixture
def job(tmp_path, monkeypatch):
    """The folder of a Slurm job, in whose step this process runs on a machine with 64 cores."""
    step = tmp_path / "cgroup/slurm/job_7/step_0"
    step.mkdir(parents=True)
    files = {"memory.max": "max", "memory.current": "4096", "memory.stat": "inactive_file 0"}
    files |= {"cpu.max": "max 100000", "cpu.stat": "usage_usec 1", "cgroup.controllers": "cpu memory"}
    for folder in (step, *step.parents[:3]):
        for name, text in files.items():
            (folder / name).write_text(text + "\n")
    system = {
        "_PROC_SELF_CGROUP": "0::/slurm/job_7/step_0",
        "_PROC_SELF_MOUNTINFO": f"30 25 0:26 / {tmp_path}/cgroup rw - cgroup2 cgroup2 rw",
        "_PROC_MEMINFO": f"MemTotal: {512 << 20} kB",
        "_SYS_CPU_ONLINE": "0-63",
    }
    for name, text in system.items():
        (tmp_path / name).write_text(text + "\n")
        monkeypatch.setattr(f"proclimits._cgroup.{name}", tmp_path / name)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    forget()
    yield step.parent
    forget()


@pytest.mark.parametrize(("cores", "gibibytes", "jobs"), [(2.5, 100, 3), (32, 4, 2), (32, 100, 16)])
def test_the_default_jobs_fit_a_limit_below_the_root(job, cores, gibibytes, jobs):
    (job / "cpu.max").write_text(f"{int(cores * 100000)} 100000\n")
    (job / "memory.max").write_text(f"{gibibytes << 30}\n")
    assert host_memory() == gibibytes << 30
    assert default_jobs(Device(kind="cpu", name="Some CPU", memory_bytes=host_memory())) == jobs
