"""Puts a script together: imports, inputs, the kernel's pass, what is expected of it, and the check."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from packaging.requirements import Requirement

from harness.backends.observers import AutotuneChoice, observing
from harness.case.changes import AutotuneConfig, CallMode, RealSize, SpreadOffsets
from harness.case.schema import Call
from harness.codes import as_numbers
from harness.dtypes import FLOATS
from harness.inputs.assemble import assemble
from harness.reference.references import Tensors
from harness.results.causes import STOPPED, Cause
from harness.shrink.script import checks
from harness.shrink.script.checks import Failure
from harness.shrink.script.decoding import define_as_numbers
from harness.shrink.script.imports import working_directory_in_use
from harness.shrink.script.passes import Pass
from harness.shrink.script.source import HELPERS, Module, NoScript, names_read
from harness.shrink.script.tensors import inputs_function, stored_form, tensor_source
from harness.trial.call_modes import OTHER_SEED
from harness.trial.kernel_run import standing_in

MISINTERPRETED = [getattr(torch, name) for name in FLOATS if not hasattr(np, name)]
WIDENED = "(tensor.double() if tensor.is_floating_point() else tensor for tensor in inputs())"
WIDENED_COMPLEX = WIDENED.replace("else tensor", "else tensor.cdouble() if tensor.is_complex() else tensor")
RACE_RUNS = 20


def write_script(failure: Failure, heading: str, tensor_file: str) -> tuple[str, str, Tensors]:
    """Returns the source, why this machine cannot be trusted to run it, and the other tensors it reads."""
    if failure.row.against == "unrounded":
        raise NoScript("only the unrounded run shows it, and that needs the harness")
    if failure.case.random and (failure.row.against or failure.row.cause == Cause.SEED):
        raise NoScript("it shows only over many draws, and that needs the harness")
    mode, config = failure.point.change(CallMode), failure.point.change(AutotuneConfig)
    if failure.point.change(RealSize) or (mode and mode.mode in ("stream", "graph")):
        where = "at real size, on a side stream or in a CUDA graph"
        raise NoScript(f"it fails only {where}, which the case sets up")
    choice = AutotuneChoice(config.index if config else None)
    with standing_in(failure.case, failure.inputs.device), observing(choice):
        writer = _Writer(failure)
        try:
            writer.write()
        except NoScript:
            raise
        except Exception as error:
            raise NoScript(f"the call cannot be written out ({type(error).__name__}: {error})") from error
    if choice.config_count > 1 and (config or failure.inputs.device.type == "cpu"):
        writer.switch_on(checks.AUTOTUNE_CHOICE.format(index=choice.index or 0), "Autotuner", ".autotuner")
    return heading + writer.source(tensor_file), _caveat(failure), writer.stored


def _caveat(failure: Failure) -> str:
    narrow = [tensor.dtype for tensor in failure.tensors.values() if tensor.dtype in MISINTERPRETED]
    run = failure.trial.run if failure.trial else None
    if narrow and run and "triton-interpreter" in run.log.counts and failure.row.against:
        return f"Triton's own interpreter does not compute {narrow[0]} as a GPU does, so run it on a GPU"
    return ""


class _Writer:
    def __init__(self, failure: Failure) -> None:
        self.failure, self.row = failure, failure.row
        self.stored: Tensors = {}
        self._switches: list[str] = []
        self._functions: list[str] = []
        self._main: list[str] = []
        self.module = self._new_module()

    def write(self) -> None:
        failure, cause = self.failure, self.row.cause
        if cause in (*STOPPED, Cause.OUT_OF_BOUNDS):
            self._kernel_function("run_kernel", failure.case)
            self._main = [checks.RETURNS]
        elif cause == Cause.OVERWRITTEN:
            self._kernel_function("run_kernel", failure.case)
            unchanged = checks.comparison(self.row.tensor, checks.Tolerance())
            self._main = ["got, expected = run_kernel()", *self._decoding(), unchanged]
        elif check := checks.property_check(failure):
            self._kernel_function("run_kernel", failure.case)
            self._main = ["got = run_kernel()", check]
        elif self.row.against or cause == Cause.RACE:
            tolerance = checks.tolerance_for(failure)
            self._main = self._both_sides(tolerance)
            self._main += [*self._decoding(), checks.comparison(self.row.tensor, tolerance)]
        else:
            raise NoScript(f"torch alone has no check for this failure ({cause})")
        if cause == Cause.OUT_OF_BOUNDS:
            self.switch_on(checks.ADDRESS_CHECK, "interpreter")
        if cause in (Cause.UNWRITTEN, Cause.NON_FINITE):
            self._switches.append(checks.POISON)

    def switch_on(self, source: str, name: str, submodule: str = "") -> None:
        self.module.imports[f"from triton.runtime{submodule} import {name}"] = None
        self._switches.append(source)

    def source(self, tensor_file: str) -> str:
        failure, module = self.failure, self.module
        spread = failure.point.change(SpreadOffsets)
        inputs = inputs_function(module, "inputs", failure.tensors, spread=spread.tensor if spread else "")
        main = "\n".join([*self._main, 'print("ok")'])
        parts = [*module.definitions.values(), inputs, *self._functions, main]
        called = names_read("\n".join(parts))
        parts = [*(source for name, source in HELPERS.items() if name in called), *parts]
        used = names_read("\n".join([*module.imports, *parts]))
        constants = module.assignments(used)
        constants += [f'{word} = float("{word}")' for word in ("nan", "inf") if word in used]
        if "stored" in used:
            module.imports["from safetensors.torch import load_file"] = None
            constants.append(f"stored = load_file(os.path.join(os.path.dirname(__file__), {tensor_file!r}))")
        interpret = 'os.environ["TRITON_INTERPRET"] = "1"'
        searched_last = [here for here in working_directory_in_use() if here not in module.folders]
        opening = [
            "# It exits with 1 while the kernel is wrong, and with 0 once it is right.",
            *(f"import {name}" for name in ("math", "os", "runpy", "sys") if name in used | {"os", "sys"}),
            "\nimport torch\n",
            'device = "cuda" if torch.cuda.is_available() else "cpu"',
            interpret if self.row.cause == Cause.OUT_OF_BOUNDS else f'if device == "cpu":\n    {interpret}',
            *(f"sys.path.insert(0, {folder!r})" for folder in module.folders),
            *(f"sys.path.append({here!r})" for here in searched_last),
        ]
        top = ["\n".join(lines) for lines in (opening, module.imports, constants) if lines]
        return "\n\n\n".join(["\n\n".join([*top, *self._switches]), *parts]) + "\n"

    def _decoding(self) -> list[str]:
        """Returns the line that turns both sides into real numbers, if they need it."""
        run = self.failure.trial.run if self.failure.trial else None
        tensor = {**self.failure.tensors, **(run.tensors if run else {})}.get(self.row.tensor)
        if tensor is None or as_numbers(tensor).shape == tensor.shape:
            return []
        define_as_numbers(self.module)
        return ["got, expected = as_numbers(got), as_numbers(expected)"]

    def _new_module(self) -> Module:
        failure = self.failure
        names = failure.inputs.names
        module = Module({name: names[name] for name in names if name not in failure.tensors})
        module.objects["nan"] = math.nan
        for name in failure.tensors:
            module.variable(name)
        if str(failure.case.kernel).startswith("torch.ops."):
            packages = (Requirement(text).name.replace("-", "_") for text in failure.point.requires.packages)
            module.imports |= {f"import {package}": None for package in packages}
        return module

    def _both_sides(self, tolerance: checks.Tolerance) -> list[str]:
        failure, case = self.failure, self.failure.case
        if self.row.cause == Cause.RACE:
            self._kernel_function("run_kernel", case)
            return [
                "expected = run_kernel()",
                f"repeats = [run_kernel() for _ in range({RACE_RUNS})]",
                "got = max(repeats, key=lambda repeat: (repeat != expected).sum())",
            ]
        if self.row.against == "same_as":
            assert case.same_as
            other = case.same_as.replaced(outputs=case.same_as.outputs or case.outputs)
            self._kernel_function("run_same_as", other)
            expected = "run_same_as()"
        elif self._recomputes(tolerance):
            expected = "run_reference()"
        else:
            assert failure.expected
            side = failure.expected.float64 if self.row.against == "host" else failure.expected.eager
            self.stored["expected"] = side[self.row.tensor]
            expected = f"{tensor_source(side[self.row.tensor], 'expected')}  # from the reference"
        self._kernel_function("run_kernel", case)
        return ["got = run_kernel()", f"expected = {expected}"]

    def _recomputes(self, tolerance: checks.Tolerance) -> bool:
        """Adds `run_reference` if, on plain doubles, it agrees with the harness's float64; says if it did."""
        failure, name = self.failure, self.row.tensor
        if self.row.against != "host" or not failure.case.reference or failure.expected is None:
            return False
        truth = failure.expected.float64[name].double()
        slack = (tolerance.atol or (tolerance.rel_rms or 0) * truth.square().mean().sqrt().item()) / 16
        with suppress(Exception):
            has_complex = any(tensor.is_complex() for tensor in failure.tensors.values())
            reference = Pass(self.module, failure, WIDENED_COMPLEX if has_complex else WIDENED)
            reference.reference_forward()
            reference.autograd_backward()
            result = reference.results[name].text
            found = as_numbers(reference.body.value_of(result)).double()
            if torch.allclose(found, truth, 1e-9, slack, equal_nan=True):
                reference.body.lines.append(f"return {result}")
                self._functions.append(reference.body.as_function("run_reference"))
                return True
        self.module = self._new_module()
        return False

    def _kernel_function(self, name: str, call: Call) -> None:
        run, tensor = Pass(self.module, self.failure), self.row.tensor
        watched = run.scope.get(tensor) if self.row.cause == Cause.OVERWRITTEN else None
        if watched:
            run.body.add(f"before = {watched.text}.clone()")
        run.kernel_forward(call)
        if self.row.cause == Cause.OVERWRITTEN and not watched:
            watched = run.results[tensor]
            run.body.add(f"before = {watched.text}.clone()")
        if CallMode(mode="interleaved") in self.failure.point.changes and call is self.failure.case:
            run.body.lines.append(self._second_forward())
        run.kernel_backward(call)
        if watched:
            run.body.lines.append(f"return {watched.text}, before")
        elif self.failure.trial:
            run.body.lines.append(f"return {run.results[tensor].text}")
        self._functions.append(run.body.as_function(name))

    def _second_forward(self) -> str:
        inputs = self.failure.inputs
        other = assemble(replace(inputs.point, seed=inputs.point.seed + OTHER_SEED), inputs.device).names
        tensors = {name: other.get(name, value) for name, value in self.failure.tensors.items()}
        self.stored |= stored_form(tensors, "other.")
        run = Pass(self.module, self.failure)
        run.kernel_forward(self.failure.case)
        run.body.lines[0] = run.body.lines[0].replace("inputs()", "other_inputs()")
        self._functions.append(inputs_function(self.module, "other_inputs", tensors, "other."))
        self._functions.append(run.body.as_function("second_forward"))
        return "second_forward()"
