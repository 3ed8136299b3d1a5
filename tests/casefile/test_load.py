"""What sound files mean, however they are typed and saved."""

import pytest
from support.case_files import case_text

from harness.case.inits import FromFunction, Normal, Ones, Uniform
from harness.case.schema import BareCuda, Requires
from harness.casefile.load import CaseError, load_cases
from harness.casefile.uses import names_in_expressions


@pytest.mark.parametrize(
    ("key", "clean", "typed"),
    [
        (
            "params",
            "{eps: [0.00001]}",
            [
                "{eps: 1e-5}",
                "{eps: 1E-5}",
                "{eps: '1e-5'}",
                "{eps: 1e-5}\t\n\t",
                "{eps: 1.e-05}",
                "{eps: {value: 1e-5}}",
            ],
        ),
        ("params", "{eps: [true, false]}", ["{eps: [yes, no]}", "{eps: [On, OFF]}", "{eps: [True, False]}"]),
        ("dtypes", "[float16]", ["fp16", "half", "torch.float16", "FP16", "[Float16, half]"]),
        ("dtypes", "[bfloat16, float32]", ["[bf16, FP32]"]),
        (
            "shapes",
            "[{rows: [10], hidden: [4096]}]",
            ["{rows: 010, hidden: 4_096}", "{rows: 1e1, hidden: '4096'}", "{rows: 10.0, hidden: 0x1000}"],
        ),
        (
            "tolerances",
            "[{for: [out], atol: 0.01, max_mismatch: 0.007}]",
            ["{for: out, atol: 1e-2, max_mismatch: 0.7%}", "{for: out, atol: 1%, max_mismatch: 0.7 %}"],
        ),
        ("tolerances", "[{auto: true}]", ["auto"]),
        ("tolerances", "[{auto: true, for: forward}]", ["{auto: yes, for: Forward}"]),
        ("requires", "[cuda, sm_90]", ["sm90", "9.0", "'>=9.0'", "[SM_90a, sm_80]"]),
        ("inputs", "{x: {shape: [rows]}}", ["{x: [rows]}", "{x: rows}", "{x: {shape: $rows}}"]),
        ("outputs", "[y, null]", ["[y, None]", "{y: , null: }", "[{y: {}}, _]"]),
        ("probes", "{only: [layout]}", ["layout", "[layout]"]),
        ("probes", "{only: []}", ["false"]),
        ("same_as", "{kernel: code.py:kernel}", ["code.py:kernel", "./code.py::kernel"]),
    ],
)
def test_spellings_read_like_the_clean_form(folder, key, clean, typed):
    expected = folder.case(**{key: clean})
    assert [folder.case(**{key: text}) for text in typed] == [expected] * len(typed)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_encodings_and_line_ends(folder, encoding, line_end):
    text = case_text(description="déjà vu")
    file = folder.path / "case.yaml"
    file.write_bytes(text.replace("\n", line_end).encode(encoding))
    assert load_cases([file])[0].case == folder.case(text)


def test_words_that_yaml_or_python_would_take_stay_names(folder):
    [point] = folder.points(
        inputs="{x: [n, y, on, in * 2], weight: [no]}",
        shapes="{n: 1, y: 2, on: 3, in: 4, no: 5}",
        params="{off: 1, lambda: 2}",
        args="[$x, $off + lambda]",
    )
    assert point.sizes(point.case.inputs["x"].shape) == (1, 2, 3, 8)
    assert point.names["no"] == 5
    assert point.params == {"eps": 1e-5, "off": 1, "lambda": 2}


def test_files_folders_and_globs(folder):
    shared = {"op": "../norm.yaml", "kernel": "../code.py:kernel"}
    for name in ("mes cas/été 1.yml", "mes cas/b[1].yaml", "mes cas/.hidden.yaml"):
        folder.write(name, case_text(**shared))
    folder.write("mes cas/faults/c.yaml", "not a case")
    folder.write("mes cas/notes.txt", "not a case")
    cases = folder.path / "mes cas"

    def names(*paths):
        return [loaded.case.name for loaded in load_cases(paths)]

    assert names(cases) == names(f"{cases}/*") == ["b_1_", "été_1"]
    assert names(cases / "été 1.yml", f"{cases}/../mes cas/*.yml", cases) == ["été_1", "b_1_"]
    assert names(cases / "b[1].yaml") == ["b_1_"]
    assert load_cases([cases])[0].case.kernel == f"{folder.path}/code.py:kernel"


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("nrom.yaml", "did you mean `norm.yaml`"),
        ("*.yml", "no .yaml or .yml file matches"),
        ("empty", "has no"),
        ("code.py", "not a case file"),
        ("code.py:kernel", "`harness new"),
    ],
)
def test_a_path_that_gives_no_file(folder, path, message):
    (folder.path / "empty").mkdir()
    with pytest.raises(CaseError, match=message):
        load_cases([folder.path / path])


def test_lists_documents_anchors_and_merge_keys(folder):
    loaded = folder.load("""
        - &first {name: a, op: norm.yaml, kernel: code.py:kernel, shapes: &row {rows: 1, hidden: 2}}
        - name: b
          <<: *first
          shapes: {<<: [{rows: 5}, *row]}
        ---
        ---
        {<<: *first, name: c}
    """)
    assert [(each.case.name, each.origin.line, each.case.shapes[0]["rows"]) for each in loaded] == [
        ("a", 2, [1]),
        ("b", 3, [5]),
        ("c", 8, [1]),
    ]


def test_mappings_merge_over_the_op_file_and_lists_replace(folder):
    case = folder.case(inputs="{weight: {high: 9, shape: [rows, 1]}, extra: [1]}", params="{eps: [1, 2]}")
    assert (case.op, list(case.inputs), case.params) == ("norm", ["x", "weight", "extra"], {"eps": [1, 2]})
    weight = case.inputs["weight"]
    assert (weight.init, weight.shape) == (Uniform(low=1, high=9), ["rows", 1])


def test_null_removes_what_the_op_file_has(folder):
    case = folder.case(inputs="{weight: null, x: [rows]}", params="{eps: null}", shapes="{rows: 1}")
    assert (list(case.inputs), case.params, case.dims) == (["x"], {}, {})


def test_another_init_drops_the_op_files_settings(folder):
    weight = folder.case(inputs="{weight: {init: normal}}").inputs["weight"]
    assert weight.init == Normal()


def test_an_op_files_paths_are_relative_to_itself(folder):
    folder.write("ops/mine.yml", "reference: refs.py:f\ninputs: {x: [rows, hidden]}")
    folder.write("ops/refs.py", "def f(x): ...")
    assert folder.case(op="ops/mine.yml").reference == f"{folder.path}/ops/refs.py:f"


def test_an_op_outside_the_catalogue_is_a_label(folder):
    case = folder.case(op="mine", reference="code.py:anything", inputs="{x: [rows, hidden]}")
    assert (case.op, case.dtypes, case.requires) == ("mine", ["float32"], Requires())


def test_arguments(folder):
    case = folder.case(args='[$x, none, null, 1e-5, "1e-5", "x", no, "no", [$hidden], $x.stride(0)]')
    assert case.args == ["$x", "none", None, 1e-5, "1e-5", "x", False, "no", ["$hidden"], "$x.stride(0)"]


def test_setup_may_add_any_name(folder):
    assert folder.case(setup="code.py:anything", args="[$scales]").args == ["$scales"]


def test_upstream(folder):
    outputs = (
        "{a: {upstream: false}, b: {upstream: ones}, c: {upstream: {std: 2}}, d: {upstream: code.py:kernel}}"
    )
    assert [output.upstream for _, output in folder.case(outputs=outputs).outputs] == [
        False,
        Ones(),
        Normal(std=2),
        FromFunction(init=f"{folder.path}/code.py:kernel"),
    ]


def test_backward_outputs_are_gradients(folder):
    backward = folder.case(
        backward="""
          kernel: code.py:anything
          args: [$upstream.out, $out, $grad.weight]
          outputs: {x: {from: upstream.out}, grad.weight: {shape: hidden, init: zeros}}
          mutates: [upstream.out, out]"""
    ).backward
    assert [(name, output.source, output.shape) for name, output in backward.outputs] == [
        ("grad.x", "upstream.out", None),
        ("grad.weight", None, ["hidden"]),
    ]


def test_a_bare_kernel(folder):
    kernel = '{cuda: code.cu:scale, template: $dtype, grid: "cdiv(x.numel(), 8)", block: 8}'
    assert folder.case(kernel=kernel).kernel == BareCuda(
        cuda=f"{folder.path}/code.cu:scale", template=["$dtype"], grid=["cdiv(x.numel(), 8)"], block=[8]
    )


@pytest.mark.parametrize(
    "keys",
    [
        {"kernel": "code.py:takes_groups"},
        {"setup": "code.py:takes_groups"},
        {"inputs": "{x: {init: code.py:takes_groups}}"},
        {"kernel": "code.py:anything"},
        {"kernel": "some.package:function"},
        {"args": "[$groups]"},
        {"tolerances": "{atol: 1 / groups}"},
    ],
)
def test_a_dimension_that_something_may_take_is_not_unused(folder, keys):
    assert folder.points(shapes="{rows: 1, hidden: 1, groups: 2}", **keys)[0].dims["groups"] == 2


def test_a_row_may_bring_its_own_param(folder):
    points = folder.points(kernel="code.py:takes_groups", shapes="{rows: 1, hidden: 1, groups: [mean, sum]}")
    assert [(list(point.dims), point.params["groups"]) for point in points] == [
        (["rows", "hidden"], "mean"),
        (["rows", "hidden"], "sum"),
    ]


def test_names_in_expressions(folder):
    case = folder.case(
        params="{a: 1, b: half, c: 1, d: eps}",
        kernel="code.py:anything",
        inputs="{x: {std: a, dtype: b}}",
        exclude="{c: 2}",
        args='["d"]',
        setup="code.py:anything",
    )
    assert names_in_expressions(case) & set(case.params) == {"a", "b", "c"}
