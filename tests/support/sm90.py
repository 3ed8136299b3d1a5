"""Compiles the Triton kernels that a call would launch, for an H100, with no GPU and nothing run."""

from contextlib import contextmanager
from unittest.mock import patch

import triton
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction, create_function_from_signature

TARGET = GPUTarget("cuda", 90, 32)
BACKEND = make_backend(TARGET)
SHARED_MEMORY = 227 * 1024


@contextmanager
def recorded_launches():
    """Yields {hash: (source, options)}, specialised on the arguments just as a real launch is."""
    launches = {}

    def record(kernel, *args, grid, warmup, **kwargs):
        bind = create_function_from_signature(kernel.signature, kernel.params, BACKEND)
        options, *typed = kernel._pack_args(BACKEND, kwargs, *bind(*args, **kwargs))
        source = ASTSource(kernel, *typed)
        launches[source.hash()] = source, options

    def record_each_config(tuner, *args, **kwargs):
        for config in tuner.configs:
            record(tuner.fn, *args, **kwargs, **config.all_kwargs())

    with patch.object(JITFunction, "run", record), patch.object(Autotuner, "run", record_each_config):
        yield launches


def type_check(source, options):
    """The compiler's front end alone, which takes a twentieth of the time."""
    context = ir.context()
    ir.load_dialects(context)
    BACKEND.load_dialects(context)
    codegen = BACKEND.get_codegen_implementation(options)
    return source.make_ir(TARGET, options, codegen, BACKEND.get_module_map(), context).verify()


def compile_to_cubin(source, options):
    compiled = triton.compile(source, TARGET, options.__dict__)
    assert compiled.metadata.shared <= SHARED_MEMORY
    return compiled.asm["cubin"]
