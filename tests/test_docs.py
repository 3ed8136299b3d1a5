"""The manual's examples run, and print what it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support.runs import ENVIRONMENT

from harness.casefile.load import builtin_folder

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FIGURE = re.compile(r"(?<![\w=.])-?\d+(\.\d+)?(e[-+]\d+)?")
PROCESSOR = re.compile(r"(?<=stood in for the GPU \().*(?=; )")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def wording(line):
    """Processors differ in their names, and a little in the figures and the padding between them."""
    return " ".join(FIGURE.sub("0", PROCESSOR.sub("", line)).split())


@pytest.fixture
def folder(tmp_path):
    """Holds the tutorial's files, each named by its first line, and the shipped cases."""
    for block in blocks(ROOT / "docs/first-case.md", "(?:python|yaml)"):
        (tmp_path / block.partition("\n")[0].removeprefix("# ")).write_text(block)
    (tmp_path / "cases").symlink_to(builtin_folder())
    return tmp_path


def run_in(folder, script):
    command = f'harness() {{ "{sys.executable}" -P -m harness "$@"; }}\n{script}'
    env = ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(["bash", "-c", command], cwd=folder, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")], ids=os.path.basename)
def test_commands_print_what_is_shown(folder, page):
    for session in "".join(blocks(page, "console")).split("$ ")[1:]:
        command, *shown = session.splitlines()
        finished = run_in(folder, command)
        printed = set(map(wording, finished.stdout.splitlines()))
        assert [line for line in shown if line and wording(line) not in printed] == [], finished
        assert finished.returncode == int("FAIL " in session or "ACCEPTED" in session), finished


def test_the_readme_shows_the_tutorial_s_case(folder):
    assert blocks(ROOT / "README.md", "yaml")[0] in (folder / "softmax.yaml").read_text()


def test_the_python_examples_run(folder):
    (folder / "example.py").write_text("\n".join(blocks(ROOT / "docs/python.md", "python")))
    finished = run_in(folder, f'"{sys.executable}" example.py')
    assert finished.returncode == 0, finished.stderr
    assert "grad.weight" in finished.stdout


def test_the_cuda_examples_run(folder):
    (example,) = blocks(ROOT / "docs/cuda.md", "python")
    tensors = "import torch; rows, hidden = 3, 50; x = torch.ones(rows, hidden); out = torch.empty_like(x)\n"
    (folder / "example.py").write_text(f"{tensors}{example}print(out.norm(dim=1))")
    finished = run_in(folder, f'cd cases && "{sys.executable}" -P {folder}/example.py')
    assert "2.5000, 2.5000, 2.5000" in finished.stdout, finished.stderr

    (fragment,) = blocks(ROOT / "docs/cuda.md", "yaml")
    whole = (builtin_folder() / "normalize_rows.yaml").read_text()
    assert yaml.safe_load(fragment).items() <= yaml.safe_load(whole).items()


@pytest.mark.parametrize("page", PAGES, ids=os.path.basename)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)(?:#([^)]+))?\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_the_example_of_two_models_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(blocks(ROOT / "docs/models.md", "python")[0], {})
    assert "The models first part at 1, in the forward pass" in capsys.readouterr().out
