"""What the recorder makes of calls, in this process."""

import itertools

import pytest
import torch
import yaml

from harness.capturing.calls import Callee
from harness.capturing.journal import Settings, entries
from harness.capturing.naming import address_of
from harness.capturing.recorder import Recorder
from harness.capturing.writes import Watched, checksum
from harness.case.expand import expand
from harness.casefile.load import load_cases
from harness.inputs.assemble import assemble


def kernel(x, *others):
    return x.clone()


@pytest.fixture
def recorder(tmp_path):
    (tmp_path / "scratch").mkdir()
    return Recorder(Settings(out=tmp_path, scratch=tmp_path / "scratch", values_bytes=1024))


def record(recorder, *args):
    call = recorder.begin(
        "kernel", Callee("kernel", lambda: address_of(kernel), lambda: ["x", "dtype"]), args, {}
    )
    if call:
        call.returned(kernel(*args))
    return call


def inputs_of(recorder):
    (point,) = expand(load_cases([recorder.settings.out])[0])
    return assemble(point, torch.device("cpu")).names


def reasons(recorder):
    return [entry.text for entry in entries(recorder.settings) if entry.kind == "uncaptured"]


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.transpose(0, 2),
        lambda x: x[:, 1:3, ::2],
        lambda x: x[:1].expand(3, 4, 6),
        lambda x: x.flatten()[1:],
        lambda x: x[0, 0, 0],
        lambda x: x.to(torch.float8_e4m3fn).mT,
    ],
)
def test_a_case_gives_back_the_values_the_strides_and_the_alignment(recorder, view):
    record(recorder, x := view(torch.randn(2, 4, 6)))
    again = inputs_of(recorder)["x"]
    assert torch.equal(again.float(), x.float())
    assert (again.dtype, again.stride(), again.data_ptr() % 16) == (x.dtype, x.stride(), x.data_ptr() % 16)


def test_past_the_limit_floats_are_drawn_alike_and_indices_and_masks_stay_valid(recorder):
    indices, mask = torch.randint(50, (4000,)), torch.full((90, 90), -torch.inf).triu(1)
    record(recorder, 5 + 30 * torch.randn(50, 70), indices, mask)
    names = inputs_of(recorder)
    assert names["x"].std() == pytest.approx(30, rel=0.1)
    assert set(names["dtype_"].tolist()) <= set(indices.tolist())
    assert set(names["arg0"].unique().tolist()) == {0, -torch.inf}
    assert next(recorder.settings.out.glob("*.pt")).stat().st_size < 12_000


def test_ever_new_sizes_and_numbers_are_merged_and_a_new_dtype_is_not(recorder):
    for step in range(300):
        record(recorder, torch.ones(2 + step // 3), step)
    record(recorder, torch.ones(2, dtype=torch.float16), 0)
    cases = [yaml.safe_load(path.read_text()) for path in recorder.settings.out.glob("*.yaml")]
    assert sorted(case["dtypes"][0] for case in cases) == ["float16", *["float32"] * 4]
    assert [entry.kind for entry in entries(recorder.settings)].count("merged") == 1


def test_a_case_that_is_there_already_is_left_alone(recorder):
    record(recorder, torch.ones(3))
    (path,) = recorder.settings.out.glob("*.yaml")
    path.write_text("edited")
    record(Recorder(recorder.settings), torch.ones(3))
    assert path.read_text() == "edited"


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (lambda: 0, "it is passed `<lambda>`"),
        (torch.eye(2).to_sparse(), "sparse"),
        ((x for x in ()), "cannot be stored"),
    ],
)
def test_an_argument_that_cannot_be_written_is_a_reason(recorder, other, reason):
    assert record(recorder, torch.ones(3), other) is None
    assert reason in reasons(recorder)[0]
    assert not list(recorder.settings.out.glob("*.yaml"))


def test_a_checksum_notices_a_swap_and_a_sign():
    x = torch.tensor([1.0, 2.0, 0.0])
    assert len({checksum(each) for each in (x, x.clone(), x[[1, 0, 2]], x * torch.tensor([1, 1, -1]))}) == 3


def test_a_call_that_communicates_gets_no_case(recorder):
    recorder = Recorder(recorder.settings, itertools.count().__next__)
    record(recorder, torch.ones(3))
    assert reasons(recorder) == ["it uses a process group"]
    assert record(recorder, torch.ones(4)) is None
    assert not list(recorder.settings.out.glob("*.yaml"))


def test_an_op_in_place_counts_though_it_changes_nothing():
    watched = Watched([("x", x := torch.ones(3)), ("y", torch.ones(3))])
    x.clamp_(min=0)
    assert watched.overwritten() == {"x"}


@pytest.mark.parametrize(("result", "cases"), [(1.5, 1), (None, 0)])
def test_a_number_is_a_result(recorder, result, cases):
    callee = Callee("kernel", lambda: address_of(kernel), lambda: ["x"])
    recorder.begin("kernel", callee, [torch.ones(3)], {}).returned(result)
    assert len(list(recorder.settings.out.glob("*.yaml"))) == cases
