"""A script's own way from complex, packed and block-scaled results to the numbers that are compared."""

from harness.calling.decoding import declared_format, dtype_of_bytes
from harness.calling.outputs import spec_of
from harness.case.point import Point
from harness.codes import FP4_MAGNITUDES
from harness.shrink.script.source import Body, Code, Module, Spellings

_AS_NUMBERS = f"""\
def as_numbers(tensor):
    if tensor.dtype == torch.float4_e2m1fn_x2:
        codes, table = tensor.view(torch.uint8).long(), torch.tensor({list(FP4_MAGNITUDES)})
        table = torch.cat([table, -table]).to(tensor.device)
        return table[torch.stack([codes & 15, codes >> 4], -1).flatten(-2)]
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor"""

_SCALED_VALUES = """\
def scaled_values(codes, scales):
    values, scales = as_numbers(codes).double(), scales.double()
    for axis, (size, count) in enumerate(zip(values.shape, scales.shape)):
        block = 1 << max(-(-size // max(count, 1)) - 1, 0).bit_length()
        scales = scales.repeat_interleave(block, axis).narrow(axis, 0, size)
    return values * scales"""


def define_as_numbers(module: Module) -> None:
    _define(module, "as_numbers", _AS_NUMBERS)


def decoded(body: Body, results: Spellings, point: Point) -> Spellings:
    """Returns the results with bytes read as their declared dtypes, and codes times their scales."""
    outputs = point.case.outputs

    def as_declared(name: str) -> str:
        text, declared = results[name].text, declared_format(spec_of(name, outputs), point.names)
        tensor = body.value_of(text) if declared.bits == 8 else None
        if tensor is None or (dtype := dtype_of_bytes(tensor, declared)) == tensor.dtype:
            return text
        return f"{text}.view({dtype})"

    def spelt(name: str) -> str:
        if (scales := spec_of(name, outputs).scaled_by) not in results:
            return as_declared(name)
        define_as_numbers(body.module)
        _define(body.module, "scaled_values", _SCALED_VALUES)
        return f"scaled_values({as_declared(name)}, {as_declared(str(scales))})"

    return {name: Code(spelt(name)) for name in results}


def _define(module: Module, name: str, source: str) -> None:
    module.definitions[name] = source
    exec(source, module.objects)
