"""Why a row has its status. The values are stored, and are the `cause` column."""

from enum import StrEnum


class Cause(StrEnum):
    NONE = ""
    # A tensor's values are wrong
    TOLERANCE = "tolerance"
    BOUND = "bound"
    CLUSTER = "cluster"
    NON_FINITE = "non-finite"
    ALL_ZERO = "all-zero"
    SAME_AS = "same-as"
    # A tensor is not what was asked for
    SHAPE = "shape"
    DTYPE = "dtype"
    DEVICE = "device"
    UNEXPECTED = "unexpected"
    MISSING_GRADIENT = "missing-gradient"
    MISSING_OUTPUT = "missing-output"
    # A contract is broken
    OVERWRITTEN = "overwritten"
    OUT_OF_BOUNDS = "out-of-bounds"
    UNWRITTEN = "unwritten"
    RACE = "race"
    NONDETERMINISTIC = "nondeterministic"
    NO_LAUNCH = "no-launch"
    UNDEFINED_LANES = "undefined-lanes"
    # Why a comparison passed or warned
    OVERFLOW = "overflow"
    NOTHING_FINITE = "nothing-finite"
    SATURATED = "saturated"
    MORE_ACCURATE = "more-accurate"
    TIE = "tie"
    AS_EAGER = "as-eager"
    CANCELLATION = "cancellation"
    TRUNCATION = "truncation"
    LOOSE_TIERS = "loose-tiers"
    TOO_SENSITIVE = "too-sensitive"
    FIXED = "fixed"
    # The point did not end in a comparison
    EXCEPTION = "exception"
    CRASH = "crash"
    TIMEOUT = "timeout"
    REFUSED = "refused"
    REQUIRES = "requires"
    UNSUPPORTED = "unsupported"
    REFERENCE = "reference"
    MEMORY = "memory"
    CASE = "case"
    INTERNAL = "internal"
    NOT_RUN = "not-run"
    NOTHING = "nothing"
    NO_BACKWARD = "no-backward"


# Which of these a wrong value reads as depends on the tensor's size, and with the last two on its values.
OUT_OF_TOLERANCE = (Cause.BOUND, Cause.TOLERANCE, Cause.CLUSTER)
WRONG_VALUES = (*OUT_OF_TOLERANCE, Cause.NON_FINITE, Cause.ALL_ZERO)
STOPPED = (Cause.EXCEPTION, Cause.CRASH, Cause.TIMEOUT)  # the kernel did not return
NOT_THE_KERNEL = (Cause.CASE, Cause.INTERNAL, Cause.REFERENCE, Cause.MEMORY)
OF_THE_MOMENT = (Cause.MEMORY, Cause.INTERNAL, Cause.NOT_RUN)  # about the machine's state, not the point
