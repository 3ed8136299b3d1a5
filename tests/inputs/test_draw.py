import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support.trials import point_of, reasons, run

from harness.inputs import draw
from harness.inputs.assemble import assemble
from harness.inputs.bits import uniform_from

CPU = torch.device("cpu")


def drawn(spec=None, dtype="float32", seed=0, device=CPU, shape=None, **keys):
    inputs = keys.pop("inputs", {"x": {"shape": ["rows", "cols"], **(spec or {})}})
    with point_of(torch.clone, torch.clone, inputs, shape, dtype, seed, **keys) as point:
        return assemble(point, device).names["x"]


def test_values_are_the_same_on_every_machine():
    assert drawn()[0, :3].tolist() == pytest.approx([-0.2829346, 0.5586233, -0.1895634], abs=1e-6)


def test_values_depend_on_name_and_seed_but_not_on_other_inputs_or_the_case():
    beside = drawn(inputs={"w": {"shape": ["cols"]}, "x": {"shape": ["rows", "cols"]}}, name="other")
    assert torch.equal(beside, drawn())
    assert not torch.equal(drawn(seed=1), drawn())


def test_a_narrow_dtype_gets_the_same_values_rounded():
    assert torch.equal(drawn(dtype="bfloat16"), drawn().bfloat16())


def test_chunks_do_not_change_the_values(monkeypatch):
    whole = drawn()
    monkeypatch.setattr(draw, "CHUNK", 100)
    assert torch.equal(drawn(), whole)


@pytest.mark.parametrize(
    ("spec", "holds"),
    [
        ({"mean": 5, "std": "1 / cols"}, lambda x: abs(x.mean() - 5) < 0.01 and 0.014 < x.std() < 0.017),
        ({"init": "uniform", "low": -3, "high": -1}, lambda x: -3 <= x.min() < -2.9 and -1.1 < x.max() <= -1),
        (
            {"init": "randint", "dtype": "int32", "low": 2, "high": "rows"},
            lambda x: (x.min(), x.max()) == (2, 31),
        ),
        ({"init": "xavier"}, lambda x: 0.24 < x.abs().max() <= 0.25),
        ({"init": "ones"}, lambda x: (x == 1).all()),
        ({"init": "zeros"}, lambda x: not x.any()),
        ({"init": "ramp", "start": 3}, lambda x: x[0, :2].tolist() == [-3.0, -17 / 16]),
        ({"init": "outliers"}, lambda x: (x == 6).all(0).sum() == 8),
        ({"init": "outliers", "fraction": 0}, lambda x: not (x == 6).any()),
        ({"dtype": "bool"}, lambda x: 0.4 < x.float().mean() < 0.6),
        ({"dtype": "float8_e4m3fn", "std": 1000}, lambda x: x.float().abs().max() == 448),
        (
            {"init": lambda shape, rng: rng.permutation(2048).reshape(shape)},
            lambda x: len(x.unique()) == 2048,
        ),
    ],
)
def test_inits(spec, holds):
    assert holds(drawn(spec))


def test_counter_based_numbers_are_uniform_and_uncorrelated():
    values = uniform_from(torch.arange(100_000), 7)
    assert torch.histc(values, 10, 0, 1).sub(10_000).abs().max() < 400
    assert torch.corrcoef(torch.stack([values[1:], values[:-1]]))[0, 1].abs() < 0.02


@pytest.mark.gpu
def test_large_inputs_drawn_on_the_gpu_are_normal_and_repeat():
    first, second = (drawn(shape={"rows": 1024, "cols": 1024}, device=torch.device("cuda")) for _ in range(2))
    assert torch.equal(first, second)
    assert abs(first.mean()) < 0.005
    assert abs(first.std() - 1) < 0.005


@pytest.mark.parametrize("name", ["t.npy", "t.pt", "t.safetensors"])
def test_files(tmp_path, name):
    values, path = torch.arange(2048.0).view(32, 64), tmp_path / name
    if name == "t.npy":
        np.save(path, values.numpy())
    else:
        (torch.save if name == "t.pt" else save_file)({"a": values, "b": -values}, path)
    spec = {"init": "file", "path": str(path), "key": None if name == "t.npy" else "a"}
    assert torch.equal(drawn(spec), values)


class RunsCode:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return self.marker.touch, ()


def test_a_pickle_is_refused_and_never_run(tmp_path):
    torch.save(RunsCode(tmp_path / "ran"), tmp_path / "t.pt")
    result = run(
        torch.clone,
        torch.clone,
        {"x": {"shape": ["rows", "cols"], "init": "file", "path": str(tmp_path / "t.pt")}},
    )
    assert "more than plain tensors" in reasons(result)
    assert not (tmp_path / "ran").exists()


def test_a_file_of_another_shape_is_named(tmp_path):
    np.save(tmp_path / "t.npy", np.zeros(3))
    result = run(
        torch.clone,
        torch.clone,
        {"x": {"shape": ["rows", "cols"], "init": "file", "path": str(tmp_path / "t.npy")}},
    )
    assert "t.npy gives `x` the shape [3], but it must be [32, 64]" in reasons(result)
