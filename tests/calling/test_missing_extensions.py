import sys
from importlib.machinery import EXTENSION_SUFFIXES

import pytest
from support.trials import reasons, run

OPS = """
try:
    import optional_cuda
except ImportError:
    optional_cuda = None
import {package}.helpers
import {extension} as extension

def plain(x):
    assert optional_cuda is None
    return {package}.helpers.double(x)

def compiled(x):
    return extension.forward(x)
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    name = f"library_{tmp_path.name}"
    (folder := tmp_path / name).mkdir()
    (folder / "__init__.py").write_text("from .ops import compiled, plain")
    (folder / "helpers.py").write_text("def double(x):\n    return x * 2")
    (folder / f"kernels{EXTENSION_SUFFIXES[0]}").write_text("as if it were built for another machine")
    monkeypatch.syspath_prepend(tmp_path)

    def importing(extension):
        (folder / "ops.py").write_text(OPS.format(package=name, extension=extension.format(name)))
        return name

    return importing


@pytest.mark.parametrize("extension", ["scan_cuda", "{}._C", "{}.kernels"])
def test_a_missing_extension_fails_only_the_kernel_that_calls_it(package, extension):
    name = package(extension)
    plain, compiled = (run(f"{name}:{kernel}", lambda x: x * 2) for kernel in ("plain", "compiled"))
    assert plain.status == "pass", reasons(plain)
    assert compiled.status == "error"
    assert f"{extension.format(name)}.forward is in a compiled extension" in reasons(compiled)
    assert extension.format(name) not in sys.modules


def test_any_other_missing_module_fails_the_import(package):
    result = run(f"{package('not_installed')}:plain", lambda x: x * 2)
    assert result.status == "error" and "No module named 'not_installed'" in reasons(result)
