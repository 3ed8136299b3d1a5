"""The CPU poses as an H100, so that a kernel's wrapper takes its GPU path.

Tensors stay in the CPU's memory throughout. Only Python's view of them changes, and only for a case's code.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from harness.backends.cuda.extensions.loading import extension_builds
from harness.backends.pose.audience import Level, at_level, is_posing, level
from harness.backends.pose.device import POSED_DEVICE
from harness.backends.pose.driver import driver_replacements
from harness.backends.pose.tensors import placing, placing_replacements, tensor_answers, with_placing
from harness.backends.pose.torch_cuda import cuda_answers, cuda_commands, cuda_version_posed
from harness.backends.pose.tracing import traced_answers
from harness.backends.replacing import replaced

__all__ = ["POSED_DEVICE", "cuda_redirected", "is_posing", "posing_as_cuda", "with_placing"]


@contextmanager
def posing_as_cuda(device: torch.device | None = None) -> Iterator[None]:
    """Tells a case's code that it has a GPU and that its tensors are there, unless `device` is one."""
    if is_posing() or (device and device.type == "cuda"):
        with extension_builds(emulated=is_posing()):
            yield
        return
    answers = [*tensor_answers(), *traced_answers(), *cuda_answers(), *driver_replacements()]
    with replaced(answers), cuda_version_posed(), _redirecting(Level.POSING):
        yield


@contextmanager
def cuda_redirected(device: torch.device | None = None) -> Iterator[None]:
    """Does on the CPU what a case's code asks of a GPU, unless `device` is one. Questions get true answers.

    A reference needs this if its module chose `DEVICE = "cuda"` while it was imported under the pose.
    """
    if level() > Level.OFF or (device and device.type == "cuda"):
        yield
        return
    with _redirecting(Level.REDIRECTING):
        yield


@contextmanager
def _redirecting(wanted: Level) -> Iterator[None]:
    replacements = [*placing_replacements(), *cuda_commands()]
    with replaced(replacements), at_level(wanted), placing(), extension_builds(emulated=True):
        yield
