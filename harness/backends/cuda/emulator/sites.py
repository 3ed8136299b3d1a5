"""Finds the user's source lines for sites: return addresses, relative to a kernel's library."""

import re
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from harness.backends.cuda.cache import cache_folder
from harness.backends.cuda.toolchain import header_folders
from harness.errors import SourceLine


@cache
def lines_of_site(library: Path, site: int) -> list[SourceLine]:
    """Returns the user's line for a site, then those of the callers it was inlined into."""
    return lines_of_sites(library, [site])[0] if site else []


def lines_of_sites(library: Path, sites: Sequence[int]) -> list[list[SourceLine]]:
    command = ["addr2line", "--addresses", "--inlines", "--exe", str(library)]
    addresses = "".join(f"{site - 1:#x}\n" for site in sites)
    output = subprocess.run(command, input=addresses, capture_output=True, text=True, check=False).stdout
    return [_users_lines(frames) for frames in re.split(r"^0x\w+\n", output, flags=re.MULTILINE)[1:]]


@cache
def is_users(file: str) -> bool:
    ours = (Path(__file__).parent, *header_folders(), cache_folder())
    # Source that was given as text, and is found in no file of theirs.
    is_inline_source = file.startswith(str(cache_folder())) and ("/cuda.cu" in file or "/sources/" in file)
    return is_inline_source or not file.startswith(("?", "/usr/include", *map(str, ours)))


def _users_lines(frames: str) -> list[SourceLine]:
    places = (frame.partition(" (")[0].rpartition(":") for frame in filter(is_users, frames.splitlines()))
    return [SourceLine(file, int(number)) for file, _, number in places if number.isdigit()]
