"""The device's half of a .cu file: for each kernel, a file with all that it reaches and no host code."""

import re
import subprocess
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harness.backends.cuda.cache import cached
from harness.backends.cuda.emulator.build import check_syntax
from harness.backends.cuda.emulator.extension.declarations import (
    CLASS_KEYS,
    Declaration,
    has_body,
    introduced,
    is_device_variable,
    is_kernel,
    is_routine,
    mentions,
    parameters_at,
    with_each,
    with_members,
    words,
)
from harness.backends.cuda.emulator.extension.libraries import NATIVE, blamed, device_includes
from harness.backends.cuda.emulator.extension.units import Unit
from harness.backends.cuda.emulator.widening.syntax import (
    Node,
    all_declarations,
    declared_name,
    text_at,
    tokens_of,
    unparse,
)
from harness.backends.cuda.nvrtc import objection_to
from harness.backends.cuda.source import CompileError, KernelSource, compile_error
from harness.errors import Unsupported

TAG = "ExtensionKernel"

_RUNS_ON_THE_DEVICE = {"__device__", "__global__", "constexpr"}
_SERVES_THE_DEVICE = {
    *CLASS_KEYS,
    "enum",
    "typedef",
    "using",
    "namespace",
    "const",
    "constexpr",
    "__shared__",
}
_OF_THE_HOST = {"Tensor", "TensorOptions", "ScalarType", "vector", "string", "cudaStream_t", "py", "pybind11"}
_TORCH = {"at", "c10", "torch"}
_KNOWN_NAMESPACES = {*_TORCH, "std", "cooperative_groups"}


@dataclass(frozen=True)
class Instance:
    """One instantiation of a kernel, as host code names it."""

    unit: int
    overload: int  # counts the definitions that have its name, from 1
    expression: str

    @classmethod
    def of(cls, tag: str) -> Self:
        """Reads a stub's demangled tag, such as `scale<float>(float*, int)::ExtensionKernel_0_1`."""
        function, _, numbers = tag.replace("(anonymous namespace)::", "").rpartition(f"::{TAG}_")
        function = re.sub(r"&\(([\w:]+)\(.*?\)\)", r"\1", function)  # a function as a template argument
        depth, end = 0, len(function)
        while function.endswith(")") and (depth or end == len(function)):
            end -= 1
            depth += {")": 1, "(": -1}.get(function[end], 0)
        unit, overload = map(int, numbers.split("_"))
        return cls(unit, overload, function[:end])

    @property
    def name(self) -> str:
        return self.expression.partition("<")[0].rpartition("::")[2]


class DeviceCode:
    """`in_host_code` has the names that the host's half uses, and `options` are for NVRTC."""

    def __init__(self, unit: Unit, in_host_code: Collection[str], options: Sequence[str]) -> None:
        self._missing, self._is_checked = unit.missing, False
        self._headers, self._in_host_code, self._options = unit.headers, in_host_code, options
        tokens = list(tokens_of(unit.nodes))
        self._namespaces = _KNOWN_NAMESPACES | {
            token.text for at, token in enumerate(tokens) if _declares_a_namespace(tokens, at)
        }
        self._overloads = Counter(
            declared_name(each) for each in all_declarations(unit.nodes) if _may_overload(each)
        )
        self._seen: Counter[str] = Counter()
        self._nodes = with_each(unit.nodes, self._for_the_device)

    def source(self, instance: Instance) -> tuple[KernelSource, list[str]]:
        """Returns the kernel as a bare one, and the variables that it shares with the host."""
        expression = self._expression(instance)
        nodes = self._reached_from([expression])
        if lacking := _lacking(nodes, expression):
            raise Unsupported(f"the CUDA emulator does not have {lacking}, which {instance.name} uses")
        variables = [
            name for each in all_declarations(nodes) for name in shared_variables(each, self._in_host_code)
        ]
        name, bracket, arguments = expression.removesuffix(">").partition("<")
        template = (arguments,) if bracket else ()
        return KernelSource(self._file(nodes), name, template, ("-DEMULATOR_AS_NVCC",)), variables

    def check(self, instances: Sequence[Instance]) -> None:
        """Raises CompileError if one of the kernels would not compile for a GPU, launched or not."""
        named = map(self._expression, instances)
        expressions = [each for each in named if not _lacking(self._reached_from([each]), each)]
        if not expressions or self._missing:
            return
        file = self._file(self._reached_from(expressions))
        with suppress(Unsupported):  # there is no NVRTC to ask
            objection = objection_to(file, expressions, self._options)
            # NVRTC has less of the C++ library than nvcc, so g++ has to agree that a name is unknown.
            if objection and not (objection.is_of_lookup and _compiles_for_the_emulator(file, expressions)):
                raise compile_error("the extension", objection.log)
            self._is_checked = True

    def blamed(self, error: CompileError) -> Exception:
        """Returns what to raise for a kernel that the emulator cannot build."""
        if self._is_checked:
            return Unsupported(
                f"NVRTC takes the kernel, but in the CUDA emulator {str(error).splitlines()[0]}"
            )
        return blamed(error, self._missing)

    def _expression(self, instance: Instance) -> str:
        name, bracket, arguments = instance.expression.partition("<")
        is_overloaded = self._overloads[instance.name] > 1
        return f"{name}{f'_{instance.overload}' * is_overloaded}{bracket}{arguments}"

    def _for_the_device(self, declaration: Declaration) -> Declaration:
        if is_kernel(declaration):
            return self._told_apart(declaration)
        if is_routine(declaration):
            return _if_on_the_device(declaration)
        if is_device_variable(declaration) or declaration[0].is_verbatim:
            return declaration
        if [node.text for node in declaration[:2]] == ["using", "namespace"]:
            return declaration if mentions(declaration[2:]) <= self._namespaces else []
        declaration = with_members(declaration, _if_on_the_device)
        serves = words(declaration) & _SERVES_THE_DEVICE and not _is_the_hosts(declaration)
        return declaration if serves else []

    def _told_apart(self, kernel: Declaration) -> Declaration:
        """Numbers overloaded kernels, as a launch names its kernel with no arguments to choose by."""
        name = declared_name(kernel)
        if self._overloads[name] < 2 or not has_body(kernel):
            return kernel
        self._seen[name] += 1
        at = parameters_at(kernel) - 1
        return [*kernel[:at], Node(f"{name}_{self._seen[name]}", kernel[at].position), *kernel[at + 1 :]]

    def _reached_from(self, expressions: Sequence[str]) -> list[Node]:
        reached = {"", *re.findall(r"\w+", " ".join(expressions))}
        pending = list(all_declarations(self._nodes))
        while found := [each for each in pending if reached.intersection(_names(each))]:
            pending = [each for each in pending if not reached.intersection(_names(each))]
            reached = reached.union(*map(mentions, found))
        return with_each(self._nodes, lambda each: each if reached.intersection(_names(each)) else [])

    def _file(self, nodes: Sequence[Node]) -> Path:
        def with_addresses(declaration: Declaration) -> Declaration:
            shared = shared_variables(declaration, self._in_host_code)
            return [*declaration, *(Node(f"EXTENSION_VARIABLE({name})") for name in shared)]

        named = mentions(nodes)
        parts = {
            "STD": "std" in named,
            "ATOMICS": any(name.endswith(".cuh") and name.startswith("ATen/") for name in self._headers),
            "KERNEL_LOOP": "CUDA_KERNEL_LOOP" in named,
        }
        lines = [
            *(f"#include {name}" for name in device_includes(self._headers)),
            *(f"#define EXTENSION_{part}" for part, is_needed in parts.items() if is_needed),
            f'#include "{NATIVE / "device.h"}"',
            unparse(with_each(nodes, with_addresses)),
        ]
        text = "\n".join(lines)

        def write(folder: Path) -> None:
            (folder / "device.cu").write_text(text)

        return cached(text, write) / "device.cu"


def shared_variables(declaration: Declaration, in_host_code: Collection[str]) -> list[str]:
    """Returns the device variables that outlive a launch: the host keeps them, and a kernel borrows them."""
    qualifiers = [node.text for node in declaration if node.text in ("const", "constexpr", "*", "=")]
    is_fixed = "constexpr" in qualifiers or qualifiers[: [*qualifiers, "="].index("=")][-1:] == ["const"]
    if (
        not is_device_variable(declaration)
        or is_fixed
        or words(declaration) & {"template", "extern", "__shared__"}
    ):
        return []
    is_constant = "__constant__" in words(declaration)
    return [name for name in introduced(declaration) if name in in_host_code or not is_constant]


def _if_on_the_device(function: Declaration) -> Declaration:
    is_defaulted = text_at(function, len(function) - 2) in ("default", "delete")
    return function if words(function) & _RUNS_ON_THE_DEVICE or is_defaulted else []


def _is_the_hosts(declaration: Declaration) -> bool:
    return not mentions(declaration) & {"__device__"} and bool(mentions(declaration) & _OF_THE_HOST)


def _names(declaration: Declaration) -> list[str]:
    """Returns the names by which it is reached. What has none, such as an operator, always is."""
    if is_routine(declaration):
        return [declared_name(declaration)]
    is_directive = [node.text for node in declaration[:2]] == ["using", "namespace"]
    return [""] if is_directive or declaration[0].is_verbatim else introduced(declaration)


def _may_overload(declaration: Declaration) -> bool:
    is_specialisation = text_at(declaration, 0) == "template" and not declaration[1].inner
    return is_kernel(declaration) and has_body(declaration) and not is_specialisation


def _declares_a_namespace(tokens: Sequence[Node], at: int) -> bool:
    return text_at(tokens, at - 1) == "namespace" and text_at(tokens, at - 2) != "using"


def _lacking(nodes: Sequence[Node], expression: str) -> str:
    """Returns what the code takes from torch that device.h does not have, or ''."""
    if ")::" in expression:
        return "types that are local to a host function"
    text = " ".join([expression, *(token.text for token in tokens_of(nodes) if token.text[0] != '"')])
    known = {*re.findall(r"\w+", (NATIVE / "device.h").read_text())}
    used = re.findall(rf"\b(?:{'|'.join(_TORCH)})(?: ?:: ?\w+)+", text)
    return next((name.replace(" ", "") for name in used if re.findall(r"\w+", name)[-1] not in known), "")


def _compiles_for_the_emulator(file: Path, expressions: Sequence[str]) -> bool:
    try:
        check_syntax(file, expressions)
    except subprocess.CalledProcessError:
        return False
    return True
