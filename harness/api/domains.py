"""What the tensors of a `harness.check` may hold beyond their samples: as `domains` says, or as guessed."""

import math
import re
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from harness.api.arguments import Arguments
from harness.backends.pose import cuda_redirected
from harness.calling.pairing import is_blank
from harness.case.changes import EditValues, Move, OtherInit
from harness.case.inits import Named, Normal, RandInt, Uniform
from harness.case.spelling import suggest
from harness.codes import as_numbers, is_inexact
from harness.errors import UsageError
from harness.inputs.value_edits import SIGNED_REACH, apply_edit, looks_like_rand
from harness.reference.widening import Widening, widened

Domains = dict[str, Named | None]  # by tensor; None where its values are to stay as they are
_WEIGHT = re.compile(r"(?i)weight|bias|gamma|beta|running_")


def stated_domains(given: Any, arguments: Arguments) -> tuple[Domains, dict[str, Any]]:
    """Returns the tensors' domains as inits, and those of the params as a case would state them."""
    if not isinstance(given, Mapping):
        raise UsageError(
            f"harness.check: `domains` maps arguments' names to what they may hold, not {given!r}"
        )
    known = [*arguments.tensors, *arguments.params(taken=())]
    for name in given:
        if name not in known:
            raise UsageError(f"harness.check: `domains` names `{name}`; {suggest(str(name), known)}")
    of_tensors = {
        name: _init(name, given[name], each) for name, each in arguments.tensors.items() if name in given
    }
    return of_tensors, {
        name: dict(zip(("min", "max"), each, strict=True)) if type(each) is tuple and len(each) == 2 else each
        for name, each in given.items()
        if name not in of_tensors
    }


def domain_moves(arguments: Arguments, stated: Domains, tables: set[str]) -> Iterator[Move]:
    """Yields the probes of values that the samples lack."""
    for name, init in stated.items():
        if init:
            yield Move(name=f"values:{name}=domain", rank=0, changes=(OtherInit(tensor=name, init=init),))
    free = {name: each.detach() for name, each in arguments.tensors.items() if name not in stated}
    weights = [name for name in free if name in arguments.parameters or _WEIGHT.search(name)]
    redrawn = [
        EditValues(tensor=n, edit="redraw", amount=seed)
        for seed, n in enumerate(weights)
        if is_blank(free[n])
    ]
    if redrawn:
        yield Move(name="values:weights=redrawn", rank=0, changes=tuple(redrawn))
    for name in arguments.passed:
        if name in free and name not in tables and looks_like_rand(free[name]):
            signs = EditValues(tensor=name, edit="both-signs", amount=SIGNED_REACH)
            if _reference_takes(arguments, signs):
                yield Move(name=f"values:{name}=both-signs", rank=0, changes=(signs,))


def _init(name: str, domain: Any, sample: torch.Tensor) -> Named | None:
    if domain in ("fixed", []):
        return None
    ends = (
        (domain.get("min", -math.inf), domain.get("max", math.inf)) if isinstance(domain, Mapping) else domain
    )
    ends = (-math.inf, math.inf) if domain == "any" else ends
    is_pair = isinstance(ends, tuple | list) and len(ends) == 2 and all(isinstance(end, Real) for end in ends)
    if not is_pair or not ends[0] < ends[1] or (isinstance(domain, Mapping) and {*domain} - {"min", "max"}):
        expected = '(low, high), "any" or "fixed"'
        raise UsageError(f"harness.check: the domain of `{name}` is {domain!r}; expected {expected}")
    (low, high), values = ends, as_numbers(sample.detach()).double()
    if outside := values[(values < low) | (values > high)].tolist()[:1]:
        raise UsageError(f"harness.check: `{name}` holds {outside[0]:g}, outside its domain {domain!r}")
    if is_inexact(sample) and math.isinf(low) and math.isinf(high):
        return Normal()
    reach = 10 * max(
        float(values.nan_to_num(0, 0, 0).abs().max()) if values.numel() else 0, 1
    )  # of an open end
    low, high = (math.copysign(reach, end) if math.isinf(end) else end for end in ends)
    return (
        Uniform(low=low, high=high) if is_inexact(sample) else RandInt(low=math.ceil(low), high=int(high) + 1)
    )


def _reference_takes(arguments: Arguments, edit: EditValues) -> bool:
    if (reference := arguments.functions["reference"]) is None:
        return False
    # On the CPU, since on a GPU an op refuses by an assert that the process does not survive.
    cpu = torch.device("cpu")
    copies = {name: widened(each.detach(), cpu) for name, each in arguments.tensors.items()}
    copies[edit.tensor] = apply_edit(copies[edit.tensor], edit)
    try:
        with torch.no_grad(), cuda_redirected(arguments.device), Widening(torch.float32, cpu).applied():
            results = tree_leaves(arguments.call(reference, *copies.values()))
    except Exception:
        return False
    return all(as_numbers(each).isfinite().all() for each in results if isinstance(each, torch.Tensor))
