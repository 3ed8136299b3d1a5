"""What a worker hands back for a shrunk point. No torch."""

from dataclasses import dataclass

FORMAT_VERSION = 1
MARK = "kernel-harness shrink"  # opens each text file, and is a key of the tensors' metadata
FIRST_LINE = f"# Written by {MARK}, format {FORMAT_VERSION}.\n"
WRONG = "WRONG:"  # what a script says when it sees the failure


@dataclass(frozen=True)
class Export:
    tensors: bytes  # a safetensors file
    drawn: list[str]  # inputs and `upstream.NAME`s whose values no `init` gives; stored as `drawn.NAME`
    script: str  # empty where none can stand alone
    # Why there is no script, or why this machine cannot be trusted to run it.
    caveat: str = ""
