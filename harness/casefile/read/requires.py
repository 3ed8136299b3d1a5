"""Reading `requires`."""

import re

from harness.case.schema import Requires
from harness.casefile.read import values
from harness.casefile.text.node import Node

_CAPABILITY = re.compile(
    r"(?:>=\s*)?(?:(?:sm|compute)_?(\d{1,2})(\d)[af]?|(\d{1,2})\.(\d))\+?", re.IGNORECASE
)
_PACKAGE = re.compile(r"([A-Za-z_][\w.-]*)\s*([<>=!~].*)?")


def read_requires(node: Node) -> Requires:
    requires = Requires()
    for requirement in values.each(_requirement)(node):
        requires |= requirement
    return requires


def _requirement(node: Node) -> Requires:
    text = node.text.strip()
    if text.lower() in ("cuda", "gpu"):
        return Requires(cuda=True)
    if found := _CAPABILITY.fullmatch(text):
        major, minor = (int(part) for part in found.groups() if part is not None)
        return Requires(cuda=True, capability=(major, minor))
    if not (found := _PACKAGE.fullmatch(text)):
        raise node.expected("`cuda`, a compute capability such as `sm_90`, or a package")
    # Read as a package, a misspelt `cuda` would skip the case on every machine.
    if sorted(text.lower()) == sorted("cuda") or re.fullmatch(r"cud|cuda.|sm_?\d*", text.lower()):
        raise node.problem(f"unknown requirement {node.shown}", "did you mean `cuda`, or `sm_90`?")
    versions = (found[2] or "").replace(" ", "")
    if versions:
        from packaging.specifiers import InvalidSpecifier, SpecifierSet

        try:
            SpecifierSet(versions)
        except InvalidSpecifier:
            raise node.problem(f"`{versions}` is not a version range", "write it like `>=3.6,<4`") from None
    return Requires(packages=(found[1].replace("-", "_") + versions,))
