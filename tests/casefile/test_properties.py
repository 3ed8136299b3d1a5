"""Whatever a file holds, it gives points or an error with a place."""

import copy
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support.case_files import Folder

from harness.case.expand import expand
from harness.casefile.dump import dump_point
from harness.casefile.load import CaseError, load_cases, load_text

TEXT = """
op: norm.yaml
kernel: {triton: code.py:kernel, grid: [rows]}
args: [$x, $out, 1.5, null]
kwargs: {BLOCK: $next_pow2(hidden)}
same_as: {kernel: {cuda: code.cu:scale, grid: 1, block: hidden}, outputs: [out]}
inputs:
  x: {std: 1 / hidden, layout: [padded, {order: [1, 0]}], dtype: storage}
  weight: {optional: true, requires_grad: [true]}
outputs: {out: {shape: [rows, hidden], upstream: {init: uniform}}}
backward: {kernel: code.py:kernel, args: [$upstream.out], outputs: [x, weight]}
params: {storage: half, eps: [0.5, $1 / rows]}
shapes: [{rows: [1, 2], hidden: rows * 2}, {rows: 3, hidden: 3, dtype: bf16, requires: [cuda]}]
dims: {rows: {max: 9}}
tolerances: [{for: out, atol: 0.1 * rows, max_mismatch: 1%, when: {rows: 1}}, {auto: true, against: host}]
exclude: [{rows: 2, eps: 0.5}]
known_failures: [{tensor: grad.x, probe: layout, reason: why}]
probes: {skip: [size]}
"""
DOCUMENT = yaml.safe_load(TEXT)
WORDS = sorted(
    {*re.findall(r"[$\w.:]*\w", TEXT), "", "$", "value", "rows / 0", "rows - 9", "a:b", "<<", "$(1,)"}
)
VALUES = st.recursive(
    st.sampled_from([*WORDS, None, True, False, 0, -1, 2, 0.5, 1e400, 10**30]) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=2),
    max_leaves=3,
)


def paths_in(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from paths_in(child, (*path, key))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return Folder(tmp_path_factory.mktemp("properties"))


def check(folder, content):
    file = folder.path / "case.yaml"
    file.write_bytes(content)
    try:
        cases = load_cases([file])
    except CaseError as error:
        assert re.match(r"\S+\.yaml:\d+:\d+: error: ", str(error))
        return
    for loaded in cases:
        points = list(expand(loaded))
        assert len({(point.id, point.seed) for point in points}) == len(points)
        for point in points:
            assert " " not in point.id
            assert all(min(point.sizes(spec.shape), default=0) >= 0 for spec in point.case.inputs.values())
        for point in points[:1]:
            assert len(list(expand(*load_text(dump_point(point, folder.path), folder.path)))) == 1


def test_the_starting_text_is_sound(shared):
    assert len(shared.points(TEXT)) == 16


@settings(max_examples=300)
@given(st.sampled_from(list(paths_in(DOCUMENT))), VALUES, st.none() | st.sampled_from(WORDS))
def test_any_value_in_any_place(shared, path, value, new_key):
    parent = document = copy.deepcopy(DOCUMENT)
    for key in path[:-1]:
        parent = parent[key]
    parent[new_key if new_key is not None and isinstance(parent, dict) else path[-1]] = value
    check(shared, yaml.safe_dump(document, sort_keys=False).encode())


@settings(max_examples=300)
@given(st.integers(0, len(TEXT)), st.integers(0, 12), st.text("[]{}(),:-&*!|>'\"#%$\t\n .01ex", max_size=3))
def test_any_slip_of_the_keyboard(shared, start, removed, typed):
    check(shared, (TEXT[:start] + typed + TEXT[start + removed :]).encode())


@given(st.binary(max_size=40) | st.text(max_size=40).map(str.encode))
def test_any_bytes(shared, content):
    check(shared, content)
