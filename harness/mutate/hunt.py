"""Takes each mutant from point to point until one kills it. No torch."""

import signal
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harness.case.point import Point
from harness.errors import HarnessFault
from harness.mutate.records import Attempt, Fate, Likeness, Mutant, Outcome, Survey
from harness.results.causes import NOT_THE_KERNEL, Cause
from harness.results.coverage import Site
from harness.results.records import FAILING, PointResult, Row
from harness.workers.crash_report import UNCAUGHT_EXIT_STATUS
from harness.workers.tasks import Job, Task, TaskReply

TRY_MUTANT = "harness.mutate.jobs:try_mutant"
# A mutant hangs if it takes this many times as long as the original did, and these seconds more.
HANG_FACTOR, HANG_SECONDS = 10, 3.0


@dataclass(eq=False)
class Ground:
    """A point that the original kernel passes."""

    point: Point
    result: PointResult
    survey: Survey
    kills: Counter[object] = field(default_factory=Counter)  # by each of `_resemblances`

    @cached_property
    def _reached(self) -> set[Site] | None:
        return self.result.coverage.reached if self.result.coverage else None

    def may_run(self, mutant: Mutant) -> bool:
        """Only Triton's interpreter knows every line that ran."""
        if self._reached is None or mutant.definition is None:
            return True
        return Site(mutant.file, "line", mutant.line) in self._reached


@dataclass
class _Quarry:
    mutant: Mutant
    untried: list[Ground] = field(default_factory=list)
    unproven: set[str] = field(default_factory=set)  # builds whose code is not yet known to be the original's
    likenesses: set[Likeness] = field(default_factory=set)
    tried: list[Ground] = field(default_factory=list)
    skipped: int = 0  # of those
    ranked_at: tuple[int, ...] = ()

    @property
    def may_be_equivalent(self) -> bool:
        return "differs" not in self.likenesses

    def take_most_promising(self) -> Ground:
        # Ranking before every try would cost a survivor the square of the points.
        state = len(self.unproven) * self.may_be_equivalent, len(self.tried).bit_length()
        if state != self.ranked_at:
            self.untried.sort(key=lambda ground: _promise(ground, self), reverse=True)
            self.ranked_at = state
        return self.untried.pop(0)


class Hunt:
    """An explorer. `job` takes what `try_mutant` does."""

    def __init__(
        self,
        grounds: Sequence[Ground],
        scratch: Path,
        strict: bool = False,
        on_outcome: Callable[[Outcome], object] = lambda outcome: None,
        job: str = TRY_MUTANT,
    ) -> None:
        self.outcomes: list[Outcome] = []
        self._scratch, self._strict, self._on_outcome, self._job = scratch, strict, on_outcome, job
        self._quarries = _quarries(grounds)

    def __len__(self) -> int:
        return len(self._quarries)

    def start(self) -> Iterator[Task]:
        for order in range(len(self._quarries)):
            yield from self._next(order)

    def follow(self, task: Task, reply: TaskReply) -> Iterable[Task]:
        refuse_own_fault(reply)
        quarry = self._quarries[task.order]
        rows = [row for row in reply.result.rows if self._kills(row)] if reply.result else []
        if any(row.cause == Cause.DOES_NOT_COMPILE for row in rows):
            self._settle(quarry, "not-compiled")
        elif rows:
            quarry.tried[-1].kills.update(_resemblances(quarry.mutant))
            hung = rows[0].exit_code == -signal.SIGPROF
            self._settle(quarry, "killed", task.point.id, Cause.TIMEOUT if hung else rows[0].cause)
        else:
            quarry.skipped += reply.result is not None and reply.result.status == "skip"
            quarry.unproven -= set(reply.payload or {})
            quarry.likenesses.update((reply.payload or {}).values())
            return list(self._next(task.order))
        return ()

    def _kills(self, row: Row) -> bool:
        fails = row.status in FAILING or (self._strict and row.status == "warn")
        return fails and row.cause not in NOT_THE_KERNEL and row.stage not in ("inputs", "reference")

    def _next(self, order: int) -> Iterator[Task]:
        quarry = self._quarries[order]
        if quarry.may_be_equivalent and not quarry.unproven:
            self._settle(quarry, "equivalent" if "same" in quarry.likenesses else "survived")
        elif not quarry.untried:  # one that never ran was refused, as by the emulator's compiler
            self._settle(quarry, "survived" if quarry.skipped < len(quarry.tried) else "not-compiled")
        else:
            quarry.tried.append(ground := quarry.take_most_promising())
            unproven = frozenset(quarry.unproven if quarry.may_be_equivalent else ())
            seconds = HANG_FACTOR * ground.result.seconds + HANG_SECONDS
            has_run = len(quarry.tried) - quarry.skipped > 1
            attempt = Attempt(quarry.mutant, unproven, has_run, ground.survey.digest, seconds, self._scratch)
            yield Task(ground.point, order, job=Job(self._job, (attempt,)))

    def _settle(self, quarry: _Quarry, fate: Fate, point: str = "", cause: Cause = Cause.NONE) -> None:
        reached = fate != "survived" or (bool(quarry.tried) and quarry.likenesses != {"dead"})
        self.outcomes.append(Outcome(quarry.mutant, fate, reached, point, cause, len(quarry.tried)))
        self._on_outcome(self.outcomes[-1])


def refuse_own_fault(reply: TaskReply) -> None:
    """Raises if a job itself raised, which would otherwise read as a crash of the kernel."""
    for row in reply.result.rows if reply.result else ():
        if row.exit_code == UNCAUGHT_EXIT_STATUS:
            raise HarnessFault(f"mutating failed.\n{row.detail}")


def _quarries(grounds: Sequence[Ground]) -> list[_Quarry]:
    found: dict[Mutant, _Quarry] = {}
    for ground in grounds:
        for key, mutants in ground.survey.builds.items():
            for mutant in mutants:
                quarry = found.get(mutant) or found.setdefault(mutant, _Quarry(mutant))
                if ground.may_run(mutant):
                    quarry.unproven.add(key)
                    if ground not in quarry.untried[-1:]:
                        quarry.untried.append(ground)
    return [found[mutant] for mutant in sorted(found)]


def _resemblances(mutant: Mutant) -> list[object]:
    """What a mutant may have in common with another, the most telling first."""
    return [(mutant.function, mutant.kind), mutant.kind, None]


def _promise(ground: Ground, quarry: _Quarry) -> tuple[float, ...]:
    """A proof of equivalence saves most. Then come the points that killed its like, and the quick ones."""
    proves = quarry.may_be_equivalent and not quarry.unproven.isdisjoint(ground.survey.builds)
    kills = (ground.kills[each] for each in _resemblances(quarry.mutant))
    # A probe lets a kernel refuse, and a compiler's error may look like that.
    is_first_and_declared = not quarry.tried and not ground.point.probe
    return is_first_and_declared, proves, *kills, -ground.result.seconds
