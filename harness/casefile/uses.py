"""Which of a case's names something reads."""

from collections.abc import Iterator

from harness.case.expression import strides_in, words_in
from harness.case.inits import INIT_FIELDS, FromFunction
from harness.case.schema import BareCuda, BareTriton, Built, Call, Case
from harness.case.values import Live, Model, Target, leaves, strings_in
from harness.casefile.definitions import is_foreign, signature_of

_NUMBER_FIELDS = (
    *(key for key, field in INIT_FIELDS.items() if field.annotation != str | None),
    *("shape", "dtype", "ignored", "sentinel", "multiple_of", "min", "max"),
    *("grid", "block", "shared_bytes", "atol", "rtol", "max_rel_rms", "eager_factor"),
)


def names_in_expressions(case: Case) -> set[str]:
    """Every name in a shape, an expression, a `dtype` key or a match."""
    texts: list[str] = []
    for part in _parts(case):
        for key in part.model_fields_set:
            value = getattr(part, key)
            if key in _NUMBER_FIELDS:
                texts += strings_in(value)
            elif key in ("args", "kwargs", "template", "params"):
                texts += [text for text in strings_in(value) if text.startswith("$")]
            elif key in ("when", "match"):
                texts += value
    for row in case.shapes:
        for name, choices in row.items():
            texts += [text for text in strings_in(choices) if name not in case.params or text.startswith("$")]
    texts += [name for match in case.exclude for name in match]
    return set().union(*map(words_in, texts))


def strides_passed(call: Call) -> set[tuple[str, int]]:
    """Each tensor and axis whose stride is among the call's arguments."""
    texts = strings_in([call.args, call.kwargs])
    return set().union(*(strides_in(text[1:]) for text in texts if text.startswith("$")))


def dimensions(case: Case) -> list[str]:
    names = dict.fromkeys(name for row in case.shapes for name in row)
    return [name for name in names if name not in case.params and name not in ("dtype", "requires")]


def unused_names(case: Case) -> list[str]:
    """The dimensions and params that nothing reads. None is, once a function's source cannot tell."""
    used = names_in_expressions(case)
    unused = [name for name in (*dimensions(case), *case.params) if name not in used]
    for target in map(str, _called_by_name(case)) if unused else ():
        # With too old a release installed the case is to be skipped, whatever that release takes.
        is_doubtful = is_foreign(target.rpartition(":")[0]) and _requires_a_release(case)
        signature = None if is_doubtful else signature_of(target)
        if signature is None or signature.variadic:
            return []
        if not (unused := [name for name in unused if name not in signature.names]):
            break
    return unused


def unused_inputs(case: Case) -> list[str]:
    """The inputs that nothing takes, by name or by position. None is, once a source cannot tell."""
    used = names_in_expressions(case) | {name for name, spec in case.inputs.items() if spec.parameter}
    used |= {spec.source or name for call in case.calls for name, spec in filter(None, call.outputs)}
    unused = [name for name, spec in case.inputs.items() if name not in used and not spec.absent]
    buffers = [name for name, spec in filter(None, case.outputs) if spec.shape is not None]
    known = {*case.inputs, *buffers, *case.params, *dimensions(case), "dtype", "device", "rng", "shape"}
    for target in map(str, _called_by_name(case)) if unused else ():
        signature = signature_of(target)
        if signature is None or signature.variadic:
            return []
        # A parameter with a name of its own gets the next input that no parameter names.
        unplaced = [name for name in case.inputs if name not in signature.names]
        is_helper = target in case.helpers and all(
            each.name in known or not each.required for each in signature.parameters
        )
        taken_by_name = {*case.inputs, *buffers, *case.params}
        places = sum(
            not each.keyword_only and each.name not in taken_by_name for each in signature.parameters
        )
        unused = [name for name in unused if name in unplaced[0 if is_helper else places :]]
    return unused


def _requires_a_release(case: Case) -> bool:
    requirements = [case.requires, *(row["requires"] for row in case.shapes if "requires" in row)]
    return any(set(package) & set("<>=") for each in requirements for package in each.packages)


def _called_by_name(case: Case) -> Iterator[Target]:
    yield from case.helpers
    for part in _parts(case):
        if isinstance(part, FromFunction):
            yield part.init
        if not isinstance(part, Call):
            continue
        match part.kernel:
            case Built(build=target):
                yield target
                if part.args is None:
                    yield ""  # what it builds, whose source is unknown
            case BareTriton(triton=target):
                yield target
            case BareCuda(cuda=target) | (str() | Live() as target) if part.args is None:
                yield target


def _parts(model: Model) -> Iterator[Model]:
    yield model
    for leaf in leaves([getattr(model, key) for key in model.model_fields_set]):
        if isinstance(leaf, Model):
            yield from _parts(leaf)
