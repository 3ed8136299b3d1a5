import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as in a worker; NumPy reads it on import

import pytest
import torch
from hypothesis import settings
from support.case_files import Folder

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

torch.set_num_threads(1)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def allocations():
    """Gives Triton an allocator for the length of a test, and lists the sizes that it is asked for."""
    from triton.runtime._allocation import _allocator

    sizes = []

    def allocate(size, alignment, stream):
        sizes.append(size)
        return torch.empty(size, dtype=torch.int8, device="cuda" if torch.cuda.is_available() else "cpu")

    token = _allocator.set(allocate)
    yield sizes
    _allocator.reset(token)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
