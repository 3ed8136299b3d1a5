from dataclasses import replace

import pytest

from harness.case.expand import expand
from harness.casefile.dump import dump_point
from harness.casefile.load import builtin_folder, load_cases, load_text


def reloaded(point, directory):
    [loaded] = load_text(dump_point(point, directory), directory)
    [again] = expand(loaded, point.seed)
    return again


def essence(point):
    """What decides a point's tensors and verdicts. Settings that vary are compared as the point has them."""
    varying = {"inputs": {"__all__": {"layout", "requires_grad", "optional", "absent"}}}
    spanning = ("shapes", "dtypes", "params", "seeds", "exclude", "requires", "tolerances", "known_failures")
    case = point.case.model_dump(exclude=varying | dict.fromkeys(spanning, True))
    return case, list(point.case.inputs), replace(point, case=None, origin=None, labels=())


def test_every_point_of_a_case_that_uses_every_key_loads_back(folder):
    points = folder.points("""
        name: "1e3"
        op: layer_norm
        kernel: {cuda: code.cu:scale, template: [$dtype], grid: ["cdiv(rows[0], 2)"], block: 32}
        args: [$x, none, null, "no", "1e-5", "eps", 1e-5, [$hidden], -inf]
        reference: code.py:anything
        same_as: {kernel: {build: code.py:anything}, kwargs: {on: "x"}}
        inputs:
          x: {layout: [padded, {order: [2, 0, 1]}], requires_grad: [true, false]}
          weight: {mean: 0, optional: true}
          bias: null
          scale: {shape: [], init: code.py:anything}
        outputs: [null, {y: {shape: [], upstream: false}}, {z: {from: x, upstream: {std: 2}}}]
        backward: {kernel: code.py:anything, outputs: [x], mutates: upstream.z}
        params: {eps: null, mode: ["off", "2*3", $'8', null, {value: [1, 2]}]}
        shapes: {rows: {value: [2, 3]}, hidden: 4, requires: sm_100}
        requires: [triton>=3.6]
        probes: false
    """)
    assert len(points) == 40
    for point in points:
        assert essence(reloaded(point, folder.path / "shrunk")) == essence(point)


def test_it_keeps_the_id_and_the_rules_that_apply(folder):
    point, _ = folder.points(
        params="{eps: [1e-5, 1]}",
        seeds=1,
        tolerances="[{atol: 1, when: {eps: 1}}, {rtol: 2, max_mismatch: 1%, when: {eps: 1e-5}}]",
        known_failures="[{tensor: out, reason: kept}, {eps: 1, reason: dropped}]",
    )
    smaller = replace(point, dims={"rows": 1, "hidden": 1}, seed=7)
    again = reloaded(smaller, folder.path)
    assert again.id == smaller.id
    assert again.case.tolerances == point.case.tolerances[1:]
    assert again.case.known_failures == point.case.known_failures[:1]
    assert "--seed 7" in dump_point(smaller, folder.path)
    assert str(folder.path) not in dump_point(smaller, folder.path)


def test_a_dimension_that_only_computed_others_is_left_out(folder):
    [point] = folder.points(shapes="{n: 2, rows: n, hidden: n * 2}")
    assert reloaded(point, folder.path).dims == {"rows": 2, "hidden": 4}


@pytest.mark.parametrize("file", sorted(builtin_folder().glob("*.yaml")), ids=lambda file: file.stem)
def test_shipped_cases_load_back(file, tmp_path):
    for loaded in load_cases([file]):
        point = next(expand(loaded))
        again = reloaded(point, tmp_path)
        assert essence(again)[:2] == essence(point)[:2]
        assert again.names.items() <= point.names.items()


def test_a_case_with_no_reference_loads_back_though_its_name_is_nearly_an_ops(folder):
    (point,) = folder.points("name: softmaxx\nkernel: torch:sin\ninputs: {x: [4]}")
    (again,) = folder.points(dump_point(point, folder.path))
    assert again.case.is_held_to_itself
