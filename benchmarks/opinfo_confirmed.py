"""The failures of `benchmarks.opinfo` that are PyTorch's own.

`cases/third_party/findings/torch_decompositions.py` shows each with no harness.
"""

from dataclasses import dataclass

from harness.case.roles import is_gradient
from harness.results.causes import Cause
from harness.results.records import Row


@dataclass(frozen=True)
class Finding:
    name: str
    subject: str
    causes: tuple[Cause, ...]
    raised: str = ""  # how the exception that it explains ends

    def explains(self, subject: str, row: Row) -> bool:
        if row.cause == Cause.EXCEPTION:
            return subject == self.subject and bool(self.raised) and row.reason.endswith(self.raised)
        return subject == self.subject and row.cause in self.causes and is_gradient(row.tensor)


FINDINGS = (
    Finding(
        "attention saves no log-sum-exp",
        "nn.functional.scaled_dot_product_attention",
        (Cause.MATHS, Cause.NON_FINITE),
        "expected scalar type Float but found BFloat16",
    ),
    Finding("soft margin cancels", "nn.functional.soft_margin_loss", (Cause.PRECISION, Cause.ALL_ZERO)),
)


def finding_for(subject: str, row: Row) -> str:
    """Names the finding that explains a failed row. Empty if none does."""
    return next((finding.name for finding in FINDINGS if finding.explains(subject, row)), "")
