"""Whole runs on tiny torch kernels: in a process of their own, or in this one where that is enough."""

import os
import resource
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import psutil
import yaml

import harness
from harness.results.store import read_results
from harness.session.run import run_cases
from harness.workers.options import Options

PATIENCE_SECONDS = 150

_PATH = [str(Path(harness.__file__).parents[1]), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
ENVIRONMENT = os.environ | {
    "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in _PATH if entry),  # noqa: PTH100
    "GITHUB_ACTIONS": "",
    "GITHUB_STEP_SUMMARY": "",
}

DOUBLE = """
    def double(x):
        return x * 2
"""


def case(name, kernel="maths.py:double", sizes=(4,), **keys):
    return {
        "name": name,
        "op": "double",
        "kernel": kernel,
        "reference": "maths.py:double",
        "inputs": {"x": {"shape": ["n"]}},
        "shapes": [{"n": list(sizes)}],
        "dtypes": ["float32"],
        **keys,
    }


def write_project(folder, cases, files=None):
    for name, text in ({"maths.py": DOUBLE} | (files or {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    (folder / "cases.yaml").write_text(yaml.safe_dump(cases, sort_keys=False))
    return folder


@contextmanager
def started(folder, *arguments, device="cpu", env=None, largest_file=None):
    """`harness run`, leading a process group as it would under a shell."""

    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell has its background jobs ignore it
        if largest_file:
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

    command = [sys.executable, "-P", "-m", "harness", "run", "cases.yaml", "--out", "out", "--device", device]
    with psutil.Popen(
        [*command, *map(str, arguments)],
        cwd=folder,
        env=ENVIRONMENT | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=prepare,
    ) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def ended(process):
    output = process.communicate(timeout=PATIENCE_SECONDS)[0]
    return process.wait(), output


def run_command(folder, *arguments, **options):
    with started(folder, *arguments, **options) as process:
        return ended(process)


def run_here(folder, out="out", **options):
    with chdir(folder):
        return run_cases(["cases.yaml"], folder / out, Options(device="cpu", in_process=True, **options))


def results_in(folder, out="out"):
    return list(read_results(folder / out))


def untimed(results):
    return [result.model_dump_json(exclude={"seconds"}) for result in results]


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
    return found


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def assert_all_end(processes):
    try:
        wait_until(lambda: not any(map(is_alive, processes)), f"{processes} end")
    finally:
        for process in filter(is_alive, processes):
            process.kill()
