"""A launch on a CPU seldom goes past the compiler's front end. Here every kernel is compiled to a cubin."""

import pkgutil
from importlib import import_module

import pytest
import torch
import triton
from harness_kernels.faults.catalogue import SOUND, variants
from support.sm90 import compile_to_cubin, recorded_launches, type_check
from support.triton_calls import SHIPPED, call, fault_call


def launches_of(function, axes, size, dtype):
    with recorded_launches() as launches:
        call(function, axes, size, dtype)
    return list(launches.values())


def one_for_each_kernel(launches):
    return {source.fn: (source, options) for source, options in launches}.values()


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_kernels_compile(name):
    launches = launches_of(*SHIPPED[name], 3, torch.bfloat16)
    # An argument equal to 1 becomes a compile-time constant, which changes its type.
    smallest = launches_of(*SHIPPED[name], 1, torch.float32)
    assert all(type_check(*launch) for launch in launches + smallest)
    assert all(compile_to_cubin(*launch) for launch in one_for_each_kernel(launches))


@pytest.mark.parametrize("op", SOUND)
def test_fault_library_compiles(op):
    launches = {name: launches_of(*fault_call(op, name), 3, torch.bfloat16) for name in variants(op)}
    assert all(type_check(*launch) for group in launches.values() for launch in group)
    assert all(compile_to_cubin(*launch) for launch in one_for_each_kernel(launches["plain"]))


def test_no_kernel_is_left_out():
    calls = [*SHIPPED.values(), *(fault_call(op, "plain") for op in SOUND)]
    launched = {source.fn for each in calls for source, _ in launches_of(*each, 3, torch.float16)}
    packages = [import_module("harness_kernels.triton"), import_module("harness_kernels.faults")]
    defined = {
        value
        for package in packages
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
        for name, value in vars(import_module(module.name)).items()
        if name.endswith("_kernel") and isinstance(value, triton.JITFunction)
    }
    assert launched == defined
