"""Prints what works on this machine, for `harness doctor`."""

from collections.abc import Iterator
from importlib.util import find_spec

from harness.backends import cuda, triton
from harness.workers.local import default_jobs
from harness.workers.machine import describe_machine


def findings() -> Iterator[tuple[str, str]]:
    machine = describe_machine("auto")
    device = machine.device
    yield from machine.versions.items()
    memory = f"{device.memory_bytes / 2**30:.0f} GiB"
    if device.capability:
        model = "{} x {}, sm_{}{}".format(device.count, device.name, *device.capability)
        yield "GPU", f"{model}, {memory}, driver {device.driver or 'unknown'}"
    else:
        yield "GPU", "none: kernels run on CPU stand-ins, and rows that require cuda are skipped"
        yield "CPU", f"{device.name}, {memory}"
    yield "workers", f"{default_jobs(device)} by default"
    triton.prepare("cpu")
    report = triton.interpreter_report()
    working = ", ".join(dtype for dtype, state in report.items() if state == "ok")
    yield "Triton interpreter", f"right for {working}" if report else "not available: Triton is not installed"
    yield from ((f"Triton interpreter, {dtype}", state) for dtype, state in report.items() if state != "ok")
    yield from cuda.toolchain_report().items()
    yield "Ray", "installed" if find_spec("ray") else "not installed; --ray needs the `ray` extra"


if __name__ == "__main__":
    for subject, state in findings():
        print(f"{subject:<20} {state}")
