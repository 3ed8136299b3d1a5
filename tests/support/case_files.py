"""A folder with a kernel file, in which case texts are loaded."""

from pathlib import Path
from textwrap import dedent

import pytest

from harness.case.expand import expand
from harness.casefile.load import CaseError, load_text

CODE = """
raise SystemExit("loading a case must not run this")
def kernel(x, weight, eps): ...
def reference(x, weight, eps): ...
def anything(*args, **kwargs): ...
def takes_groups(x, weight, eps, groups): ...
"""
OP = """
description: A test op
reference: code.py:reference
inputs:
  x: {shape: [rows, hidden]}
  weight: {shape: [hidden], init: uniform, low: 1, high: 2}
params: {eps: 1e-5}
dims: {hidden: {min: 1}}
"""
BASE = {"op": "norm.yaml", "kernel": "code.py:kernel", "shapes": "{rows: 2, hidden: 3}"}


def case_text(**keys):
    """Three lines of a sound case, with `keys` replacing them or following on line 4. None drops a key."""
    return "".join(f"{key}: {value}\n" for key, value in (BASE | keys).items() if value is not None)


class Folder:
    def __init__(self, path: Path):
        self.path = path
        self.write("code.py", CODE)
        self.write("norm.yaml", OP)
        self.write("code.cu", "__global__ void scale(float* x, int hidden) {}")

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(dedent(text), encoding="utf-8")
        return file

    def load(self, text=None, **keys):
        return load_text(dedent(text) if text is not None else case_text(**keys), self.path)

    def case(self, text=None, **keys):
        [loaded] = self.load(text, **keys)
        return loaded.case

    def points(self, text=None, **keys):
        return [point for loaded in self.load(text, **keys) for point in expand(loaded)]

    def ids(self, text=None, **keys):
        return [point.id for point in self.points(text, **keys)]

    def error(self, text=None, **keys):
        with pytest.raises(CaseError) as caught:
            self.load(text, **keys)
        return str(caught.value)
