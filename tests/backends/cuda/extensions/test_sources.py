"""Placing and rewriting an extension's source, which takes no build."""

import runpy

import pytest

from harness.backends.cuda.emulator.extension.device_code import Instance
from harness.backends.cuda.emulator.extension.host_code import host_code
from harness.backends.cuda.emulator.extension.units import place_of, preprocess
from harness.backends.cuda.emulator.widening.syntax import parse, tokens_of
from harness.backends.cuda.extensions.origins import located
from harness.errors import Unsupported

KERNEL = "__global__ void kernel(float* out) {\n  const int index = threadIdx.x;\n  out[index] = marked;\n}\n"
WRITTEN = {
    "plainly": f'text = """{KERNEL}"""',
    "after a twin": f'other = """\n{KERNEL.replace("marked", "0")}"""\ntext = """\n{KERNEL}"""',
    "as an f-string": 'text = f"""\n'
    + KERNEL.replace("{", "{{").replace("}", "}}").replace("marked", "{'marked'}")
    + '"""',
    "after joined lines": f'text = """\n#define ONE \\\n  1\n{KERNEL}"""',
    "after a raw macro": f'text = r"""\n#define ONE \\\n  1\n{KERNEL}"""',
    "in a file beside": "text = open(__file__.replace('.py', '.cu')).read()",
}


def place_of_the_mark(folder, program):
    script = folder / "solution.py"
    script.write_text(f"{program}\nfile = located('cuda.cu', text)")
    unit = preprocess(runpy.run_path(str(script), {"located": located})["file"], [])
    return next(place_of(token) for token in tokens_of(unit.nodes) if token.text == "marked")


@pytest.mark.parametrize("how", WRITTEN)
def test_inline_code_is_placed_where_it_was_written(tmp_path, how):
    if how == "in a file beside":
        (tmp_path / "solution.cu").write_text(KERNEL)
    file, _, number = place_of_the_mark(tmp_path, WRITTEN[how]).rpartition(":")
    assert file == str(tmp_path / ("solution.cu" if how == "in a file beside" else "solution.py"))
    assert "marked" in (tmp_path / file).read_text().splitlines()[int(number) - 1]


def test_generated_code_is_placed_in_a_copy(tmp_path):
    file, _, number = place_of_the_mark(tmp_path, "text = 'float first;\\nfloat ' + 'marked;'").rpartition(
        ":"
    )
    assert ((tmp_path / file).read_text(), number) == ("float first;\nfloat marked;", "2")


def rewritten(statement):
    nodes = host_code(parse(f'# 1 "a.cu"\nvoid f() {{ {statement} }}', lambda file: True), 0, "module")
    return "".join(token.text for token in tokens_of(nodes[-1].inner)).replace(" ", "")


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("(float*)x.data_ptr()", "(float*)extension_noted(x).data_ptr()"),
        ("return (x).data<float>()", "returnextension_noted((x)).data<float>()"),
        ("1 + all[i].t().data_ptr()", "1+extension_noted(all[i].t()).data_ptr()"),
        ("c ? bias->data_ptr() : 0", "c?extension_noted(*bias).data_ptr():0"),
        ("std::get<0>(r).template data_ptr<T>()", "extension_noted(std::get<0>(r)).templatedata_ptr<T>()"),
        ("v.to<at::Tensor>().data_ptr()", "extension_noted(v.to<at::Tensor>()).data_ptr()"),
        ("sizes.data()", "sizes.data()"),
        ("x.to(torch::kCPU).to(torch::kCUDA)", "x.to(torch::kCPU).to(torch::kCPU)"),
        ("bool is_cuda = mode == Mode::CUDA", "boolis_cuda=mode==Mode::CUDA"),
        ("k<<<n >> 1, {4, 4}>>>(x)", "k(x),::extension::launch(n>>1,{4,4})"),
    ],
)
def test_host_code_is_rewritten(statement, expected):
    assert rewritten(statement) == expected


def test_a_device_lambda_is_skipped():
    with pytest.raises(Unsupported, match=r"__device__ lambda \(a.cu:1\)"):
        rewritten("apply([=] __device__ (float x) { return __expf(x); });")


@pytest.mark.parametrize(
    ("function", "expression"),
    [
        ("with_c_linkage", "with_c_linkage"),
        ("a::(anonymous namespace)::k<(Op)1, 4u>(float (*) [4])", "a::k<(Op)1, 4u>"),
        ("k<&(relu(float))>(float*)", "k<relu>"),
    ],
)
def test_a_stub_names_its_kernel(function, expression):
    assert Instance.of(f"{function}::ExtensionKernel_1_2") == Instance(1, 2, expression)
