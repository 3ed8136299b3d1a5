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


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
