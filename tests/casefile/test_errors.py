"""Each mistake gives one error, with its place, its value and a way out."""

import re

import pytest
from support.case_files import case_text

from harness.case import limits
from harness.casefile.load import CaseError, load_cases

# The keys to set; the text that the caret must be under; what the message must say.
MISTAKES = [
    ({"dtpyes": "[half]"}, "dtpyes", "unknown key `dtpyes`.*did you mean `dtypes`"),
    ({"kernel": None, "kernal": "code.py:kernel"}, "kernal", "did you mean `kernel`"),
    ({"kernel": None}, "op", "`kernel` is missing"),
    ({"op": None}, "kernel", "`op` is missing"),
    ({"version": "2", "future": "1"}, "2", "reads version 1"),
    ({"op": "rms_nrom"}, "rms_nrom", "unknown op.*did you mean `rms_norm`"),
    ({"op": "nrom.yaml"}, "nrom", "no such file.*did you mean `norm.yaml`"),
    ({"kernel": "cod.py:kernel"}, "cod.py", "no such file.*did you mean `code.py`"),
    ({"kernel": "code.py:kernle"}, "code.py", "does not define `kernle`.*did you mean `kernel`"),
    ({"kernel": "code.py:f"}, "code.py", "does not define `f`.*choose from anything, kernel"),
    ({"kernel": "code.py"}, "code.py", "add the function"),
    ({"kernel": "package.module.f"}, "package", "`package.module:f`"),
    ({"kernel": "{cuda: code.cu:scale, grid: 1}"}, "kernel", "`block` is missing"),
    ({"kernel": "{cuda: code.cu:scael, grid: 1, block: 1}"}, "code.cu", "`scael`.*did you mean `scale`"),
    ({"kernel": "{cuda: code.cu:scale, grid: rows / 4, block: 1}"}, "rows /", "is 0.5.*rows=2"),
    ({"dtypes": "[bflaot16]"}, "bflaot16", "unknown dtype.*did you mean `bfloat16`"),
    ({"dtypes": "fp8"}, "fp8", "float8_e4m3fn or float8_e5m2"),
    ({"dtypes": "[]"}, "[]", "no point"),
    ({"shapes": "{rows: 1, hidden: 2, rows: 3}"}, "rows: 3", "repeated key `rows`"),
    ({"shapes": "{rows: 1}"}, "shapes", "undefined dimension `hidden`"),
    ({"shapes": "{rows: 1, hiden: 2}"}, "hiden", "undefined dimension `hidden`.*`hiden`"),
    ({"shapes": "[{rows: 1, hidden: 2}, {rows: 5}]"}, "{rows: 5", "`hidden` is undefined in this row"),
    ({"shapes": "{rows: 1, hidden: 2, depth: 3}"}, "depth", "unused dimension `depth`"),
    ({"shapes": "{rows: 1, hidden: 2, require: cuda}"}, "require", "did you mean `requires`"),
    ({"shapes": "{rows: -4, hidden: 2}"}, "-4", "negative size `-4`"),
    ({"shapes": "{rows: 1.5, hidden: 2}"}, "1.5", "whole number"),
    ({"shapes": "{rows: true, hidden: 2}"}, "true", "whole number"),
    ({"shapes": "{rows: [9, 1], hidden: rows - 2}"}, "rows - 2", "is -1.*rows=1"),
    ({"shapes": "{rows: hidden, hidden: rows}"}, "shapes", "defined by each other"),
    ({"shapes": "{rows: 1, hidden: 4,096}"}, "4,096", "write 4096"),
    ({"shapes": "{rows: 1, hidden: [4,096]}"}, "4,096", "write 4096"),
    ({"shapes": "{rows:1, hidden: 2}"}, "rows:1", "space after the colon"),
    ({"shapes": "[[1, 2]]"}, "[1, 2]", "name each size"),
    ({"inputs": "{x: [rows, hiddn]}"}, "hiddn", "undefined dimension `hiddn`.*did you mean `hidden`"),
    ({"inputs": "{x: [cdiv(rows, 2), 1]}"}, "cdiv", 'at the comma.*"cdiv\\(rows, 2\\)"'),
    ({"inputs": "{x: {std: max(rows, 2, 3)}}"}, "max", "at the comma"),
    ({"inputs": "{x: [rows +]}"}, "rows +", "not a number or an expression"),
    ({"inputs": "{x: [rows, hidden / 2]}"}, "hidden /", "is 1.5.*hidden=3"),
    ({"inputs": "{x: {init: unifrom}}"}, "unifrom", "did you mean `uniform`"),
    ({"inputs": "{x: {low: 1}}"}, "low", "does nothing with `init: normal`"),
    ({"inputs": "{x: {init: randint, low: 3, high: hidden}}"}, "x:", "nothing to draw"),
    ({"inputs": "{x: {init: file}}"}, "file", "needs `path`"),
    ({"inputs": "{x: {init: file, path: x.npy}}"}, "x.npy", "no such file"),
    ({"inputs": "{x: {layout: transpose}}"}, "transpose", "did you mean `transposed`"),
    ({"inputs": "{x: {layout: {order: [0, 0]}}}"}, "[0, 0]", "each of the axes"),
    ({"inputs": "{x: {layout: {order: [0, 2, 1]}}}"}, "layout", "tensor of 2 axes"),
    ({"inputs": "{x: {dtype: int8, requires_grad: true}}"}, "x:", "cannot require a gradient"),
    ({"inputs": "{wieght: null}"}, "null", "did you mean `weight`"),
    ({"inputs": "{rng: [1]}"}, "rng", "reserved"),
    ({"outputs": "[x]"}, "x]", "already an input.*`from: x`"),
    ({"outputs": "[y, y]"}, "y]", "listed twice"),
    ({"outputs": "{y: {from: z}}"}, "z", "not an input"),
    ({"params": "{x: 1}"}, "x", "already an input"),
    ({"params": "{esp: 1}"}, "esp", "nothing takes the param `esp`.*did you mean `eps`"),
    ({"params": "\n  eps: 0,5"}, "0,5", "decimal point: 0.5"),
    ({"params": "{eps: [1,05, 2]}"}, "1,05", "decimal point: 1.05"),
    ({"args": "[$x, $wieght]"}, "$wieght", "did you mean `weight`"),
    ({"args": "[x]"}, "x]", "write `\\$x`"),
    ({"args": "[$x.shape[0]]"}, "[0]", "quote an expression"),
    ({"mutates": "y"}, "y", "not an input"),
    ({"backward": "{kernel: code.py:kernel, outputs: [dx]}"}, "dx", "not the gradient of an input"),
    ({"dims": "{hiden: {min: 1}}"}, "hiden", "did you mean `hidden`"),
    ({"tolerances": "{atol: 0,01}"}, "0,01", "decimal point: 0.01"),
    ({"tolerances": "{atol: 1, max_mismatch: 1,5%}"}, "1,5%", "decimal point: 1.5%"),
    ({"tolerances": "{atol: 1, max_mismatch: 5}"}, "5}", "5 percent, or 5 elements"),
    ({"tolerances": "{atol: 1, max_mismatch: 100%}"}, "100%", "every element"),
    ({"tolerances": "1e-3"}, "1e-3", "say which limit it is: `{atol: 1e-3"),
    ({"atol": "1e-3"}, "atol", "belongs in a tier under `tolerances`"),
    ({"tolerances": "{atol: -1}"}, "-1", "0 or more"),
    ({"tolerances": "{atol: .inf}"}, ".inf", "finite"),
    ({"tolerances": "{atol: .nan}"}, ".nan", "finite"),
    ({"tolerances": "[{atol: 1, auto: true}]"}, "{atol", "both `atol` and `auto`"),
    ({"tolerances": "[{for: out}]"}, "{for", "no limit"),
    ({"tolerances": "[{auto: true, max_mismatch: 1%}]"}, "{auto", "does nothing"),
    ({"tolerances": "{atol: 1, for: grad.wieght}"}, "grad", "selects nothing.*did you mean `grad.weight`"),
    ({"tolerances": "{atol: 1, for: x}"}, "x}", "did you mean `grad.x`"),
    ({"backward": "false", "tolerances": "[{atol: 1, for: backward}]"}, "{atol", "selects nothing"),
    (
        {"inputs": "{x: {requires_grad: no}}", "tolerances": "[{auto: on, for: grad.x}]"},
        "{auto",
        "no gradient",
    ),
    ({"tolerances": "[{atol: 1, against: same_as}]"}, "{atol", "needs `same_as`"),
    ({"tolerances": "{atol: 1, when: {dtype: half}}"}, "when", "no point matches"),
    ({"exclude": "{hiden: 1}"}, "hiden", "did you mean `hidden`"),
    ({"exclude": "{hidden: rows * 2}"}, "rows *", "no expressions"),
    ({"exclude": "{eps: $1 / rows}"}, "$1", "no expressions"),
    ({"exclude": "[{}]"}, "{}", "every point"),
    ({"known_failures": "[{rows: 1}]"}, "{rows: 1", "`reason` is missing"),
    ({"probes": "[layuot]"}, "layuot", "did you mean `layout`"),
    ({"requires": "cdua"}, "cdua", "did you mean `cuda`"),
    ({"requires": "triton>=>3"}, "triton", "not a version range"),
    ({"seeds": "0"}, "0", "1 or more"),
    ({"params": "\n\teps: 1"}, "\t", "a tab.*spaces"),
    ({"arithmetic": "int8"}, "int8", "`tf32`, `float16` or `bfloat16`"),
    ({"approximates": "0.01"}, "0.01", "a size and a reason.*max_rel_rms"),
    ({"approximates": "{max_rel_rms: 1%}"}, "approximates", "`reason` is missing"),
    ({"approximates": "{reason: a table}"}, "approximates", "`max_rel_rms` is missing"),
    ({"approximates": "{max_rel_rms: 0, reason: a table}"}, "0,", "above 0 and below 1"),
    ({"approximates": "{max_rel_rms: 100%, reason: a table}"}, "100%", "above 0 and below 1"),
    ({"approximates": "{max_rel_rms: small, reason: a table}"}, "small", "such as 0.001"),
    ({"approximates": "{max_rel_rm: 1%, reason: a table}"}, "max_rel_rm", "did you mean `max_rel_rms`"),
    ({"seeds": "*many"}, "*many", "no anchor"),
    ({"seeds": "!!python/name:len 1"}, "!!", "no meaning"),
]


@pytest.mark.parametrize(("keys", "culprit", "message"), MISTAKES, ids=[str(row[0]) for row in MISTAKES])
def test_one_located_error(folder, keys, culprit, message):
    error = folder.error(**keys)
    [(line, column)] = re.findall(r"case\.yaml:(\d+):(\d+): error:", error)
    assert error.count(": error:") == 1
    assert case_text(**keys).splitlines()[int(line) - 1][int(column) - 1 :].startswith(culprit), error
    assert re.search(message, error, re.DOTALL), error


def test_the_form_of_an_error(folder, monkeypatch):
    monkeypatch.chdir(folder.path)
    assert folder.error(dtypes="[float32, bflaot16]").splitlines() == [
        "case.yaml:4:19: error: unknown dtype `bflaot16`",
        " 4 | dtypes: [float32, bflaot16]",
        "   |                   ^^^^^^^^",
        "  help: did you mean `bfloat16`?",
    ]


def test_every_error_of_every_file_comes_at_once(folder):
    files = [
        folder.write("a.yaml", case_text(op="nope", dtypes="fp17", sedes=1)),
        folder.write(
            "b.yaml", case_text(shapes="{rows: -1, hidden: 1, z: 1}", tolerances="{atol: 1, for: y}")
        ),
        folder.write("c.yaml", "# nothing here\n"),
        folder.path / "d.yaml",
    ]
    with pytest.raises(CaseError) as caught:
        load_cases(files)
    places = re.findall(r"(\w)\.yaml:(\d+):\d+: error", str(caught.value))
    assert [file + line for file, line in places] == ["a1", "a4", "a5", "b3", "b3", "b4", "c1"]
    assert "d.yaml: no such file" in str(caught.value)
    assert "this file is empty" in str(caught.value)


def test_decimal_commas_in_a_list_show_by_their_spacing(folder):
    assert folder.error(params="{eps: [0,5, 1,5]}").count("decimal point") == 2
    assert folder.case(params="{eps: [0,5,1,6]}").params == {"eps": [0, 5, 1, 6]}


def test_two_cases_may_not_share_a_name(folder):
    assert "two cases are named `case`" in folder.error(f"{case_text()}---\n{case_text()}")


def test_a_param_of_the_op_that_nothing_takes(folder):
    folder.write("plain.py", "def f(x, weight): ...")
    assert "`params: {eps: null}`" in folder.error(kernel="plain.py:f", reference="plain.py:f")


@pytest.mark.parametrize("is_installed", [False, True])
def test_a_package_is_read_but_not_imported_to_find_an_unused_dimension(folder, monkeypatch, is_installed):
    folder.write("package/__init__.py", "raise SystemExit")
    folder.write("package/ops.py", "def f(x, weight, groups): ...")
    (monkeypatch.syspath_prepend if is_installed else monkeypatch.chdir)(folder.path)
    keys = {"kernel": "package.ops:f", "shapes": "{rows: 1, hidden: 2, groups: 3, depth: 4}"}
    assert re.findall("error: (.*)", folder.error(**keys)) == ["unused dimension `depth`"]
    assert folder.points(**keys, requires="package>=2")[0].dims["depth"] == 4


ALIASES = "a0: &a0 [1, 1]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(25)
)
SIZES = list(range(1, 1002))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * (limits.FILE_BYTES + 1), "at most 1,048,576 bytes"),
        ("[" * 500, "nest at most 32"),
        (ALIASES, "at most 25,000 values"),
        ("a: &a [*a]", "no anchor"),
        (case_text(shapes=f"{{rows: {'1+' * 999}1, hidden: 1}}"), "at most 1000 characters"),
        (
            case_text(shapes=f"{{rows: {'(' * 400}1{')' * 400}, hidden: 1}}"),
            "is not a number or an expression",
        ),
        (case_text(shapes="{rows: 9**9**9, hidden: 1}"), "too large"),
        (case_text(shapes=f"{{rows: {SIZES}, hidden: {SIZES}}}"), "1,002,001 points"),
        (case_text(seeds="1e12"), "the limit is 1,000,000"),
        (case_text(**{f"key{n}": 1 for n in range(300)}), "stopped after 200 errors"),
        ("op: \x00\x01", "U\\+0000"),
    ],
    ids=lambda value: value[:20],
)
def test_limits(folder, text, message):
    with pytest.raises(CaseError, match=message):
        load_cases([folder.write("case.yaml", text)])
