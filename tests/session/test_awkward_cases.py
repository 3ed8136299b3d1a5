"""Text that no encoding can write, a module that is also called `harness`, and what `setup` hands over."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from support.runs import ENVIRONMENT, case, results_in, run_here, write_project

import harness
from harness.gate import accept, compare
from harness.results.files import JUNIT, REPORTS

ROOT = Path(__file__).parents[2]
RAISES = """
    class Unprintable(Exception):
        def __str__(self): raise TypeError

    def surrogate(x): raise RuntimeError("cannot load caf\\udce9.so")
    def control(x): raise RuntimeError("\\x00\\x1b[2J\\uffff]]> [/red] </script>")
    def unprintable(x): raise Unprintable
    def in_a_note(x):
        error = RuntimeError("bad")
        error.add_note("\\ud800")
        raise error
"""


def test_any_text_gives_complete_reports(tmp_path):
    names = ["surrogate", "control", "unprintable", "in_a_note"]
    cases = [case(name, f"raises.py:{name}") for name in names]
    folder = write_project(tmp_path / os.fsdecode(b"d\xe9j\xe0"), cases, {"raises.py": RAISES})
    named_by_its_file = {key: value for key, value in case("").items() if key != "name"}
    (folder / os.fsdecode(b"z\xe9ro.yaml")).write_text(yaml.safe_dump(named_by_its_file))
    out, baseline = tmp_path / "out", folder / "baseline.csv"
    assert harness.run(folder, out=out, device="cpu", in_process=True).attrs["exit_status"] == 1
    accept(out, baseline)
    harness.run(folder, out=out, device="cpu", in_process=True, baseline=baseline, resume=True)
    results = results_in(tmp_path)
    assert [(result.status, result.rows[0].cause) for result in results] == [
        *[("error", "exception")] * 4,
        ("pass", ""),
    ]
    assert r"cannot load caf\udce9.so" in results[0].rows[0].reason
    assert all((out / name).read_text(encoding="utf-8") for name in REPORTS)
    assert len(ElementTree.parse(out / JUNIT).findall(".//error")) == 4
    assert compare(out, baseline).held


def test_a_kernel_that_imports_its_own_harness_is_told_that_the_name_is_taken(tmp_path):
    files = {
        "harness.py": "def helper(x): return x + x",
        "by_name.py": "from harness import helper\ndef kernel(x): return helper(x)",
        "later.py": "import harness\ndef kernel(x): return harness.helper(x)",
    }
    cases = [case("a", "by_name.py:kernel"), case("b", "later.py:kernel")]
    run_here(write_project(tmp_path, cases, files))
    for result in results_in(tmp_path):
        assert result.rows[0].cause == "case"
        assert f"`harness` is taken by kernel-harness, so {tmp_path}/harness.py" in result.rows[0].reason


@pytest.mark.parametrize(
    ("start", "flags", "status", "said"),
    [("-m", [], 0, "1 passed"), ("-Pm", [], 0, "1 passed"), ("-m", ["--harness"], 4, "hides kernel-harness")],
)
def test_the_pytest_plugin_leaves_a_project_s_own_harness_alone(tmp_path, start, flags, status, said):
    (tmp_path / "harness.py").write_text("def helper(): pass")
    (tmp_path / "test_a.py").write_text("from harness import helper\ndef test_a(): helper()")
    (plugin,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"][
        "pytest11"
    ].values()
    environment = ENVIRONMENT | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    environment["PYTHONPATH"] += f"{os.pathsep}{ROOT}"
    command = [sys.executable, start, "pytest", "-p", plugin, *flags]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == status and said in done.stdout + done.stderr


SETUP = """
    def split(x): return {"xs": [x[:1], x[1:]]}
    def double(xs): return [x * 2 for x in xs]
    def in_place(xs): return [x.mul_(2) for x in xs]
    def wrong(xs): return [x * 2.001 for x in xs]
    def renamed(unused, xs): return double(xs)
"""


def test_both_sides_get_their_own_copy_of_what_setup_names(tmp_path):
    keys = {"reference": "k.py:double", "setup": "k.py:split", "backward": False}
    cases = [case(name, f"k.py:{name}", **keys) for name in ("double", "in_place", "renamed", "wrong")]
    run_here(write_project(tmp_path, cases, {"k.py": SETUP}))
    assert [result.status for result in results_in(tmp_path)] == ["pass", "pass", "pass", "fail"]
