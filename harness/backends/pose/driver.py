"""Triton's driver, as it is with an H100."""

from functools import cache
from importlib.util import find_spec
from types import SimpleNamespace

import torch

from harness.backends.pose.device import H100, POSED_DEVICE
from harness.backends.replacing import Replacement, always


@cache
def driver_replacements() -> list[Replacement]:
    if find_spec("triton") is None:
        return []
    from triton.backends.compiler import GPUTarget
    from triton.runtime import driver

    properties = {
        "max_shared_mem": H100.shared_memory_per_block_optin,
        "max_num_regs": H100.regs_per_multiprocessor,
        "multiprocessor_count": H100.multi_processor_count,
        "warpSize": H100.warp_size,
        "sm_clock_rate": H100.clock_rate,
        "mem_clock_rate": H100.memory_clock_rate,
        "mem_bus_width": H100.memory_bus_width,
    }
    active = SimpleNamespace(
        get_current_target=always(GPUTarget("cuda", 10 * H100.major + H100.minor, H100.warp_size)),
        get_device_capability=always((H100.major, H100.minor)),
        get_current_device=always(0),
        set_current_device=always(None),
        get_current_stream=always(0),
        get_active_torch_device=always(POSED_DEVICE),
        get_device_interface=always(torch.cuda),
        get_benchmarker=always(always([0.0] * 3)),  # a wrapper's own tuner finds its configs all alike
        get_empty_cache_for_benchmark=always(None),
        clear_cache=always(None),
        utils=SimpleNamespace(get_device_properties=always(properties)),
    )
    return [(driver, "_active", active)]
