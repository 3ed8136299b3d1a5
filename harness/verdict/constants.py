"""Every number that a verdict depends on. Scores are in units of an error's expected size."""

# The bound
WHOLE_BOUND = 4.0
ELEMENT_BOUND = 64.0
TENSOR_MEAN_SHARE = 1 / 64  # an element's noise is at least this share of its stratum's mean
FLUSHED = 2.0**-126  # fast float32 code flushes results below this to zero
COMFORTABLY_INSIDE = 0.75  # of the bound; a kernel nearer than this would cross it on other inputs

# Strata: the elements below a gap in the noise are scored again by themselves.
GAP = 1024.0  # in variance
DILUTION = 16.0  # a smaller gap will do when the elements above it are as few as one in this many
SLOPE = GAP**2  # with no gap, the fall below which a quarter of the elements must still lie
FEWEST_IN_A_STRATUM = 32
MOST_PEELS = 8
MOST_PAST_AN_ULP = 1 / 64  # the share of elements, in a tensor that is passed with no search for strata
# Other algebra may leave this share of a tensor's RMS, or of 1 if that is less, in any element.
NEGLIGIBLE = 2.0**-19

# What the bound cannot settle
RIVALS_THE_SIGNAL = 4.0  # the true result itself scores no more than this
MOST_EXCESS_IN_CANCELLATION = 64.0
TIMES_EAGER = 2.0
FEW_SAMPLES = 32
FEW_SAMPLES_OF_ITS_OWN = 6  # with no reference, where narrow steps would explain a narrow accumulator too
REFERENCE_APART = 8.0  # times the bound, that eager must miss float64 by before the reference is blamed

# The unrounded run
INVISIBLE = 2.0**-24  # a relative difference that no float32 result could show
UNFAITHFUL = 64.0  # times the real result's squared error, which a wrong formula would have raised too
FEW_RERUNS = 2  # for a first estimate of the noise
FAR_PAST_THE_BOUND = 8.0  # times it, on that estimate: the maths is wrong, if no tie can explain it
NEAR_THE_BOUND = 2.0  # only within this factor of it does the real result of wrong maths get the other reruns
BLAMED_SHARE = 1 / 4  # of the excess, that one line must give alone

# Tiers
GROSS = 3.0  # a mismatch this many times its tolerance may count towards a cluster
MOST_ULPS_TRUNCATED = 4.0  # a result further inwards than this has lost terms, not low bits

# Diagnoses
SAMPLE = 1 << 20
FEWEST_FOR_A_FIT = 8
UNEXPLAINED_SHARE = 0.25  # of the error's RMS, that a fitted pattern may leave over
SPREAD_OF_A_CONSTANT = 1 / 16  # a factor that varies by more than this share of itself is not one
