"""The host's half of a file: kernels become stubs, and CPU tensors answer to the GPU's names."""

import re
from collections import Counter
from collections.abc import Sequence

from harness.backends.cuda.emulator.extension.declarations import (
    Declaration,
    has_body,
    is_kernel,
    is_routine,
    mentions,
    parameter_name,
    parameters_at,
    parameters_of,
    with_body,
    with_each,
    with_members,
    words,
)
from harness.backends.cuda.emulator.extension.device_code import TAG, shared_variables
from harness.backends.cuda.emulator.extension.units import place_of
from harness.backends.cuda.emulator.widening.syntax import Node, all_declarations, declared_name, text_at
from harness.errors import Unsupported

MODULE_NAME = "extension"  # whatever the user's is, so that equal host code is built once

_GIVES_A_POINTER = re.compile(
    r"((const|mutable)_)?data_ptr[(<]|(data|(generic_)?(packed_)?accessor(32|64)?)<"
)
_ON_THE_GPU = {
    "is_cuda": "is_cpu",
    "cuda": "cpu",
    "kCUDA": "kCPU",
    "CUDA": "CPU",
    "AutogradCUDA": "AutogradCPU",
}
# Where code asks whether a tensor is on the CPU, or registers an op for it, it gets a device that none is on.
_ON_THE_CPU = {"is_cpu": "is_xla", "kCPU": "kXLA", "CPU": "XLA", "AutogradCPU": "AutogradXLA"}
_ENUMS = {"DeviceType", "DispatchKey", "Backend"}
_REGISTER = {"TORCH_LIBRARY_IMPL", "STABLE_TORCH_LIBRARY_IMPL", "impl", "dispatch"}
_BEFORE_AN_OPERAND = {"return", "else", "case", "throw", "do", "if", "while", "for", "switch", "constexpr"}


def host_code(nodes: Sequence[Node], unit: int, module: str) -> list[Node]:
    """`unit` numbers the file among the extension's."""
    named = names_in_host_code(nodes)
    definitions: Counter[str] = Counter()

    def changed(declaration: Declaration) -> Declaration:
        if is_kernel(declaration) and has_body(declaration):
            definitions[name := declared_name(declaration)] += 1
            return _stub(declaration, f"{TAG}_{unit}_{definitions[name]}")
        if _is_device_function(declaration) and declared_name(declaration) not in named:
            return []
        if text_at(declaration, 0) == "PYBIND11_MODULE" and text_at(declaration[1].inner, 0) == module:
            renamed = declaration[1].holding([Node(MODULE_NAME), *declaration[1].inner[1:]])
            return [declaration[0], renamed, *declaration[2:]]
        registered = [
            Node(f'static bool extension_has_{name} = ::extension::declare({unit}, "{name}", {name});')
            for name in shared_variables(declaration, named)
        ]
        return [*with_members(_without_device_body(declaration), _without_device_body), *registered]

    return _rewritten(with_each(nodes, changed))


def names_in_host_code(nodes: Sequence[Node]) -> set[str]:
    """Returns the names that host code uses, itself or through `__host__ __device__` functions."""
    named: set[str] = set()
    by_function: dict[str, set[str]] = {}
    for each in all_declarations(nodes):
        if is_kernel(each):
            named |= mentions(with_body(each, "") if has_body(each) else each)
        elif _is_device_function(each):
            by_function.setdefault(declared_name(each), set()).update(mentions(_without_device_body(each)))
        elif "__constant__" not in words(each):
            named |= mentions(with_members(each, _without_device_body))
    while pending := named & by_function.keys():
        named = named.union(*map(by_function.pop, pending))
    return named


def _is_device_function(declaration: Declaration) -> bool:
    return is_routine(declaration) and "__device__" in words(declaration)


def _without_device_body(declaration: Declaration) -> Declaration:
    spaces = words(declaration) & {"__device__", "__host__", "constexpr"}
    if not has_body(declaration) or spaces != {"__device__"}:
        return declaration
    return with_body(declaration, "::extension::device_only(__func__);")


def _stub(kernel: Declaration, tag: str) -> Declaration:
    """The tag's demangled name spells out the kernel's, with its template arguments."""
    at, parameters, passed = parameters_at(kernel), list[Node](), ""
    for number, parameter in enumerate(parameters_of(kernel[at])):
        if not (name := parameter_name(parameter)):
            end = next((index for index, node in enumerate(parameter) if node.text == "="), len(parameter))
            parameter.insert(end, Node(name := f"unnamed_{number}"))
        parameters += [Node(","), *parameter]
        passed += f", {name}{'...' * ('...' in words(parameter))}"
    bounds = [node for index, node in enumerate(kernel) if text_at(kernel, index - 1) == "__launch_bounds__"]
    head = with_body([*kernel[:at], kernel[at].holding(parameters[1:]), *kernel[at + 1 :]], "")[:-1]
    start = Node(f"{{ struct {tag} {{}}; ::extension::enqueue(typeid({tag}), ::extension::most_threads")
    return [*head, start, *(bounds or [Node("(1024)")]), Node(f"{passed}); }}")]


def _rewritten(nodes: Sequence[Node], registers: bool = False) -> list[Node]:
    """Rewrites launches, the taking of pointers, and the names of devices."""
    done: list[Node] = []
    index = 0
    while index < len(nodes):
        node, before, after = nodes[index], text_at(nodes, index - 1), text_at(nodes, index + 1)
        if (node.text, after) == ("<<", "<") and before != "operator":
            launch, index = _launch(nodes, index)
            done += launch
            continue
        if node.text == "__device__" and before in ("[", "__host__") and after in ("(", "{"):
            raise Unsupported(f"the CUDA emulator cannot run a __device__ lambda ({place_of(node)})")
        is_member = text_at(nodes, index - 1 - (before == "template")) in (".", "->")
        if is_member and _GIVES_A_POINTER.fullmatch(node.text + after):
            _note_the_owner(done)
        elif node.text == "is_cuda" and [each.text for each in done[-4:]] == [".", "type", "(", "."]:
            del done[-3:]  # a tensor's deprecated `type()` has no `is_cpu`
        if node.closer:
            done.append(node.holding(_rewritten(node.inner, before in _REGISTER)))
        else:
            names = (
                _ON_THE_GPU | _ON_THE_CPU
                if is_member and after == "("
                else _devices(done, node, after, registers)
            )
            done.append(Node(names.get(node.text, node.text), node.position))
        index += 1
    return done


def _devices(done: Sequence[Node], node: Node, after: str, registers: bool) -> dict[str, str]:
    """Returns the new names for a token that is no method, if it may name a device."""
    qualifier = text_at(done, len(done) - 2)
    if (qualifier, after) == ("torch", "::"):
        return {"cuda": "posed_cuda"}
    if node.text not in ("kCUDA", "kCPU") and qualifier not in _ENUMS and not (registers and after != "::"):
        return {'"cuda"': '"cpu"', '"cuda:0"': '"cpu"'}
    return _ON_THE_GPU | _ON_THE_CPU if registers or _is_compared(done, after) else _ON_THE_GPU


def _is_compared(done: Sequence[Node], after: str) -> bool:
    start = len(done)
    while text_at(done, start - 1) == "::":
        start -= 2
    return bool({after, text_at(done, start - 1)} & {"==", "!=", "case"})


def _launch(nodes: Sequence[Node], start: int) -> tuple[list[Node], int]:
    """Returns what follows the kernel's name in place of `<<<...>>>(...)`, and the index after that."""
    for end in range(start + 2, len(nodes) - 2):
        if [node.text for node in nodes[end : end + 3]] == [">>", ">", "("]:
            configuration, arguments = _rewritten(nodes[start + 2 : end]), _rewritten([nodes[end + 2]])
            return [*arguments, Node(", ::extension::launch("), *configuration, Node(")")], end + 3
    return [nodes[start]], start + 1  # for the compiler to report


def _note_the_owner(done: list[Node]) -> None:
    """Turns the `x[0].` that the nodes end with into `extension_noted(x[0]).`, which notes its memory."""
    dot = len(done) - 1 - (done[-1].text == "template")
    start = _start_of_operand(done, dot)
    owner = [Node("*"), *done[start:dot]] if done[dot].text == "->" else done[start:dot]
    done[start : dot + 1] = [Node("extension_noted"), Node("(", None, owner, Node(")")), Node(".")]


def _start_of_operand(nodes: Sequence[Node], end: int) -> int:
    """Returns where the postfix expression begins that ends before `end`."""
    start = end
    while start:
        node, before = nodes[start - 1], text_at(nodes, start - 2)
        if node.closer:
            start -= 1
            if node.text == "(" and before == ">" and not node.inner:  # as in `.to<at::Tensor>()`
                start = max((at for at in range(start) if nodes[at].text == "<"), default=start)
            elif node.text == "(" and before not in ("<", "[") and not _is_operand_name(before):
                break
        elif _is_operand_name(node.text):
            start -= 1 + (before == "template")
            if text_at(nodes, start - 1) not in (".", "->", "::"):
                break
            start -= 1
        else:
            break
    return start


def _is_operand_name(text: str) -> bool:
    return text.isidentifier() and text not in _BEFORE_AN_OPERAND
