"""Why a row has its status. The values are stored, and are the `cause` column."""

from enum import StrEnum


class Cause(StrEnum):
    NONE = ""
    # A tensor's values are wrong
    TOLERANCE = "tolerance"
    BOUND = "bound"
    CLUSTER = "cluster"
    NON_FINITE = "non-finite"
    NAN_LOST = "nan-lost"
    ALL_ZERO = "all-zero"
    SAME_AS = "same-as"
    MATHS = "maths"
    PRECISION = "precision"
    DERIVATIVE = "derivative"  # with no reference: a gradient is not that of the kernel's own forward pass
    DEVICE = "device"  # also a result that is on the wrong one
    # A random tensor is wrong
    DISTRIBUTION = "distribution"  # also a row that passes, whose figures are those of a sample
    OTHER_DRAW = "other-draw"
    SEED = "seed"
    # A tensor is not what was asked for
    SHAPE = "shape"
    DTYPE = "dtype"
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
    CACHED = "cached"
    UNDEFINED_LANES = "undefined-lanes"
    UNDEFINED = "undefined"
    AUTOTUNE = "autotune"
    # Why a comparison passed, warned or was skipped
    OVERFLOW = "overflow"
    APPROXIMATE = "approximate"
    INCONCLUSIVE = "inconclusive"
    NO_UNROUNDED_FORM = "no-unrounded-form"
    TOO_LARGE = "too-large"  # for the unrounded run
    MORE_ACCURATE = "more-accurate"
    TIE = "tie"
    AS_EAGER = "as-eager"
    TRUNCATION = "truncation"
    LOOSE_TIERS = "loose-tiers"
    FIXED = "fixed"
    # The point did not end in a comparison
    EXCEPTION = "exception"
    DOES_NOT_COMPILE = "does-not-compile"
    CRASH = "crash"
    TIMEOUT = "timeout"
    TERMINATED = "terminated"  # its worker was, from outside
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
    NO_REFERENCE = "no-reference"
    # Only in results of format 1
    NOTHING_FINITE = "nothing-finite"
    SATURATED = "saturated"
    CANCELLATION = "cancellation"
    TOO_SENSITIVE = "too-sensitive"


# Which of these a wrong value reads as depends on the tensor's size, and with the last two on its values.
OUT_OF_TOLERANCE = (Cause.BOUND, Cause.TOLERANCE, Cause.CLUSTER, Cause.MATHS, Cause.PRECISION)
WRONG_VALUES = (*OUT_OF_TOLERANCE, Cause.NON_FINITE, Cause.ALL_ZERO)
RAISED = (Cause.EXCEPTION, Cause.DOES_NOT_COMPILE)
STOPPED = (*RAISED, Cause.CRASH, Cause.TIMEOUT)  # the kernel did not return
NOT_THE_KERNEL = (Cause.CASE, Cause.INTERNAL, Cause.REFERENCE, Cause.MEMORY, Cause.TERMINATED)
# About the machine's state, not the point.
OF_THE_MOMENT = (Cause.MEMORY, Cause.INTERNAL, Cause.NOT_RUN, Cause.TERMINATED)
