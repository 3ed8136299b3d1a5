"""A sample of the conformance benchmark's programs, against what an H100 answered."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
# Left on the path, the root would make `kernels` and `cases` importable under those names.
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT)
    from benchmarks.conformance import limits
    from benchmarks.conformance.catalogue import all_programs
    from benchmarks.conformance.judging import findings, judge
    from benchmarks.conformance.programs import Answer, Refusal
    from benchmarks.conformance.records import H100, TRITON_RELEASE, read_records, write_records


@pytest.fixture(scope="module")
def records():
    return read_records(H100)


@pytest.mark.parametrize(("language", "step"), [("Triton", 13), ("CUDA", 5)])
def test_a_stand_in_answers_as_the_h100_did(records, language, step):
    if language == "Triton" and TRITON_RELEASE not in records:
        pytest.skip(f"no answers are recorded for Triton {TRITON_RELEASE}")
    sample = [program for program in all_programs().values() if program.language == language][::step]
    found = findings(sample, records.get(TRITON_RELEASE, records["3.6"]))
    assert [f"{it.program}: {it.detail}" for it in found if it.standing == "Unexplained"] == []


def test_the_records_answer_exactly_the_programs_that_are_generated(records):
    keys = {program.key for program in all_programs().values()}
    assert len(keys) > 2000
    assert all(record.outcomes.keys() == keys for record in records.values())


def test_a_changed_value_leaves_a_program_unanswered(records):
    program = all_programs()["Triton: x + y [float32, float32]"]
    changed = replace(program)
    vars(changed)["values"] = [[*values[:-1], 1.25] for values in program.values]
    answers = records["3.6"].outcomes
    assert judge(changed, answers.get(changed.key), answers[program.key]).standing == "Unexplained"


@pytest.mark.parametrize(
    ("name", "lane", "ulps", "standing"),
    [
        ("Triton: x + y [float32, float32]", 127, 0, "Identical"),
        ("Triton: x + y [float32, float32]", 127, 1, "Unexplained"),
        ("CUDA: expf(x) [float32]", 127, 2, "Within the documented error"),
        ("CUDA: expf(x) [float32]", 127, 3, "Unexplained"),
        ("CUDA: std::max(x, y) [float32, float32]", 1, 1, "At a limit"),  # of -0.0 and 0.0
        ("CUDA: std::max(x, y) [float32, float32]", 127, 1, "Unexplained"),
    ],
)
def test_an_answer_may_be_off_only_as_documented(records, name, lane, ulps, standing):
    program = all_programs()[name]
    gpu = records["3.6"].outcomes[program.key]
    bits = np.frombuffer(gpu.data, np.int32).copy()
    bits[lane] += ulps
    assert judge(program, gpu, Answer(gpu.dtype, bits.tobytes())).standing == standing


def test_another_type_or_a_refusal_on_one_side_is_a_difference():
    program, refusal = all_programs()["Triton: -x [int32]"], Refusal("it does not compile")
    signed, unsigned = Answer("int32", bytes(8)), Answer("uint32", bytes(8))
    for gpu, stand_in in [(signed, unsigned), (signed, refusal), (refusal, signed)]:
        assert judge(program, gpu, stand_in).standing == "Unexplained"
    assert judge(program, refusal, refusal).standing == "Refused by both"


def test_records_are_read_as_they_were_written(records, tmp_path):
    few = {"3.6": replace(records["3.6"], outcomes={"a": Answer("bool", b"\1"), "b": Refusal("no")})}
    write_records(tmp_path / "few.json.xz", few)
    assert read_records(tmp_path / "few.json.xz") == few


def test_the_docs_list_every_limit():
    page = (ROOT / "docs/without-a-gpu.md").read_text()
    assert [name for name in limits.NAMES if f"| {name} |" not in page] == []
