"""Tiers as a baseline spells them, and whether one set of them is looser than another."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from harness.results.records import TierResult

_SEPARATOR = " & "  # no comma or semicolon, so a spreadsheet has nothing to split or quote
_KINDS = ("mismatch", "max_rel_rms", "eager_factor", "auto", "exact")
_FIGURES = ("atol", "rtol", "limit")


@dataclass(frozen=True)
class BaselineTier:
    kind: str
    atol: float = 0.0
    rtol: float = 0.0
    limit: float = 0.0
    combine: str = "sum"
    arithmetic: str = ""

    def implies(self, other: "BaselineTier") -> bool:
        """Whether `other` lets through everything that this tier does."""
        return self.kind == "exact" or (
            self.kind == other.kind
            and all(getattr(self, name) <= getattr(other, name) for name in _FIGURES)
            and self.combine in ("max", other.combine)
            and self.arithmetic in ("", other.arithmetic)
        )


def spell(tiers: Iterable[TierResult]) -> str:
    """The tiers as a baseline's cell, such as `auto & mismatch atol=0.01 rtol=0.1 limit=0.0175`."""
    return _SEPARATOR.join(sorted(set(map(_spell_tier, tiers))))


def _spell_tier(tier: TierResult) -> str:
    if tier.kind == "auto":  # its limit is the harness's choice, not the case's
        return f"auto arithmetic={tier.arithmetic}" if tier.arithmetic else "auto"
    figures = [f"{name}={value:.6g}" for name in _FIGURES if (value := getattr(tier, name))]
    return " ".join([tier.kind, *figures, *(["combine=max"] if tier.combine == "max" else [])])


@cache
def parse(text: str) -> tuple[BaselineTier, ...]:
    """Reads the tiers in a baseline's cell. Raises ValueError for text that `spell` would not write."""
    rules = []
    for part in filter(str.strip, text.split(_SEPARATOR.strip())):
        kind, *words = part.split()
        settings = dict(word.split("=") for word in words)
        figures = [float(settings.pop(name, "0").replace(",", ".")) for name in _FIGURES]
        combine, arithmetic = settings.pop("combine", "sum"), settings.pop("arithmetic", "")
        if settings or kind not in _KINDS:
            raise ValueError(part)
        rules.append(BaselineTier(kind, figures[0], figures[1], figures[2], combine, arithmetic))
    return tuple(rules)


@cache
def is_looser(new: str, old: str) -> bool:
    """Whether some old tier was removed or widened, and no new one makes up for it."""
    return not all(any(rule.implies(former) for rule in parse(new)) for former in parse(old))
