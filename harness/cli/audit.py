"""`harness audit`."""

from typing import Annotated

import typer
from typer import Option

from harness.cli.run import Device, DeviceChoice, Keyword, Paths, Seed, Timeout, case_paths


def audit(
    paths: Paths = None,
    keyword: Keyword = "",
    device: Device = DeviceChoice.auto,
    seed: Seed = 0,
    timeout: Timeout = 300.0,
    suggest: Annotated[bool, Option("--suggest", help="Also print tiers that fit the kernel.")] = False,
    builtin: Annotated[bool, Option("--builtin", help="Audit the cases that ship with the harness.")] = False,
) -> None:
    """Say how large a fault each tolerance would let through."""
    from rich.console import Console

    from harness.audit.session import audit_cases, exit_status
    from harness.audit.table import print_case, print_summary
    from harness.workers.options import Options

    options = Options(keyword=keyword, device=device.value, seed=seed, timeout=timeout)
    console, audits = Console(soft_wrap=True), []
    for found in audit_cases(case_paths(paths, builtin), options, suggest):
        print_case(found, console)
        audits.append(found)
    print_summary(audits, console)
    raise typer.Exit(exit_status(audits))
