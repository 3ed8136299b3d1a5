"""Lays static shared variables out as ptxas does, which decides whether a vector access to one is aligned."""

import re
import subprocess
from pathlib import Path

_DYNAMIC = ".tbss.emulator_dynamic_shared"


def layout_flags(compiled: Path) -> list[str]:
    """Returns the linker's flags that put an object's shared variables in the order of their declaration.

    g++ emits them in reverse, each in a section of its own under -fdata-sections.
    """
    listing = subprocess.run(
        ["readelf", "--sections", "--wide", compiled], capture_output=True, text=True, check=True
    )
    static = [name for name in re.findall(r"\.tbss\.\S+", listing.stdout) if name != _DYNAMIC]
    inputs = " ".join(f"*({name})" for name in [*reversed(static), _DYNAMIC])
    script = compiled.with_suffix(".ld")
    script.write_text(f"SECTIONS {{ .tbss : {{ {inputs} }} }} INSERT AFTER .tdata;\n")
    return [f"-Wl,-T,{script}"]
