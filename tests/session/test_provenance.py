import pytest
from support.runs import case, write_project

from harness.casefile.load import load_cases
from harness.session.provenance import Provenance
from harness.workers.cluster.node import Bundle
from harness.workers.workspace import Workspace


def provenance_of(folder):
    with Workspace(folder).importable():
        return Provenance(load_cases([folder / "cases.yaml"]))


@pytest.mark.parametrize(
    ("kernel", "files"),
    [
        ("k.py:f", {"k.py": "def f(x):\n    import near", "near.py": "import far", "far.py": ""}),
        ("pkg/k.py:f", {"pkg/__init__.py": "", "pkg/k.py": "from . import near", "pkg/near.py": ""}),
        ("pkg/sub/k.py:f", {"pkg/sub/k.py": "", "pkg/sub/__init__.py": "", "pkg/__init__.py": ""}),
        (
            "a/k.py:f",
            {"a/k.py": "import lib.one", "a/lib/one.py": "from lib.two import *", "a/lib/two.py": ""},
        ),
        ("by_name:f", {"by_name.py": "import its_helper", "its_helper.py": ""}),
        ("own.k:f", {"own/k.py": "import other.part", "other/part.py": "", "other/table.json": ""}),
        ("tests/k.py:f", {"tests/k.py": "import put_on_the_path", "src/put_on_the_path.py": ""}),
        ("k.py:f", {"k.py": "HERE / 'csrc' / 'k.cu'", "csrc/k.cu": '#include "../k.h"', "k.h": ""}),
    ],
    ids=["import", "relative", "parent", "namespace", "module target", "package data", "sys.path", "header"],
)
def test_the_fingerprint_follows_the_code_to_its_last_file(tmp_path, kernel, files):
    defining_f = {name: text + "\nf = 0" for name, text in files.items()}
    write_project(tmp_path, [case("changes", kernel), case("stays")], defining_f)
    before = provenance_of(tmp_path).fingerprints
    (tmp_path / "unrelated.py").write_text("# new")
    assert provenance_of(tmp_path).fingerprints == before
    (tmp_path / list(files)[-1]).write_text("# changed")
    after = provenance_of(tmp_path).fingerprints
    assert [name for name in before if before[name] != after[name]] == ["changes"]


@pytest.mark.parametrize("option", ["-Iinclude", "-I include", "-I{folder}/src/include"])
def test_the_fingerprint_follows_a_header_through_an_include_folder(tmp_path, option):
    kernel = {"cuda": "src/k.cu:f", "grid": 1, "block": 1, "options": option.format(folder=tmp_path)}
    files = {"src/k.cu": '#include "factor.h"\n__global__ void f(float* x) {}', "src/include/factor.h": ""}
    write_project(tmp_path, [case("bare", kernel)], files)
    before = provenance_of(tmp_path).fingerprints
    (tmp_path / "src/include/factor.h").write_text("// changed")
    assert provenance_of(tmp_path).fingerprints != before


def test_code_that_does_not_parse_or_import_is_left_for_the_worker_to_report(tmp_path):
    files = {"k.py": "from nobody import f\nfrom ................. import x\nimport bad", "bad.py": "def ("}
    write_project(tmp_path, [case("a", "k.py:f")], files)
    assert {path.name for path in provenance_of(tmp_path).sources.files} == {"k.py", "bad.py", "maths.py"}


def test_a_bundle_carries_the_user_s_files_and_names_the_installed_packages(tmp_path, monkeypatch):
    files = {"code/k.py": "import torch, yaml, own.part as f", "own/part.py": "VALUE = 3", "notes.py": ""}
    folder = write_project(tmp_path / "submitter", [case("a", "code/k.py:f")], files)
    monkeypatch.chdir(folder)
    bundle = Bundle.of([load_cases(["cases.yaml"])[0].case], provenance_of(folder).sources)
    assert ({path.name for path in bundle.files}, bundle.packages) == (
        {"k.py", "part.py", "maths.py"},
        ["yaml"],
    )

    cases, workspace = bundle.unpack(tmp_path / "node")
    copy = f"{tmp_path}/node{folder}"
    assert (cases["a"].kernel, str(workspace.folder)) == (f"{copy}/code/k.py:f", copy)
    assert workspace.pinned["own"][0].joinpath("part.py").read_text() == "VALUE = 3"


def test_a_case_inside_an_installed_package_does_not_lead_into_the_packages_beside_it(tmp_path):
    files = {"__init__.py": "", "k.py": "import torch\nf = 0", "../torch/__init__.py": ""}
    (folder := tmp_path / "site-packages/cases").mkdir(parents=True)
    found = provenance_of(write_project(folder, [case("a", "k.py:f")], files)).sources.files
    assert {path.parent for path in found} == {folder}
