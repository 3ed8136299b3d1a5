"""`harness mutate`, from a project's files to its output."""

import json
import subprocess
import sys

import pytest
from support.cuda_sources import on_both_devices
from support.runs import ENVIRONMENT, PATIENCE_SECONDS, case, write_project

TRITON = """
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def twice(values):
        return values * 2  # in a helper

    @triton.jit
    def kernel(x, out, n, NEGATED: tl.constexpr):
        at = tl.arange(0, 64)
        values = tl.load(x + at, mask=at < n)
        if NEGATED:
            values = -values  # never compiled in
        tl.store(out + at, twice(values).to(out.dtype.element_ty), mask=at < n)

    def double(x):
        out = torch.empty_like(x)
        kernel[(1,)](x, out, len(x), False)
        return out

    def wrong(x):
        return double(x) + 1
"""
HEADER = """
    #pragma once
    template <class T> __device__ T twice(T value) { return value * 2; }
"""
CUDA = """
    #include "twice.cuh"
    #include "twice.cuh"
    __global__ void kernel(const float* x, float* out, int n) {
      if (threadIdx.x < n) out[threadIdx.x] = float(twice(x[threadIdx.x]));
    }
"""
SPINNING = """
    __global__ void kernel(const float* x, float* out, int n) {
      for (int done = false, step = true; done != n; done += step) out[done] = x[done] + x[done];
    }
"""
FILES = {"kernels.py": TRITON, "twice.cuh": HEADER, "double.cu": CUDA, "spinning.cu": SPINNING}


def mutate(folder, cases, *flags, device="cpu"):
    write_project(folder, cases, FILES)
    before = {file: file.read_bytes() for file in folder.iterdir() if file.is_file()}
    command = [sys.executable, "-P", "-m", "harness", "mutate", "cases.yaml", "--json", "out.json", "-j", "1"]
    finished = subprocess.run(
        [*command, "--device", device, *flags],
        cwd=folder,
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=4 * PATIENCE_SECONDS,
    )
    assert {file: file.read_bytes() for file in before} == before
    assert (folder / "out.json").exists(), finished
    return finished, json.loads((folder / "out.json").read_text())


def fates(report, name):
    return {each["after"]: each["fate"] for each in report["mutants"] if each["case"] == name}


def triton_case(name, kernel="double", sizes=(64,), **keys):
    return case(name, f"kernels.py:{kernel}", sizes, backward=False, **keys)


def cuda_case(file, size, threads):
    kernel = {"cuda": f"{file}:kernel", "grid": [1], "block": [threads]}
    keys = {"args": ["$x", "$out", "$n"], "outputs": {"out": {"shape": ["n"]}}, "backward": False}
    return case("cuda", kernel, [size], **keys)


@on_both_devices
def test_a_round_size_misses_what_probes_notice(tmp_path, device):
    cases = [triton_case("round", probes=False), triton_case("probed", probes=["size:n=17"])]
    finished, report = mutate(tmp_path, cases, "--probe", "--min-score", "90", device=device)
    plain, probed = fates(report, "round"), fates(report, "probed")
    unmasked = "tl.store(out + at, twice(values).to(out.dtype.element_ty))"
    assert (plain[unmasked], probed[unmasked]) == ("survived", "killed")
    assert plain["return values * 3"] == plain["return values + 2"] == "killed"
    assert plain["tl.store(out + at, twice(values), mask=at < n)"] == "equivalent"
    assert plain["values = values"] == "survived"
    assert report["format"] == 1
    assert report["killed"] == [*plain.values(), *probed.values()].count("killed")
    assert report["survived"] == [*plain.values(), *probed.values()].count("survived")
    assert "  kernels.py\n    13  mask " in finished.stdout
    assert "1 on lines that no point reached: 15" in finished.stdout
    assert "which is below 90%" in finished.stdout
    assert finished.returncode == 1


@on_both_devices
def test_a_cuda_kernel_is_mutated_with_its_headers(tmp_path, device):
    finished, report = mutate(
        tmp_path, [cuda_case("double.cu", 32, threads=32)], "--min-score", "0.4", device=device
    )
    found = {(each["file"], each["line"], each["kind"]): each["fate"] for each in report["mutants"]}
    assert found.pop(("double.cu", 5, "cast")) in ("equivalent", "survived")  # the second without NVRTC
    assert found == {
        ("double.cu", 5, "mask"): "survived",
        ("double.cu", 5, "bound"): "survived",
        ("twice.cuh", 3, "operator"): "killed",
        ("twice.cuh", 3, "constant"): "killed",
    }
    assert finished.returncode == 0


def test_a_mutant_that_hangs_is_killed(tmp_path):
    _, report = mutate(tmp_path, [cuda_case("spinning.cu", 2, threads=1)])
    (forgetful,) = (each for each in report["mutants"] if "done = step" in each["after"])
    assert (forgetful["fate"], forgetful["cause"]) == ("killed", "timeout")


def test_cases_that_cannot_be_mutated_say_why(tmp_path):
    finished, report = mutate(tmp_path, [triton_case("broken", "wrong"), case("torch")])
    assert "broken  fails with no mutant in it" in finished.stdout
    assert "torch  has no mutants: it launched no kernel" in finished.stdout
    assert [each["fails_unmutated"] for each in report["cases"]] == ["broken[float32-n=64]", None]
    assert (finished.returncode, report["score"]) == (1, None)


@pytest.mark.parametrize("flags", [["--min-score", "101"], ["--json", "no/such/folder.json"]])
def test_bad_flags_are_refused_before_any_work(tmp_path, flags):
    command = [sys.executable, "-P", "-m", "harness", "mutate", "missing.yaml", *flags]
    finished = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    assert finished.returncode == 2
    assert " ".join(flags) in finished.stderr
