"""What a row's reason may tell the author of a case to write in it."""

from enum import StrEnum


class Advice(StrEnum):
    """A clause that follows a finding, with the punctuation that joins it on."""

    MUTATES = ". If that is meant, list it under `mutates`"
    OUTPUT_DTYPE = ". If that is meant, give its `dtype` under `outputs`"
    NAME_OUTPUTS = ". Name the values under `outputs`, with null for one to ignore"
    IGNORE_OUTPUT = "; write null under `outputs` to ignore it"
    IGNORE_MEMBER = "; give it `compare: false` under `outputs` to ignore it"
    NO_BACKWARD = "; if that is meant, set `backward: false`"
    NO_UPSTREAM = "; if that is meant, set its `upstream: false`"
    NO_GRADIENT = ". If that is meant, set its `requires_grad: false`"
    TF32 = ", or declare `arithmetic: tf32`"
    NARROW_STEP = ". If that rounding is meant, give this tensor a `max_rel_rms`"


def without_advice(reason: str) -> str:
    """Returns a reason for a reader who has no case to edit."""
    for advice in Advice:
        reason = reason.replace(advice, "")
    return reason
