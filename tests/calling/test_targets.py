import sys

import pytest
import torch

from harness.calling.targets import import_packages, resolve
from harness.case.values import Live
from harness.errors import UsageError


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(name, text=""):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_modules_operators_and_dotted_names():
    assert resolve("torch:nn.functional.gelu") is torch.nn.functional.gelu
    assert resolve("torch.ops.aten.add.Tensor") is torch.ops.aten.add.Tensor


def test_a_file_is_imported_once(write):
    path = write("my-kernels.py", "first = second = object()")
    assert resolve(f"{path}:first") is resolve(f"{path}:second")


def test_each_folder_has_its_own_neighbours(write):
    for folder in ("one", "two"):
        write(f"{folder}/neighbour_of_a_kernel.py", f"folder = {folder!r}")
        path = write(f"{folder}/kernel.py", "from neighbour_of_a_kernel import folder")
        assert resolve(f"{path}:folder") == folder


def test_a_file_in_a_package_may_import_relatively_whatever_the_package_is_called(write):
    write("json/__init__.py")
    write("json/sizes.py", "block = 128")
    assert resolve(f"{write('json/kernel.py', 'from .sizes import block')}:block") == 128
    assert resolve("json:loads")("1") == 1


def test_a_file_that_raises_is_not_left_half_imported(write):
    path = write("broken.py", "kernel = 1\nimport no_such_dependency")
    for _ in range(2):
        with pytest.raises(ModuleNotFoundError):
            resolve(f"{path}:kernel")


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("torch:softmx", "did you mean `softmax`"),
        ("no_such_package.ops:kernel", "no module is named `no_such_package`"),
        ("torch.ops.unregistered.kernel", "under `requires`"),
    ],
)
def test_a_missing_target_says_what_to_do(target, message):
    with pytest.raises(UsageError, match=message):
        resolve(target)


def test_required_packages_are_imported(write, tmp_path):
    write("registers_operators.py")
    sys.path.append(str(tmp_path))
    import_packages(["registers-operators>=1.0"])
    assert sys.modules.pop("registers_operators")


def test_a_live_target_is_its_object_and_has_no_importable_name():
    target = Live(len, "length")
    assert resolve(target) is len
    with pytest.raises(UsageError):
        resolve(str(target))
