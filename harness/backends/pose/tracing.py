"""The pose under torch.compile, whose tracer answers questions about tensors by itself."""

from collections.abc import Callable
from functools import cache
from typing import Any

from torch._dynamo.variables import ConstantVariable, TensorVariable

from harness.backends.pose.audience import sees
from harness.backends.pose.device import POSED_DEVICE
from harness.backends.replacing import Replacement


class _TracedDevice(ConstantVariable):
    """Goes into the graph as the CPU, and has the posed device's attributes."""

    def const_getattr(self, tx: Any, name: str) -> Any:
        return getattr(POSED_DEVICE, name) if name in ("type", "index") else super().const_getattr(tx, name)


@cache
def traced_answers() -> list[Replacement]:
    answers: dict[str, Callable[[Any], Any]] = {
        "is_cuda": lambda device: ConstantVariable.create(True),
        "is_cpu": lambda device: ConstantVariable.create(False),
        "device": _TracedDevice,
    }
    return [_traced_attribute(f"method_attr_{name}", answer) for name, answer in answers.items()]


def _traced_attribute(handler: str, answer: Callable[[Any], Any]) -> Replacement:
    real = getattr(TensorVariable, handler, lambda tensor, tracer: None)

    def read(tensor: TensorVariable, tracer: Any) -> Any:
        # The tracer has the globals of the code that it is tracing, as a frame would.
        is_posed = tensor.device is not None and tensor.device.type == "cpu" and sees(tracer)
        return answer(tensor.device) if is_posed else real(tensor, tracer)

    return TensorVariable, handler, read
