"""Tells a problem's format from its path."""

from pathlib import Path

from harness.errors import UsageError
from harness.problems.definitions import DefinedProblem, read_defined_problem
from harness.problems.kernelbench import ModelProblem, read_model_problem

Problem = ModelProblem | DefinedProblem


def read_problem(path: Path, workloads: Path | None = None) -> Problem:
    path = path / "definition.json" if path.is_dir() else path
    if path.suffix == ".json":
        return read_defined_problem(path, workloads)
    if path.suffix != ".py":
        expected = "a KernelBench .py file, a definition's .json, or a folder with definition.json"
        raise UsageError(f"{path}: a problem is {expected}")
    if workloads:
        raise UsageError(f"--workloads {workloads}: a KernelBench problem has none")
    return read_model_problem(path)
