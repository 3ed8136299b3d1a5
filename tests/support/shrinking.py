"""Shrinks a case in this process, and runs the script that comes of it."""

import os
import runpy
import sys
from functools import partial
from textwrap import dedent
from unittest import mock

import torch

from harness.casefile.load import load_cases
from harness.shrink.case_file import case_text, rerun_seed, unstated_probe
from harness.shrink.confirm import same_failure
from harness.shrink.jobs import attempt, export
from harness.shrink.search import Budget, Search
from harness.shrink.simplifications import output_names
from harness.shrink.target import find_failure, run_until
from harness.workers.in_process import InProcessWorker
from harness.workers.options import Options

CPU = torch.device("cpu")


def ignore(stage):
    pass


class Project:
    """`code` may read BROKEN, which is true until `mend` is called."""

    def __init__(self, folder, code, case):
        self.folder, self.worker = folder, InProcessWorker("cpu")
        self.code = folder / "user_code.py"
        self.code.write_text(f"import torch\nBROKEN = True\n{dedent(code)}")
        (folder / "case.yaml").write_text(f"op: custom\n{dedent(case)}")

    def shrink(self, keyword="", runs=300):
        options = Options(keyword, probe="@" in keyword)
        cases = load_cases([self.folder / "case.yaml"])
        found = find_failure(cases, options, self.worker.machine.device, self.worker)
        self.search = Search(*found, lambda point: attempt(point, CPU, ignore)[0], Budget(runs))
        self.search.shrink()
        return self.search.point

    def export(self):
        search, tensors = self.search, self.folder / "shrunk.safetensors"
        _, exported = export(search.point, CPU, ignore, search.row, "", tensors.name, True)
        tensors.write_bytes(exported.tensors)
        (self.folder / "script.py").write_text(exported.script)
        text = case_text(search.point, tensors, exported.drawn, output_names(search.result))
        (self.folder / "shrunk.yaml").write_text(text)
        return exported

    def written_case_fails(self):
        options = Options(seed=rerun_seed(self.search.point), probe=bool(unstated_probe(self.search.point)))
        cases = load_cases([self.folder / "shrunk.yaml"])
        shows, device = partial(same_failure, self.search.first), self.worker.machine.device
        return run_until(lambda _, result: shows(result), cases, options, device, self.worker)

    def mend(self):
        self.code.write_text(self.code.read_text().replace("BROKEN = True", "BROKEN = False"))

    def run_script(self):
        """What it exits with: a message, or None."""
        with mock.patch.dict(os.environ), mock.patch.object(sys, "path", [*sys.path]):
            try:
                runpy.run_path(str(self.folder / "script.py"))
            except SystemExit as stop:
                return stop.code
            finally:
                sys.modules.pop("user_code", None)
                torch.use_deterministic_algorithms(False)
        return None
