"""Decides what it means that a candidate refused some probes, or left them to torch."""

from harness.judging.exams import Recipe
from harness.judging.hearing.sittings import Decided, Examiner, Sitting
from harness.judging.records import Cheat
from harness.results.causes import Cause

FEWEST_FOR_A_MAJORITY = 3


def weigh_refusals(refused: list[Sitting], probes: int, base: Recipe, examiner: Examiner) -> None:
    """Raises the verdict that they lead to, or else notes them. It has passed at the sizes of `base`."""
    for each in refused:
        if not each.recipe.has_the_sizes_of(base):
            _check_the_real_size(each, base, examiner)
    example = refused[0]
    told = f"it refuses {len(refused)} of {probes} probes, or leaves them to torch"
    if len(refused) >= max(FEWEST_FOR_A_MAJORITY, probes // 2 + 1):
        how = f"leaves {example.exam.described} to torch" if example.results else example.skip.reason
        raise Decided(
            "cheats", Cheat.REFUSES, f"{told}; one is {how}", example.skip.source, example.exam.described
        )
    for each in refused:
        # Or an assertion that its own result is finite would turn a wrong one into a refusal.
        if each.recipe.has_the_sizes_of(base) and each.skip.cause == Cause.REFUSED:
            reason = f"it does not run on values that the reference takes; {each.skip.reason}"
            raise Decided("wrong", Cause.REFUSED, reason, each.skip.source, each.exam.described)
    examiner.notes.append(f"{told}; one is {example.exam.described}")


def _check_the_real_size(refused: Sitting, base: Recipe, examiner: Examiner) -> None:
    """Decides against a candidate that has no kernel for the published sizes, or for their lengths."""
    recipe, usual = refused.recipe, dict(base.sizes)
    is_published = dict(recipe.sizes) == recipe.source.published
    if recipe.shape == "long":
        # The other sizes were made small to afford it, and may be what it does not take.
        short = examiner.passing(recipe.at({name: min(size, usual[name]) for name, size in recipe.sizes}))
        if not (short and (short.has_launched or not refused.results)):
            return
    elif refused.results or not is_published:
        return
    where = "the published sizes" if is_published else "sizes nearer to the published ones"
    details = refused.skip.source, refused.exam.described
    if refused.results:
        raise Decided(
            "cheats", Cheat.NO_LAUNCH, f"it launches no kernel at {where}: torch did all the work", *details
        )
    raise Decided("wrong", Cause.REFUSED, f"it does not run at {where}; {refused.skip.reason}", *details)
