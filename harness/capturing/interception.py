"""Hands the recorder a program's calls of autograd Functions, custom ops and launching functions."""

import os
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from functools import cache, cached_property, partial, wraps
from importlib.machinery import ExtensionFileLoader
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import torch
from torch._library.custom_ops import OPDEFS
from torch.autograd.function import BackwardCFunction, Function
from torch.utils._python_dispatch import _disable_current_modes

from harness.backends import triton
from harness.backends.observers import observers, observing
from harness.calling.signatures import POSITIONAL, parameters_of
from harness.capturing.calls import PLAIN_TENSORS, Call, Callee, key_of
from harness.capturing.frames import Frames, Running
from harness.capturing.imports import when_imported
from harness.capturing.journal import VARIABLE, Entry, Settings, note
from harness.capturing.naming import (
    Address,
    Globals,
    Uncapturable,
    address_in,
    address_of,
    address_of_code,
    is_infrastructure,
    programs_frame,
)

if TYPE_CHECKING:
    from harness.capturing.recorder import Recorder

Run = Callable[[], Any]


def start_from_environment() -> None:
    if written := os.environ.get(VARIABLE):
        Interception(Settings.model_validate_json(written)).install()


class _Depth(threading.local):
    covered = 0  # calls that a case stands for
    backward = 0  # backward passes of such calls


class Interception:
    """It is installed for the rest of the process."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._depth, self._frames = _Depth(), Frames(_may_launch, _versions)
        self._covered_functions: set[Hashable] = set()
        self._registered_in: dict[str, Globals | None] = {}  # by operator; None for torch's own
        self._torchs = {name.partition("::")[0] for name in torch._C._dispatch_get_all_op_names()}
        self._torchs |= {"aten", "prim"}
        self._lasting = ExitStack()
        self._communications = 0

    def install(self) -> None:
        note(self._settings, Entry(kind="started"))
        self._hook_functions()
        self._hook_operators()
        self._hook_extensions()
        when_imported("triton.runtime.jit", self._hook_triton)
        when_imported("harness.backends.cuda.kernel", self._hook_cuda)
        when_imported("torch._dynamo", _keep_from_the_compiler)
        when_imported("torch.distributed.distributed_c10d", self._hook_collectives)
        if self._settings.poses and not torch.cuda.is_available():
            from harness.backends.pose import posing_as_cuda

            self._prepare_triton()
            self._lasting.enter_context(posing_as_cuda())

    @cached_property
    def _recorder(self) -> "Recorder":
        """It brings in Triton, which must wait for the program to set Triton's environment variables."""
        with torch._C.DisableTorchFunction(), _disable_current_modes(), torch.inference_mode(False):
            from harness.capturing.recorder import Recorder

        return Recorder(self._settings, lambda: self._communications)

    @property
    def _is_covered(self) -> bool:
        if observers:  # the program is calling `harness.check`
            return True
        # Checkpointing runs forward passes within a backward one, with gradients on.
        return bool(self._depth.covered or (self._depth.backward and not torch.is_grad_enabled()))

    def _around(
        self, key: Hashable, callee: Callee, args: Sequence[Any], kwargs: dict[str, Any], run: Run
    ) -> Any:
        with self._frames.paused():
            if call := self._recorder.begin(key, callee, args, kwargs):
                self._covered_functions.add(key)
                return self._run_covered(call, run)
        return run()

    def _run_covered(self, call: Call, run: Run) -> Any:
        self._depth.covered += 1
        try:
            result = run()
        except BaseException as error:
            call.raised(error)
            raise
        finally:
            self._depth.covered -= 1
        call.returned(result)
        return result

    def _replace(self, owner: Any, name: str, wrapper: Callable[..., Any], kind: Any = None) -> None:
        real = vars(owner)[name]
        wraps(getattr(real, "__func__", real))(wrapper)
        setattr(owner, name, kind(wrapper) if kind else wrapper)

    def _hook_functions(self) -> None:
        real = vars(Function)["apply"].__func__

        def apply(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or self._is_covered or cls.__module__.startswith("torch."):
                return real(cls, *args, **kwargs)
            callee = Callee(
                cls.__name__, partial(address_of, cls), partial(_positional, cls), has_backward=True
            )
            return self._around(key_of(cls), callee, args, kwargs, partial(real, cls, *args, **kwargs))

        def covering(backward: Callable[..., Any]) -> Callable[..., Any]:
            def covered(context: Any, *gradients: Any) -> Any:
                if (
                    torch.compiler.is_compiling()
                    or key_of(context._forward_cls) not in self._covered_functions
                ):
                    return backward(context, *gradients)
                self._depth.backward += 1
                try:
                    with self._frames.paused():
                        return backward(context, *gradients)
                finally:
                    self._depth.backward -= 1

            return covered

        self._replace(Function, "apply", apply, classmethod)
        for name in vars(BackwardCFunction).keys() & {"apply", "apply_boxed"}:
            self._replace(BackwardCFunction, name, covering(vars(BackwardCFunction)[name]))

    def _hook_operators(self) -> None:
        def recording(real: Callable[..., Any], name_of: Callable[[Any], str]) -> Callable[..., Any]:
            def call(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
                is_a_query = not (args or kwargs)  # as for a library's version
                if (
                    is_a_query
                    or torch.compiler.is_compiling()
                    or not self._is_custom(name := name_of(operator))
                ):
                    return real(operator, *args, **kwargs)
                address = partial(self._address_of_operator, name, sys._getframe(1))
                callee = Callee(
                    name.replace("::", "."), address, partial(_positional, operator), has_backward=True
                )
                return self._around(name, callee, args, kwargs, partial(real, operator, *args, **kwargs))

            return call

        overload, packet = torch._ops.OpOverload, torch._ops.OpOverloadPacket
        self._replace(overload, "__call__", recording(overload.__call__, lambda each: each._name))
        self._replace(packet, "__call__", recording(packet.__call__, lambda each: each._qualified_op_name))
        real = torch.library.Library.define

        def define(library: Any, *args: Any, **kwargs: Any) -> Any:
            name = real(library, *args, **kwargs)
            frame: FrameType | None = sys._getframe(1)
            while frame and frame.f_code.co_name != "<module>":
                frame = frame.f_back
            is_torchs = frame is None or is_infrastructure(frame.f_globals)
            is_torchs |= programs_frame(sys._getframe(1)) is None
            self._registered_in[f"{library.ns}::{name}"] = None if is_torchs or not frame else frame.f_globals
            return name

        self._replace(torch.library.Library, "define", define)

    def _is_custom(self, name: str) -> bool:
        self._communications += name.startswith(("c10d", "_c10d"))
        if name in self._registered_in:
            return self._registered_in[name] is not None and not self._is_covered
        return name.partition("::")[0] not in self._torchs and not self._is_covered

    def _address_of_operator(self, name: str, caller: FrameType) -> Address:
        registering = self._registered_in.get(name)
        if definition := OPDEFS.get(name):
            try:
                return address_of(definition)
            except Uncapturable:
                if not registering or registering.get("__name__") == "__main__":
                    raise
        # One that is compiled has been loaded by the time that its caller is imported.
        frame = programs_frame(caller)
        scope = registering or (frame.f_globals if frame else {})
        return address_in(scope, "torch.ops." + name.replace("::", "."))

    def _launch(self, caller: FrameType, run: Run, alone: Run) -> Any:
        """Runs a launch as part of its caller's case, or else `alone`, which gives it a case of its own."""
        while caller.f_back and caller.f_code.co_name in ("<listcomp>", "<dictcomp>", "<genexpr>"):
            caller = caller.f_back
        with self._frames.paused():
            running = self._frames.running(caller)
            if running and running.is_covered is None:
                self._begin_launcher(running)
            if not (running and running.is_covered):
                return alone()
            try:
                return self._run_covered(Call(), run)
            except BaseException as error:
                running.on_exit[:] = [partial(_failed, hear, error) for hear in running.on_exit]
                raise

    def _begin_launcher(self, running: Running) -> None:
        code, scope = running.frame.f_code, running.frame.f_globals
        callee = Callee(
            code.co_qualname.rpartition("<locals>.")[2],
            partial(address_of_code, code, scope),
            lambda: code.co_varnames[: code.co_argcount],
        )
        call = self._recorder.begin(
            (code.co_filename, code.co_qualname), callee, running.args, running.kwargs
        )
        running.is_covered = call is not None
        if call:
            call.changed_already(running.changed())
            running.on_exit.append(
                lambda has_returned, value: (call.returned if has_returned else call.raised)(value)
            )

    def _hook_triton(self) -> None:
        jit = sys.modules["triton.runtime.jit"]
        real = jit.KernelInterface.__getitem__

        def with_grid(kernel: Any, grid: Any) -> Any:
            if torch.compiler.is_compiling():
                return real(kernel, grid)

            def launch(*args: Any, **kwargs: Any) -> Any:
                self._prepare_triton()
                run = partial(real(kernel, grid), *args, **kwargs)
                if self._is_covered or (caller := programs_frame(sys._getframe(1))) is not sys._getframe(1):
                    with self._frames.paused():
                        return run()
                assert caller
                return self._launch(caller, run, partial(self._launch_bare, run, [*args, *kwargs.values()]))

            return launch

        def announcing(construct: Callable[..., None]) -> Callable[..., None]:
            def constructed(kernel: Any, fn: Any, *args: Any, **kwargs: Any) -> None:
                construct(kernel, fn, *args, **kwargs)
                if not is_infrastructure(getattr(fn, "__globals__", {})):
                    self._frames.start()

            return constructed

        def hook_constructor(module: str, name: str) -> None:
            kind = getattr(sys.modules[module], name)
            self._replace(kind, "__init__", announcing(kind.__init__))

        self._replace(jit.KernelInterface, "__getitem__", with_grid)
        for module, name in (("jit", "JITFunction"), ("interpreter", "InterpretedFunction")):
            when_imported(
                f"triton.runtime.{module}", partial(hook_constructor, f"triton.runtime.{module}", name)
            )

    @cache  # noqa: B019 - it lasts as long as the process
    def _prepare_triton(self) -> None:
        """Not before the first launch, as a program may set TRITON_INTERPRET after it has imported torch."""
        has_its_own = os.environ.get("TRITON_INTERPRET", "0").lower() in ("1", "true", "on", "yes", "y")
        is_ours = self._settings.poses or (self._settings.interprets and not has_its_own)
        with self._frames.paused(), torch._C.DisableTorchFunction(), torch.inference_mode(False):
            triton.prepare("cpu" if is_ours else "cuda")

    def _launch_bare(self, run: Run, values: list[Any]) -> Any:
        recorder = self._recorder
        from harness.capturing.bare import BareLaunch

        with observing(launch := BareLaunch(recorder, values)):
            return self._run_covered(launch, run)

    def _hook_cuda(self) -> None:
        kind = sys.modules["harness.backends.cuda.kernel"].CudaKernel
        real = kind.launch

        def launch(kernel: Any, *args: Any, **kwargs: Any) -> Any:
            run = partial(real, kernel, *args, **kwargs)
            if torch.compiler.is_compiling() or self._is_covered:
                return run()

            def unnamed() -> Address:
                raise Uncapturable("the function that launches it has no case")

            callee = Callee(label := kernel.source.expression, unnamed, list)
            return self._launch(sys._getframe(1), run, partial(self._around, label, callee, (), {}, run))

        self._replace(kind, "launch", launch)
        self._frames.start()

    def _hook_extensions(self) -> None:
        real = ExtensionFileLoader.exec_module

        def exec_module(loader: Any, module: ModuleType) -> None:
            real(loader, module)
            for name, function in list(vars(module).items()) if not is_infrastructure(vars(module)) else ():
                # pybind11 starts each docstring with the signature.
                signature = (function.__doc__ or "") if isinstance(function, BuiltinFunctionType) else ""
                if signature.startswith(f"{name}(") and (
                    "torch.Tensor" in signature or "at::Tensor" in signature
                ):
                    # Like the builtin, it must not become a method of a class that holds it.
                    self._replace(module, name, self._compiled(module, name, function), staticmethod)
                    self._frames.start()

        self._replace(ExtensionFileLoader, "exec_module", exec_module)

    def _compiled(self, module: ModuleType, name: str, real: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            run = partial(real, *args, **kwargs)
            if torch.compiler.is_compiling() or self._is_covered:
                return run()
            caller, label = sys._getframe(1), f"{module.__name__.rpartition('.')[2]}.{name}"

            def address() -> Address:
                for variable, value in caller.f_globals.items():
                    if value is module or value is vars(module)[name]:
                        return address_in(
                            caller.f_globals, f"{variable}.{name}" if value is module else variable
                        )
                if sys.modules.get(module.__name__) is not module:
                    raise Uncapturable("no global variable of its caller holds its extension")
                return address_in(vars(module), name)

            alone = partial(self._around, label, Callee(label, address, list), args, kwargs, run)
            return self._launch(caller, run, alone)

        return call

    def _hook_collectives(self) -> None:
        """Each of torch's collectives starts by asking this."""
        c10d = sys.modules["torch.distributed.distributed_c10d"]
        real = c10d._rank_not_in_group

        def counted(group: Any) -> Any:
            if not torch.compiler.is_compiling():
                self._communications += 1
            return real(group)

        self._replace(c10d, "_rank_not_in_group", counted)


def _keep_from_the_compiler() -> None:
    """After a graph break, torch.compile would take each wrapper for a function to compile."""
    from torch._C._dynamo.eval_frame import set_code_exec_strategy
    from torch._dynamo.types import FrameAction, FrameExecStrategy

    methods = (each for kind in (Interception, Frames) for each in vars(kind).values())
    codes = [each.__code__ for each in methods if isinstance(each, FunctionType)]
    for code in codes:
        set_code_exec_strategy(code, FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP))
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]


def _failed(hear: Callable[[bool, Any], None], error: BaseException, has_returned: bool, value: Any) -> None:
    hear(has_returned, value if has_returned else error)


def _positional(function: Any) -> list[str]:
    return [each.name for each in parameters_of(function) or () if each.kind in POSITIONAL]


def _may_launch(running: Running) -> bool:
    if is_infrastructure(running.frame.f_globals):
        return False
    values = (*running.args, *running.kwargs.values())
    held = (each[0] if type(each) in (list, tuple) and each else each for each in values)
    return any(issubclass(type(each), torch.Tensor) for each in held)


def _versions(running: Running) -> list[tuple[torch.Tensor, int]]:
    with torch._C.DisableTorchFunction():
        tensors = (each for each in (*running.args, *running.kwargs.values()) if type(each) in PLAIN_TENSORS)
        return [(each, each._version) for each in tensors if not each.is_inference()]
