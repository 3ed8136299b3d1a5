"""The ways of running a kernel that probes try, beyond a plain forward and backward."""

from collections.abc import Callable
from dataclasses import replace

import torch

from harness.backends.storage import flat_storage
from harness.case.changes import Mode
from harness.case.schema import Call
from harness.inputs.assemble import Inputs, assemble
from harness.inputs.copies import copy_tensors
from harness.reference.references import Tensors
from harness.trial.kernel_run import KernelRun

OTHER_SEED = 1_000_003  # added to the point's, for a second set of values


def _plain(inputs: Inputs, call: Call, upstream: Tensors, poison: int) -> KernelRun:
    return KernelRun(inputs, call, poison).complete(upstream)


def _other_values(inputs: Inputs) -> Inputs:
    return assemble(replace(inputs.point, seed=inputs.point.seed + OTHER_SEED), inputs.device)


def _interleaved(inputs: Inputs, call: Call, upstream: Tensors, poison: int) -> KernelRun:
    """A second forward pass comes before the first one's outputs are read and its backward runs."""
    run = KernelRun(inputs, call, poison)
    run.forward()
    KernelRun(_other_values(inputs), call, poison).forward()
    run.backward(upstream)
    return run


def _on_side_stream(inputs: Inputs, call: Call, upstream: Tensors, poison: int) -> KernelRun:
    """The stream is held up, so a launch on any other runs before its inputs and outputs are ready."""
    from harness.backends.triton.hold import hold_stream

    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        # Compiles, and fills the stream's pool of memory: either would outlast the hold.
        _plain(inputs, call, upstream, poison)
        torch.cuda.synchronize()
        run = KernelRun(inputs, call, poison)
        hold_stream(inputs.device)
        run.forward()
        hold_stream(inputs.device)
        run.backward(upstream)
    torch.cuda.synchronize()
    return run


def _replayed(inputs: Inputs, call: Call, upstream: Tensors, poison: int) -> KernelRun:
    """Captured on other values and replayed on these, so work that the graph missed shows."""
    static = replace(inputs, names=copy_tensors(inputs.names))
    pairs = [
        (flat_storage(static.names[name]), flat_storage(value), other)
        for name, other in _other_values(inputs).names.items()
        if isinstance(value := inputs.names[name], torch.Tensor)
    ]
    if all(flat_storage(other).shape == memory.shape for memory, _, other in pairs):
        for memory, _, other in pairs:
            memory.copy_(flat_storage(other))
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        _plain(static, call, upstream, poison)
    with torch.cuda.graph(graph, stream=stream):
        run = _plain(static, call, upstream, poison)
    for memory, real, _ in pairs:
        memory.copy_(real)
    graph.replay()
    torch.cuda.synchronize()
    return run


CALL_MODES: dict[Mode | None, Callable[[Inputs, Call, Tensors, int], KernelRun]] = {
    None: _plain,
    "interleaved": _interleaved,
    "masked": _plain,
    "stream": _on_side_stream,
    "graph": _replayed,
}
