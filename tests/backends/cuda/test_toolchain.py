import sys

import pytest

from harness.backends.cuda.toolchain import header_folders

WHEELS = {
    "12": [
        "cuda_runtime/include/cuda_fp16.h",
        "cuda_nvcc/include/crt/host_defines.h",
        "cuda_cccl/include/nv/target",
    ],
    "13": ["cu13/include/cuda_fp16.h", "cu13/include/crt/host_defines.h", "cu13/include/cccl/nv/target"],
}


@pytest.mark.parametrize("major", WHEELS)
def test_the_headers_are_those_of_the_bindings_version(major, tmp_path, monkeypatch):
    for header in (tmp_path / "nvidia" / name for names in WHEELS.values() for name in names):
        header.parent.mkdir(parents=True, exist_ok=True)
        header.touch()
    (bindings := tmp_path / f"cuda_bindings-{major}.1.dist-info").mkdir()
    (bindings / "METADATA").write_text(f"Name: cuda-bindings\nVersion: {major}.1\n")
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    folders = header_folders.__wrapped__()
    wanted = ("cuda_fp16.h", "crt/host_defines.h", "nv/target")
    found = {folder / name for folder in folders for name in wanted if (folder / name).is_file()}
    assert found == {tmp_path / "nvidia" / name for name in WHEELS[major]}
