"""A run's options, as the command line names them. No torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    keyword: str = ""
    device: str = "auto"
    oracle: str = "auto"
    probe: bool = False
    jobs: int | None = None
    timeout: float = 300.0
    seed: int = 0
    strict: bool = False
    in_process: bool = False
    resume: bool = False
    shard: tuple[int, int] | None = None
    ray: str | None = None
