import pytest
from support.runs import case, results_in, run_command, write_project

pytestmark = pytest.mark.gpu

KERNELS = """
    import os
    from pathlib import Path

    import torch
    import triton
    import triton.language as tl

    def note(name):
        with Path(name).open("a") as pids:
            print(os.getpid(), file=pids)
        return len(Path(name).read_text().split())

    @triton.jit
    def store_at(pointer, offset):
        tl.store(pointer + offset, 1.0)

    def illegal_access(x):
        note("illegal_access")
        store_at[(1,)](x, 1 << 44)
        return x * 2

    def afterwards(x):
        note("afterwards")
        return x * 2

    def index_out_of_range(x):
        return x[torch.full_like(x, 1000, dtype=torch.int64)]

    hoard = []

    def hoards(x):
        if not hoard:
            size = int(0.6 * torch.cuda.mem_get_info()[0])
            hoard.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
            Path("hoarded").write_text(str(size))
        return x * 2

    def needs_the_hoarded_memory(x):
        note("attempts")
        torch.empty(int(Path("hoarded").read_text()), dtype=torch.uint8, device="cuda")
        return x * 2

    def needs_a_petabyte(x):
        return torch.empty(1 << 50, dtype=torch.uint8, device="cuda")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    names = ["illegal_access", "afterwards", "index_out_of_range", "hoards", "needs_the_hoarded_memory"]
    cases = [case(name, f"kernels.py:{name}") for name in names]
    cases.append(case("hungry_reference", reference="kernels.py:needs_a_petabyte"))
    folder = write_project(tmp_path_factory.mktemp("gpu"), cases, {"kernels.py": KERNELS})
    status, output = run_command(folder, "--jobs", 1, device="cuda")
    assert status == 1, output
    return folder


def result_of(folder, name):
    return next(result for result in results_in(folder) if result.case == name)


def pids(folder, name):
    return set((folder / name).read_text().split())


def test_an_illegal_access_is_an_error_and_the_next_point_passes_in_a_fresh_worker(folder):
    (row,) = result_of(folder, "illegal_access").rows
    assert row.status == "error"
    assert row.reason.startswith("the kernel") and "illegal memory access" in row.reason
    afterwards = result_of(folder, "afterwards")
    assert (afterwards.status, afterwards.backend) == ("pass", "cuda")
    assert pids(folder, "illegal_access").isdisjoint(pids(folder, "afterwards"))


def test_a_device_side_assert_keeps_its_message(folder):
    (row,) = result_of(folder, "index_out_of_range").rows
    assert row.status == "error"
    assert "index out of bounds" in row.detail


def test_running_out_of_gpu_memory_is_tried_again_alone(folder):
    assert result_of(folder, "needs_the_hoarded_memory").status == "pass"
    assert len(pids(folder, "attempts")) == 2


def test_the_reference_s_need_for_memory_is_not_the_kernel_s_fault(folder):
    (row,) = result_of(folder, "hungry_reference").rows
    assert row.reason.startswith("the reference, not the kernel, ran out of memory")
