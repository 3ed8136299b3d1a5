"""Every program, and how they are grouped to run."""

from collections.abc import Sequence
from functools import cache

from benchmarks.conformance import cuda_programs, triton_blocks, triton_elementwise
from benchmarks.conformance.programs import Program

_PROGRAMS_IN_A_CUDA_FILE = 120


@cache
def all_programs() -> dict[str, Program]:
    families = (*cuda_programs.FAMILIES, *triton_blocks.FAMILIES, *triton_elementwise.FAMILIES)
    return {str(program): program for family in families for program in family()}


def batches(programs: Sequence[Program]) -> list[list[Program]]:
    cuda, size = [program for program in programs if program.language == "CUDA"], _PROGRAMS_IN_A_CUDA_FILE
    files = [cuda[first : first + size] for first in range(0, len(cuda), size)]
    return files + [[program] for program in programs if program.language == "Triton"]
